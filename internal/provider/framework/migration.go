package framework

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/migrate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// migrationState lets the resources of one apply share one migration of a job.
type migrationState struct {
	// lock is a mutex whose acquisition a context can cancel. It protects hasFailed.
	lock chan struct{}
	// hasFailed prevents later resources from retrying the migration, which would restart the pools again.
	hasFailed bool
}

func (m *migrationState) acquire(ctx context.Context) error {
	select {
	case m.lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *migrationState) release() { <-m.lock }

// Migrate converts the job of s to the current format and render version, if it exists and needs that. It returns false
// after it has added an error to diags. With wait, it returns once every node serves the migrated job, and restores
// the earlier job if a node fails. Concurrent callers block until the first has finished.
func (c *Clients) Migrate(ctx context.Context, s diagnostics.Subject, wait bool, diags *diag.Diagnostics) bool {
	// Reading before the lock lets concurrent callers share one request, and each report its own failure to reach
	// Nomad.
	job, err := c.ReadJob(ctx, s.Job)
	state := c.migrations.GetOrCreate(s.Job, func() *migrationState { return &migrationState{lock: make(chan struct{}, 1)} })
	if err == nil {
		err = state.acquire(ctx)
	}
	if err == nil {
		defer state.release()
		if ingress.NeedsMigration(job) { // The previous holder of the lock may have migrated it.
			job, err = c.ReadJob(ctx, s.Job)
		}
	}
	if err != nil {
		diags.Append(s.ExplainError(err).AsError())
		return false
	}
	state.hasFailed = state.hasFailed || ingress.NeedsMigration(job) && !c.runMigration(ctx, s.Job, job, wait, diags)
	if state.hasFailed {
		diags.Append(s.DescribeFailedMigration().AsError())
	}
	return !state.hasFailed
}

func (c *Clients) runMigration(ctx context.Context, ref jobclient.Ref, job *jobspec.Job, wait bool, diags *diag.Diagnostics) bool {
	upgradePool, loadDiags := c.Checker.NewPoolUpgrader(ctx, ref, job)
	if diags.Append(loadDiags...); loadDiags.HasError() {
		return false
	}
	task := apply.Task{Edit: migrate.NewEdit(upgradePool), Stage: store.StageConfigure, Wait: wait}
	return c.runTask(ctx, diagnostics.NewQuerySubject(ref), task, diags).Outcome == apply.Applied
}
