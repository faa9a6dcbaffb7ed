package dryrun

import (
	"context"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/migrate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// An UpgraderLoader reads the external data that migrating job requires. If it returns both an upgrader and an error,
// the error is only a warning.
type UpgraderLoader func(ctx context.Context, ref jobclient.Ref, job *jobspec.Job) (migrate.PoolUpgrader, error)

// A Migration is the predicted result of migrating a job.
type Migration struct {
	// Job is the migrated job. It is nil if the migration would fail.
	Job      *jobspec.Job
	Restarts []ingress.Restart
	// LoadErr is the error of the [UpgraderLoader], and EditErr that of the migration itself.
	LoadErr, EditErr error
}

// previewMigration migrates job in memory, once for all resources of a plan.
func (p *Planner) previewMigration(ctx context.Context, ref jobclient.Ref, job *jobspec.Job) *Migration {
	memo := p.getPlannedJob(ref).migrations.Get(jobspec.Deref(job.JobModifyIndex))
	migration, _ := memo.GetSince(time.Time{}, func() (*Migration, error) {
		upgradePool, loadErr := p.LoadUpgrader(ctx, ref, job)
		if upgradePool == nil {
			return &Migration{LoadErr: loadErr}, nil
		}
		change, editErr := migrate.NewEdit(upgradePool)(job, ingress.Attempt{})
		m := &Migration{Restarts: change.Restarts, LoadErr: loadErr, EditErr: editErr}
		if len(change.Writes) > 0 {
			m.Job = change.FinalJob()
		}
		return m, nil
	})
	return migration
}
