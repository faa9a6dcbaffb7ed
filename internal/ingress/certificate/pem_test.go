package certificate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

var authority = testenv.NewCertificateAuthority()

// TestMain sets a fixed default for -rapid.seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parsePair(issued testenv.IssuedCertificate) Pair {
	return must(NewPair(must(ParseChain(issued.ChainPEM)), must(ParseKey(issued.KeyPEM))))
}

var formatVariants = map[string]func(string) string{
	"CRLF":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"a byte order mark": func(s string) string { return "\uFEFF" + s },
	"text before blocks": func(s string) string {
		return strings.ReplaceAll(s, "-----BEGIN", "Bag Attributes\n  id: {{ 1 }}\n-----BEGIN")
	},
	"text after":  func(s string) string { return s + "issued for the web team" },
	"indented":    func(s string) string { return "\t" + strings.ReplaceAll(s, "\n", "\n    ") },
	"on one line": func(s string) string { return strings.ReplaceAll(s, "\n", " ") },
	"no newlines": func(s string) string { return strings.ReplaceAll(s, "\n", "") },
}

func TestNewPair_PEMFormatVariants(t *testing.T) {
	issued := authority.Issue("a.example.com")
	expected := parsePair(issued)
	names := slices.Sorted(maps.Keys(formatVariants))
	rapid.Check(t, func(t *rapid.T) {
		reformatted := issued
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "formats") {
			reformatted.ChainPEM, reformatted.KeyPEM = formatVariants[name](reformatted.ChainPEM), formatVariants[name](reformatted.KeyPEM)
		}
		got := parsePair(reformatted)
		if got.PEM != issued.ChainPEM || got.key.pem != expected.key.pem || got.Fingerprint != issued.Fingerprint {
			t.Fatalf("got a different pair, expected the canonical one; its chain is\n%s", got.PEM)
		}
	})
}

func TestParseKey_Encodings(t *testing.T) {
	rsaKey, ecKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	sec1 := encodePEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ecKey)))
	for name, test := range map[string]struct {
		key  crypto.Signer
		text string
	}{
		"PKCS#1":                    {rsaKey, encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
		"PKCS#1 with a wrong label": {rsaKey, encodePEM("PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
		"EC":                        {ecKey, sec1},
		"EC after its parameters":   {ecKey, encodePEM("EC PARAMETERS", []byte{6, 5, 43, 129, 4, 0, 34}) + sec1},
		"after a certificate":       {ecKey, authority.RootPEM + sec1},
		"Ed25519":                   {edKey, encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(edKey)))},
	} {
		t.Run(name, func(t *testing.T) {
			issued := authority.IssueFromTemplate(x509.Certificate{DNSNames: []string{"a.example.com"}}, test.key)
			got := parsePair(testenv.IssuedCertificate{ChainPEM: issued.ChainPEM, KeyPEM: test.text})
			if got.key.pem != issued.KeyPEM {
				t.Error("got a different key, expected the issued key in PKCS#8")
			}
			if _, err := tls.X509KeyPair([]byte(got.PEM), []byte(got.key.pem)); err != nil {
				t.Errorf("got %v from tls.X509KeyPair, expected no error", err)
			}
			if _, err := NewPair(parsePair(authority.Issue("a.example.com")).Chain, got.key); !errors.Is(err, ErrMismatch) {
				t.Errorf("with another certificate: got %v, expected ErrMismatch", err)
			}
		})
	}
}

func TestParseChain_NamesIncludeCommonName(t *testing.T) {
	for commonName, expected := range map[string]string{
		"":              "*.example.com b.example.com",
		"B.example.com": "*.example.com b.example.com",
		"A.example.com": "*.example.com a.example.com b.example.com",
		"Example, Inc.": "*.example.com b.example.com",
	} {
		c := parsePair(authority.IssueFromTemplate(x509.Certificate{
			Subject: pkix.Name{CommonName: commonName}, DNSNames: []string{"b.Example.COM", "*.example.com", "b.example.com"},
		}, nil))
		if strings.Join(c.Names, " ") != expected || strings.Join(c.DNSNames, " ") != "*.example.com b.example.com" {
			t.Errorf("common name %q: got Names %q and DNSNames %q, expected Names %q", commonName, c.Names, c.DNSNames, expected)
		}
	}
}

