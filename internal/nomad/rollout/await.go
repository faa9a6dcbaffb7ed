package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

const (
	// evaluationInterval is the interval between evaluations while no query returns, so that an allocation can become
	// ready by its uptime. An evaluation sends no request.
	evaluationInterval = 100 * time.Millisecond
	// schedulerTimeout is how long a rollout may stall, beyond min_healthy_time, before the scheduler is queried.
	schedulerTimeout = 2 * time.Second
)

// A WaitRequest holds the conditions to wait for after a job write.
type WaitRequest struct {
	// Job is the written job, or nil if the job was purged.
	Job        *jobspec.Job
	Conditions []ingress.Condition
	// Baseline is the health of the allocations before the change.
	Baseline Baseline
	// IsRollback is true if the write rolled the change back. The wait then skips groups that served on no node in Baseline.
	IsRollback bool
	// IsJobUnchanged is true if the change wrote only variables.
	IsJobUnchanged bool
}

// A Result holds the caveats of a successful wait.
type Result struct {
	// Unhealthy lists the allocations that were exempted from the wait.
	Unhealthy []UnhealthyAllocation
}

// Await blocks until request.Conditions hold, the rollout fails, or ctx is done.
func (w *Watcher) Await(ctx context.Context, handle *store.Job, request WaitRequest) (Result, error) {
	if len(request.Conditions) == 0 {
		return Result{}, nil
	}
	r := newRollout(request.Job, request.Conditions)
	r.baseline = request.Baseline
	r.isRollback, r.isJobUnchanged = request.IsRollback, request.IsJobUnchanged
	waiter := waiter{handle: handle, rollout: r, changedAt: time.Now()}
	updates := make(chan struct{}, 1)
	getSnapshot, stop := w.watchJob(ctx, handle, r.listServices(), updates)
	defer stop()

	poller := statusPoller{watcher: w, handle: handle, reads: r.statuses, startedAt: time.Now()}
	for {
		current, watchErr := getSnapshot()
		switch {
		case watchErr == nil:
			ready, err := waiter.advance(ctx, current)
			if ready && waiter.isGracePeriodOver(ctx) {
				return Result{Unhealthy: formatExemptions(waiter.progress.exemptions)}, nil
			}
			if err != nil && ctx.Err() == nil {
				return Result{}, err
			}
		case !errors.Is(watchErr, errNoResponse) && !client.IsTransient(watchErr):
			return Result{}, watchErr
		}
		delay, err := poller.poll(ctx, waiter.progress.unconfirmedIDs)
		if err != nil {
			return Result{}, err
		}
		select {
		case <-updates:
		case <-time.After(delay):
		case <-ctx.Done():
			return Result{}, waiter.newContextError(ctx, watchErr)
		}
	}
}

// A waiter holds the state of one call to [Watcher.Await].
type waiter struct {
	handle   *store.Job
	rollout  *rollout
	progress progress
	// changedAt is when the blockers or the unplaced nodes last changed.
	changedAt time.Time
	// schedulerQueriedAt is when the scheduler was last queried, or zero if it has not been since changedAt.
	schedulerQueriedAt time.Time
	// nodesExcluded is the result of that query: true if the scheduler will place nothing on the unplaced nodes.
	nodesExcluded bool
}

// isGracePeriodOver reports whether the exempted allocations, if any, have had unhealthyGracePeriod to become ready.
// The period ends early so that it never makes a change exceed the deadline of ctx.
func (w *waiter) isGracePeriodOver(ctx context.Context) bool {
	deadline, hasDeadline := ctx.Deadline()
	return len(w.progress.exemptions) == 0 || w.rollout.isRollback || time.Since(w.changedAt) >= unhealthyGracePeriod ||
		hasDeadline && time.Until(deadline) < time.Second
}

// advance evaluates current and acts on the resulting state.
func (w *waiter) advance(ctx context.Context, current snapshot) (ready bool, err error) {
	p := w.rollout.evaluate(current, time.Now())
	currentState := p.state()
	if !p.hasSameBlockers(w.progress) {
		tflog.Debug(ctx, "Waiting for the rollout", map[string]any{
			"job": w.handle.Name, "state": currentState.String(), "blockers": joinReport(formatBlockers(p.blockers)),
		})
		w.changedAt = time.Now()
		w.schedulerQueriedAt = time.Time{}
	}
	w.progress = p

	formatState := func() []string {
		return formatBlockers(p.filterBlockers(func(r reason) bool { return r.state() == currentState }))
	}
	switch currentState {
	case stateReady:
		return true, nil
	case stateUnplaced, stateAwaitingScheduler:
		return w.checkScheduler(ctx, currentState)
	case stateRoutesRejected:
		return false, newNotReadyError(p, ErrRoutesRejected, formatState()).withTaskLog(ctx, w.handle)
	case stateFailed:
		return false, newNotReadyError(p, nil, formatState()).withTaskLog(ctx, w.handle)
	default:
		return false, nil
	}
}

// checkScheduler handles stateUnplaced and stateAwaitingScheduler. The rollout is ready if it is in stateUnplaced and
// the scheduler has nothing to place. If it stalls instead, checkScheduler forces an evaluation.
func (w *waiter) checkScheduler(ctx context.Context, currentState state) (ready bool, err error) {
	timeout := schedulerTimeout
	for _, c := range w.rollout.conditions {
		timeout = max(timeout, schedulerTimeout+getMinHealthyTime(w.rollout.groups[c.Group]))
	}
	if time.Since(w.schedulerQueriedAt) < timeout {
		return w.nodesExcluded, nil
	}
	if currentState == stateAwaitingScheduler && time.Since(w.changedAt) < timeout {
		return false, nil
	}

	w.schedulerQueriedAt = time.Now()
	w.nodesExcluded = false
	hasPlacements := false
	for _, c := range w.rollout.conditions {
		if w.rollout.groups[c.Group] == nil {
			continue
		}
		groupHasPlacements, err := w.handle.HasPendingPlacement(ctx, c.Group, w.schedulerQueriedAt)
		if err != nil && (!w.rollout.isJobUnchanged || !jobclient.IsPermissionError(err)) { // A dry run needs submit-job.
			return false, err
		}
		hasPlacements = hasPlacements || groupHasPlacements
	}
	w.nodesExcluded = !hasPlacements && currentState == stateUnplaced
	if !w.nodesExcluded && time.Since(w.changedAt) >= timeout {
		w.handle.ForceEvaluation(ctx, w.changedAt, timeout)
	}
	return w.nodesExcluded, nil
}

// newContextError returns the error for a wait whose ctx is done. watchErr is the error of the last Nomad query, or nil.
func (w *waiter) newContextError(ctx context.Context, watchErr error) *NotReadyError {
	entries := formatBlockers(w.progress.blockers)
	if len(entries) == 0 {
		entries = []string{"Nomad has not confirmed that every node runs the change."}
	}
	if watchErr != nil {
		entries = slices.Insert(entries, 0, fmt.Sprintf("Nomad cannot be watched: %s.", watchErr))
	}
	return newNotReadyError(w.progress, context.Cause(ctx), entries).withTaskLog(ctx, w.handle)
}
