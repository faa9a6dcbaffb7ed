package plancheck

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// ListConnections returns the connections of a route that Consul can evaluate. It returns none for a redirect, fixed
// addresses or Nomad's registry.
func ListConnections(source string, destination jobspec.Destination, b traefik.Backend, direct bool) (connections []catalog.Connection) {
	for _, share := range ListActiveShares(destination.Name, b) {
		if destination.Name = share.Name; share.Discovery != traefik.NomadRegistry {
			connections = append(connections, catalog.Connection{
				Source: source, To: destination, Direct: direct, OutsideMesh: share.Discovery != traefik.Mesh, Tag: share.Tag,
			})
		}
	}
	return connections
}

// ListActiveShares returns the destinations of a route that receive traffic. It omits split entries with weight 0,
// which may not be deployed yet.
func ListActiveShares(destination string, b traefik.Backend) []protocol.Share {
	return slices.DeleteFunc(b.ListShares(destination), func(s protocol.Share) bool { return len(b.Split) > 0 && s.Weight == 0 })
}

// CheckDirectRoute is the equivalent of [Checker.CheckRoute] for service s in a direct pool. previous is the service
// before the change.
func (c *Checker) CheckDirectRoute(
	ctx context.Context, job jobclient.Ref, s, previous ingress.Service, changed bool,
) (diags diag.Diagnostics) {
	attribute, effect := "destination", "Until that changes, every request gets 503."
	switch {
	case len(s.Backend.Split) > 0:
		attribute, effect = "split", "Until that changes, its share goes to the others."
	case s.Protocol == traefik.TCP:
		effect = "Until that changes, the port closes every connection."
	case s.Protocol == traefik.UDP:
		effect = "Until that changes, the port drops every datagram."
	}

	problems := checkLocalAddresses(s.Backend)
	if s.Backend.Discovery == traefik.NomadRegistry {
		job = job.InNamespace(s.Destination.Namespace)
		registry, err := c.listNomadServices(ctx, job)
		if diags.Append(c.WarnNomadUnchecked(ctx, err, true)...); err == nil {
			shares := ListActiveShares(s.Destination.Name, s.Backend)
			problems = append(problems, listRegistryProblems(registry, job, shares, attribute, effect)...)
		}
	}
	previousConnections := ListConnections(s.ConsulService, previous.Destination, previous.Backend, true)
	for _, connection := range ListConnections(s.ConsulService, s.Destination, s.Backend, true) {
		result, unchecked := c.evaluateConnection(ctx, connection, changed)
		diags.Append(unchecked...)
		problems = slices.Concat(problems,
			listRouteProblems(connection, result, attribute, effect), checkIgnoredRouting(result, attribute), checkPassthrough(s, result))
		if p := checkHTTP2Support(s.Protocol, result, "protocol"); p != nil {
			isNew := previous.Protocol != s.Protocol || previous.Pool != s.Pool || !slices.Contains(previousConnections, connection)
			diags.Append(p.AsErrorIf(isNew))
		}
	}
	for _, p := range problems {
		diags.Append(p.AsWarning())
	}
	return diags
}

// CheckSwitchToDirect checks whether the services of p, which may be in other workspaces, still work without the pool's
// sidecar.
func (c *Checker) CheckSwitchToDirect(ctx context.Context, p pool.Pool) (diags diag.Diagnostics) {
	for _, s := range p.Services {
		for _, connection := range ListConnections(p.ConsulService, s.Destination, s.Backend, true) {
			result := c.mesh.Evaluate(ctx, connection)
			diags.Append(c.WarnConsulUnchecked(ctx, result.Err, true)...)
			for _, ignored := range checkIgnoredRouting(result, "direct") {
				diags.Append(ignored.AsWarning())
			}
			if problem := checkHTTP2Support(s.Protocol, result, "direct"); problem != nil {
				diags.Append(problem.AsError())
			}
		}
	}
	return diags
}

func checkLocalAddresses(b traefik.Backend) []*diagnostics.Problem {
	local := b.ListLocalAddresses()
	if local == nil {
		return nil
	}
	return []*diagnostics.Problem{diagnostics.New("Address is local to each node", "destination_addresses", "A direct pool "+
		"runs in each node's host network, so it would publish whatever listens at %s on that node, such as an agent's API or "+
		"a cloud metadata service. Use the backend's own address, unless that is intended.", diagnostics.JoinNames(local))}
}

func checkIgnoredRouting(result catalog.Result, attribute string) []*diagnostics.Problem {
	if result.Routing == nil {
		return nil
	}
	return []*diagnostics.Problem{diagnostics.New("Direct pool ignores Consul's routing", attribute, "Consul routes %q by a %s, "+
		"which only Envoy follows. A direct pool connects to any instance of that name. Configure the same routing with "+
		"destination, destination_tag or split, or use a pool with a sidecar.",
		result.Target.Name, strings.Join(result.Routing, " and a "))}
}

// checkHTTP2Support returns a problem if protocol is gRPC and the destination's proxy would not offer HTTP/2 in its
// handshake. Otherwise it returns nil.
func checkHTTP2Support(protocol traefik.Protocol, result catalog.Result, attribute string) *diagnostics.Problem {
	if protocol != traefik.GRPC || result.Native || result.Protocol == "" || result.Protocol == "grpc" || result.Protocol == "http2" {
		return nil
	}
	return diagnostics.New("Destination does not offer HTTP/2", attribute, "Consul gives %q the protocol %s, so its sidecar offers no "+
		`HTTP/2 in its handshake, and a direct pool cannot carry gRPC to it. Set Protocol = "grpc" in its service-defaults, in an `+
		"apply before this one, or use a pool with a sidecar.", result.Target.Name, result.Protocol)
}

// listNomadServices returns the tags of each Nomad service in the namespace of ref. All resources share the result for
// catalogCacheTTL.
func (c *Checker) listNomadServices(ctx context.Context, ref jobclient.Ref) (map[string][]string, error) {
	return c.registries.Get(ref).GetSince(time.Now().Add(-catalogCacheTTL), func() (map[string][]string, error) {
		return c.store.ListServices(ctx, ref)
	})
}

// catalogCacheTTL is short because Terraform plans each change again during the apply, which may have deployed a
// backend.
const catalogCacheTTL = 5 * time.Second

func listRegistryProblems(
	registry map[string][]string, job jobclient.Ref, shares []protocol.Share, attribute, effect string,
) (problems []*diagnostics.Problem) {
	for _, share := range shares {
		switch tags, found := registry[share.Name]; {
		case !found:
			problems = append(problems, diagnostics.New(summaryNotFound, attribute, "Nomad has no service %q in namespace %q. "+
				`%s Check the spelling, and that its service block has provider = "nomad", unless it is not deployed yet.`,
				share.Name, job.Namespace, effect))
		case share.Tag != "" && !slices.Contains(tags, share.Tag):
			problems = append(problems, diagnostics.New(summaryTagNotFound, attribute, "No instance of %q has the tag %q in Nomad. "+
				"%s Check its spelling and its letter case.", share.Name, share.Tag, effect))
		}
	}
	return problems
}
