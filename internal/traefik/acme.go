package traefik

import (
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// RenderIssuerStatic returns the static configuration of an issuer's task, which only runs the plugin.
func RenderIssuerStatic(namespace string, config acme.Config) string {
	var s staticConfig
	s.Log.Level, s.Providers.Throttle = "ERROR", "0s"
	s.Providers.Plugin = map[string]protocol.Config{protocol.Name: {Namespace: namespace, Issuer: config}}
	s.Experimental = &experimental{LocalPlugins: map[string]localPlugin{protocol.Name: {protocol.Module}}}
	// Without an entrypoint of its own, Traefik would listen on ports 80 and 8080.
	admin := Pool{}.newEntryPoint(0)
	admin.Address = "127.0.0.1:0"
	s.EntryPoints = map[string]entryPoint{AdminEntryPoint: admin}
	s.Ping.ManualRouting, s.Metrics.Prometheus.EntryPoint = true, AdminEntryPoint
	return s.encode()
}

// renderACMESpec returns the zero value if the pool has no HTTPS port.
func (p Pool) renderACMESpec(routes []Route) (spec protocol.ACMESpec) {
	if p.HTTPSPort == 0 {
		return spec
	}
	for _, r := range routes {
		if r = r.Normalize(); r.TLS == Terminate {
			spec.Hosts = append(spec.Hosts, r.Hosts...)
		} else {
			spec.OtherHosts = append(spec.OtherHosts, r.Hosts...)
		}
	}
	spec.Hosts = slices.DeleteFunc(sets.Sorted(spec.Hosts), func(host string) bool { return host == AnyHost })
	spec.OtherHosts = slices.DeleteFunc(sets.Sorted(spec.OtherHosts), IsWildcardOrAny)
	if p.HTTPPort != 0 {
		spec.EntryPoint = p.entryPointName(HTTPEntryPoint)
		spec.Priority = externalPriorityOffset + computePriority(exactRank+2, "", plainRole)
	}
	return spec
}
