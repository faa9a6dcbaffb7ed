package migrate

import (
	"reflect"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// newRollback returns the edit that restores the groups of original, which the earlier release then accepts again.
//
// Another workspace may have written to the job since migrated. A group that it has edited stays in the current format, since
// restoring it would discard the edit. If that is one of restartedGroups, the rollback fails with [ingress.ErrConcurrentEdit].
func newRollback(original, migrated *jobspec.Job, restartedGroups []string) ingress.Edit {
	return func(job *jobspec.Job, _ ingress.Attempt) (ingress.Change, error) {
		settings, err := ingress.ReadSettings(job)
		switch {
		case err != nil:
			return ingress.Change{}, err
		case jobspec.Deref(job.CreateIndex) != jobspec.Deref(original.CreateIndex):
			return ingress.Change{}, ingress.ErrJobReplaced
		case !reflect.DeepEqual(settings, group.ReadModel(migrated).Settings):
			return ingress.Change{}, ingress.ErrConcurrentEdit
		}
		restored := job
		var restoredRestarts []string
		for _, originalGroup := range original.TaskGroups {
			name := *originalGroup.Name
			current := jobspec.FindGroup(job, name)
			wasRestarted := slices.Contains(restartedGroups, name)
			switch {
			case current == nil || ingress.GroupNeedsMigration(job, current) || !ingress.GroupNeedsMigration(original, originalGroup):
			case isUnedited(job, migrated, original, name):
				if restored = jobspec.WithGroup(restored, originalGroup); wasRestarted {
					restoredRestarts = append(restoredRestarts, name)
				}
			case wasRestarted:
				return ingress.Change{}, ingress.ErrConcurrentEdit
			}
		}
		return ingress.NewMigrationChange(job, restored, restoredRestarts, true), nil
	}
}

// isUnedited reports whether the named group of job, as read from Nomad, has the content that it has in migrated.
// It ignores what Nomad adds at each
// write, and a pool's generation, which also increases with a change that was rolled back.
func isUnedited(job, migrated, original *jobspec.Job, name string) bool {
	current, written := jobspec.FindGroup(job, name), jobspec.FindGroup(migrated, name)
	if currentPool, isPool := ingress.ReadPool(job, current); isPool {
		writtenPool, _ := ingress.ReadPool(migrated, written)
		currentPool.Generation = writtenPool.Generation
		return jobspec.Equal(currentPool.Pool, writtenPool.Pool)
	}
	if jobspec.Deref(job.Version) == jobspec.Deref(original.Version)+1 {
		return true
	}
	normalized := *current
	normalized.Constraints = written.Constraints
	return jobspec.HasUnsatisfiableConstraint(current) == jobspec.HasUnsatisfiableConstraint(written) && jobspec.Equal(&normalized, written)
}
