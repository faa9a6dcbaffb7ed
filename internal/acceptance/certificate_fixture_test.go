package acceptance

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

var testCA = testenv.NewCertificateAuthority()

// formatCertificate returns an ingress_certificate block with the private key inline, so that a diagnostic's source
// snippet could leak it.
func (s *testJob) formatCertificate(name string, pair testenv.IssuedCertificate, attributes ...string) string {
	body := fmt.Sprintf("job = %q\nname = %q\ncertificate_pem = %q\nprivate_key_pem = %q", s.job, name, pair.ChainPEM, pair.KeyPEM)
	return s.formatResource("ingress_certificate", name, body, attributes)
}

// getCertificateVariable returns the Nomad variable of the named certificate, or nil if it does not exist.
func (s *testJob) getCertificateVariable(name string) *nomad.Variable {
	s.t.Helper()
	variable, _, err := s.Nomad.Variables().Peek(certificate.Prefix(s.job)+name, nil)
	fixture.NoError(s.t, err)
	return variable
}

// requireStoredCertificate stops the test unless the named certificate's variable holds the chain and key of expected.
// A zero expected value means that the variable must not exist.
func (s *testJob) requireStoredCertificate(name string, expected testenv.IssuedCertificate) {
	s.t.Helper()
	var items nomad.VariableItems
	if variable := s.getCertificateVariable(name); variable != nil {
		items = variable.Items
	}
	if items["certificate_pem"] != expected.ChainPEM || items["private_key_pem"] != expected.KeyPEM {
		s.t.Fatalf("certificate %q: the stored key or chain differs from the expected one, got chain:\n%s", name, items["certificate_pem"])
	}
}

// writeCertificateVariable writes the named certificate's variable through the Nomad API, bypassing Terraform.
func (s *testJob) writeCertificateVariable(name, chain, key string) {
	s.t.Helper()
	items := nomad.VariableItems{"certificate_pem": chain, "private_key_pem": key}
	_, _, err := s.Nomad.Variables().Update(&nomad.Variable{Path: certificate.Prefix(s.job) + name, Items: items}, nil)
	fixture.NoError(s.t, err)
}

// dialVerified opens a TLS connection to addr with host as the server name, trusting only testCA.
func dialVerified(ctx context.Context, addr, host string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return (&tls.Dialer{Config: &tls.Config{RootCAs: testCA.Roots, ServerName: host}}).DialContext(ctx, "tcp", addr)
}

// getPresentedFingerprint returns the SHA-256 fingerprint of the verified leaf certificate that addr presents for host.
func getPresentedFingerprint(ctx context.Context, addr, host string) (string, error) {
	conn, err := dialVerified(ctx, addr, host)
	if err != nil {
		return "", err
	}
	tlsConn, _ := conn.(*tls.Conn)
	return fmt.Sprintf("%x", sha256.Sum256(tlsConn.ConnectionState().PeerCertificates[0].Raw)), conn.Close()
}

// requirePresentedCertificate stops the test unless every node presents expected in the first handshake for host. A
// zero expected value means that certificate verification must fail.
func (s *testJob) requirePresentedCertificate(port int, host string, expected testenv.IssuedCertificate) {
	s.t.Helper()
	for _, node := range s.Nodes() {
		got, err := getPresentedFingerprint(s.t.Context(), node.Address(port), host)
		if got != expected.Fingerprint || err != nil && !strings.Contains(err.Error(), "failed to verify certificate") {
			s.t.Fatalf("host %s on %s: got fingerprint %q (error %v), expected %q", host, node.Name, got, err, expected.Fingerprint)
		}
	}
}

// assertNoPrivateKeys fails the test if text contains the private key of any of pairs, regardless of line endings.
func (s *testJob) assertNoPrivateKeys(description, text string, pairs ...testenv.IssuedCertificate) {
	s.t.Helper()
	if text == "" {
		s.t.Errorf("%s is empty, expected text to search for private keys", description)
	}
	for _, pair := range pairs {
		// In a PKCS#8 P-256 key, these base64 characters encode part of the private scalar.
		if strings.Contains(text, strings.Split(pair.KeyPEM, "\n")[1][48:]) {
			s.t.Errorf("%s contains a private key", description)
		}
	}
}
