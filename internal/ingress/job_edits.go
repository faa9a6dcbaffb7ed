package ingress

import (
	"errors"
	"reflect"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// CreateJob creates a job with only a base group. instanceID must be new.
func CreateJob(name, namespace, instanceID string, s group.Settings) Edit {
	return createJob(name, namespace, instanceID, s, false)
}

// CreateJobScaledToZero is [CreateJob] for nodes without a bridge network, which can run only direct pools. The base
// group is scaled to zero unless it has a static port.
func CreateJobScaledToZero(name, namespace, instanceID string, s group.Settings) Edit {
	return createJob(name, namespace, instanceID, s, true)
}

func createJob(name, namespace, instanceID string, s group.Settings, scaleToZero bool) Edit {
	return func(job *jobspec.Job, _ Attempt) (c Change, err error) {
		c.Kind = SharedCreation
		switch {
		case job == nil:
			created, err := NewJob(name, namespace, instanceID, s)
			if err == nil && scaleToZero {
				created = scaleBaseGroupToZero(created)
			}
			c.Rollback = DestroyJob(instanceID, false)
			c.appendWrite(nil, created, "", true)
			return c, err
		case group.GetJobInstanceID(job) != instanceID:
			return c, ErrJobExists
		}
		return c, nil
	}
}

// UpdateJob applies the settings s to the job with instanceID.
func UpdateJob(instanceID string, s group.Settings) Edit {
	return withReservationCleanup(withValidation(func(job *jobspec.Job, _ Attempt) (c Change, err error) {
		if _, err := FindSettings(job, instanceID); err != nil {
			return c, err
		}
		edited, err := ConfigureJob(job, s)
		if err == nil && edited != job {
			c.Rollback = restoreJob(instanceID, group.ReadModel(edited).Settings, job)
			c.appendWrite(job, edited, "", true)
			c.awaitDynamicConfigs()
		}
		return c, err
	}))
}

// restoreJob is the rollback of [UpdateJob]. It preserves services that were added, removed or modified since the
// update.
func restoreJob(instanceID string, after group.Settings, previousJob *jobspec.Job) Edit {
	return withReservationCleanup(func(job *jobspec.Job, _ Attempt) (c Change, err error) {
		before := group.ReadModel(previousJob).Settings
		current, err := FindSettings(job, instanceID)
		switch {
		case err != nil || reflect.DeepEqual(current, before):
			return c, err
		case !reflect.DeepEqual(current, after):
			return c, ErrConcurrentEdit
		}
		edited, err := ConfigureJob(job, before)
		if err != nil {
			return c, err
		}
		if jobspec.FindFirst(previousJob.TaskGroups, group.IsBase) == nil {
			edited = jobspec.WithoutGroups(edited, func(g *api.TaskGroup) bool {
				return group.IsBase(g) && len(listGroupServices(edited, g)) == 0
			})
		}
		for _, previous := range previousJob.TaskGroups {
			if g := jobspec.FindGroup(edited, *previous.Name); g != nil && group.IsManaged(g) && group.IsManaged(previous) && !isPool(g) {
				edited = jobspec.WithGroup(edited, restoreTaskConfig(g, previous))
			}
		}
		c.appendWrite(job, edited, "", false)
		return c, nil
	})
}

// restoreTaskConfig returns a copy of g with the task fields of previous that new settings overwrite and the previous
// settings cannot restore: values copied from an unmanaged group or set manually, such as registry credentials.
func restoreTaskConfig(g, previous *api.TaskGroup) *api.TaskGroup {
	g, previous = jobspec.Clone(g), jobspec.Clone(previous)
	if to, from := group.FindTraefikTask(g), group.FindTraefikTask(previous); to != nil && from != nil {
		to.Driver, to.Config, to.Resources, to.Env = from.Driver, from.Config, from.Resources, from.Env
		to.User, to.Artifacts = from.User, from.Artifacts
	}
	for _, s := range g.Services {
		from := jobspec.FindFirst(previous.Services, func(old *api.Service) bool { return old.Name == s.Name && jobspec.HasSidecar(old) })
		if from != nil && jobspec.HasSidecar(s) {
			s.Connect.SidecarTask = from.Connect.SidecarTask
			group.ConfigureBuiltinProxy(g, s)
		}
	}
	return g
}

// DestroyJob purges a job that the provider created, or removes the managed groups from an imported job. Unless force
// is set, it fails if that would remove a service.
func DestroyJob(instanceID string, force bool) Edit {
	return withReservationCleanup(func(job *jobspec.Job, a Attempt) (c Change, err error) {
		c.Kind = Teardown
		_, err = FindSettings(job, instanceID)
		if errors.Is(err, ErrNoJob) || a.IsRetry && errors.Is(err, ErrJobReplaced) {
			return c, nil
		}
		if err != nil {
			return c, err
		}
		edited, err := removeManagedGroups(job, force)
		if err == nil && edited != job {
			c.appendWrite(job, edited, "", false)
			err = c.deleteRemovedDynamicConfigs(job, a)
		}
		return c, err
	})
}

// FindSettings reads the settings of the job with instanceID. It accepts an imported job, which has no instance ID, and
// returns [ErrJobReplaced] for a job with a different instance ID.
func FindSettings(job *jobspec.Job, instanceID string) (group.Settings, error) {
	s, err := ReadSettings(job)
	if err == nil && group.GetJobInstanceID(job) != "" && group.GetJobInstanceID(job) != instanceID {
		return group.Settings{}, ErrJobReplaced
	}
	return s, err
}
