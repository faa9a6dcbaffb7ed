package testenv

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"
)

// A CertificateAuthority issues certificates through an intermediate CA, like a public CA. A client that trusts only
// Roots can therefore verify a server only if the server presents the complete chain.
type CertificateAuthority struct {
	Roots   *x509.CertPool
	RootPEM string

	intermediate IssuedCertificate
}

// IssuedCertificate is a certificate and its private key.
type IssuedCertificate struct {
	// ChainPEM contains the certificate followed by its issuers, excluding the root. KeyPEM is in PKCS#8 format.
	ChainPEM, KeyPEM string
	// Fingerprint is the hex-encoded SHA-256 digest of the certificate.
	Fingerprint string

	certificate *x509.Certificate
	key         crypto.Signer
}

// NewCertificateAuthority generates a self-signed root CA and an intermediate CA.
func NewCertificateAuthority() *CertificateAuthority {
	newCATemplate := func(name string) x509.Certificate {
		return x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
	}
	root := IssuedCertificate{}.sign(newCATemplate("Lab Root"), nil)
	a := &CertificateAuthority{Roots: x509.NewCertPool(), RootPEM: root.ChainPEM}
	a.Roots.AddCert(root.certificate)
	root.ChainPEM = ""
	a.intermediate = root.sign(newCATemplate("Lab Intermediate"), nil)
	return a
}

// Issue returns a certificate for dnsNames with a new key, valid for 24 hours.
func (a *CertificateAuthority) Issue(dnsNames ...string) IssuedCertificate {
	return a.IssueFromTemplate(x509.Certificate{DNSNames: dnsNames}, nil)
}

// IssueFromTemplate returns a certificate with the fields of template. If key is nil, a new key is generated.
func (a *CertificateAuthority) IssueFromTemplate(template x509.Certificate, key crypto.Signer) IssuedCertificate {
	return a.intermediate.sign(template, key)
}

// sign issues a certificate from template. The certificate is self-signed if issuer is the zero value.
func (issuer IssuedCertificate) sign(template x509.Certificate, key crypto.Signer) IssuedCertificate {
	if key == nil {
		key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	if issuer.key == nil {
		issuer.certificate, issuer.key = &template, key
	}
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	}
	der := must(x509.CreateCertificate(rand.Reader, &template, issuer.certificate, key.Public(), issuer.key))
	return IssuedCertificate{
		ChainPEM:    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})) + issuer.ChainPEM,
		KeyPEM:      string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
		Fingerprint: fmt.Sprintf("%x", sha256.Sum256(der)),
		certificate: must(x509.ParseCertificate(der)), key: key,
	}
}

// must returns value, or panics if err is not nil. It wraps calls that fail only on invalid arguments.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
