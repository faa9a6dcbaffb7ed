package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A Plan is Nomad's response to a dry run.
type Plan struct {
	Annotations struct {
		DesiredTGUpdates map[string]*GroupUpdates
		PreemptedAllocs  []*api.AllocationListStub
	}
	FailedTGAllocs map[string]*api.AllocationMetric
}

// GroupUpdates counts a group's allocations by planned action.
type GroupUpdates struct {
	Place, Ignore, InPlaceUpdate, DestructiveUpdate, Canary SignedCount
	// Reconnect was added in Nomad 1.11, so its presence indicates how Place was counted.
	Reconnect *int
}

// A SignedCount is decoded from a uint64 that may have underflowed. Nomad 1.7 decrements Place for each node that a
// constraint excludes, even if it counted that node as an update.
type SignedCount int64

// UnmarshalJSON decodes text as a uint64 and reinterprets it as signed.
func (c *SignedCount) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 64)
	*c = SignedCount(n)
	return err
}

// A JobEncoder returns the JSON to send to Nomad for a job.
type JobEncoder func(*jobspec.Job) json.RawMessage

// encodeJob is the JobEncoder that preserves no unknown fields.
func encodeJob(job *jobspec.Job) json.RawMessage { return jobspec.Encode(job) }

// RequestPlan dry-runs job. For a system job it removes the max_parallel limit of groups, so that the plan covers every
// node instead of only the first step of a rolling update.
func (s *Scheduler) RequestPlan(ctx context.Context, encode JobEncoder, job *jobspec.Job, groups []string) (p Plan, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*jobclient.RequestTimeout)
	defer cancel()
	parallelJob := *job
	if jobspec.Deref(job.Type) == api.JobTypeSystem {
		parallelJob.Update = withUnlimitedParallelism(job.Update)
		parallelJob.TaskGroups = slices.Clone(job.TaskGroups)
		for i, g := range job.TaskGroups {
			if slices.Contains(groups, *g.Name) {
				parallelJob.TaskGroups[i] = new(*g)
				parallelJob.TaskGroups[i].Update = withUnlimitedParallelism(g.Update)
			}
		}
	}
	request := struct{ Job json.RawMessage }{encode(&parallelJob)}
	_, err = s.API.Raw().Write(s.JobPath()+"/plan", request, &p, s.WriteOptions(ctx))
	return p, s.WrapCapabilityForbidden("submit-job", err)
}

func withUnlimitedParallelism(update *api.UpdateStrategy) *api.UpdateStrategy {
	if update == nil || jobspec.Deref(update.MaxParallel) == 0 {
		return update
	}
	update = update.Copy()
	update.MaxParallel = new(math.MaxInt16)
	return update
}

// HasPreemptions reports whether the plan preempts any allocation.
func (p Plan) HasPreemptions() bool { return len(p.Annotations.PreemptedAllocs) > 0 }

// IsPreempted reports whether the plan preempts a.
func (p Plan) IsPreempted(a *Allocation) bool {
	return slices.ContainsFunc(p.Annotations.PreemptedAllocs, func(other *api.AllocationListStub) bool { return other.ID == a.ID })
}

// ListEvictions returns the allocations of other jobs that the plan preempts.
func (p Plan) ListEvictions() (evictions []Eviction) {
	for _, a := range p.Annotations.PreemptedAllocs {
		evictions = append(evictions, Eviction{Job: jobclient.Ref{Name: a.JobID, Namespace: a.Namespace}, Node: a.NodeName})
	}
	return evictions
}

var portCollisionPattern = regexp.MustCompile(`reserved port collision \S*=(\d+)`)

// FindCollidingPort returns a static port of group that is in use on some node, or 0.
func (p Plan) FindCollidingPort(group string) int {
	for _, dimension := range slices.Sorted(maps.Keys(jobspec.Deref(p.FailedTGAllocs[group]).DimensionExhausted)) {
		if match := portCollisionPattern.FindStringSubmatch(dimension); match != nil {
			port, _ := strconv.Atoi(match[1])
			return port
		}
	}
	return 0
}

