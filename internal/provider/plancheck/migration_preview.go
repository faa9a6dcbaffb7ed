package plancheck

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/migrate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// diagnosticsError carries diagnostics through package dryrun, which does not import Terraform's types.
type diagnosticsError struct{ diags diag.Diagnostics }

func (e *diagnosticsError) Error() string { return fmt.Sprint(e.diags) }

// LoadUpgrader adapts [Checker.NewPoolUpgrader] to [dryrun.UpgraderLoader].
func (c *Checker) LoadUpgrader(ctx context.Context, ref jobclient.Ref, job *jobspec.Job) (migrate.PoolUpgrader, error) {
	switch upgradePool, diags := c.NewPoolUpgrader(ctx, ref, job); {
	case diags.HasError():
		return nil, &diagnosticsError{diags}
	case len(diags) > 0:
		return upgradePool, &diagnosticsError{diags}
	default:
		return upgradePool, nil
	}
}

// PreviewMigration reports the migration of the job of s, for a change that cannot be previewed because it has unknown
// values.
func (c *Checker) PreviewMigration(ctx context.Context, s diagnostics.Subject) diag.Diagnostics {
	noEdit := func(*jobspec.Job, ingress.Attempt) (ingress.Change, error) { return ingress.Change{}, nil }
	return c.ReportPreview(ctx, s, c.planner.Preview(ctx, s.Job, noEdit))
}

// reportMigration returns the diagnostics of the migration that precedes the edit of p. A migration that restarts
// nothing produces no restart warning.
func (c *Checker) reportMigration(ctx context.Context, s diagnostics.Subject, p dryrun.Preview) (diags diag.Diagnostics) {
	if p.Migration == nil {
		return nil
	}
	if loaded, ok := errors.AsType[*diagnosticsError](p.Migration.LoadErr); ok {
		diags.Append(loaded.diags...)
	}
	if p.Migration.EditErr != nil {
		diags.Append(diagnostics.NewQuerySubject(s.Job).WarnPredictedError(p.Migration.EditErr))
	}
	if len(p.Migration.Restarts) > 0 {
		nodeCounts, err := c.countRunningNodes(ctx, s.Job, p.CurrentJob)
		diags.Append(s.DescribeMigration(p.Migration.Restarts, p.CurrentJob, nodeCounts).AsWarning())
		diags.Append(c.WarnNomadUnchecked(ctx, err, true)...)
	}
	return diags
}
