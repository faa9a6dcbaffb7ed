package ingress

import (
	"cmp"
	"errors"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// UpdateService updates the service identified by key to desired, and restores its missing components.
func UpdateService(key Key, desired Service) Edit {
	return withServiceCleanup(key, withValidation(func(job *jobspec.Job, a Attempt) (Change, error) {
		current, err := findServiceForUpdate(job, a, key, desired)
		if err != nil {
			return Change{}, err
		}
		u := serviceUpdate{job: job, attempt: a, current: current}
		if err := u.appendRemainingWrites(desired); err != nil {
			return Change{}, err
		}
		u.TrafficShifts = listTrafficShifts(job, current, u.Service)
		if resumed := current.IsComplete() && current.Equal(u.Service) || current.Staged && a.IsRetry; !resumed {
			u.Rollback = restoreService(u.Service, current)
		}
		return u.Change, nil
	}))
}

// restoreService is the rollback of [UpdateService]. It works after any of the update's writes.
func restoreService(after, before Service) Edit {
	return withServiceCleanup(after.Key(), func(job *jobspec.Job, a Attempt) (c Change, err error) {
		current, err := findServiceForUpdate(job, a, after.Key(), before)
		switch {
		case err != nil:
			return c, err
		case !current.Staged && !current.Equal(after) && !current.Equal(before):
			return c, ErrConcurrentEdit
		case !before.IsComplete() && current.Equal(before):
			return c, nil
		case !before.IsComplete():
			return c, ErrNoRollbackTarget
		}
		u := serviceUpdate{job: job, attempt: a, current: current, isRollback: true}
		err = u.appendRemainingWrites(before)
		return u.Change, err
	})
}

// findServiceForUpdate finds a service by key or, on a retry, by the key of written. An unmanaged service has no
// instance ID, so after a rename only its new name identifies it.
func findServiceForUpdate(job *jobspec.Job, a Attempt, key Key, written Service) (Service, error) {
	current, err := FindService(job, key)
	if errors.Is(err, ErrNoService) && key.InstanceID == "" && a.IsRetry {
		if other, err := FindService(job, written.Key()); err == nil && (other.Staged || other.Port == written.Port) {
			return other, nil
		}
	}
	return current, err
}

// A serviceUpdate builds the change of one service in phases. Each phase appends at most one write, and is skipped if
// the job already contains its result. An update can therefore resume after an interrupted run.
type serviceUpdate struct {
	Change
	attempt Attempt
	// isRollback disables preconditions and placement checks.
	isRollback bool
	// job and current are the job and the service after the writes appended so far.
	job     *jobspec.Job
	current Service
}

// appendRemainingWrites appends the writes that update the service to desired.
func (u *serviceUpdate) appendRemainingWrites(desired Service) error {
	if err := u.cancelMove(desired); err != nil {
		return err
	}
	if desired = inheritUnsetFields(u.current, desired); !u.current.IsComplete() || !u.current.Equal(desired) {
		if err := cmp.Or(checkRunning(u.job), CheckMove(u.current, desired)); err != nil {
			return err
		}
		if err := u.removeSourceCopy(); err != nil {
			return err
		}
		phase := u.rewriteService
		if desired.Pool != u.current.Pool && !u.current.Staged {
			phase = u.startMove
		}
		if err := phase(desired); err != nil {
			return err
		}
	}
	return u.releaseReservation()
}

// cancelMove removes the new copy of a moving service if desired is in the original pool. The old copy is still
// serving.
func (u *serviceUpdate) cancelMove(desired Service) error {
	r := findServiceReservation(u.job, u.current)
	old, hasBothCopies := r.findSourceCopy(u.job)
	if !hasBothCopies || old.Pool != desired.Pool {
		return nil
	}
	reverted, err := deleteService(r.release(u.job), u.current)
	if err == nil {
		u.appendPhase(reverted, old, u.current.Name, false)
	}
	return err
}

// startMove adds desired alongside the current service, which has a different Pool and serves until releaseReservation.
// The two copies are stored apart, so no single write could replace one with the other.
func (u *serviceUpdate) startMove(desired Service) error {
	u.appendPhase(findServiceReservation(u.job, u.current).release(u.job), u.current, u.current.Name, false)
	edited, updated, err := addCopy(u.job, u.current, desired, u.attempt)
	if err != nil {
		return err
	}
	u.CatchAllRouters = listCatchAllRouters(jobspec.FindGroup(edited, updated.Group))
	u.appendPhase(edited, updated, updated.Name, !u.isRollback)
	return nil
}

// rewriteService replaces the service with desired in one write, and reserves the released claims for a rollback.
func (u *serviceUpdate) rewriteService(desired Service) error {
	job := findServiceReservation(u.job, u.current).release(u.job)
	current, from := u.current, u.current
	if current.Staged {
		from = Service{} // The staged copy was removed with its reservation.
	}
	edited, updated, err := replaceService(job, group.ReadModel(u.job), from, desired, u.attempt.ExcludedPorts)
	if err != nil {
		return err
	}
	previousClaims := slices.Concat(findServiceReservation(u.job, current).Claims, current.listJobClaims())
	if !current.Staged && updated.Group != current.Group && updated.Port == current.Port && updated.Pool == current.Pool {
		if err := u.stageService(job, updated, previousClaims); err != nil {
			return err
		}
		return u.rewriteService(updated)
	}

	if updated.Group != current.Group || current.EntryPoint == "" {
		u.CatchAllRouters = listCatchAllRouters(jobspec.FindGroup(edited, updated.Group))
	}
	if r := newReservation(updated, subtractClaims(previousClaims, updated), u.attempt.Now); u.attempt.CanRollBack && len(r.Claims) > 0 {
		edited = r.storeBeside(edited, updated)
	}
	u.appendPhase(edited, updated, current.Name, !u.isRollback)
	return nil
}

// stageService removes the service from its group and stores staged, its desired form, in a reservation. Otherwise
// Nomad would start the new group while the old group still binds the port. job has no reservation of the service,
// and previousClaims are the service's claims so far.
func (u *serviceUpdate) stageService(job *jobspec.Job, staged Service, previousClaims []claim.Claim) error {
	job, err := deleteService(job, u.current)
	if err != nil {
		return err
	}
	r := newReservation(staged, slices.Concat(subtractClaims(previousClaims, staged), staged.listJobClaims()), u.attempt.Now)
	g := r.newGroup(job)
	staged.Group, staged.UpstreamPort = *g.Name, 0
	withStaged, _, err := selectLayout(g).putService(job, group.ReadModel(u.job), g, Service{}, staged, nil)
	if err != nil {
		return err
	}
	staged.Staged = true
	u.appendPhase(r.storeInGroup(job, jobspec.FindGroup(withStaged, staged.Group)), staged, u.current.Name, false)
	return nil
}

// releaseReservation appends the writes that remove the service's old copy and its reservation once the service is ready.
func (u *serviceUpdate) releaseReservation() error {
	u.Service = u.current
	u.Service.Moving = false
	u.awaitGroup(u.job, jobspec.FindGroup(u.job, u.current.Group), u.current.Name)
	var preconditions []Condition
	if !u.isRollback {
		preconditions = []Condition{NewServiceCondition(u.job, u.current)}
	}
	if err := u.removeSourceCopy(preconditions...); err != nil {
		return err
	}
	u.appendWrite(u.job, findServiceReservation(u.job, u.current).release(u.job), u.current.Name, false, preconditions...)
	return nil
}

// removeSourceCopy appends the write that removes the old copy of a moving service, if there is one.
func (u *serviceUpdate) removeSourceCopy(preconditions ...Condition) error {
	job, err := findServiceReservation(u.job, u.current).removeSourceCopy(u.job)
	if err == nil {
		u.appendWrite(u.job, job, u.current.Name, false, preconditions...)
		u.job = job
	}
	return err
}

// appendPhase appends the write of job, in which the service reads as updated. service and checkPlacement are passed to
// [Change.appendWrite].
func (u *serviceUpdate) appendPhase(job *jobspec.Job, updated Service, service string, checkPlacement bool) {
	u.appendWrite(u.job, job, service, checkPlacement)
	u.job, u.current = job, updated
}

// subtractClaims returns the distinct elements of claims that s does not claim.
func subtractClaims(claims []claim.Claim, s Service) (difference []claim.Claim) {
	serviceClaims := s.listJobClaims()
	for _, c := range claims {
		if !slices.Contains(serviceClaims, c) && !slices.Contains(difference, c) {
			difference = append(difference, c)
		}
	}
	return difference
}
