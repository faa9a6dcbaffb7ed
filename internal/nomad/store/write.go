package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// reapplyDelay is the delay before an edit is reapplied after errReapply.
const reapplyDelay = 100 * time.Millisecond

// Stage orders the edits of a batch.
type Stage int

// The stages, in the order in which they are applied.
const (
	StageConfigure  Stage = iota // creates the job, or changes the settings that its groups inherit
	StageRemove                  // removes a resource or rolls back a change
	StageClaim                   // claims a specific port, host or name
	StageAutoAssign              // accepts any free port
	StageDestroy                 // removes the job
)

// An Edit is one write to a job.
type Edit struct {
	Stage Stage
	// Apply returns the next write. Its job argument is nil if the job does not exist. It must not modify its
	// arguments, and the result must share the pointer of every unmodified group. It may be called many times,
	// including with a job that already contains the edit, which it must then return as is.
	//
	// A write that changes both the specification and an existing attachment is not atomic: the job is written first. It
	// must be valid without the attachment's change. A write of attachments alone must change only one.
	//
	// Apply is called again, without releasing the lock, after the variables named by an [jobspec.UnreadError] are read
	// and after each variable write. No other writer can therefore intervene between the write of a variable and the
	// write of the job that refers to it.
	Apply func(*jobspec.Job, jobspec.Variables) (jobspec.Write, error)
	// BeforeSend is called immediately before the write that Apply last returned is sent. From then on, Nomad may have
	// applied it.
	BeforeSend func()
	// RequirePlacement rejects the edit if the scheduler cannot place it, or if the token cannot watch its rollout.
	RequirePlacement bool
}

// WriteResult is the outcome of an [Edit].
type WriteResult struct {
	// Job is the job with the edit applied, or nil if it was purged.
	Job *jobspec.Job
	// Accepted is true if Nomad applied the write. Indeterminate is true if Nomad may have applied it, or still may.
	// Both are relevant only together with an error.
	Accepted, Indeterminate bool
	// HasSentJob is true if Nomad may have applied a write of the job's specification, and not only of variables.
	HasSentJob bool
	// PlacementErr is set if an edit without RequirePlacement was written but cannot currently be placed.
	PlacementErr *scheduler.PlacementError
	// PurgeErr is [ErrNotPurged] if the job has a tombstone and Nomad still lists it.
	PurgeErr error
	// IneligibleNodes are the nodes on which the write stopped the job.
	IneligibleNodes []string
	// RestartedGroups are the unmodified groups that Nomad restarts because they no longer fit a node.
	RestartedGroups []string
	// Evictions are the allocations of lower-priority jobs that the write preempts.
	Evictions []scheduler.Eviction
}

// recordResponse updates Accepted and Indeterminate from err, the result of a write request.
func (w *WriteResult) recordResponse(err error) {
	w.Accepted = w.Accepted || err == nil
	w.Indeterminate = w.Indeterminate || err != nil && !isRejectedWrite(err)
}

// An editRequest is a queued edit and its result.
type editRequest struct {
	Edit
	deferral
	done chan struct{}

	result WriteResult
	err    error
}

// Write commits edit in one batch with all other queued edits. It retries transient errors until ctx is done. It also
// waits for allocation overlaps to end, and for a stopping allocation to release a port that edit claims.
func (j *Job) Write(ctx context.Context, edit Edit) (WriteResult, error) {
	r := &editRequest{Edit: edit}
	_, err := client.Retry(ctx, func() (struct{}, error) { return struct{}{}, j.submitUntilResolved(ctx, r) })
	j.ResolveExhaustedNodes(ctx, r.result.PlacementErr)
	return r.result, err
}

// submitUntilResolved submits r, and resubmits it each time that a deferral or conflict has cleared.
func (j *Job) submitUntilResolved(ctx context.Context, r *editRequest) error {
	for {
		err := j.submitRequest(ctx, r)
		conflict, _ := errors.AsType[*transientConflictError](err)
		deferred, _ := errors.AsType[*WriteDeferredError](err)
		switch {
		case deferred != nil && ctx.Err() == nil:
			tflog.Debug(ctx, "Deferring the write", map[string]any{"cause": err.Error()})
			if j.waitAfterDeferral(ctx, &r.deferral, deferred); ctx.Err() != nil {
				return err
			}
		case errors.Is(err, errReapply):
			tflog.Debug(ctx, "Reapplying the edit", map[string]any{"cause": err.Error()})
			if !client.Sleep(ctx, reapplyDelay) {
				return ctx.Err()
			}
		case conflict != nil:
			if j.WaitForAllocationExit(ctx, conflict.holder) != nil {
				return err
			}
		default:
			return err
		}
	}
}

// submitRequest queues r once, and waits for its batch to finish.
func (j *Job) submitRequest(ctx context.Context, r *editRequest) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.done = make(chan struct{})
	if j.queue.enqueue(r) {
		go j.processQueue(context.WithoutCancel(ctx))
	}
	select {
	case <-r.done:
	case <-ctx.Done():
		if j.queue.remove(r) {
			if j.queue.isWaitingForLock.Load() {
				return ErrLocked
			}
			return ctx.Err()
		}
		<-r.done // A write in progress cannot be canceled, so wait for its result.
	}
	return r.err
}

// processQueue writes batches until the queue is empty.
func (j *Job) processQueue(ctx context.Context) {
	for j.queue.waitForBatch() {
		lock := j.newLock()
		err := lock.tryAcquire(ctx)
		for errors.Is(err, ErrLocked) && j.queue.length() > 0 {
			j.queue.isWaitingForLock.Store(true)
			err = lock.tryAcquire(ctx)
		}
		j.queue.isWaitingForLock.Store(false)

		requests := j.queue.dequeueAll()
		if err == nil {
			j.commitAndUnlock(ctx, lock, requests)
			j.confirmWrites(ctx, requests)
		} else {
			setErrors(requests, err)
		}
		// Terraform may terminate the process after the last result, so results are delivered only after the lock is
		// released.
		j.queue.setExpectedCount(len(requests))
		for _, r := range requests {
			close(r.done)
		}
	}
}

func (j *Job) commitAndUnlock(ctx context.Context, lock *lock, requests []*editRequest) {
	stopRenewal := lock.startRenewal(ctx)
	slices.SortStableFunc(requests, func(a, b *editRequest) int { return int(a.Stage - b.Stage) })
	b := batch{Job: j, lock: lock}
	for pending := requests; len(pending) > 0; {
		pending = b.commit(ctx, pending)
	}
	if b.hasFinalJob {
		b.deleteOrphans(ctx)
	}
	stopRenewal()
	if released := lock.release(ctx); released != nil && b.hasFinalJob && !jobspec.HasManagedService(b.finalJob) {
		lock.deleteVariable(ctx, released) // The job no longer contains a managed service.
	}
}

func setErrors(requests []*editRequest, err error) {
	for _, r := range requests {
		r.err = err
	}
}
