// Package migrate converts a job to the current format and render version. It does no I/O.
//
// Each group migrates from its own format, since releases before format 4 stored the lowest format that could hold each group.
package migrate

import (
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A PoolUpgrader adds to a pool's state the data that format 4 needs from outside the job. It must not modify its argument.
type PoolUpgrader = func(pool.Pool) (pool.Pool, error)

// Error is the failure to migrate one group.
type Error struct {
	Group string
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("cannot migrate group %q: %s", e.Group, e.Cause) }

func (e *Error) Unwrap() error { return e.Cause }

// NewEdit returns the edit that migrates every group of a job in one write. Its rollback restores the earlier groups.
func NewEdit(upgradePool PoolUpgrader) ingress.Edit {
	return func(job *jobspec.Job, _ ingress.Attempt) (ingress.Change, error) {
		if !ingress.NeedsMigration(job) {
			return ingress.Change{Kind: ingress.Migration}, nil
		}
		if _, err := ingress.ReadSettings(job); err != nil { // Another group may have a newer format.
			return ingress.Change{}, err
		}
		migrated := job
		model := group.ReadModel(job)
		var restartedGroups []string
		for _, g := range job.TaskGroups {
			if !ingress.GroupNeedsMigration(job, g) {
				continue
			}
			m := newGroupMigration(job, g, model, upgradePool)
			var err error
			if migrated, err = m.applyTo(migrated); err != nil {
				return ingress.Change{}, &Error{Group: *g.Name, Cause: err}
			}
			if m.needsRestart {
				restartedGroups = append(restartedGroups, *g.Name)
			}
		}
		change := ingress.NewMigrationChange(job, migrated, restartedGroups, false)
		change.Rollback = newRollback(job, migrated, restartedGroups)
		return change, nil
	}
}

// A groupMigration is the input and the output of each step.
type groupMigration struct {
	// group is a copy, which steps modify. For a pool it is discarded, and the group is rendered from pool.
	group *api.TaskGroup
	// pool is nil unless the group belongs to a pool.
	pool         *ingress.Pool
	model        group.Model
	upgradePool  PoolUpgrader
	needsRestart bool
}

func newGroupMigration(job *jobspec.Job, g *api.TaskGroup, model group.Model, upgradePool PoolUpgrader) *groupMigration {
	m := &groupMigration{group: jobspec.Clone(g), model: model, upgradePool: upgradePool}
	if p, isPool := ingress.ReadPool(job, g); isPool {
		m.pool = &p
		m.needsRestart = true
	}
	return m
}

// applyTo runs the steps from the group's format, and returns job with the migrated group.
func (m *groupMigration) applyTo(job *jobspec.Job) (*jobspec.Job, error) {
	for _, step := range steps[group.ReadFormat(m.group)-1:] {
		if err := step(m); err != nil {
			return nil, err
		}
	}
	if m.pool != nil {
		return ingress.RenderPool(job, m.pool.Group, m.pool.Pool)
	}
	for _, s := range jobspec.ListServices(m.group) {
		if s.Meta[jobspec.MetaFormat] != "" {
			group.SetCurrentFormat(s)
		}
	}
	return jobspec.WithGroup(job, m.group), nil
}