// IsBlockedByOverlap reports whether group cannot be placed on a node because two other allocations there hold the same
// port.
func (p Plan) IsBlockedByOverlap(group string) bool {
	return jobspec.Deref(p.FailedTGAllocs[group]).DimensionExhausted["network: port collision"] > 0
}

// isBlockedByPort reports whether a port conflict, which may be temporary, prevents placing group on a node.
func (p Plan) isBlockedByPort(group string) bool {
	return p.FindCollidingPort(group) != 0 || p.IsBlockedByOverlap(group)
}

// hasPendingPlacement reports whether the plan places a new allocation of group.
func (p Plan) hasPendingPlacement(job *jobspec.Job, group string) bool {
	u := jobspec.Deref(p.Annotations.DesiredTGUpdates[group])
	if jobspec.Deref(job.Type) == api.JobTypeSystem && u.Reconnect != nil {
		// Since Nomad 1.11, Place counts every node that should run the group, including those that already run it.
		return u.Place > u.Ignore+u.InPlaceUpdate+u.DestructiveUpdate
	}
	return u.Place > 0
}

// FindPlacementError returns why g cannot be placed, or nil: a node's resources are exhausted, or no node is feasible.
// For a system job, a constraint that excludes only some nodes is not an error.
func (p Plan) FindPlacementError(job *jobspec.Job, g *api.TaskGroup) *PlacementError {
	failed := p.FailedTGAllocs[*g.Name]
	updates := jobspec.Deref(p.Annotations.DesiredTGUpdates[*g.Name])
	metric := jobspec.Deref(failed)
	retainedCount := updates.Ignore + updates.InPlaceUpdate
	switch {
	case metric.NodesExhausted > 0 || len(metric.QuotaExhausted) > 0:
	case jobspec.Deref(job.Type) != api.JobTypeSystem:
		if failed == nil {
			return nil
		}
	case retainedCount > 0, failed == nil && updates.Place+updates.DestructiveUpdate+updates.Canary > 0:
		return nil
	}

	e := &PlacementError{Group: *g.Name, job: job}
	for _, dimension := range slices.Sorted(maps.Keys(metric.DimensionExhausted)) {
		// For a system job, the metric describes only the first exhausted node.
		e.Reasons = append(e.Reasons, dimension+" exhausted")
	}
	for _, quota := range metric.QuotaExhausted {
		e.Reasons = append(e.Reasons, "quota reached: "+quota)
	}
	if e.Exhausted = e.Reasons != nil; e.Exhausted {
		return e
	}
	for _, constraint := range slices.Sorted(maps.Keys(metric.ConstraintFiltered)) {
		e.Reasons = append(e.Reasons, fmt.Sprintf("%s excluded by: %s", formatNodeCount(metric.ConstraintFiltered[constraint]), constraint))
	}
	if e.Reasons == nil {
		e.Reasons = []string{fmt.Sprintf("no ready and eligible node in datacenters %q and node pool %q meets its constraints",
			job.Datacenters, jobspec.Deref(job.NodePool))}
	}
	return e
}

func formatNodeCount(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}

// hasCapacity reports whether every group fits on all its feasible nodes without preemption. It ignores port conflicts:
// the edits of a Terraform plan choose their ports independently, so two may choose the same port.
func (p Plan) hasCapacity() bool {
	for group, m := range p.FailedTGAllocs {
		if m.NodesExhausted > 0 && !p.isBlockedByPort(group) || len(m.QuotaExhausted) > 0 {
			return false
		}
	}
	return !p.HasPreemptions()
}

// PlacementError describes why the scheduler cannot place a group on all the nodes that should run it.
type PlacementError struct {
	Group   string
	Reasons []string
	// Exhausted is true if a node lacks the resources for the group. If it is false, no node is feasible.
	Exhausted bool
	// ExhaustedNodes names the nodes that lack resources. It is set by ResolveExhaustedNodes, if that succeeds.
	ExhaustedNodes []string

	job *jobspec.Job // the job that contains Group
}

func (e *PlacementError) Error() string {
	return fmt.Sprintf("group %q cannot be placed: %s", e.Group, strings.Join(e.Reasons, "; "))
}
