package traefik

import (
	"fmt"
	"maps"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// externalPriorityOffset moves a router beyond every priority that a tag can set. The result fits a 32-bit int.
const externalPriorityOffset = 2 * rules.MaxPriority

// AllowsExternalRouters reports whether the pool may have routers from tags, dynamic_config or an entrypoint's redirection.
func (p Pool) AllowsExternalRouters() bool {
	return p.ConsulTags != nil || p.NomadTags != nil || p.DynamicConfig != protocol.Variable{} || len(p.Static.EntryPoints) > 0
}

// extractRank returns the rank encoded in a result of [computePriority]. Any higher priority yields exactRank.
func extractRank(priority int) rank {
	return min(rank(priority/computePriority(wildcardRank, "", pathVariantRole)), exactRank)
}

// separateFromExternal moves the routers out of the priority range of external routers, and returns what the plugin needs
// to enforce host ownership. It returns nil for a pool that has no external routers.
func (b builder) separateFromExternal() *protocol.ExternalSpec {
	if !b.AllowsExternalRouters() {
		return nil
	}
	b.addUnroutedPathVariants()
	b.splitRedirect()
	b.rejectTLSOnHTTPPort()
	spec := &protocol.ExternalSpec{Settings: b.externalSettings(b.hostIndex), AliasFilters: b.aliasFilters}
	for _, host := range b.hostIndex.listHosts() {
		if isWildcard(host) && !b.hostIndex[host][0].IsTCP() {
			spec.Wildcards = append(spec.Wildcards, host)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.HTTP.Routers)) {
		switch r := b.HTTP.Routers[name]; {
		case !isOnSharedPort(r):
		case extractRank(r.Priority) == wildcardRank:
			spec.WildcardRouters = append(spec.WildcardRouters, name)
		case extractRank(r.Priority) == anyHostRank && r.Priority > lowestPriority:
			spec.AnyHostRouters = append(spec.AnyHostRouters, name)
		}
	}
	// A TCP router from tags always names its hosts, so every wildcard is below it.
	shiftPriorities(b.HTTP.Routers, wildcardRank)
	shiftPriorities(b.TCP.Routers, exactRank)
	return spec
}

// ExternalSettings returns the constraints that a pool with the given routes puts on its external routers.
func (p Pool) ExternalSettings(routes []Route) rules.Settings {
	return p.externalSettings(newHostIndex(p.inheritTLSOptions(routes)))
}

func (p Pool) externalSettings(s hostIndex) rules.Settings {
	settings := rules.Settings{
		EntryPoints: p.ExternalEntryPoints(), Catalogs: p.Catalogs(), ReservedHosts: map[string]string{},
		HasDynamicConfig: p.DynamicConfig != protocol.Variable{},
	}
	for host, routes := range s {
		switch parent := rules.ParentWildcard(host); {
		case host == AnyHost || routes[0].TLS == NoTLS:
		case routes[0].IsTCP():
			settings.ReservedHosts[host] = rules.TCPService
		case routes[0].TLSOptions != "":
			settings.ReservedHosts[host] = routes[0].TLSOptions
		case settings.ReservedHosts[parent] == "":
			settings.ReservedHosts[parent] = rules.DefaultTLSOptions
		}
	}
	return settings
}

func isOnSharedPort(r router) bool {
	return r.EntryPoints[0] == HTTPEntryPoint || r.EntryPoints[0] == HTTPSEntryPoint
}

// shiftPriorities raises the routers with at least the given rank above all external routers, and lowers the others below them.
func shiftPriorities(routers map[string]router, minRaisedRank rank) {
	for name, r := range routers {
		switch {
		case r.Priority == 0: // The router is on the admin, health or dashboard port.
		case extractRank(r.Priority) >= minRaisedRank:
			r.Priority += externalPriorityOffset
		default:
			r.Priority -= externalPriorityOffset
		}
		routers[name] = r
	}
}

// splitRedirect replaces the HTTPS redirect router with one for each rank, below that rank's other routers. This
// prevents an app's stale router for plain HTTP from bypassing the service that replaced it.
func (b builder) splitRedirect() {
	redirect, ok := b.HTTP.Routers[redirectName]
	if !ok {
		return
	}
	delete(b.HTTP.Routers, redirectName)
	byRank := map[rank][]string{}
	for _, rule := range slices.Sorted(maps.Keys(b.redirectRanks)) {
		byRank[b.redirectRanks[rule]] = append(byRank[b.redirectRanks[rule]], rule)
	}
	for hostRank, alternatives := range byRank {
		redirect.Rule = anyOf(alternatives...)
		redirect.Priority = computePriority(hostRank, "", pathVariantRole) + lowestPriority
		for _, label := range b.listRedirectEntryPoints() {
			name := redirectName + hostRank.suffix()
			if redirect.EntryPoints = []string{label}; label == HTTPSEntryPoint {
				name += "_plaintext"
			}
			b.HTTP.Routers[name] = redirect
		}
	}
}

// rejectTLSOnHTTPPort responds with 421 to TLS requests on the HTTP port, if a service has a host. Traefik matches those requests
// against the routers with a tls section only, so an external router would get them without the service's access control.
// The rule lists no hosts, because Traefik would parse them all again at each reload.
func (b builder) rejectTLSOnHTTPPort() {
	if b.HTTPPort != 0 && slices.ContainsFunc(b.hostIndex.listHosts(), func(host string) bool { return host != AnyHost }) {
		b.HTTP.Routers[misdirectedName+"_http"] = b.newMisdirectedRouter(HTTPEntryPoint, exactRank, renderMatcher("HostRegexp", "."))
	}
}

// addUnroutedPathVariants routes to each protected route the variants of its prefix that no route matches. Otherwise an
// external router with a shorter prefix would match them, and might forward them to the same backend.
func (b builder) addUnroutedPathVariants() {
	routerCounts := map[string]int{}
	for _, host := range b.hostIndex.listHosts() {
		serving := b.hostIndex.listServingRoutes(host)
		var prefixes []string
		for _, r := range serving {
			prefixes = append(prefixes, r.PathPrefix)
		}
		for _, r := range b.hostIndex[host] {
			if !r.hasProtectedPrefix() || host == AnyHost {
				continue
			}
			variantRule := allOf(b.hostIndex.renderRule(host, byHost), renderPathRegexp(buildPathVariantPattern(r.PathPrefix)))
			if r.TLS == Terminate {
				b.addRedirectRule(variantRule, r, getHostRank(host))
			}
			if slices.Contains(prefixes, "/") {
				continue
			}
			routerCounts[r.Name]++
			b.addRouters(routerSpec{
				name: fmt.Sprint(r.Name, "_variant_unrouted", routerCounts[r.Name]), route: r, isStrict: true,
				rule: allOf(variantRule, noneOf(mapStrings(prefixes, renderPathRule)...)),
				accessControlRoutes: slices.DeleteFunc(slices.Clone(serving), func(other Route) bool {
					return !newCanonicalPath(other.PathPrefix).covers(newCanonicalPath(r.PathPrefix)) ||
						IsUnderPrefix(r.PathPrefix, other.PathPrefix) || len(listLostAccessControls(other, r)) == 0
				}),
				priority: computePriority(getHostRank(host), r.PathPrefix, pathVariantRole),
			})
		}
	}
}

// finalizeRouters replaces the entrypoint labels in all routers with their names in Traefik, and sets the syntax of their rules.
func (b builder) finalizeRouters() {
	for _, s := range []section{b.HTTP, b.TCP, b.UDP} {
		for name, r := range s.Routers {
			r.EntryPoints = mapStrings(r.EntryPoints, b.entryPointName)
			if r.Rule != "" {
				r.RuleSyntax = ownRuleSyntax
			}
			s.Routers[name] = r
		}
	}
}
