// Package client provides the connections to Nomad and Consul. It merges the provider's settings with environment
// variables, configures TLS and JWT authentication, retries transient errors, and runs blocking queries.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	consulapi "github.com/hashicorp/consul/api"
)

// ErrUnknownConfig is returned instead of a client while a setting is unknown. Substituting defaults would send
// requests to any process that listens on localhost.
var ErrUnknownConfig = errors.New("the provider's configuration is not known until apply")

// maxConnections is below Nomad's default limit of 100 connections per client address.
const maxConnections = 64

// Connection holds the settings common to Nomad and Consul. An empty field defaults to its environment variable.
type Connection struct {
	// Unknown is true if the value of any setting is unknown until apply.
	Unknown bool

	Address  string
	Token    string
	JWT      *JWT
	HTTPAuth string // user:password
	Headers  map[string]string
	TLS      TLS
}

// TLS configures the trusted CAs and the client certificate.
type TLS struct {
	CAFile, CAPath, CAPEM string
	CertFile, CertPEM     string
	KeyFile, KeyPEM       string
	ServerName            string
	SkipVerify            *bool
}

// withDefaults returns c with its unset fields taken from env. All forms of one setting come from the same source, so
// that a CA file in the environment does not override a configured ca_pem.
func (c Connection) withDefaults(env Connection) Connection {
	c.Address = cmp.Or(c.Address, env.Address)
	c.Token = strings.TrimSpace(cmp.Or(c.Token, env.Token))
	c.HTTPAuth = cmp.Or(c.HTTPAuth, env.HTTPAuth)
	c.TLS.ServerName = cmp.Or(c.TLS.ServerName, env.TLS.ServerName)
	c.TLS.SkipVerify = cmp.Or(c.TLS.SkipVerify, env.TLS.SkipVerify)
	if cmp.Or(c.TLS.CAFile, c.TLS.CAPath, c.TLS.CAPEM) == "" {
		c.TLS.CAFile, c.TLS.CAPath = env.TLS.CAFile, env.TLS.CAPath
	}
	if c.TLS.CertPEM == "" {
		c.TLS.CertFile = cmp.Or(c.TLS.CertFile, env.TLS.CertFile)
	}
	if c.TLS.KeyPEM == "" {
		c.TLS.KeyFile = cmp.Or(c.TLS.KeyFile, env.TLS.KeyFile)
	}
	return c
}

// IgnoresHTTPAuth reports whether HTTPAuth is set although Address contains credentials, which take precedence.
func (c Connection) IgnoresHTTPAuth() bool {
	address, err := parseAddress(c.Address, "http", "80")
	return c.HTTPAuth != "" && err == nil && address.User != nil
}

func (t TLS) buildConfig() (*tls.Config, error) {
	cert, err := loadPEM(t.CertFile, t.CertPEM)
	if err != nil {
		return nil, fmt.Errorf("reading the client certificate: %w", err)
	}
	key, err := loadPEM(t.KeyFile, t.KeyPEM)
	if err != nil {
		return nil, fmt.Errorf("reading the client key: %w", err)
	}
	config, err := consulapi.SetupTLSConfig(&consulapi.TLSConfig{
		Address:            t.ServerName,
		CAFile:             t.CAFile,
		CAPath:             t.CAPath,
		CAPem:              []byte(t.CAPEM),
		CertPEM:            cert,
		KeyPEM:             key,
		InsecureSkipVerify: t.SkipVerify != nil && *t.SkipVerify,
	})
	if err == nil && len(config.Certificates) > 0 {
		// By default crypto/tls omits a certificate that is not signed by a CA the server accepts, and the server then
		// reports a missing certificate instead of an untrusted one.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &config.Certificates[0], nil
		}
	}
	return config, err
}

func loadPEM(file, pem string) ([]byte, error) {
	switch {
	case file == "":
		return []byte(pem), nil
	case strings.Contains(file, "-----BEGIN"):
		// The error of os.ReadFile would include the private key.
		return nil, errors.New("found PEM text instead of a file path; use cert_pem and key_pem for PEM text")
	}
	return os.ReadFile(file)
}

// newTransport returns a transport that sends requests to address with all credentials except the ACL token.
func (c Connection) newTransport(address *url.URL) (http.RoundTripper, error) {
	tlsConfig, err := c.TLS.buildConfig()
	if err != nil {
		return nil, fmt.Errorf("TLS settings: %w", err)
	}
	dialer := &net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}
	baseTransport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
	}
	if address.Scheme == "unix" {
		baseTransport.Proxy = nil
		baseTransport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", address.Path)
		}
	}

	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		if address.Scheme != "unix" {
			// The host and path prefix are set here because Consul's client would double-escape the path and an IPv6
			// zone.
			req.URL.Host = address.Host
			req.URL.Path, req.URL.RawPath = address.Path+req.URL.Path, address.EscapedPath()+req.URL.EscapedPath()
		}
		if password, _ := address.User.Password(); address.User != nil {
			req.SetBasicAuth(address.User.Username(), password)
		} else if user, password, _ := strings.Cut(c.HTTPAuth, ":"); c.HTTPAuth != "" {
			req.SetBasicAuth(user, password)
		}
		for name, value := range c.Headers {
			req.Header.Set(name, value)
		}
		req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
		return baseTransport.RoundTrip(req)
	}), nil
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// newHTTPClient returns a client that does not follow redirects, because transport would send the credentials to the
// redirect target.
func newHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
