package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

const (
	// rollbackTimeout is independent of the change's timeout, which has often expired by the time of the rollback.
	rollbackTimeout = 2 * time.Minute
	// maxPortRetries limits how many automatically assigned ports are skipped because another job's allocation holds
	// them.
	maxPortRetries = 20
)

// Run applies t, and rolls it back if it fails. Every change to a job goes through Run.
func (a *Applier) Run(ctx context.Context, t Task) Result {
	job, err := a.newTarget(t.Job)
	if err != nil {
		return Result{Outcome: RolledBack, Err: err}
	}
	r := newRun(t, job, &a.waitGraph, ingress.Attempt{CanRollBack: t.Wait, ExcludedPorts: claim.WellKnownPortNumbers})
	isWriteNeeded, err := r.runPreflight(ctx)
	if err == nil && isWriteNeeded {
		r.recordBaseline(ctx)
		err = r.writeAll(ctx)
	}
	isWritten := err == nil
	if isWritten {
		err = r.awaitConditions(ctx, r.pendingConditions)
	}
	kind := r.change.Kind
	if err == nil && kind == ingress.Removal {
		err = checkRemovalLoaded(r.warnings.UnhealthyAllocations)
	}

	result := Result{Written: r.isAccepted, Service: r.change.Service, Pool: r.change.Pool, Warnings: r.warnings}
	switch {
	case err == nil:
	case isWritten && kind == ingress.Removal && !isNoFeasibleNodeError(err):
		result.Outcome, result.Err = RollbackFailed, err
		result.RollbackErr = ErrRemovalNotRolledBack
	case isWritten && r.isWaitErrorNonFatal(err):
		result.NonFatalErr = err
	case !r.isAccepted && !r.isIndeterminate:
		result.Outcome, result.Err = RolledBack, err
	default:
		result.Err = err
		result.Outcome, result.RollbackErr = r.rollBack(ctx)
		result.Warnings = r.warnings
		if _, isInUse := errors.AsType[*ingress.InUseError](result.RollbackErr); isInUse && kind == ingress.SharedCreation {
			result.Outcome = Applied
			result.Err, result.RollbackErr = nil, nil
			result.NonFatalErr = err
		}
	}
	return result
}

// isNoFeasibleNodeError reports whether err means that no node can run the group. In that case no node serves a removed
// route either.
func isNoFeasibleNodeError(err error) bool {
	placementErr, ok := errors.AsType[*scheduler.PlacementError](err)
	return ok && !placementErr.Exhausted
}

// isWaitErrorNonFatal reports whether a written change counts as applied although its wait failed with cause.
func (r *run) isWaitErrorNonFatal(cause error) bool {
	switch r.change.Kind {
	case ingress.Teardown, ingress.Removal:
		return true
	case ingress.Repair: // On a retry, an already written update is classified as a repair, but it has set rollbackEdit.
		return r.rollbackEdit == nil
	case ingress.SharedCreation:
		return errors.Is(cause, context.DeadlineExceeded)
	default:
		return false
	}
}

// A run holds the state of one edit in progress: a change or its rollback.
type run struct {
	Task
	job       target
	waitGraph *waitGraph
	attempt   ingress.Attempt

	// change is the edit's latest result, computed from lastReadJob. Its Writes are the remaining ones.
	change      ingress.Change
	lastReadJob *jobspec.Job
	// rollbackEdit and pendingConditions accumulate over every change that was sent. After a lost response, the
	// reapplied edit is a no-op, and returns neither a rollback nor conditions.
	rollbackEdit      ingress.Edit
	pendingConditions []ingress.Condition
	// readyGroups contains the groups that became ready after their last write.
	readyGroups map[string]bool
	writtenJob  *jobspec.Job
	baseline    rollout.Baseline
	// hasConsulChecks is true if the job existed before the change, and registers its checks in Consul.
	hasConsulChecks bool
	warnings        Warnings
	// isAccepted is true if Nomad accepted a write. isIndeterminate is true if Nomad may have applied the last write,
	// or may still apply it.
	isAccepted, isIndeterminate bool
	// hasSentJob is true if any write included the job's specification.
	hasSentJob bool
}

func newRun(t Task, job target, graph *waitGraph, attempt ingress.Attempt) *run {
	return &run{Task: t, job: job, waitGraph: graph, attempt: attempt, readyGroups: map[string]bool{}}
}

