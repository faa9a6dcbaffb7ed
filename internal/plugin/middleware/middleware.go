// Package middleware is the middleware plugin of a pool's Traefik. It verifies client certificates for each request,
// limits request rates with state that survives reloads, and removes aliases of protected request headers.
//
// Stock Traefik interprets this package with Yaegi, so the restrictions in the documentation of package plugin apply.
// Each interpreted operation is slow, so New does all the work that does not depend on the request.
package middleware

import (
	"context"
	"fmt"
	"net/http"
)

// In Traefik's static configuration, experimental.localPlugins.<Name>.moduleName is Module.
const (
	Name   = "ingress-middleware"
	Module = "ingress/middleware"
)

// Config is the block http.middlewares.<middleware>.plugin.<Name> of Traefik's dynamic configuration. Its features apply
// in the order of the fields. Traefik matches keys to field names case-insensitively, so each tag must equal its field's name.
type Config struct {
	ClientCertificate *ClientCertificate `json:"clientCertificate,omitempty"`
	RateLimit         *RateLimit         `json:"rateLimit,omitempty"`
	HeaderAliases     *HeaderAliases     `json:"headerAliases,omitempty"`
}

// CreateConfig returns the value into which Traefik decodes the configuration.
func CreateConfig() *Config { return &Config{} }

// New returns the handler of one router, or next itself if config enables no feature. Traefik calls it for each router
// at each reload, and disables the router if it fails.
func New(_ context.Context, next http.Handler, config *Config, name string) (http.Handler, error) {
	verifier, err := newCertificateVerifier(config.ClientCertificate)
	if err != nil {
		return nil, fmt.Errorf("middleware %s: clientCertificate: %w", name, err)
	}
	limiter, err := newRateLimiter(config.RateLimit)
	if err != nil {
		return nil, fmt.Errorf("middleware %s: rateLimit: %w", name, err)
	}
	filter, err := newAliasFilter(config.HeaderAliases)
	if err != nil {
		return nil, fmt.Errorf("middleware %s: headerAliases: %w", name, err)
	}
	if verifier == nil && limiter == nil && filter == nil {
		return next, nil
	}
	return &handler{next: next, verifier: verifier, limiter: limiter, filter: filter}, nil
}

// handler has nil for each feature that is disabled.
type handler struct {
	next     http.Handler
	verifier *certificateVerifier
	limiter  *rateLimiter
	filter   *aliasFilter
}

// ServeHTTP passes writer on unwrapped, so that flushing, hijacking and trailers work.
func (h *handler) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	if h.verifier != nil && !h.verifier.allowConnection(request.TLS) {
		http.Error(writer, "Forbidden", http.StatusForbidden)
		return
	}
	if h.limiter != nil && !h.limiter.allowRequest(request) {
		writer.Header().Set("Retry-After", retryAfterSeconds)
		http.Error(writer, "Too Many Requests", http.StatusTooManyRequests)
		return
	}
	if h.filter != nil {
		h.filter.removeAliases(request.Header)
	}
	h.next.ServeHTTP(writer, request)
}
