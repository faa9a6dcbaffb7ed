package testenv

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"

	consul "github.com/hashicorp/consul/api"
)

// Proxy is a reverse proxy for Nomad or Consul that records requests and injects faults. It serves plain HTTP on
// loopback, even for a secure cluster.
type Proxy struct {
	URL string

	server *httptest.Server
	next   http.Handler

	mu       sync.Mutex
	fault    Fault
	requests []Request
}

// Fault intercepts a request to the proxy. It may forward the request by calling next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Request describes a request received by the proxy.
type Request struct {
	Method    string
	Path      string
	Query     url.Values
	BodyBytes int // Size of the request body.
}

// IsJobRead reports whether the request reads a complete Nomad job.
func (r Request) IsJobRead() bool { return r.Method == http.MethodGet && path.Dir(r.Path) == "/v1/job" }

// IsJobWrite reports whether the request registers a job. It returns false for a dry run.
func (r Request) IsJobWrite() bool {
	return (r.Method == http.MethodPut || r.Method == http.MethodPost) && (r.Path == "/v1/jobs" || path.Dir(r.Path) == "/v1/job")
}

// NewProxy starts a proxy for target, which is the URL of one of the cluster's servers.
func (c *Cluster) NewProxy(target string) (*Proxy, error) {
	targetURL, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := consul.SetupTLSConfig(c.Security.consulTLSConfig())
	if err != nil {
		return nil, err
	}
	p := &Proxy{next: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(targetURL) },
		Transport: &http.Transport{TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: 20},
		// Abort the connection on an upstream error, so that the client fails as it would without a proxy.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}}
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = p.server.URL
	return p, nil
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	// Read the body first: net/http cancels the request context on client disconnect only after that, and a Fault that
	// blocks depends on the cancellation.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	p.mu.Lock()
	p.requests = append(p.requests, Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), BodyBytes: len(body)})
	fault := p.fault
	p.mu.Unlock()

	if fault == nil {
		p.next.ServeHTTP(w, r)
		return
	}
	fault(w, r, p.next)
}

// InjectFault routes all subsequent requests to fault. A nil fault restores normal forwarding.
func (p *Proxy) InjectFault(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// DropResponse is a Fault that forwards the request and then aborts the connection without a response.
func DropResponse(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Requests returns the requests received since the last Reset.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// CountRequests returns the number and total body size of the requests since the last Reset that satisfy match.
func (p *Proxy) CountRequests(match func(Request) bool) (requestCount, bodyBytes int) {
	for _, r := range p.Requests() {
		if match(r) {
			requestCount++
			bodyBytes += r.BodyBytes
		}
	}
	return requestCount, bodyBytes
}

// Reset clears the recorded requests.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// Disconnect aborts in-flight requests, so that a blocking query is retried against a newly injected Fault.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }

// Close aborts in-flight requests and stops the proxy.
func (p *Proxy) Close() {
	p.server.CloseClientConnections()
	p.server.Close()
}
