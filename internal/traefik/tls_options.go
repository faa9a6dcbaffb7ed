package traefik

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// fileSuffix is the provider suffix of elements in the pool's dynamic_config.
const fileSuffix = "@" + rules.FileProvider

// listTLSChecks returns the middleware that checks the client certificate for a router of r, if it needs one. Traefik uses
// the default options when the routers of a host disagree, so the handshake alone does not enforce a route's options. A load
// balancer that terminates TLS is exempt from the default options, but not from named ones.
func (b builder) listTLSChecks(r Route, routerHasTLS bool) []string {
	switch {
	case r.TLSOptions != "":
		return []string{rules.TLSCheckName(r.TLSOptions)}
	case routerHasTLS && b.DynamicConfig != protocol.Variable{}:
		return []string{rules.TLSCheckName(rules.DefaultTLSOptions)}
	}
	return nil
}
