package testenv

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// ACMEOptions configures an [ACMEServer].
type ACMEOptions struct {
	HTTPPort int           // Port to which HTTP-01 challenges are sent.
	Validity time.Duration // Validity period of certificates. Defaults to 5 years.
	// EABKeys maps key IDs to keys in base64url. If it is set, every account needs an external account binding.
	EABKeys map[string]string
}

// ACMEServer is Pebble with a DNS server of its own, behind a proxy that records orders. It resolves no name but those that
// AddHost adds.
type ACMEServer struct {
	DirectoryURL string
	CAPEM        string // CA of the server's own certificate.
	RootPEM      string // Root CA of the certificates that it issues.
	Roots        *x509.CertPool
	DNSAddress   string       // host:port of the DNS server.
	DNSAPIURL    string       // Base URL of the API of pebble-challtestsrv, which edits the DNS records.
	Client       *http.Client // Trusts CAPEM.

	proxy  http.Handler
	mu     sync.Mutex
	fault  Fault
	orders []ACMEOrder
}

// ACMEOrder is one name of a request for a new order.
type ACMEOrder struct{ Name, AccountURL string }

// acmeServerCount determines the unique ports of each server.
var acmeServerCount atomic.Int32

// StartACMEServer starts a server that runs until the cluster is closed. It does not require root.
func (c *Cluster) StartACMEServer(ctx context.Context, options ACMEOptions) (*ACMEServer, error) {
	firstPort := 19000 + 4*int(acmeServerCount.Add(1))
	apiAddress, managementAddress := joinHostPort(c.Host(), firstPort), joinHostPort(c.Host(), firstPort+1)
	dnsAPIAddress := joinHostPort(c.Host(), firstPort+2)
	ca := NewCertificateAuthority()
	pair := ca.IssueFromTemplate(x509.Certificate{IPAddresses: []net.IP{net.ParseIP(c.Host()), net.ParseIP(c.SourceAddresses()[0])}}, nil)
	s := &ACMEServer{
		CAPEM: ca.RootPEM, Roots: x509.NewCertPool(), DNSAddress: joinHostPort(c.Host(), firstPort+3), DNSAPIURL: "http://" + dnsAPIAddress,
		Client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Roots}}},
	}
	pemPath := filepath.Join(c.dir, fmt.Sprint("pebble-", firstPort, ".pem"))
	config := fmt.Appendf(nil, `{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %[3]q,
		"httpPort": %d, "certificateValidityPeriod": %d, "externalAccountBindingRequired": %t, "externalAccountMACKeys": %s}}`,
		apiAddress, managementAddress, pemPath, options.HTTPPort, int(options.Validity.Seconds()), options.EABKeys != nil,
		must(json.Marshal(options.EABKeys)))
	pebblePath, pebbleErr := program.Pebble.Find(ctx)
	dnsPath, dnsErr := program.PebbleDNS.Find(ctx)
	err := errors.Join(pebbleErr, dnsErr, os.WriteFile(pemPath, []byte(pair.ChainPEM+pair.KeyPEM), 0o600),
		os.WriteFile(pemPath+".json", config, 0o600))
	if err != nil {
		return nil, err
	}

	dns, err := c.StartProgram(ctx, dnsPath, "-dns01", s.DNSAddress, "-management", dnsAPIAddress,
		"-defaultIPv4", "", "-defaultIPv6", "", "-http01", "", "-https01", "", "-tlsalpn01", "")
	if err != nil {
		return nil, err
	}
	pebble, err := c.StartProgram(ctx, "env", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0",
		pebblePath, "-config", pemPath+".json", "-dnsserver", s.DNSAddress)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		dns.waitUntil(ctx, "the DNS server", func() error { return s.AddHost(ctx, "ready.test", c.Host()) }),
		pebble.waitUntil(ctx, "Pebble", func() (err error) {
			if _, err = s.send(ctx, http.MethodGet, "https://"+apiAddress+"/dir", ""); err == nil {
				s.RootPEM, err = s.send(ctx, http.MethodGet, "https://"+managementAddress+"/roots/0", "")
			}
			return err
		}))
	if err != nil {
		return nil, err
	}
	s.Roots.AppendCertsFromPEM([]byte(s.RootPEM))

	// The proxy keeps the Host header, from which Pebble builds its URLs.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: apiAddress})
	proxy.Transport, proxy.ErrorLog = s.Client.Transport, log.New(io.Discard, "", 0)
	s.proxy = proxy
	address, err := c.StartHTTPServer(ctx, http.HandlerFunc(s.serve), must(tls.X509KeyPair([]byte(pair.ChainPEM), []byte(pair.KeyPEM))))
	s.DirectoryURL = "https://" + address + "/dir"
	return s, err
}

func (s *ACMEServer) send(ctx context.Context, method, target, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := s.Client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, target, response.Status)
	}
	return string(text), err
}

// AddHost adds a DNS A record.
func (s *ACMEServer) AddHost(ctx context.Context, host, ip string) error {
	_, err := s.send(ctx, http.MethodPost, s.DNSAPIURL+"/add-a", fmt.Sprintf(`{"host": %q, "addresses": [%q]}`, host, ip))
	return err
}

// InjectFault routes all subsequent requests to fault. A nil fault restores normal forwarding.
func (s *ACMEServer) InjectFault(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// ListOrders returns all orders so far, including those that failed.
func (s *ACMEServer) ListOrders() []ACMEOrder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.orders)
}

func (s *ACMEServer) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // Pebble rejects a truncated request.
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	s.orders = append(s.orders, parseOrders(body)...)
	fault := s.fault
	s.mu.Unlock()
	if fault == nil {
		s.proxy.ServeHTTP(w, r)
	} else {
		fault(w, r, s.proxy)
	}
}

// parseOrders returns nil unless body is the JWS of a new order, which is the only request with identifiers.
func parseOrders(body []byte) (orders []ACMEOrder) {
	var jws struct{ Protected, Payload string }
	var content struct {
		Kid         string
		Identifiers []struct{ Value string }
	}
	_ = json.Unmarshal(body, &jws)
	for _, part := range []string{jws.Protected, jws.Payload} {
		text, _ := base64.RawURLEncoding.DecodeString(part)
		_ = json.Unmarshal(text, &content)
	}
	for _, identifier := range content.Identifiers {
		orders = append(orders, ACMEOrder{Name: identifier.Value, AccountURL: content.Kid})
	}
	return orders
}
