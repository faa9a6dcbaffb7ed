package plugin

import (
	"encoding/json"
	"regexp"
	"sort"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// unavailableService has no server, so it answers 503.
const unavailableService = "ingress_waiting"

// renderOverrides returns the routers and middlewares of routes that depend on the external routers. It does no I/O.
func renderOverrides(routes *routeSet, snapshot *externalSnapshot) section {
	overrides := newSection()
	spec := routes.spec.External
	if spec == nil {
		return overrides
	}
	for name, middlewares := range spec.AliasFilters {
		overrides.Middlewares[name] = rules.Expand(rules.HTTP, middlewares, snapshot.policy.Middlewares).TrustedHeaders.RenderAliasFilter()
	}
	if len(spec.WildcardRouters)+len(spec.AnyHostRouters) == 0 {
		return overrides
	}

	wildcards := map[string]bool{}
	for _, wildcard := range spec.Wildcards {
		wildcards[wildcard] = true
	}
	covered := []string{}
	protected := []string{}
	for _, hosts := range snapshot.hosts {
		for _, host := range hosts.All {
			if wildcards[rules.ParentWildcard(host)] {
				covered = append(covered, host)
			}
		}
		protected = append(protected, hosts.Protected...)
	}
	// "*" ranks below the external routers, but must not serve a protected one's requests while its app is down.
	excludeHosts(overrides, routes.traefik.HTTP, spec.AnyHostRouters, protected, snapshot.hostsKnown)
	excludeHosts(overrides, routes.traefik.HTTP, spec.WildcardRouters, covered, snapshot.hostsKnown)
	return overrides
}

// excludeHosts adds to overrides the named routers of source, restricted so that they match none of hosts. While the hosts are
// not known, the routers answer 503.
func excludeHosts(overrides, source section, routerNames, hosts []string, hostsKnown bool) {
	if hostsKnown && len(hosts) == 0 {
		return
	}
	sort.Strings(hosts)
	// Host would make Traefik apply the router's TLS options to these hosts, even when negated.
	exclusion := "&&!HostRegexp(`^(?:" + strings.ReplaceAll(regexp.QuoteMeta(strings.Join(hosts, " ")), " ", "|") + ")\\.?$`)"
	for _, name := range routerNames {
		fields := decodeFields(source.Routers[name])
		if hostsKnown {
			fields["rule"] = encode("(" + decodeString(fields["rule"]) + ")" + exclusion)
		} else {
			delete(fields, "middlewares")
			fields["service"] = encode(unavailableService)
			overrides.Services[unavailableService] = json.RawMessage(`{"loadBalancer":{}}`)
		}
		overrides.Routers[name] = encode(fields)
	}
}