// runPreflight reads the job before its lock is acquired, so that a mistyped job name creates no lock variable. It
// rejects a change that would fail at a later write. It returns false if the job does not exist and the edit does not
// create it.
func (r *run) runPreflight(ctx context.Context) (isWriteNeeded bool, err error) {
	job, err := r.job.Read(ctx)
	if err != nil {
		return false, err
	}
	r.hasConsulChecks = job != nil && !group.IsWithoutConsul(job)
	r.attempt.Now = time.Now()
	c, err := r.Edit(job, r.attempt)
	if _, needsVariables := errors.AsType[*jobspec.UnreadError](err); needsVariables { // Variables are read only under the lock.
		return true, nil
	}
	if job == nil {
		return len(c.Writes) > 0, err
	}
	if c.Kind == ingress.Update || c.Kind == ingress.Removal {
		// Without Wait, the token needs no permission to read a pool's status.
		if err := r.job.CheckPools(ctx, job, c.WaitConditions); err != nil && (r.Wait || !jobclient.IsPermissionError(err)) {
			return false, err
		}
	}
	for i, w := range c.Writes { // err is ignored here: writeNext reports it from a read that cannot be stale.
		if r.Wait && i > 0 && len(w.StartedGroups) > 0 {
			return true, r.job.CheckFit(ctx, w.Job, w.StartedGroups)
		}
	}
	return true, nil
}

// writeAll performs the writes of the change in order, and waits for the preconditions of each.
func (r *run) writeAll(ctx context.Context) error {
	for {
		err := r.writeWithConflictRetry(ctx)
		conflict, _ := errors.AsType[*claim.ConflictError](err)
		isAutoAssigned := conflict != nil && conflict.HeldByAllocation && slices.Contains(r.change.AllocatedPorts, conflict.Port)
		switch retryCount := len(r.attempt.ExcludedPorts) - len(claim.WellKnownPortNumbers); {
		case isAutoAssigned && retryCount < maxPortRetries && ctx.Err() == nil:
			r.attempt.ExcludedPorts = append(r.attempt.ExcludedPorts, conflict.Port)
		case err != nil || len(r.change.Writes) == 0:
			return err
		default:
			if err := r.awaitConditions(ctx, r.listPreconditions()); err != nil {
				return err
			}
		}
	}
}

// listPreconditions returns the conditions that must hold before the next write. A write that has any precondition may
// release a claim that a rollback needs, so it also waits for each pending group that no later write modifies.
func (r *run) listPreconditions() []ingress.Condition {
	preconditions := slices.Clone(r.change.Writes[0].Preconditions)
	for _, c := range r.pendingConditions {
		hasLaterWrite := slices.ContainsFunc(r.change.Writes, func(w ingress.Write) bool {
			return slices.Contains(w.ChangedGroups, c.Group)
		})
		isListed := slices.ContainsFunc(preconditions, func(other ingress.Condition) bool { return other.Group == c.Group })
		if len(preconditions) > 0 && !hasLaterWrite && !isListed {
			preconditions = append(preconditions, c)
		}
	}
	return preconditions
}

// writeNext applies the edit to the current job and performs its first write, unless that write has unmet
// preconditions.
func (r *run) writeNext(ctx context.Context) error {
	var next ingress.Write
	result, err := r.job.Write(ctx, store.Edit{
		Stage: r.Stage, RequirePlacement: r.Wait,
		Apply: func(job *jobspec.Job, variables jobspec.Variables) (jobspec.Write, error) {
			r.lastReadJob = job
			r.attempt.Variables = ingress.Variables(variables)
			r.attempt.Now = time.Now()
			c, err := r.Edit(job, r.attempt)
			if err == nil {
				err = c.CheckMigrated(job)
			}
			if err != nil {
				return jobspec.Write{}, err
			}
			r.change = c
			next = ingress.Write{Job: job}
			if len(c.Writes) > 0 && len(r.filterUnmet(c.Writes[0].Preconditions)) == 0 {
				next, r.change.Writes = c.Writes[0], c.Writes[1:]
			}
			return jobspec.Write{
				Job: next.Job, Variable: next.Variable, ChangedGroups: next.ChangedGroups, StartedGroups: next.StartedGroups,
			}, nil
		},
		BeforeSend: func() {
			r.attempt.IsRetry = true
			r.recordChange(next.ChangedGroups)
		},
	})
	r.isAccepted = r.isAccepted || result.Accepted || err == nil && result.Indeterminate
	r.isIndeterminate = err != nil && result.Indeterminate
	r.hasSentJob = r.hasSentJob || result.HasSentJob
	r.warnings.IneligibleNodes = append(r.warnings.IneligibleNodes, result.IneligibleNodes...)
	r.warnings.RestartedGroups = append(r.warnings.RestartedGroups, result.RestartedGroups...)
	if result.Accepted {
		r.warnings.Evictions = append(r.warnings.Evictions, result.Evictions...)
	}
	if err == nil {
		r.writtenJob = result.Job
		r.warnings.PlacementErr = cmp.Or(result.PlacementErr, r.warnings.PlacementErr)
		r.warnings.NonFatalErr = result.PurgeErr
		r.recordChange(nil)
		r.warnings.NoGroupsAffected = len(r.pendingConditions) == 0
	}
	return err
}

