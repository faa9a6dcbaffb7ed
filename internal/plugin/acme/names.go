package acme

import (
	"regexp"
	"strings"
)

// A name has at least two labels, and the last starts with a letter, which excludes IP addresses.
var namePattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)

const maxNameLength = 253

// IsValidName reports whether name is a lower-case DNS name that a CA can certify. A wildcard is not.
func IsValidName(name string) bool {
	return len(name) <= maxNameLength && namePattern.MatchString(name)
}

// FindDomain returns the longest of domains that name is equal to or below, or "".
func FindDomain(domains []string, name string) string {
	found := ""
	for _, domain := range domains {
		if len(domain) > len(found) && (name == domain || strings.HasSuffix(name, "."+domain)) {
			found = domain
		}
	}
	return found
}

// toWildcard returns the wildcard that covers host: "*.example.com" for "a.example.com", and for itself.
func toWildcard(host string) string { return "*." + host[strings.Index(host, ".")+1:] }

// SelectName returns the name that issuer orders for host, or "" if it orders none. host is untrusted.
func SelectName(issuer Issuer, host string) string {
	if FindDomain(issuer.Domains, host) == "" || !IsValidName(strings.TrimPrefix(host, "*.")) {
		return ""
	}
	for _, wildcard := range issuer.Wildcards {
		if wildcard == toWildcard(host) {
			return wildcard
		}
	}
	if strings.HasPrefix(host, "*.") {
		return ""
	}
	return host
}

// A Request asks an issuer for a certificate with one name.
type Request struct {
	Issuer string `json:"issuer"`
	Name   string `json:"name"`
	// IsExternal is true if no service needs the name, but only an external router.
	IsExternal bool `json:"external,omitempty"`
}

// SelectRequest returns the request for host to the issuer with the longest matching domain, or the zero value. Of several
// with the same domain it selects the first.
func SelectRequest(issuers []Issuer, host string) Request {
	selected := Request{}
	domainLength := 0
	for _, issuer := range issuers {
		length := len(FindDomain(issuer.Domains, host))
		if length <= domainLength {
			continue
		}
		if name := SelectName(issuer, host); name != "" {
			selected = Request{Issuer: issuer.Name, Name: name}
			domainLength = length
		}
	}
	return selected
}

// Requests are all that one pool needs.
type Requests struct {
	Requests []Request `json:"requests"`
	// WrittenAt lets the requests of a destroyed pool expire.
	WrittenAt int64 `json:"writtenAt"`
}

// A pool rewrites its requests after RequestsRefreshInterval, and an issuer ignores them after RequestsTTL.
const (
	RequestsRefreshInterval = 10 * minute
	RequestsTTL             = hour
)

// MergeRequests returns the names that issuer may order, each with the IsExternal that all its requests have. It checks each
// name itself, so not even a pool can make it order one outside its domains.
func MergeRequests(issuer Issuer, pools []Requests, now int64) map[string]bool {
	names := map[string]bool{}
	for _, pool := range pools {
		if now-pool.WrittenAt > RequestsTTL {
			continue
		}
		for _, r := range pool.Requests {
			if r.Issuer == issuer.Name && r.Name != "" && SelectName(issuer, r.Name) == r.Name {
				isExternal, isKnown := names[r.Name]
				names[r.Name] = r.IsExternal && (isExternal || !isKnown)
			}
		}
	}
	return names
}
