package traefik

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// MaxExcludedPathPrefixes is the limit for one route.
const MaxExcludedPathPrefixes = 100

// CheckExcludedPathPrefix validates an element of [Web.ExcludedPathPrefixes] for a route on pathPrefix.
func CheckExcludedPathPrefix(excluded, pathPrefix string) error {
	isInvalid := func(r rune) bool {
		return !unicode.IsGraphic(r) || unicode.IsSpace(r) || strings.ContainsRune("*?#{}", r)
	}
	parent := strings.TrimSuffix(pathPrefix, "/") + "/"
	switch {
	case len(excluded) > MaxPathPrefix:
		return fmt.Errorf("a path prefix has at most %d bytes, and this one has %d", MaxPathPrefix, len(excluded))
	case strings.ContainsFunc(excluded, isInvalid):
		return fmt.Errorf("%q has white space or one of * ? # { }: write a plain prefix, such as /admin", excluded)
	case !strings.HasPrefix(excluded, parent) || excluded == parent:
		return fmt.Errorf("%q is not below the service's path_prefix: write a longer path that starts with %s", excluded, parent)
	}
	return nil
}

func renderExcludedPathRule(prefix string) string { return renderMatcher("PathPrefix", prefix) }

// renderExclusions returns the value of [builder.exclusions]. A route's exclusion also applies to every route that
// would get the request next. With these routes on one host:
//
//	Route  Prefix      Excludes  Access control
//	root   /           /api
//	admin  /api/admin            a password
//	docs   /docs       /docs/v1
//
//	Request     Goes to           Because
//	/api/x      external routers  root excludes it
//	/apix       external routers  an exclusion matches as PathPrefix does
//	/api/admin  admin             admin's prefix is longer than root's, so root's exclusion does not apply
//	/api/Admin  root              it is a variant of a protected prefix, and must pass admin's password
//	/docs/v1    external routers  docs excludes it, and that hides it from root too
func (b builder) renderExclusions(routes []Route) map[string][]string {
	exclusions := map[string][]string{}
	for _, route := range routes {
		route = route.Normalize()
		for _, prefix := range route.ExcludedPathPrefixes {
			region := b.renderExcludedRegion(route, prefix)
			exclusions[route.Name] = append(exclusions[route.Name], region)
			for _, host := range route.Hosts {
				for _, next := range b.hostIndex.listFallbacks(host, route, prefix) {
					exclusions[next.Name] = append(exclusions[next.Name], allOf(byHost.renderRegexpRule(host), region))
				}
			}
		}
	}
	for name, rules := range exclusions {
		exclusions[name] = sets.Sorted(rules)
	}
	return exclusions
}

// renderExcludedRegion returns the rule for an excluded prefix of route, without the path variants of the protected
// prefixes below it.
func (b builder) renderExcludedRegion(route Route, prefix string) string {
	var variants []string
	for _, routeHost := range route.Hosts {
		for _, host := range append(b.hostIndex.listCoveredHosts(routeHost), routeHost) {
			for _, r := range b.hostIndex[host] {
				isBelow := len(prefix) < len(r.PathPrefix) && strings.EqualFold(prefix, r.PathPrefix[:len(prefix)])
				if b.AllowsExternalRouters() && r.hasProtectedPrefix() && (isBelow || strings.TrimSuffix(prefix, "/") == r.PathPrefix) {
					pathRule := renderPathRegexp(buildPathVariantPattern(r.PathPrefix))
					variants = append(variants, allOf(byHost.renderRegexpRule(host), pathRule))
				}
			}
		}
	}
	if len(variants) == 0 {
		return renderExcludedPathRule(prefix)
	}
	return allOf(renderExcludedPathRule(prefix), noneOf(sets.Sorted(variants)...))
}

// listFallbacks returns the routes that rank below route on host, and that match some request with the given prefix.
func (s hostIndex) listFallbacks(host string, route Route, prefix string) []Route {
	var ranked []Route
	for _, layer := range s.listLayers(host) {
		ranked = append(ranked, s[layer]...)
	}
	routeIndex := slices.IndexFunc(ranked, func(r Route) bool { return r.Name == route.Name })
	return slices.DeleteFunc(ranked[routeIndex+1:], func(r Route) bool {
		return r.Name == route.Name || !IsUnderPrefix(prefix, r.PathPrefix) && !strings.HasPrefix(r.PathPrefix, prefix)
	})
}

// withoutExclusions restricts a rule of r to the requests that r does not leave to external routers.
func (b builder) withoutExclusions(rule string, r Route) string {
	if len(b.exclusions[r.Name]) == 0 {
		return rule
	}
	return allOf(rule, noneOf(b.exclusions[r.Name]...))
}

// renderExternalPaths returns the rule for the paths that the routes of a host leave to external routers, or "" if
// there are none. routes must be in order of precedence.
func (b builder) renderExternalPaths(routes []Route) string {
	var rules, prefixes []string
	for _, r := range routes {
		for _, excluded := range r.ExcludedPathPrefixes {
			conditions := append([]string{renderExcludedPathRule(excluded)}, mapStrings(prefixes, renderNegatedPathRule)...)
			rules = append(rules, allOf(conditions...))
		}
		prefixes = append(prefixes, r.PathPrefix)
	}
	if !slices.Contains(prefixes, "/") {
		rules = append(rules, noneOf(mapStrings(prefixes, renderPathRule)...))
	}
	if len(rules) == 0 || !b.AllowsExternalRouters() {
		return ""
	}
	return anyOf(rules...)
}

func renderNegatedPathRule(prefix string) string { return noneOf(renderPathRule(prefix)) }
