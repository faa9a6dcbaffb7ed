package traefik

import (
	"strings"
)

// A Redirect responds to every request with a redirect that preserves the path and query. Its route needs no backend.
type Redirect struct {
	// To is a URL with a scheme, a host, an optional port, and an optional path that is prepended to the request's.
	To        string `json:"to"`
	Permanent bool   `json:"permanent,omitempty"`
}

// IsRedirect reports whether the route redirects, and therefore has no backend.
func (w Web) IsRedirect() bool { return w.Redirect.To != "" }

// originPattern matches the scheme and authority of the URL that redirectRegex receives.
const originPattern = `^[^/]*//[^/?]*`

func (r Redirect) newMiddleware() middleware {
	return middleware{RedirectRegex: &redirectRegex{Regex: originPattern + `(.*)`, Replacement: r.To + "$1", Permanent: r.Permanent}}
}

// normalizeTarget lowercases the scheme and host of to, and removes a trailing slash.
func normalizeTarget(to string) string {
	scheme, rest, ok := strings.Cut(to, "://")
	if !ok {
		return to
	}
	host, path, _ := strings.Cut(rest, "/")
	return strings.TrimSuffix(strings.ToLower(scheme+"://"+host)+"/"+strings.TrimSuffix(path, "/"), "/")
}
