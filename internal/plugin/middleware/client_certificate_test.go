package middleware

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func parseCertificate(t *testing.T, text string) *x509.Certificate {
	block, _ := pem.Decode([]byte(text))
	certificate, err := x509.ParseCertificate(block.Bytes)
	fixture.NoError(t, err)
	return certificate
}

func TestClientCertificate_Status(t *testing.T) {
	trusted, other := testenv.NewCertificateAuthority(), testenv.NewCertificateAuthority()
	leaf := parseCertificate(t, trusted.Issue("client").ChainPEM)
	trustedChain := []*x509.Certificate{leaf, parseCertificate(t, trusted.RootPEM)}
	otherChain := []*x509.Certificate{leaf, parseCertificate(t, other.RootPEM)}
	presented := []*x509.Certificate{leaf}
	states := [6]*tls.ConnectionState{
		nil,
		{},
		{PeerCertificates: trustedChain},
		{PeerCertificates: presented, VerifiedChains: [][]*x509.Certificate{otherChain}},
		{PeerCertificates: presented, VerifiedChains: [][]*x509.Certificate{trustedChain}},
		{PeerCertificates: presented, VerifiedChains: [][]*x509.Certificate{otherChain, trustedChain}},
	}
	caFiles := []string{testenv.NewCertificateAuthority().RootPEM, testenv.NewCertificateAuthority().RootPEM + trusted.RootPEM}
	for name, test := range map[string]struct {
		config ClientCertificate
		// For plaintext, no certificate, unverified, another CA, the trusted CA, and both CAs.
		expected [6]int
	}{
		"empty":             {ClientCertificate{}, [6]int{200, 200, 200, 200, 200, 200}},
		"none":              {ClientCertificate{"NoClientCert", caFiles, false}, [6]int{200, 200, 200, 200, 200, 200}},
		"request":           {ClientCertificate{"RequestClientCert", caFiles, false}, [6]int{200, 200, 200, 200, 200, 200}},
		"any":               {ClientCertificate{"RequireAnyClientCert", nil, false}, [6]int{403, 403, 200, 200, 200, 200}},
		"any, plaintext":    {ClientCertificate{"RequireAnyClientCert", nil, true}, [6]int{200, 403, 200, 200, 200, 200}},
		"if given":          {ClientCertificate{"VerifyClientCertIfGiven", caFiles, false}, [6]int{200, 200, 403, 403, 200, 200}},
		"verify":            {ClientCertificate{"RequireAndVerifyClientCert", caFiles, false}, [6]int{403, 403, 403, 403, 200, 200}},
		"verify, plaintext": {ClientCertificate{"RequireAndVerifyClientCert", caFiles, true}, [6]int{200, 403, 403, 403, 200, 200}},
		"only caFiles":      {ClientCertificate{"", caFiles, false}, [6]int{403, 403, 403, 403, 200, 200}},
	} {
		next := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		handler, err := New(t.Context(), next, &Config{ClientCertificate: &test.config}, name)
		fixture.NoError(t, err)
		var actual [6]int
		for index, state := range states {
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, &http.Request{TLS: state})
			actual[index] = recorder.Code
		}
		if actual != test.expected {
			t.Errorf("%s: statuses are %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestLoadAuthorities_SeesChangedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.pem")
	for range 2 {
		text := testenv.NewCertificateAuthority().RootPEM
		fixture.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		first, err := loadAuthorities(path)
		fixture.NoError(t, err)
		if len(first) != 1 || !first[string(parseCertificate(t, text).Raw)] {
			t.Error("the result is not the certificate that the file has now")
		}
		second, err := loadAuthorities(path)
		fixture.NoError(t, err)
		if reflect.ValueOf(first).Pointer() != reflect.ValueOf(second).Pointer() {
			t.Error("an unchanged file was parsed again")
		}
	}
}

func TestLoadAuthorities_CacheIsBounded(t *testing.T) {
	text := testenv.NewCertificateAuthority().RootPEM + strings.Repeat("\n", maxCachedPEMBytes/8)
	for index := range 20 {
		_, err := loadAuthorities(fmt.Sprint(text, index))
		fixture.NoError(t, err)
		if len(authorityCache[fmt.Sprint(text, index)]) != 1 {
			t.Fatalf("text %d is not cached", index)
		}
	}
	totalBytes := 0
	for key := range authorityCache {
		totalBytes += len(key)
	}
	if totalBytes > maxCachedPEMBytes {
		t.Errorf("the cache has %d bytes, expected at most %d", totalBytes, maxCachedPEMBytes)
	}
}
