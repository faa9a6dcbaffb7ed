package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

const (
	// maxProbedNodes limits a probe, whose scheduling cost is quadratic in the node count.
	maxProbedNodes = 200
	probeTimeout   = 20 * time.Second
	// probeCacheTTL is how long the exhausted nodes found for one group are reused for other groups.
	probeCacheTTL = 5 * time.Second
)

// probeNodes dry-runs group, of a system job, on each of nodes, and returns the metrics of the nodes where placement
// fails. A dry run does not identify nodes, so the probed job has one copy of the group per node, constrained to that
// node.
func (s *Scheduler) probeNodes(
	ctx context.Context, job *jobspec.Job, group string, nodes []*api.NodeListStub,
) (map[*api.NodeListStub]*api.AllocationMetric, error) {
	if len(nodes) > maxProbedNodes {
		return nil, fmt.Errorf("the job has %d nodes, and a per-node dry run is limited to %d", len(nodes), maxProbedNodes)
	}
	g := jobspec.FindGroup(job, group)
	probed := *job
	probed.TaskGroups = slices.DeleteFunc(slices.Clone(job.TaskGroups), func(other *api.TaskGroup) bool { return other == g })
	for _, n := range nodes {
		pinned := *g
		pinned.Name = new(n.ID)
		pinned.Constraints = append(slices.Clone(g.Constraints), api.NewConstraint("${node.unique.id}", "=", n.ID))
		probed.TaskGroups = append(probed.TaskGroups, &pinned)
	}
	p, err := s.RequestPlan(ctx, encodeJob, &probed, nil)
	failed := map[*api.NodeListStub]*api.AllocationMetric{}
	for _, n := range nodes {
		if metric := p.FailedTGAllocs[n.ID]; metric != nil {
			failed[n] = metric
		}
	}
	return failed, err
}

// ResolveExhaustedNodes sets e.ExhaustedNodes, and does nothing if e is nil. The field is optional, so a failure is
// only logged.
func (s *Scheduler) ResolveExhaustedNodes(ctx context.Context, e *PlacementError) {
	if e == nil || !e.Exhausted || jobspec.Deref(e.job.Type) != api.JobTypeSystem {
		return
	}
	var err error
	memo := s.exhaustedNodeCache.Get(strings.Join(e.Reasons, ";"))
	e.ExhaustedNodes, err = memo.GetSince(time.Now().Add(-probeCacheTTL), func() (names []string, err error) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		nodes, err := s.listEligibleNodes(ctx, e.job)
		if err != nil {
			return nil, err
		}
		failed, err := s.probeNodes(ctx, e.job, e.Group, nodes)
		for n, metric := range failed {
			if metric.NodesExhausted > 0 {
				names = append(names, n.Name)
			}
		}
		slices.Sort(names)
		return names, err
	})
	if err != nil {
		tflog.Warn(ctx, "Cannot identify the exhausted nodes", map[string]any{"group": e.Group, "error": err.Error()})
	}
}

// HasEligibleNodes reports whether job's datacenters and node pool contain an eligible node.
func (s *Scheduler) HasEligibleNodes(ctx context.Context, job *jobspec.Job) (bool, error) {
	nodes, err := s.listEligibleNodes(ctx, job)
	return len(nodes) > 0, err
}

// ListExcludedNodes returns the sorted names of the nodes that run group in current, a system job, and that edited
// excludes.
func (s *Scheduler) ListExcludedNodes(ctx context.Context, current, edited *jobspec.Job, group string) (names []string, err error) {
	nodes, err := s.listEligibleNodes(ctx, current)
	if err != nil || len(nodes) == 0 {
		return nil, err
	}
	allocations, err := s.ListNonTerminalAllocations(ctx, s.Namespace, s.JobFilter())
	if err != nil {
		return nil, err
	}
	var nodesInScope []*api.NodeListStub
	for _, n := range nodes {
		switch isOnNode := func(a *Allocation) bool { return a.NodeID == n.ID && a.TaskGroup == group && a.IsActive() }; {
		case !slices.ContainsFunc(allocations, isOnNode):
		case IsInJobScope(edited, n):
			nodesInScope = append(nodesInScope, n)
		default:
			names = append(names, n.Name)
		}
	}
	if len(nodesInScope) > 0 {
		singleGroupJob := *edited
		singleGroupJob.TaskGroups = []*api.TaskGroup{jobspec.FindGroup(edited, group)}
		failed, err := s.probeNodes(ctx, &singleGroupJob, group, nodesInScope)
		if err != nil {
			return nil, err
		}
		for n, metric := range failed {
			if metric.NodesExhausted == 0 {
				names = append(names, n.Name)
			}
		}
	}
	slices.Sort(names)
	return names, nil
}
