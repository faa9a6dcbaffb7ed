package plancheck

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// A RouteChange describes the planned change of a service that has hosts.
type RouteChange struct {
	Job jobclient.Ref
	// Current is zero for a new service.
	Current, Desired ingress.Service
	// ComputesExclusions is true if the configuration omits excluded_path_prefixes.
	ComputesExclusions bool
}

func (c RouteChange) poolAddress() address.Address {
	return address.Address{Job: c.Job, Name: c.Desired.Pool}
}

// listAcquiredHosts returns the hosts on which the desired service receives requests that the current service does not.
func (c RouteChange) listAcquiredHosts() []string {
	current, desired := c.Current.PoolRoute().Normalize(), c.Desired.PoolRoute().Normalize()
	if c.Current.Pool != c.Desired.Pool || current.IsTCP() || current.TLS != desired.TLS ||
		!traefik.IsUnderPrefix(desired.PathPrefix, current.PathPrefix) {
		return desired.Hosts
	}
	return slices.DeleteFunc(desired.Hosts, func(host string) bool { return slices.Contains(current.Hosts, host) })
}

// ComputeExclusions returns the default of excluded_path_prefixes: the current value, plus the prefixes of the external
// routers on the hosts that the service acquires. It returns false if these routers cannot be read yet. job may be nil.
func (c *Checker) ComputeExclusions(ctx context.Context, job *jobspec.Job, change RouteChange) (prefixes []string, isKnown bool) {
	route := change.Desired.PoolRoute()
	if change.Current.Pool == change.Desired.Pool {
		prefixes = slices.DeleteFunc(slices.Clone(change.Current.Web.ExcludedPathPrefixes), func(prefix string) bool {
			return traefik.CheckExcludedPathPrefix(prefix, route.PathPrefix) != nil
		})
	}
	if route.Hosts = change.listAcquiredHosts(); len(route.Hosts) == 0 {
		return prefixes, true
	}
	external := c.loadPlannedRouters(ctx, change.poolAddress(), job)
	return sets.Sorted(append(prefixes, external.ComputeExclusions(route, false)...)),
		!external.isUnknown && len(external.unreadable) == 0
}

// CheckServiceOverlaps rejects a change that would drop the access control of an external router, and warns about its
// other overlaps. job may be nil.
func (c *Checker) CheckServiceOverlaps(ctx context.Context, job *jobspec.Job, change RouteChange) diag.Diagnostics {
	external := c.loadPlannedRouters(ctx, change.poolAddress(), job)
	if change.ComputesExclusions && len(external.unreadable) > 0 && len(change.listAcquiredHosts()) > 0 {
		return diag.Diagnostics{diagnostics.RejectUnknownExclusions(external.unreadable)}
	}
	var before, after []overlap.Overlap
	if len(external.Routers) > 0 {
		siblings := slices.DeleteFunc(listRoutes(job, change.Desired.Pool), func(r traefik.Route) bool {
			return r.Name == change.Current.Name
		})
		after = external.FindOverlaps(change.Desired.PoolRoute(), siblings)
		if change.Current.Pool == change.Desired.Pool {
			before = external.FindOverlaps(change.Current.PoolRoute(), siblings)
		}
	}
	if conflicts := overlap.ListNewDrops(before, after); len(conflicts) > 0 {
		return diag.Diagnostics{diagnostics.RejectAccessControlDrop(conflicts)}
	}
	return append(diagnostics.WarnOverlaps("hosts", after), diagnostics.WarnRoutersUnchecked(external.listIncompleteReasons())...)
}

// WarnShadowedRouters warns during refresh about the external routers whose requests service receives.
func (c *Checker) WarnShadowedRouters(ctx context.Context, ref jobclient.Ref, job *jobspec.Job, service ingress.Service) diag.Diagnostics {
	if len(service.Web.Hosts) == 0 {
		return nil
	}
	external := c.loadRouters(ctx, address.Address{Job: ref, Name: service.Pool}, job, nil)
	if len(external.FindOverlaps(service.PoolRoute(), nil)) == 0 { // Fast path: skip listing the pool's other routes.
		return nil
	}
	return diagnostics.WarnShadowedRouters(external.FindOverlaps(service.PoolRoute(), listRoutes(job, service.Pool)))
}

// CheckPoolOverlaps checks the external routers of a planned pool. If isChanged is false, it reports only the tags that
// have no effect. job may be nil.
func (c *Checker) CheckPoolOverlaps(ctx context.Context, a address.Address, job *jobspec.Job, isChanged bool) diag.Diagnostics {
	external := c.loadPlannedRouters(ctx, a, job)
	diags := diagnostics.WarnRejectedTags(external.Rejections)
	if !isChanged {
		return diags
	}
	routes := listRoutes(job, a.Name)
	if current, _ := ingress.LookupPool(job, a.Name); current.NeedsMigration {
		routes = listPoolRoutes(c.loadRouters(ctx, a, job, nil).addExclusions(current.Pool))
	}
	after := external.findAllOverlaps(routes)
	// A tag must not block the pool's changes, so only the routers of dynamic_config can cause an error.
	conflicts := slices.DeleteFunc(overlap.ListNewDrops(c.loadRouters(ctx, a, job, nil).findAllOverlaps(routes), after),
		func(o overlap.Overlap) bool { return o.Router.App != "" })
	if len(conflicts) > 0 {
		return append(diags, diagnostics.RejectRouterConflicts(conflicts))
	}
	diags.Append(diagnostics.WarnOverlaps("", after)...)
	if len(routes) > 0 || len(external.unreadable) > 0 || len(external.Routers) > 0 {
		diags.Append(diagnostics.WarnRoutersUnchecked(external.listIncompleteReasons())...)
	}
	return diags
}

func (r externalRouters) findAllOverlaps(routes []traefik.Route) (overlaps []overlap.Overlap) {
	for _, route := range routes {
		overlaps = append(overlaps, r.FindOverlaps(route, routes)...)
	}
	return overlaps
}

// listRoutes returns the routes of the pool named poolName, or nil if the pool does not exist.
func listRoutes(job *jobspec.Job, poolName string) []traefik.Route {
	p, _ := ingress.LookupPool(job, poolName)
	return listPoolRoutes(p.Pool)
}

func listPoolRoutes(p pool.Pool) (routes []traefik.Route) {
	for _, s := range p.Services {
		routes = append(routes, s.Normalize())
	}
	return routes
}
