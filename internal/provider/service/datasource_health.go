package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/plancheck"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/status"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// serviceHealth holds the health attributes of a listed service. A nil field could not be determined.
type serviceHealth struct {
	ReadyNodes       *int  `tfsdk:"ready_nodes"`
	HealthyInstances *int  `tfsdk:"healthy_instances"`
	Allowed          *bool `tfsdk:"allowed"`
}

var (
	readyNodesAttribute = schema.Int64Attribute{
		Computed: true,
		MarkdownDescription: "How many eligible nodes serve it now: their tasks run, and their checks pass. Null if the Consul " +
			"token may not read those checks.",
	}
	healthyInstancesAttribute = schema.Int64Attribute{
		Computed: true,
		MarkdownDescription: "In a direct pool, how many instances get its traffic on the node with the fewest, as in " +
			"`ingressctl status`. Otherwise, or if no node's status can be read, " +
			"how many in the registry selected by `discovery` have its tag and no critical check. For a " +
			"split, those of all shares with a weight. For an alias behind a sidecar, those of its target. Null if the token may not " +
			"read them, for fixed addresses or a peer's service, and when there is none but Envoy may find others by a router, a " +
			"splitter or a failover.",
	}
	allowedAttribute = schema.BoolAttribute{
		Computed: true,
		MarkdownDescription: "Whether intentions let `consul_service` reach the destination, an alias's target, or every share of a " +
			"split. One with HTTP permissions counts as allowing. Null if the Consul token may not read them, for a peer's service, and " +
			"outside the mesh.",
	}
)

// newHealthReader returns a function that computes the health of each service in snapshot, from one shared read of the
// cluster.
func (d dataSource) newHealthReader(
	ctx context.Context, ref jobclient.Ref, snapshot jobSnapshot, diags *diag.Diagnostics,
) func(ingress.Service) serviceHealth {
	now := time.Now() // A data source may be read after other resources have changed Consul.
	statusesByPool := d.readDirectPoolStatuses(ctx, snapshot)
	return func(s ingress.Service) (h serviceHealth) {
		if s.Backend.Discovery != traefik.NomadRegistry {
			isDirect := slices.ContainsFunc(snapshot.pools, func(p ingress.Pool) bool { return p.Name == s.Pool && p.Direct })
			connections := plancheck.ListConnections(s.ConsulService, s.Destination, s.Backend, isDirect)
			h.HealthyInstances, h.Allowed = d.evaluateConnections(ctx, now, connections, diags)
		}
		if reportedCount := status.CountHealthyInstances(s.Name, statusesByPool[s.Pool]); reportedCount != nil {
			h.HealthyInstances = reportedCount
		} else if s.Backend.Discovery == traefik.NomadRegistry {
			h.HealthyInstances = d.countNomadInstances(ctx, ref, s, diags)
		}
		if !s.IsComplete() {
			h.ReadyNodes = new(0)
			return h
		}
		switch ready, err := d.Watcher.CountReadyNodes(ctx, snapshot.handle, snapshot.job, ingress.NewServiceCondition(snapshot.job, s)); {
		case err == nil:
			h.ReadyNodes = &ready
		case errors.Is(err, rollout.ErrNoChecks):
			diags.Append(d.Checker.WarnConsulUnchecked(ctx, err, true)...)
		default:
			diags.Append(d.Checker.WarnNomadUnchecked(ctx, err, true)...)
		}
		return h
	}
}

// readDirectPoolStatuses returns the status files of each direct pool, by name. A pool has none if they cannot be read.
func (d dataSource) readDirectPoolStatuses(ctx context.Context, snapshot jobSnapshot) map[string][]rollout.NodeStatus {
	statuses := map[string][]rollout.NodeStatus{}
	for _, p := range snapshot.pools {
		if p.Direct && len(p.Services) > 0 {
			statuses[p.Name], _ = d.Watcher.ReadNodeStatuses(ctx, snapshot.handle, p.Group) // CountReadyNodes reports the same error.
		}
	}
	return statuses
}

// evaluateConnections aggregates Consul's results for a service's connections. An aggregate is nil if connections is
// empty or any of its inputs is nil, except that one denied connection makes allowed false.
func (d dataSource) evaluateConnections(
	ctx context.Context, since time.Time, connections []catalog.Connection, diags *diag.Diagnostics,
) (healthy *int, allowed *bool) {
	if len(connections) == 0 {
		return nil, nil
	}
	healthy, allowed = new(0), new(true)
	for _, c := range connections {
		result := d.Mesh.EvaluateSince(ctx, since, c)
		if errors.Is(result.Err, catalog.ErrDisabled) {
			result.HealthyCount, result.Allowed, result.Err = new(0), new(false), nil
		}
		diags.Append(d.Checker.WarnConsulUnchecked(ctx, result.Err, true)...)
		if result.HealthyCount == nil || healthy == nil {
			healthy = nil
		} else {
			*healthy += *result.HealthyCount
		}
		if result.IsDenied() || result.Allowed == nil && allowed != nil && *allowed {
			allowed = result.Allowed
		}
	}
	return healthy, allowed
}

// countNomadInstances counts a service's instances in Nomad's registry, which has no health information.
func (d dataSource) countNomadInstances(ctx context.Context, ref jobclient.Ref, s ingress.Service, diags *diag.Diagnostics) *int {
	total := 0
	for _, share := range plancheck.ListActiveShares(s.Destination.Name, s.Backend) {
		n, err := d.Store.CountInstances(ctx, ref.InNamespace(s.Destination.Namespace), share.Name, share.Tag)
		if diags.Append(d.Checker.WarnNomadUnchecked(ctx, err, true)...); err != nil {
			return nil
		}
		total += n
	}
	return &total
}
