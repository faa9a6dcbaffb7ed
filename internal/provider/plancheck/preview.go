package plancheck

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
)

// ReportPreview converts p to diagnostics. A predicted error is a warning, because the same apply may resolve it. Only
// [Checker.NewPoolUpgrader] can add an error.
func (c *Checker) ReportPreview(ctx context.Context, s diagnostics.Subject, p dryrun.Preview) (diags diag.Diagnostics) {
	diags = c.reportMigration(ctx, s, p)
	if p.PredictedErr != nil {
		diags.Append(s.WarnPredictedError(p.PredictedErr))
	}
	if len(p.Restarts) > 0 {
		nodes, err := c.countRunningNodes(ctx, s.Job, p.CurrentJob)
		diags.Append(s.DescribeRestarts(p.Restarts, p.CurrentJob, nodes).AsWarning())
		p.ReadErr = cmp.Or(p.ReadErr, err)
	}
	if len(p.Writes) > 0 {
		names, err := ingress.ListRemovedElements(p.CurrentJob, p.FinalJob())
		diags.Append(s.WarnRemovedNames(names)...)
		p.ReadErr = cmp.Or(p.ReadErr, err)
		if !c.warnedUnreadable.Get(s.Job).Swap(true) {
			diags.Append(s.WarnUnreadableParts(ingress.DescribeUnreadableParts(p.CurrentJob, p.FinalJob()))...)
		}
	}
	if p.ScaledToZero != nil {
		diags.Append(s.ExplainError(p.ScaledToZero).AsWarning())
	}
	if len(p.CatchAllRouters) > 0 {
		diags.Append(diagnostics.New("Router will answer on the new port", "group", "These routers of %s name no entrypoint, so "+
			"Traefik attaches them to every new one: %s. Give them entrypoints, or omit group to give the service a "+
			"dedicated Traefik.", s.FormatJob(), diagnostics.JoinNames(p.CatchAllRouters)).AsWarning())
	}
	diags.Append(diagnostics.WarnTrafficShifts(p.TrafficShifts)...)
	if p.Impact.PlacementErr != nil {
		diags.Append(s.DescribePlacementFailure(p.Impact.PlacementErr).AsWarning())
	}
	if len(p.Impact.ExcludedNodes) > 0 {
		diags.Append(diagnostics.New("Change drops nodes", "", "These nodes run %s now, and do not meet the node requirements "+
			"of this change: %s. Its ports close there. Remove them from the load balancer first.",
			s.FormatJob(), diagnostics.JoinNames(p.Impact.ExcludedNodes)).AsWarning())
	}
	return slices.Concat(diags, s.WarnEvictions(p.Impact.Evictions), s.WarnIneligibleNodes(p.IneligibleNodes),
		c.WarnNomadUnchecked(ctx, p.ReadErr, true))
}

// countRunningNodes returns the number of nodes that run each group of the current job. The result is cached for the
// plan.
func (c *Checker) countRunningNodes(ctx context.Context, ref jobclient.Ref, current *jobspec.Job) (map[string]int, error) {
	return c.nodeCounts.Get(ref).GetSince(time.Time{}, func() (map[string]int, error) {
		handle, err := c.store.Job(ref)
		if err != nil {
			return nil, err
		}
		placement, err := handle.GetPlacement(ctx, current)
		return placement.NodeCounts, err
	})
}
