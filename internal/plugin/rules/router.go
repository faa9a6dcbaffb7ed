package rules

import (
	"strconv"
	"strings"
)

// MaxPriority bounds the absolute value of an external router's priority. The pool's own routers are outside that range.
const MaxPriority = 1000000000

// The sections of Traefik's dynamic configuration that have routers.
const (
	HTTP = "http"
	TCP  = "tcp"
	UDP  = "udp"
)

// DefaultTLSOptions is the name of the TLS options of a router that names none.
const DefaultTLSOptions = "default"

// A Router is an external router.
type Router struct {
	// Protocol is [HTTP], [TCP] or [UDP].
	Protocol       string
	Name, Provider string
	// Rule is empty if it is unknown or was rejected. Syntax is the router's ruleSyntax, or else the pool's default.
	Rule, Syntax string
	EntryPoints  []string
	// Middlewares and TLSOptions are qualified with a provider, except for [DefaultTLSOptions].
	Middlewares []string
	TLSOptions  string
	// HasTLS is true if the router has a tls section. An entrypoint may terminate TLS for HTTP routers without one too.
	HasTLS, Passthrough bool
	// Priority is 0 for Traefik's default, which is the length of Rule.
	Priority int

	calls []Call
	// fields has the tags of a router from a catalog.
	fields []field
	// rejection is why the router is not served. exceedsLimit is true if the reason is a limit.
	rejection    string
	exceedsLimit bool
}

// QualifiedName returns the name that Traefik shows.
func (r Router) QualifiedName() string { return r.Name + "@" + r.Provider }

// Uses reports whether the router is attached to entryPoint.
func (r Router) Uses(entryPoint string) bool { return containsString(r.EntryPoints, entryPoint) }

func (r Router) effectivePriority() int {
	if r.Priority == 0 {
		return len(r.Rule)
	}
	return r.Priority
}

// parsePriority limits a priority to [MaxPriority]. It returns 0 for text that is not a number.
func parsePriority(text string) int {
	priority, _ := strconv.ParseInt(text, 0, 64) // On a range error, the result is the nearest int64.
	if priority > MaxPriority {
		return MaxPriority
	}
	if priority < -MaxPriority {
		return -MaxPriority
	}
	return int(priority)
}

func qualify(name, provider string) string {
	if strings.Contains(name, "@") {
		return name
	}
	return name + "@" + provider
}

func qualifyAll(names []string, provider string) []string {
	qualified := []string{}
	for _, name := range names {
		qualified = append(qualified, qualify(name, provider))
	}
	return qualified
}

func qualifyTLSOptions(name, provider string) string {
	if name == "" || name == DefaultTLSOptions {
		return DefaultTLSOptions
	}
	return qualify(name, provider)
}

// splitList returns the non-empty elements of a comma-separated list.
func splitList(text string) []string {
	elements := []string{}
	for _, element := range strings.Split(text, ",") {
		if trimmed := strings.TrimSpace(element); trimmed != "" {
			elements = append(elements, trimmed)
		}
	}
	return elements
}

func isTrue(text string) bool {
	value, err := strconv.ParseBool(text)
	return err == nil && value
}