// recordChange records the readiness conditions and rollback of r.change, and resets the readiness of writtenGroups.
func (r *run) recordChange(writtenGroups []string) {
	if r.change.Rollback != nil {
		r.rollbackEdit = r.change.Rollback
	}
	if r.change.Shadows != nil {
		r.warnings.Shadows = r.change.Shadows
	}
	for _, c := range r.change.WaitConditions {
		hasSameGroup := func(other ingress.Condition) bool { return other.Group == c.Group }
		r.pendingConditions = append(slices.DeleteFunc(r.pendingConditions, hasSameGroup), c)
	}
	for _, group := range writtenGroups {
		delete(r.readyGroups, group)
	}
}

func (r *run) filterUnmet(conditions []ingress.Condition) []ingress.Condition {
	return slices.DeleteFunc(slices.Clone(conditions), func(c ingress.Condition) bool { return !r.Wait || r.readyGroups[c.Group] })
}

func (r *run) awaitConditions(ctx context.Context, conditions []ingress.Condition) error {
	conditions = r.filterUnmet(conditions)
	result, err := r.job.Await(ctx, rollout.WaitRequest{
		Job: r.writtenJob, Conditions: conditions, Baseline: r.baseline, IsJobUnchanged: !r.hasSentJob,
	})
	if err != nil {
		return err
	}
	r.warnings.UnhealthyAllocations = append(r.warnings.UnhealthyAllocations, result.Unhealthy...)
	for _, c := range conditions {
		r.readyGroups[c.Group] = true
	}
	return nil
}

// rollBack reverts a failed change, even if ctx is canceled.
func (r *run) rollBack(ctx context.Context) (Outcome, error) {
	failureOutcome := RollbackFailed
	if r.isIndeterminate {
		failureOutcome = Unknown
	}
	if r.rollbackEdit == nil {
		return failureOutcome, errNoRollback
	}
	isInterrupted := errors.Is(ctx.Err(), context.Canceled)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()

	// A service's change may span the job and several variables, so the rollback may not invalidate the write that received no
	// response. That could remove a moving service's old copy after the rollback has removed the new one. Repeat it first.
	if r.isIndeterminate && r.isAccepted && r.change.Service.Name != "" && len(jobspec.Deref(r.lastReadJob).Attachments) > 0 {
		if err := r.writeNext(ctx); err != nil {
			return Unknown, err
		}
		failureOutcome = RollbackFailed
	}
	task := Task{Job: r.Job, Edit: r.rollbackEdit, Stage: store.StageRemove, Service: r.Service}
	rollback := newRun(task, r.job, r.waitGraph, ingress.Attempt{IsRetry: true})
	err := rollback.writeAll(ctx)
	switch {
	case err != nil && rollback.isIndeterminate:
		return Unknown, err
	case err != nil:
		return failureOutcome, err
	case r.isIndeterminate && !rollback.isAccepted:
		// The rollback wrote nothing, so the index that the indeterminate request enforces is still valid.
		return Unknown, errWriteIndeterminate
	case r.Wait && !isInterrupted:
		request := rollout.WaitRequest{
			Job: rollback.writtenJob, Conditions: rollback.pendingConditions, Baseline: r.baseline,
			IsRollback: true, IsJobUnchanged: !rollback.hasSentJob,
		}
		_, err := r.job.Await(ctx, request)
		r.warnings.RollbackNotReady = err != nil
	}
	return RolledBack, nil
}

// Values of [Result.RollbackErr], in addition to the errors of an edit or a write.
var (
	errNoRollback           = errors.New("the change has no rollback")
	ErrRemovalNotRolledBack = errors.New("a removal stays in the job, and each node loads it as soon as possible")
	errWriteIndeterminate   = errors.New("the job does not contain it yet, but Nomad may still apply a write that received no response")
)
