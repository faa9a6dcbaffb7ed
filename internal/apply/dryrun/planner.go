// Package dryrun predicts the effect of a change on a job and its nodes, without writing it.
//
// Terraform plans each resource independently, and the registered job does not reflect the other planned changes. A
// [Planner] therefore records the jobs, claims, writes and removals of all resources in one plan.
package dryrun

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

// A Planner holds the state of one plan for all resources of one provider block.
type Planner struct {
	// LoadUpgrader must be set before the first preview of a job that needs a migration.
	LoadUpgrader UpgraderLoader

	newTarget func(jobclient.Ref) (target, error)
	// isApplying is true once the apply phase has started.
	isApplying atomic.Bool

	jobs client.LazyMap[jobclient.Ref, plannedJob]
}

// A target provides the cluster operations that a plan needs for one job. [store.Job] implements it.
type target interface {
	ReadOnce(context.Context) (*jobspec.Job, error)
	ReadVariablesOnce(ctx context.Context, scope string) ([]*api.Variable, error)
	GetPlacement(context.Context, *jobspec.Job) (scheduler.Placement, error)
	HasEligibleNodes(context.Context, *jobspec.Job) (bool, error)
	DryRun(ctx context.Context, job *jobspec.Job, groups []string) (scheduler.DryRunResult, error)
	ListExcludedNodes(ctx context.Context, current, edited *jobspec.Job, group string) ([]string, error)
	ResolveExhaustedNodes(context.Context, *scheduler.PlacementError)
}

// A plannedJob holds the changes planned so far for one job.
type plannedJob struct {
	// created is the job that the plan creates, or nil.
	created atomic.Pointer[jobspec.Job]
	// serviceProvider is nil unless the plan includes the ingress_job.
	serviceProvider atomic.Pointer[string]
	// isPlacementChecked is true once a preview has read the job's placement.
	isPlacementChecked atomic.Bool
	writes             plannedWrites
	pools              client.LazyMap[string, atomic.Pointer[PlannedPool]]
	// migrations are keyed by the JobModifyIndex of the unmigrated job.
	migrations client.MemoMap[uint64, *Migration]

	mu              sync.Mutex
	claimants       map[claim.Claim]string
	removedServices map[string]bool
}

// New returns an empty Planner that reads jobs from jobStore.
func New(jobStore *store.Store) *Planner {
	return &Planner{newTarget: func(ref jobclient.Ref) (target, error) { return jobStore.Job(ref) }}
}

func (p *Planner) getPlannedJob(ref jobclient.Ref) *plannedJob {
	return p.jobs.GetOrCreate(ref, func() *plannedJob {
		return &plannedJob{claimants: map[claim.Claim]string{}, removedServices: map[string]bool{}}
	})
}

// BeginApply records that the apply phase has started, which disables dry runs.
func (p *Planner) BeginApply() { p.isApplying.Store(true) }

// RecordClaim records that claimant requests c, which it does not hold yet. If c was already requested in this plan, it
// returns the first claimant and true.
func (p *Planner) RecordClaim(ref jobclient.Ref, c claim.Claim, claimant string) (firstClaimant string, isDuplicate bool) {
	j := p.getPlannedJob(ref)
	j.mu.Lock()
	defer j.mu.Unlock()
	if firstClaimant, isDuplicate = j.claimants[c]; !isDuplicate {
		j.claimants[c] = claimant
	}
	return firstClaimant, isDuplicate
}

// RecordRemoval records that the plan removes service from the job ref.
func (p *Planner) RecordRemoval(ref jobclient.Ref, service string) {
	j := p.getPlannedJob(ref)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.removedServices[service] = true
}

// FilterRemaining returns services without those that the plan has removed from the job ref so far.
func (p *Planner) FilterRemaining(ref jobclient.Ref, services []string) []string {
	j := p.getPlannedJob(ref)
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(services), func(name string) bool { return j.removedServices[name] })
}

// A PlannedPool is the planned state of a pool. Values that are unknown until apply are zero.
type PlannedPool struct {
	Spec   pool.Spec
	Config dynamicconfig.Config
	// UnknownReason explains why Config or the tag settings are unknown. It is empty if both are known.
	UnknownReason string
	// Changed is true if the plan creates or updates the pool.
	Changed bool
}

// RecordPool records a planned pool of the job ref. Terraform plans a pool before the services that reference it.
func (p *Planner) RecordPool(ref jobclient.Ref, planned PlannedPool) {
	p.getPlannedJob(ref).pools.Get(planned.Spec.Name).Store(&planned)
}

// ListPools returns the pools of the job ref that have been recorded so far.
func (p *Planner) ListPools(ref jobclient.Ref) (pools []*PlannedPool) {
	for _, entry := range p.getPlannedJob(ref).pools.ListValues() {
		if planned := entry.Load(); planned != nil {
			pools = append(pools, planned)
		}
	}
	return pools
}

// GetPool returns the recorded pool with the given name, or nil.
func (p *Planner) GetPool(ref jobclient.Ref, name string) *PlannedPool {
	return p.getPlannedJob(ref).pools.Get(name).Load()
}
