package ingress

import (
	"errors"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// ErrUnmigrated rejects a write to a group that needs a migration.
var ErrUnmigrated = errors.New("the job has a group in an earlier format")

// NeedsMigration reports whether any group of job, which may be nil, has an earlier format or render version.
func NeedsMigration(job *jobspec.Job) bool {
	return slices.ContainsFunc(jobspec.Deref(job).TaskGroups, func(g *api.TaskGroup) bool { return GroupNeedsMigration(job, g) })
}

// GroupNeedsMigration reports whether g has an earlier format or render version. It is false for a pool whose state is
// unreadable: that cannot be rendered, and [UpdatePool] rebuilds it in the current format.
func GroupNeedsMigration(job *jobspec.Job, g *api.TaskGroup) bool {
	if !isPool(g) {
		return hasEarlierFormat(g)
	}
	return readPool(job, g).NeedsMigration
}

func hasEarlierFormat(g *api.TaskGroup) bool {
	return group.ReadFormat(g) < group.CurrentFormat
}

// CheckMigrated returns [ErrUnmigrated] if c would edit an unmigrated group of job. That happens when the migration is
// rolled back or reverted between two writes. A running pool's plugin cannot read routes of another render version.
func (c Change) CheckMigrated(job *jobspec.Job) error {
	if c.Kind == Migration || c.Kind == Teardown || job == nil {
		return nil
	}
	for _, w := range c.Writes {
		for _, name := range w.ChangedGroups {
			if g := jobspec.FindGroup(job, name); g != nil && GroupNeedsMigration(job, g) {
				return ErrUnmigrated
			}
		}
	}
	return nil
}

// ReadPool returns the pool in g, and false if g is not a pool's group.
func ReadPool(job *jobspec.Job, g *api.TaskGroup) (Pool, bool) {
	if !isPool(g) {
		return Pool{}, false
	}
	return readPool(job, g), true
}

// NewMigrationChange returns the change that replaces before with after. It waits only for restartedGroups: the others
// change in Consul metadata only, and an unhealthy one must not block every write to the job. Unless isRollback, the
// restarted groups must fit their nodes.
func NewMigrationChange(before, after *jobspec.Job, restartedGroups []string, isRollback bool) Change {
	c := Change{Kind: Migration}
	if before == after {
		return c
	}
	w := Write{Job: after, ChangedGroups: listChangedGroups(before, after)}
	for _, name := range restartedGroups {
		g := jobspec.FindGroup(after, name)
		if jobspec.IsScaledToZero(g) || jobspec.Deref(after.Stop) {
			continue
		}
		c.awaitGroup(after, g, "")
		restart := Restart{Group: name}
		for _, s := range listGroupServices(after, g) {
			restart.Services = append(restart.Services, s.Name)
		}
		c.Restarts = append(c.Restarts, restart)
		if !isRollback {
			w.StartedGroups = append(w.StartedGroups, name)
		}
	}
	c.Writes = []Write{w}
	if !isRollback {
		c.awaitDynamicConfigs()
	}
	return c
}
