// Package apply runs a change, rolls it back if it fails, and returns one outcome.
//
// It connects the edits of package ingress, which performs no I/O, to packages store and rollout.
package apply

import (
	"context"
	"errors"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

// An Applier runs the changes of all resources of one provider block.
type Applier struct {
	newTarget func(jobclient.Ref) (target, error)
	waitGraph waitGraph
}

// New returns an Applier that writes through jobStore and waits for readiness through watcher.
func New(jobStore *store.Store, watcher *rollout.Watcher) *Applier {
	return &Applier{newTarget: func(ref jobclient.Ref) (target, error) {
		handle, err := jobStore.Job(ref)
		return clusterTarget{handle, watcher}, err
	}}
}

// A target provides the cluster operations that a run needs for one job.
type target interface {
	Read(context.Context) (*jobspec.Job, error)
	CheckFit(ctx context.Context, job *jobspec.Job, groups []string) error
	Write(context.Context, store.Edit) (store.WriteResult, error)
	AwaitChange(ctx context.Context, lastRead *jobspec.Job) error
	CheckPools(context.Context, *jobspec.Job, []ingress.Condition) error
	ReadBaseline(context.Context) (rollout.Baseline, error)
	Await(context.Context, rollout.WaitRequest) (rollout.Result, error)
}

type clusterTarget struct {
	*store.Job
	watcher *rollout.Watcher
}

func (j clusterTarget) CheckPools(ctx context.Context, job *jobspec.Job, conditions []ingress.Condition) error {
	return j.watcher.CheckPools(ctx, j.Job, job, conditions)
}

func (j clusterTarget) ReadBaseline(ctx context.Context) (rollout.Baseline, error) {
	return j.watcher.ReadBaseline(ctx)
}

func (j clusterTarget) Await(ctx context.Context, w rollout.WaitRequest) (rollout.Result, error) {
	return j.watcher.Await(ctx, j.Job, w)
}

// A Task is an edit and the options for running it.
type Task struct {
	Job   jobclient.Ref
	Edit  ingress.Edit
	Stage store.Stage
	// Service is the current name of the edited service, or empty if the edit has none.
	Service string
	// Wait requires the change to become ready on every node. If it does not, it is rolled back.
	Wait bool
}

// An Outcome is the state of the job after a run.
type Outcome int

// Outcome values.
const (
	Applied        Outcome = iota // The job contains the change.
	RolledBack                    // The job is unchanged: the change was rejected or rolled back.
	RollbackFailed                // The job contains all or part of a failed change.
	Unknown                       // A write received no response, so Nomad may have applied it or may still apply it.
)

// A Result describes a completed run.
type Result struct {
	Outcome Outcome
	// Err is the reason why Outcome is not Applied. RollbackErr is the reason why it is not RolledBack either.
	Err, RollbackErr error
	// Written is true if Nomad accepted at least one write, even if it was later rolled back.
	Written bool
	// Service is the edited service after the change.
	Service ingress.Service
	// Pool is the edited pool after the change.
	Pool ingress.Pool
	Warnings
}

// ShouldSaveState reports whether the resource that the run created may exist and belongs in this workspace's state. It
// returns false if another writer has since modified or replaced the resource.
func (r Result) ShouldSaveState() bool {
	return r.Outcome != RolledBack && !errors.Is(r.RollbackErr, ingress.ErrConcurrentEdit) &&
		!errors.Is(r.RollbackErr, ingress.ErrReplaced) &&
		!errors.Is(r.RollbackErr, ingress.ErrJobReplaced) && !errors.Is(r.RollbackErr, certificate.ErrEdited)
}

// Warnings holds the non-fatal findings of a run, whether or not the change succeeded.
type Warnings struct {
	// PlacementErr is the reason why a change without [Task.Wait] cannot currently be placed.
	PlacementErr *scheduler.PlacementError
	// NonFatalErr is an error that occurred after the change was written and does not fail the run.
	NonFatalErr error
	// RollbackNotReady is true if the rollback was written but not confirmed ready on every node.
	RollbackNotReady bool
	// IneligibleNodes are the nodes on which a write stops the job.
	IneligibleNodes []string
	// RestartedGroups are the groups that Nomad restarted although the write did not modify them.
	RestartedGroups []string
	// Shadows are the host names for which a certificate overrides another certificate's wildcard.
	Shadows []certificate.Shadow
	// NoGroupsAffected is true if the change affects no running group.
	NoGroupsAffected bool
	// UnhealthyAllocations failed their checks before the change and have not loaded it.
	UnhealthyAllocations []rollout.UnhealthyAllocation
	// Evictions are the other jobs' allocations that the change preempted.
	Evictions []scheduler.Eviction
}
