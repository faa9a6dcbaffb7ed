package plugin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"math/big"
	"regexp"
	"time"
)

// A keyPair has PEM text. Traefik accepts either a path or the content under these keys.
type keyPair struct {
	Chain string `json:"certFile"`
	Key   string `json:"keyFile"`
}

// A leaf is the pool's identity in the mesh, with the field names of Consul's API.
type leaf struct{ CertPEM, PrivateKeyPEM, ServiceURI string }

// spiffeIDPattern captures the prefix before the service's name, and within it the trust domain, the namespace and the datacenter.
var spiffeIDPattern = regexp.MustCompile(`^(spiffe://([^/]+)(?:/ap/[^/]+)?/ns/([^/]+)/dc/([^/]+)/svc/)`)

func parseLeaf(body []byte) (leaf, error) {
	l := leaf{}
	if err := json.Unmarshal(body, &l); err != nil {
		return leaf{}, err
	}
	if _, err := tls.X509KeyPair([]byte(l.CertPEM), []byte(l.PrivateKeyPEM)); err != nil {
		return leaf{}, err
	}
	if !spiffeIDPattern.MatchString(l.ServiceURI) {
		return leaf{}, errors.New("the response has no SPIFFE ID")
	}
	return l, nil
}

// generateSelfSigned returns the certificate for names that have none. Otherwise Traefik generates an RSA key at every
// reload, which takes longer than loading 100 routes.
func generateSelfSigned() (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	now := time.Now()
	template := &x509.Certificate{
		SerialNumber: big.NewInt(now.UnixNano()), Subject: pkix.Name{CommonName: "TRAEFIK DEFAULT CERT"},
		NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(10, 0, 0),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return keyPair{}, err
	}
	private, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return keyPair{}, err
	}
	return keyPair{Chain: encodePEM("CERTIFICATE", signed), Key: encodePEM("EC PRIVATE KEY", private)}, nil
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
