package traefik

import (
	"cmp"
	"net/textproto"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// MaxPathPrefix is the maximum length of a path prefix, in bytes. [computePriority] depends on it.
const MaxPathPrefix = 255

// Web has a route's web settings, which require a pool. Each JSON key is the name of an attribute of ingress_service.
// A field that a middleware implements has an entry in [middlewareSettings].
type Web struct {
	// Hosts are case-insensitive. A leading "*." matches one label, and [AnyHost] matches every name.
	Hosts []string `json:"hosts,omitempty"`
	// TLS applies only if Hosts is set. Empty means Terminate.
	TLS TLSMode `json:"tls,omitempty"`
	// PathPrefix matches complete segments. Empty means "/".
	PathPrefix      string `json:"path_prefix,omitempty"`
	StripPathPrefix bool   `json:"strip_path_prefix,omitempty"`
	// ExcludedPathPrefixes are left to external routers. They match as Traefik's PathPrefix does, not by segment.
	ExcludedPathPrefixes []string `json:"excluded_path_prefixes,omitempty"`
	// TLSOptions names TLS options of the pool's dynamic_config, as in "mtls@file". Empty means the default options.
	TLSOptions string `json:"tls_options,omitempty"`
	// BasicAuthUsers are htpasswd lines.
	BasicAuthUsers []string `json:"basic_auth_users,omitempty"`
	// RateLimit is in requests per second and client. 0 is unlimited.
	RateLimit int `json:"rate_limit,omitempty"`
	// Middlewares are names such as sso@file, which other providers of a direct pool's Traefik declare.
	Middlewares []string `json:"middlewares,omitempty"`
	// RequestHeaders and ResponseHeaders are set, or removed by an empty value.
	RequestHeaders  map[string]string `json:"request_headers,omitempty"`
	ResponseHeaders map[string]string `json:"response_headers,omitempty"`
	Redirect        Redirect          `json:"redirect,omitzero"`
	// AllowEncodedSlash allows %2F on a path-protected host. Other hosts always allow it.
	AllowEncodedSlash bool `json:"allow_encoded_slash,omitempty"`
}

// Normalize returns w in normal form, so that equivalent settings compare equal. The prefix "/" becomes "".
func (w Web) Normalize() Web {
	w.Hosts = sets.Sorted(mapStrings(w.Hosts, NormalizeHost))
	w.BasicAuthUsers = sets.Sorted(mapStrings(w.BasicAuthUsers, NormalizeUser))
	w.Middlewares = slices.Collect(slices.Values(mapStrings(w.Middlewares, NormalizeMiddleware))) // An empty list becomes nil.
	w.Redirect.To = normalizeTarget(w.Redirect.To)
	w.PathPrefix = strings.TrimSuffix(w.PathPrefix, "/")
	w.ExcludedPathPrefixes = sets.Sorted(w.ExcludedPathPrefixes)
	w.TLSOptions = NormalizeMiddleware(w.TLSOptions)
	w.RequestHeaders, w.ResponseHeaders = normalizeHeaders(w.RequestHeaders), normalizeHeaders(w.ResponseHeaders)
	if len(w.Hosts) > 0 {
		w.TLS = cmp.Or(w.TLS, Terminate)
	}
	return w
}

// NormalizeHost returns host in lower case, without a trailing dot.
func NormalizeHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// NormalizeUser removes the byte-order mark from an htpasswd line, and trims whitespace around the name and the hash.
func NormalizeUser(line string) string {
	line = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), "\ufeff"))
	if user, hash, ok := strings.Cut(line, ":"); ok {
		return strings.TrimSpace(user) + ":" + strings.TrimSpace(hash)
	}
	return line
}

func normalizeHeaders(headers map[string]string) map[string]string {
	if len(headers) == 0 {
		return nil
	}
	normalized := make(map[string]string, len(headers))
	for name, value := range headers {
		normalized[textproto.CanonicalMIMEHeaderKey(name)] = strings.TrimSpace(value)
	}
	return normalized
}
