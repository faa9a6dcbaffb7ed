package acceptance

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/crypto/acme"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// An acmeAccount is a user's own client of an ACME server.
type acmeAccount struct {
	t      *testing.T
	server *testenv.ACMEServer
	client *acme.Client
}

func (s *testJob) registerACMEAccount(accountKey *rsa.PrivateKey) acmeAccount {
	server, err := s.StartACMEServer(s.t.Context(), testenv.ACMEOptions{HTTPPort: 80})
	fixture.NoError(s.t, err)
	client := &acme.Client{Key: accountKey, DirectoryURL: server.DirectoryURL, HTTPClient: server.Client}
	_, err = client.Register(s.t.Context(), &acme.Account{}, acme.AcceptTOS)
	fixture.NoError(s.t, err)
	return acmeAccount{s.t, server, client}
}

// orderCertificate adds a DNS A record for each host name in nodes and orders one certificate for all of them. It does
// not serve the HTTP-01 challenges.
func (a acmeAccount) orderCertificate(nodes map[string]*testenv.Node) (testenv.IssuedCertificate, error) {
	t, ctx := a.t, a.t.Context()
	var names []string
	for name, node := range nodes {
		names = append(names, name)
		fixture.NoError(t, a.server.AddHost(ctx, name, node.Host))
	}
	order, err := a.client.AuthorizeOrder(ctx, acme.DomainIDs(names...))
	fixture.NoError(t, err)
	for _, url := range order.AuthzURLs {
		authorization, err := a.client.GetAuthorization(ctx, url)
		fixture.NoError(t, err)
		for _, challenge := range authorization.Challenges {
			if challenge.Type == "http-01" {
				_, err = a.client.Accept(ctx, challenge)
				fixture.NoError(t, err)
			}
		}
		if _, err := a.client.WaitAuthorization(ctx, url); err != nil {
			return testenv.IssuedCertificate{}, err
		}
	}

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	fixture.NoError(t, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: names}, key)
	fixture.NoError(t, err)
	// Pebble's finalize response omits the order URL, which CreateOrderCert needs to poll for the certificate.
	_, _, finalizeErr := a.client.CreateOrderCert(ctx, order.FinalizeURL, request, true)
	if order, err = a.client.WaitOrder(ctx, order.URI); err != nil || order.CertURL == "" {
		t.Fatalf("the order has no certificate: %v, %v", finalizeErr, err)
	}
	chain, err := a.client.FetchCert(ctx, order.CertURL, true)
	fixture.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	issued := testenv.IssuedCertificate{KeyPEM: encodePEMBlock("PRIVATE KEY", der)}
	for _, certificateDER := range chain {
		issued.ChainPEM += encodePEMBlock("CERTIFICATE", certificateDER)
	}
	return issued, err
}

func encodePEMBlock(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestAccPool_ACMEChallenge(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	fixture.RequireProgram(t, program.Pebble)
	s := newRecipeJob(t, 2)
	accountKey, err := rsa.GenerateKey(rand.Reader, 2048)
	fixture.NoError(t, err)
	publicKeyDER, err := x509.MarshalPKIXPublicKey(accountKey.Public())
	fixture.NoError(t, err)
	ca := s.registerACMEAccount(accountKey)
	first, second := s.Nodes()[0], s.Nodes()[1]

	recipe := readExample(t, "recipes/lets-encrypt/main.tf")
	platform := s.NewWorkspace("TF_VAR_account_public_key_pem=" + encodePEMBlock("PUBLIC KEY", publicKeyDER))
	platform.Write(strings.Replace(recipe, "acme_thumbprint = local.thumbprint", "", 1)).Apply()
	if _, err := ca.orderCertificate(map[string]*testenv.Node{"early.example.test": first}); err == nil {
		t.Fatal("got a certificate without acme_thumbprint, expected the challenge to fail")
	}
	s.requireNoRestart(func() { platform.Write(recipe).Apply() })
	platform.RequireEmptyPlan()

	// secure.example.test redirects to HTTPS. plain.example.test has an allow list on the challenge's port and path.
	backend := s.startWebBackend("app")
	services := s.formatPooledService("main", "secure", backend, formatHosts("secure.example.test"), formatBasicAuthUsers("alice")) +
		s.formatPooledService("main", "plain", backend, formatHosts("plain.example.test"), `tls = "none"`,
			formatPathPrefix("/.well-known"), `allowed_cidrs = ["192.0.2.0/24"]`)
	team := s.NewWorkspace().Write(services)
	team.Apply()
	issued, err := ca.orderCertificate(map[string]*testenv.Node{
		"new-1.example.test": first, "new-2.example.test": second, "secure.example.test": first, "plain.example.test": second,
	})
	fixture.NoError(t, err)

	team.Write(services + s.formatCertificate("issued", issued)).Apply()
	trustedRoots := x509.NewCertPool()
	trustedRoots.AppendCertsFromPEM([]byte(issued.ChainPEM[strings.LastIndex(issued.ChainPEM, "-----BEGIN"):]))
	thumbprint, err := acme.JWKThumbprint(accountKey.Public())
	fixture.NoError(t, err)
	for _, node := range s.Nodes() {
		verifyingClient := webClient{addr: node.Address(443), tls: &tls.Config{RootCAs: trustedRoots}}
		if got := verifyingClient.get(t.Context(), addCredentials("alice", "https://secure.example.test/")).String(); got != "app /" {
			t.Errorf("%s with the issued certificate: got %q, expected \"app /\"", node.Name, got)
		}

		const challengeURL, token = "http://new.example.test/.well-known/acme-challenge/", "LoqXcYV8q5ONbJQxbmR7SCTNo3tiAXDfowyjxAjEuX0"
		if got := sendRawRequest(t, node.Address(80), http.MethodGet, challengeURL+token+"?x=<b>", ""); got.body != token+"."+thumbprint {
			t.Errorf("valid token: got %+v, expected body %q", got, token+"."+thumbprint)
		}
		for _, invalidToken := range []string{
			"", "short", token + ".x", token + "/x", token + "%0A", token + "%3Cb%3E", "x%2F" + token, strings.Repeat(token, 3),
		} {
			got := sendRawRequest(t, node.Address(80), http.MethodGet, challengeURL+invalidToken, "")
			if got.status == http.StatusOK || strings.Contains(got.body, token) {
				t.Errorf("invalid token %q: got %+v, expected an error response without the token", invalidToken, got)
			}
		}
	}
}
