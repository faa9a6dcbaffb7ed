package traefik

import (
	"encoding/json"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// retryAttempts is high because concurrent requests share one round-robin counter, so a retry may select the same
// unreachable instance.
const retryAttempts = 20

// newBackend returns the part of r's Traefik service that is known at apply time, and declares its transport. The plugin adds
// the servers.
func (b builder) newBackend(r Route) protocol.Backend {
	if !b.Direct {
		return protocol.Backend{Service: r.Name, Scheme: r.scheme(), UpstreamPort: r.UpstreamPort}
	}
	s, lb := b.HTTP, r.newHTTPLoadBalancer()
	if r.IsTCP() {
		s, lb = b.TCP, loadBalancer{}
	}
	if version := r.Backend.ProxyProtocol; version != 0 {
		lb.ProxyProtocol, lb.Transport = &sentProxyProtocol{Version: version}, r.Name+"_proxy"
		s.Transports[lb.Transport] = transport{
			DialTimeout: protocol.TCPDialTimeout, TerminationDelay: protocol.TCPTerminationDelay, ProxyProtocol: lb.ProxyProtocol,
		}
	}
	if r.Backend.TLS != nil {
		lb.Transport = r.Name + "_tls"
		s.Transports[lb.Transport] = r.newTLSTransport()
	}

	var partial json.RawMessage
	if text := jobspec.Encode(lb); string(text) != "{}" {
		partial = text
	}
	return protocol.Backend{
		Service: r.Name, Scheme: r.scheme(), LoadBalancer: partial,
		Shares: r.ListShares(), Addresses: r.Backend.Addresses,
	}
}

// addRetry declares the retry middleware and returns its name. Traefik retries only a request that it has not started
// to send.
func (b builder) addRetry() string {
	return b.HTTP.addMiddleware("ingress_retry", middleware{Retry: &retry{Attempts: retryAttempts}})
}

// scheme returns the protocol of connections to the route's instances.
func (r Route) scheme() string {
	switch usesTLS := r.Backend.TLS != nil; {
	case r.IsUDP():
		return protocol.UDP
	case r.IsTCP() && usesTLS:
		return protocol.TLS
	case r.IsTCP():
		return protocol.TCP
	case usesTLS:
		return "https"
	case r.Protocol == GRPC:
		return "h2c"
	}
	return "http"
}

func (r Route) newHTTPLoadBalancer() (lb loadBalancer) {
	if path := r.Backend.HealthCheckPath; path != "" {
		lb.HealthCheck = &healthCheck{Path: path, Interval: "3s", Timeout: "2s"}
	}
	if name := r.Backend.StickyCookie; name != "" {
		lb.Sticky = &sticky{cookie{Name: name, HTTPOnly: true, Secure: r.TLS == Terminate}}
	}
	return lb
}

func (r Route) newTLSTransport() transport {
	verify := tlsVerification{ServerName: r.Backend.TLS.ServerName, Insecure: r.Backend.TLS.Insecure}
	if ca := r.Backend.TLS.CA; ca != "" {
		verify.RootCAs = []string{ca}
	}
	if !r.IsTCP() {
		timeouts := &forwardingTimeouts{Dial: protocol.HTTPDialTimeout, Idle: protocol.HTTPIdleTimeout}
		return transport{tlsVerification: verify, IdleConnections: protocol.MaxIdleConnections, Timeouts: timeouts}
	}
	return transport{DialTimeout: protocol.TCPDialTimeout, KeepAlive: "15s", TerminationDelay: protocol.TCPTerminationDelay, TLS: &verify}
}

// The configuration of connections to instances. Traefik applies no defaults to a plugin's configuration, unlike a
// file's.
type (
	// A transport is a serversTransport. HTTP uses the fields before DialTimeout, and TCP the others.
	transport struct {
		tlsVerification
		IdleConnections int                 `json:"maxIdleConnsPerHost,omitempty"`
		Timeouts        *forwardingTimeouts `json:"forwardingTimeouts,omitempty"`

		DialTimeout      string             `json:"dialTimeout,omitempty"`
		KeepAlive        string             `json:"dialKeepAlive,omitempty"`
		TerminationDelay string             `json:"terminationDelay,omitempty"`
		TLS              *tlsVerification   `json:"tls,omitempty"`
		ProxyProtocol    *sentProxyProtocol `json:"proxyProtocol,omitempty"`
	}
	tlsVerification struct {
		ServerName string   `json:"serverName,omitempty"`
		Insecure   bool     `json:"insecureSkipVerify,omitempty"`
		RootCAs    []string `json:"rootCAs,omitempty"`
	}
	forwardingTimeouts struct {
		Dial string `json:"dialTimeout"`
		Idle string `json:"idleConnTimeout"`
	}
	healthCheck struct {
		Path     string `json:"path"`
		Interval string `json:"interval"`
		Timeout  string `json:"timeout"`
		// FollowRedirects is false, since a redirect may point to another site. A redirect status counts as healthy.
		FollowRedirects bool `json:"followRedirects"`
	}
	sticky struct {
		Cookie cookie `json:"cookie"`
	}
	cookie struct {
		Name     string `json:"name"`
		HTTPOnly bool   `json:"httpOnly"`
		Secure   bool   `json:"secure,omitempty"`
	}
	sentProxyProtocol struct {
		Version int `json:"version"`
	}
	retry struct {
		Attempts int `json:"attempts"`
	}
)
