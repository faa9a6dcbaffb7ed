// Package scheduler queries Nomad's scheduling state for one job: dry runs, allocations, evaluations and nodes. Package
// store uses it to validate writes, and package rollout to watch them.
package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// ErrRemovedExternally is returned when a group that is being waited for is no longer in a running job.
var ErrRemovedExternally = errors.New("another writer stopped the job or removed the group")

// A JobReader returns the current job, or nil if it does not exist, and an encoder that preserves its unknown fields.
type JobReader func(context.Context) (*jobspec.Job, JobEncoder, error)

// A Scheduler queries the dry runs, allocations, evaluations and nodes of one job. It never writes the job.
type Scheduler struct {
	jobclient.Client
	// Allocations watches the job's allocations, including those of a purged job with the same name.
	Allocations client.Watch[[]*Allocation]
	// Nodes watches all nodes of the cluster, keyed by ID.
	Nodes client.Watch[map[string]*api.NodeListStub]

	readJob JobReader

	currentDryRunCache client.Memo[currentDryRun]
	nodeCache          nodeCache
	exhaustedNodeCache client.MemoMap[string, []string]
	allocationCache    client.Memo[[]*Allocation]

	evaluationMu     sync.Mutex
	lastEvaluationAt time.Time
}

// New returns a Scheduler for the job that base is bound to. It calls readJob to dry-run the registered job.
func New(base jobclient.Client, readJob JobReader) *Scheduler {
	s := &Scheduler{Client: base, readJob: readJob}
	s.Allocations.Query = s.queryAllocations
	s.Nodes.Query = s.queryNodes
	return s
}

// An Eviction is the preemption of a lower-priority job's allocation on a node.
type Eviction struct {
	Job  jobclient.Ref
	Node string
}

// A DryRunResult describes how the scheduler would place a job if it were written.
type DryRunResult struct {
	// PlacementErrors maps a group to the reason why it cannot be placed. It omits port conflicts: the port may be free
	// by the time of the write, which checks it.
	PlacementErrors map[string]*PlacementError
	Evictions       []Eviction
	// HasCapacity is true if every group fits on all its feasible nodes without preemption.
	HasCapacity bool
}

// DryRun plans job once without writing it, and reports placement errors for groups.
func (s *Scheduler) DryRun(ctx context.Context, job *jobspec.Job, groups []string) (DryRunResult, error) {
	p, err := s.RequestPlan(ctx, encodeJob, job, groups)
	if err != nil {
		return DryRunResult{}, err
	}
	f := DryRunResult{PlacementErrors: map[string]*PlacementError{}, Evictions: p.ListEvictions(), HasCapacity: p.hasCapacity()}
	for _, g := range job.TaskGroups {
		if slices.Contains(groups, *g.Name) && !p.isBlockedByPort(*g.Name) {
			f.PlacementErrors[*g.Name] = p.FindPlacementError(job, g)
		}
	}
	return f, nil
}

// A currentDryRun is a dry run of the registered job. job is nil if there is none.
type currentDryRun struct {
	job  *jobspec.Job
	plan Plan
}

// dryRunCurrentJob returns a dry run of the registered job that started at or after notBefore. Concurrent callers share
// the result.
func (s *Scheduler) dryRunCurrentJob(ctx context.Context, notBefore time.Time) (*jobspec.Job, Plan, error) {
	run, err := s.currentDryRunCache.GetSuccessfulSince(notBefore, func() (currentDryRun, error) {
		return client.Retry(ctx, func() (currentDryRun, error) {
			job, encode, err := s.readJob(ctx)
			if err != nil || job == nil {
				return currentDryRun{}, err
			}
			p, err := s.RequestPlan(ctx, encode, job, nil)
			return currentDryRun{job, p}, err
		})
	})
	return run.job, run.plan, err
}

// HasPendingPlacement reports whether a dry run of the registered job, started at or after notBefore, places group on
// another node. It returns a [PlacementError] if the group cannot be placed.
func (s *Scheduler) HasPendingPlacement(ctx context.Context, group string, notBefore time.Time) (bool, error) {
	job, plan, err := s.dryRunCurrentJob(ctx, notBefore)
	if err != nil {
		return false, err
	}
	g := jobspec.IndexGroups(job)[group]
	if g == nil || jobspec.Deref(job.Stop) {
		return false, ErrRemovedExternally
	}
	if plan.isBlockedByPort(group) {
		return true, nil
	}
	if placementErr := plan.FindPlacementError(job, g); placementErr != nil {
		return false, placementErr
	}
	return plan.hasPendingPlacement(job, group), nil
}

// CheckFit returns a [PlacementError] if one of groups cannot be placed in job. Callers use it to reject a change with
// several writes before its first write.
func (s *Scheduler) CheckFit(ctx context.Context, job *jobspec.Job, groups []string) error {
	f, err := client.Retry(ctx, func() (DryRunResult, error) { return s.DryRun(ctx, job, groups) })
	for _, group := range groups {
		if placementErr := f.PlacementErrors[group]; placementErr != nil {
			s.ResolveExhaustedNodes(ctx, placementErr)
			return placementErr
		}
	}
	return err
}
