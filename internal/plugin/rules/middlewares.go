package rules

import (
	"sort"
	"strings"
)

// maxExpandedMiddlewares bounds the expansion of chains, which can be cyclic or exponential.
const maxExpandedMiddlewares = 256

const (
	chainType     = "chain"
	ambiguousType = "ambiguous"
)

// transparentTypes are the middleware types that neither authenticate nor filter clients. Every other type counts as
// access control, including plugins and types that a later Traefik adds.
var transparentTypes = strings.Fields("addprefix buffering circuitbreaker compress contenttype errors grpcweb headers inflightreq " +
	"passtlsclientcert ratelimit redirectregex redirectscheme replacepath replacepathregex retry stripprefix stripprefixregex")

// A Middleware summarizes the definition of an external middleware. Its JSON has no configured value except names.
type Middleware struct {
	// Type is Traefik's key for the middleware, in lower case.
	Type string `json:"type"`
	// Chain has the qualified names in a chain.
	Chain []string `json:"chain,omitempty"`
	// TrustedHeaders are the request headers that it sets or removes for the backend.
	TrustedHeaders HeaderSet `json:"-"`
	// Cost estimates the work to build it, in the unit of [MaxCost].
	Cost int `json:"-"`
}

// A HeaderSet selects request headers by name or by regular expression.
type HeaderSet struct {
	Names, Patterns []string
}

// IsEmpty reports whether the set selects no header.
func (s HeaderSet) IsEmpty() bool { return len(s.Names)+len(s.Patterns) == 0 }

func (s HeaderSet) union(other HeaderSet) HeaderSet {
	return HeaderSet{Names: sortedUnion(s.Names, other.Names), Patterns: sortedUnion(s.Patterns, other.Patterns)}
}

func sortedUnion(first, second []string) []string {
	seen := map[string]bool{}
	var union []string
	for _, value := range append(append([]string{}, first...), second...) {
		if !seen[value] {
			seen[value] = true
			union = append(union, value)
		}
	}
	sort.Strings(union)
	return union
}

// parseMiddlewareOption returns the summary of a single option. The key is the option's path below the middleware's name,
// as in "forwardauth.authresponseheaders", and a list is comma-separated.
func parseMiddlewareOption(key, value, provider string) Middleware {
	lowerKey := strings.ToLower(key)
	middlewareType, option, _ := strings.Cut(lowerKey, ".")
	m := Middleware{Type: middlewareType}
	switch {
	case lowerKey == "chain.middlewares":
		m.Chain = qualifyAll(splitList(value), provider)
	case option == "authresponseheaders" || option == "headerfield":
		m.TrustedHeaders.Names = splitList(strings.ToLower(value))
	case option == "authresponseheadersregex":
		m.TrustedHeaders.Patterns = []string{value}
	case strings.HasPrefix(lowerKey, "headers.customrequestheaders."):
		m.TrustedHeaders.Names = []string{strings.TrimPrefix(lowerKey, "headers.customrequestheaders.")}
	case middlewareType == "passtlsclientcert":
		m.TrustedHeaders.Names = []string{"x-forwarded-tls-client-cert", "x-forwarded-tls-client-cert-info"}
	}
	return m
}

// Middlewares indexes summaries by [MiddlewareKey].
type Middlewares map[string]Middleware

// MiddlewareKey returns the key of a qualified name. HTTP and TCP middlewares have separate namespaces.
func MiddlewareKey(protocol, name string) string { return protocol + "/" + strings.ToLower(name) }

// AddMiddlewares merges source into target. Definitions that share a name but not a type count as access control.
func AddMiddlewares(target, source Middlewares) {
	for key, m := range source {
		addMiddleware(target, key, m)
	}
}

func addMiddleware(target Middlewares, key string, m Middleware) {
	merged, exists := target[key]
	if !exists {
		target[key] = m
		return
	}
	if merged.Type != m.Type {
		merged.Type = ambiguousType
	}
	if len(m.Chain) > 0 && strings.Join(m.Chain, ",") != strings.Join(merged.Chain, ",") {
		merged.Chain = append(append([]string{}, merged.Chain...), m.Chain...)
	}
	if !m.TrustedHeaders.IsEmpty() {
		merged.TrustedHeaders = merged.TrustedHeaders.union(m.TrustedHeaders)
	}
	if m.Cost > merged.Cost {
		merged.Cost = m.Cost
	}
	target[key] = merged
}

// An Expansion describes a list of middlewares with its chains resolved.
type Expansion struct {
	// Names has every middleware that is not a chain, and AccessControls those that authenticate, filter or are undefined.
	Names, AccessControls []string
	TrustedHeaders        HeaderSet
	// Cost exceeds [MaxCost] if the chains were too deep to resolve.
	Cost int
	// OnlyRedirects is true if the list is not empty and has nothing but redirects.
	OnlyRedirects bool
}

// Expand resolves the qualified names of a router's middlewares. For each name, the first index that defines it applies.
func Expand(protocol string, names []string, indexes ...Middlewares) Expansion {
	e := Expansion{OnlyRedirects: len(names) > 0}
	queue := append([]string{}, names...)
	for position := 0; position < len(queue); position++ {
		name := queue[position]
		if position == maxExpandedMiddlewares {
			return Expansion{Names: names, AccessControls: names, Cost: MaxCost + 1}
		}
		m := lookUpMiddleware(MiddlewareKey(protocol, name), indexes)
		e.Cost += middlewareBaseCost + m.Cost
		queue = append(queue, m.Chain...)
		if m.Type == chainType {
			continue
		}
		e.Names = append(e.Names, name)
		e.OnlyRedirects = e.OnlyRedirects && strings.HasPrefix(m.Type, "redirect")
		if !containsString(transparentTypes, m.Type) {
			e.AccessControls = append(e.AccessControls, name)
		}
		if !m.TrustedHeaders.IsEmpty() && e.Cost <= MaxCost {
			e.TrustedHeaders = e.TrustedHeaders.union(m.TrustedHeaders)
		}
	}
	return e
}

func lookUpMiddleware(key string, indexes []Middlewares) Middleware {
	for _, index := range indexes {
		if m, ok := index[key]; ok {
			return m
		}
	}
	return Middleware{}
}
