package traefik

import (
	"cmp"
	"maps"
	"slices"
)

// A hostIndex maps each host of a pool to its normalized routes, longest prefix first.
type hostIndex map[string][]Route

func newHostIndex(routes []Route) hostIndex {
	s := hostIndex{}
	for _, r := range routes {
		r = r.Normalize()
		for _, host := range r.Hosts {
			s[host] = append(s[host], r)
		}
	}
	for _, routes := range s {
		slices.SortFunc(routes, func(a, b Route) int {
			return cmp.Or(len(b.PathPrefix)-len(a.PathPrefix), cmp.Compare(a.PathPrefix, b.PathPrefix))
		})
	}
	return s
}

func (s hostIndex) listHosts() []string { return slices.Sorted(maps.Keys(s)) }

// canShareHost reports whether a and b can serve different paths of one host.
func canShareHost(a, b Route) bool {
	return !a.IsTCP() && !b.IsTCP() && a.TLS == b.TLS && a.TLSOptions == b.TLSOptions
}

// listLayers returns the index keys whose routes apply to host, in order of precedence: host itself, then the wildcards
// that cover it. A host with a TCP route, or whose TLS mode or options differ from a wildcard's, inherits no routes
// from that wildcard or a wider one.
func (s hostIndex) listLayers(host string) (layers []string) {
	for _, name := range append([]string{host}, listCoveringWildcards(host)...) {
		if len(s[name]) == 0 {
			continue
		}
		if len(layers) > 0 && !canShareHost(s[layers[0]][0], s[name][0]) {
			break
		}
		layers = append(layers, name)
	}
	return layers
}

// listServingRoutes returns the routes that serve at least one path of host, in order of precedence.
func (s hostIndex) listServingRoutes(host string) (routes []Route) {
	for _, name := range s.listLayers(host) {
		narrower := routes
		for _, r := range s[name] {
			if !slices.ContainsFunc(narrower, func(n Route) bool { return IsUnderPrefix(r.PathPrefix, n.PathPrefix) }) {
				routes = append(routes, r)
			}
		}
	}
	return routes
}

// listCoveredHosts returns the other hosts in the index that wildcard covers, sorted.
func (s hostIndex) listCoveredHosts(wildcard string) []string {
	if getHostRank(wildcard) == exactRank {
		return nil
	}
	return slices.DeleteFunc(s.listHosts(), func(host string) bool { return !slices.Contains(listCoveringWildcards(host), wildcard) })
}

// renderRule returns a rule that matches host. For a wildcard, it excludes the hosts that inherit no routes from it.
func (s hostIndex) renderRule(host string, matcher hostMatcher) string {
	return allOf(append([]string{matcher.renderRule(host)}, s.renderExceptions(host, matcher)...)...)
}

func (s hostIndex) renderExceptions(wildcard string, matcher hostMatcher) (rules []string) {
	for _, host := range s.listCoveredHosts(wildcard) {
		if !slices.Contains(s.listLayers(host), wildcard) {
			rules = append(rules, matcher.renderNegatedRule(host))
		}
	}
	return rules
}

// findPathProtectedHosts reports for each host whether it is path-protected, which means that the path determines which
// access controls apply. On such a host, a variant of a protected path could match an unprotected route, whose backend
// then resolves it to the protected path.
func (s hostIndex) findPathProtectedHosts() map[string]bool {
	isProtected := map[string]bool{}
	for host := range s {
		routes := s.listServingRoutes(host)
		isProtected[host] = slices.ContainsFunc(routes, Route.HasAccessControl) &&
			slices.ContainsFunc(routes, func(r Route) bool { return r.PathPrefix != "/" })
	}
	return isProtected
}