func TestParsePEM_InvalidInput(t *testing.T) {
	issued := authority.Issue("a.example.com")
	chain, key := issued.ChainPEM, issued.KeyPEM
	leaf, issuer, _ := strings.Cut(chain, "-----\n-----")
	leaf, issuer = leaf+"-----\n", "-----"+issuer
	relabel := func(label string) string { return strings.ReplaceAll(key, "PRIVATE KEY", label) }
	encodeKey := func(k crypto.Signer) string { return encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(k))) }
	parseChain := func(text string) error { _, err := ParseChain(text); return err }
	parseKey := func(text string) error { _, err := ParseKey(text); return err }

	for _, test := range []struct {
		parse          func(string) error
		text, expected string
	}{
		{parseChain, " \n", "empty"},
		{parseChain, "certs/web.PEM", "file()"},
		{parseChain, base64.StdEncoding.EncodeToString([]byte(chain)), "base64decode()"},
		{parseChain, "0\x82\x01", "not PEM"},
		{parseChain, chain[:len(chain)-40], "END line is missing"},
		{parseChain, chain[40:], "END line is missing"},
		{parseChain, leaf[:len(leaf)-40] + issuer, "END line is missing"},
		{parseChain, leaf + strings.Replace(issuer, "MII", "M*I", 1), "not valid base64"},
		{parseChain, leaf + encodePEM("CERTIFICATE", []byte("nothing")), "certificate 2 cannot be read"},
		{parseChain, strings.ReplaceAll(chain, "\n", `\n`), "backslash"},
		{parseChain, strings.ReplaceAll(leaf, "CERTIFICATE", "CERTIFICATE REQUEST"), "labelled CERTIFICATE REQUEST"},
		{parseChain, issuer + leaf, "starts with an issuer"},
		{parseChain, chain + key, "contains a private key"},
		{parseChain, authority.IssueFromTemplate(x509.Certificate{IPAddresses: []net.IP{net.IPv6loopback}}, nil).ChainPEM, "names no host"},
		{parseChain, leaf + strings.Repeat(issuer, 100), "more than 48 kB"},
		{parseChain, strings.Repeat("-----BEGIN A-----", maxInputBytes), "more than 256 kB"},
		{parseKey, chain, "labelled CERTIFICATE, and no private key"},
		{parseKey, relabel("PUBLIC KEY"), "labelled PUBLIC KEY"},
		{parseKey, key + key, "2 private keys"},
		{parseKey, key[:len(key)-10], "END line is missing"},
		{parseKey, relabel("ENCRYPTED PRIVATE KEY"), "encrypted"},
		{parseKey, strings.Replace(key, "-----\n", "-----\nProc-Type: 4,ENCRYPTED\n\n", 1), "encrypted"},
		{parseKey, relabel("OPENSSH PRIVATE KEY"), "OpenSSH"},
		{parseKey, encodePEM("PRIVATE KEY", []byte("nothing")), "damaged"},
		{parseKey, encodeKey(must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader))), "TLS does not use"},
		{parseKey, encodeKey(must(rsa.GenerateKey(rand.Reader, 1024))), "1024 bits"},
	} {
		err := test.parse(test.text)
		if err == nil || !strings.Contains(err.Error(), test.expected) || strings.Contains(err.Error(), strings.Split(key, "\n")[1][:16]) {
			t.Errorf("got %v, expected %q", err, test.expected)
		}
	}
}

func TestCheckTrust_IssuersAndTrailingDots(t *testing.T) {
	split := func(chain string) (leaf, issuer string) {
		leaf, issuer, _ = strings.Cut(chain, "-----\n-----")
		return leaf + "-----\n", "-----" + issuer
	}
	leaf, issuer := split(authority.Issue("a.example.com").ChainPEM)
	_, sameNameIssuer := split(testenv.NewCertificateAuthority().Issue("a.example.com").ChainPEM)
	issueChain := func(commonName string, names ...string) string {
		return authority.IssueFromTemplate(x509.Certificate{Subject: pkix.Name{CommonName: commonName}, DNSNames: names}, nil).ChainPEM
	}
	for name, test := range map[string]struct{ text, expected string }{
		"complete chain":           {leaf + issuer, "<nil>"},
		"no issuer":                {leaf, "<nil>"},
		"issuers out of order":     {leaf + authority.RootPEM + issuer, "<nil>"},
		"wrong issuer, same name":  {leaf + sameNameIssuer, `its own issuer, "CN=Lab Intermediate"`},
		"the root alone":           {leaf + authority.RootPEM, "none of the issuers"},
		"trailing dot":             {issueChain("", "a.example.com", "B.example.com."), `Reissue it for "b.example.com"`},
		"dotted common name":       {issueChain("a.example.com."), "ends with a dot"},
		"ignored common name":      {issueChain("b.example.com.", "a.example.com"), "<nil>"},
		"with and without the dot": {issueChain("", "a.example.com", "a.example.com."), "<nil>"},
	} {
		if err := must(ParseChain(test.text)).CheckTrust(); !strings.Contains(fmt.Sprint(err), test.expected) {
			t.Errorf("%s: got %v, expected %s", name, err, test.expected)
		}
	}
}
