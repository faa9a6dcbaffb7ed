package ingress

import (
	"errors"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// CreateService adds desired, whose instance ID must be new.
func CreateService(desired Service) Edit {
	return withReservationCleanup(withUpstreamCleanup("", withValidation(func(job *jobspec.Job, a Attempt) (c Change, err error) {
		if err := checkRunning(job); err != nil {
			return c, err
		}
		if g, _ := findManagedService(job, Key{InstanceID: desired.InstanceID}); g != nil {
			c.Service, err = FindService(job, desired.Key())
			c.awaitGroup(job, g, c.Service.Name)
			return c, err
		}
		edited, updated, err := AddService(job, desired, a.ExcludedPorts...)
		if err != nil {
			return c, err
		}
		c.Service = updated
		c.Rollback = removeService(updated.Key(), &updated)
		c.TrafficShifts = listTrafficShifts(job, Service{}, updated)
		if desired.Port == 0 && desired.Pool == "" {
			c.AllocatedPorts = []int{updated.Port}
		}
		c.appendWrite(job, edited, updated.Name, true)
		c.CatchAllRouters = listCatchAllRouters(jobspec.FindGroup(edited, updated.Group))
		return c, nil
	})))
}

// ReplaceService is [CreateService] for planning, where a tainted resource is indistinguishable from a new one with a
// conflicting name. Together with that conflict, it returns the restarts and traffic shifts of removing the existing
// service first.
func ReplaceService(desired Service) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		c, conflict := CreateService(desired)(job, a)
		if conflict == nil {
			return c, nil
		}
		var removal Change
		if holder, err := LookupService(job, desired.Name); err == nil {
			removal, _ = RemoveService(holder.Key())(job, a) // conflict is the error to report.
		}
		if len(removal.Writes) == 0 {
			return Change{}, conflict
		}
		c, _ = CreateService(desired)(removal.FinalJob(), a)
		for _, r := range removal.Restarts {
			if !slices.ContainsFunc(c.Restarts, func(other Restart) bool { return other.Group == r.Group }) {
				c.Restarts = append(c.Restarts, r)
			}
		}
		return Change{Restarts: c.Restarts, TrafficShifts: slices.Concat(removal.TrafficShifts, c.TrafficShifts)}, conflict
	}
}

// RemoveService removes the service identified by key. It is a no-op if the service or the job does not exist.
func RemoveService(key Key) Edit { return removeService(key, nil) }

// removeService is [RemoveService] that returns [ErrConcurrentEdit] if expected is not nil and the service differs from
// it.
func removeService(key Key, expected *Service) Edit {
	return withServiceCleanup(key, func(job *jobspec.Job, a Attempt) (c Change, err error) {
		c.Kind = Removal
		current, err := FindService(job, key)
		_, unreadable := errors.AsType[*group.Error](err)
		switch {
		// After a lost response, a different instance ID means that the removal succeeded and the name was reused.
		case errors.Is(err, ErrNoService), errors.Is(err, ErrNoJob), a.IsRetry && errors.Is(err, ErrReplaced):
			return c, nil
		case err != nil && (!unreadable || current.Name == ""):
			return c, err
		case expected != nil && !current.Equal(*expected):
			return c, ErrConcurrentEdit
		}
		r := findServiceReservation(job, current)
		withOneCopy, err := r.removeSourceCopy(job)
		if err != nil {
			return c, err
		}
		edited := r.release(withOneCopy)
		if !current.Staged { // A staged service is removed with its reservation.
			if edited, err = deleteService(edited, current); err != nil {
				return c, err
			}
		}
		c.appendWrite(job, withOneCopy, current.Name, false)
		c.appendWrite(withOneCopy, edited, current.Name, false)
		c.TrafficShifts = listTrafficShifts(job, current, Service{})
		return c, nil
	})
}
