package framework

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// Run executes task for the subject s, and adds the outcome to diags. The caller saves its state if ShouldSaveState is
// true after a creation, or the outcome is Applied after an update. Terraform taints a resource whose creation is saved
// with an error.
//
// It migrates the job first, unless the task destroys the job or a pool, which only removes groups.
func (c *Clients) Run(ctx context.Context, s diagnostics.Subject, task apply.Task, diags *diag.Diagnostics) apply.Result {
	if task.Stage != store.StageDestroy && !c.Migrate(ctx, s, task.Wait, diags) {
		return apply.Result{Outcome: apply.RolledBack, Err: ingress.ErrUnmigrated}
	}
	return c.runTask(ctx, s, task, diags)
}

func (c *Clients) runTask(ctx context.Context, s diagnostics.Subject, task apply.Task, diags *diag.Diagnostics) apply.Result {
	task.Job = s.Job
	c.Planner.BeginApply()
	c.Mesh.BeginApply()
	r := c.Applier.Run(ctx, task)
	if r.Outcome != apply.Applied {
		p := s.ExplainError(r.Err)
		if diagnostics.IsCertificateLoadFailure(r.Err) {
			p.Detail += "\n\n" + s.FormatLoadAdvice(c.Store.MayHaveACLs(ctx))
		}
		switch {
		case r.Outcome == apply.RollbackFailed:
			p.Detail += fmt.Sprintf("\n\nThe change could not be rolled back: %s. The next plan shows the current state.", r.RollbackErr)
		case r.Outcome == apply.Unknown:
			p.Detail += fmt.Sprintf("\n\nIt is not known whether the change was written to the job: %s. The next plan shows the current "+
				"state.", r.RollbackErr)
		case r.RollbackNotReady:
			p.Detail += "\n\nThe change was rolled back. Not every node is confirmed to serve the previous configuration yet: the next " +
				"plan lists those that do not."
		case r.Written:
			p.Detail += "\n\nThe change was rolled back."
		}
		diags.Append(p.AsError())
	}
	if r.PlacementErr != nil && r.Outcome == apply.Applied {
		p := s.DescribePlacementFailure(r.PlacementErr)
		p.Detail += " The change is written, and starts when Nomad can place it on a node."
		diags.Append(p.AsWarning())
	}
	if r.NonFatalErr != nil {
		diags.Append(diagnostics.New("Job is not ready yet", "", "The change is written, and is not rolled back. %s",
			s.ExplainError(r.NonFatalErr).Detail).AsWarning())
	}
	if len(r.RestartedGroups) > 0 {
		diags.Append(diagnostics.New("Nomad restarts other groups", "", "Nomad finds that these groups of %s no longer fit some node, "+
			"and so restarts or stops them there at any write: %s. Check for a node with exhausted resources or an unhealthy driver.",
			s.FormatJob(), diagnostics.JoinNames(tfvalue.Distinct(r.RestartedGroups))).AsWarning())
	}
	if r.Outcome == apply.Applied {
		diags.Append(diagnostics.WarnStreamLimit(r.Service)...)
		diags.Append(s.WarnUnhealthyAllocations(r.UnhealthyAllocations)...)
	}
	diags.Append(s.WarnEvictions(r.Evictions)...)
	diags.Append(s.WarnIneligibleNodes(tfvalue.Distinct(r.IneligibleNodes))...)
	return r
}

// GetStatus returns the current status of condition on the nodes of job.
func (c *Clients) GetStatus(ctx context.Context, ref jobclient.Ref, job *jobspec.Job, condition ingress.Condition) (rollout.Status, error) {
	handle, err := c.Store.Job(ref)
	if err != nil {
		return rollout.Status{}, err
	}
	return c.Watcher.GetStatus(ctx, handle, job, condition)
}

// WarnIfNotReady adds refresh warnings to diags if the group of condition is not ready on every node, and returns its status.
func (c *Clients) WarnIfNotReady(
	ctx context.Context, s diagnostics.Subject, job *jobspec.Job, condition ingress.Condition, diags *diag.Diagnostics,
) rollout.Status {
	status, err := c.GetStatus(ctx, s.Job, job, condition)
	diags.Append(c.Checker.WarnStatusUnchecked(ctx, err)...)
	if status.Report != "" {
		diags.Append(diagnostics.New("Not ready on every node", "", "Group %q of %s does not serve on every node.\n\n%s\n\n%s",
			condition.Group, s.FormatJob(), status.Report, cmp.Or(s.FormatPoolAdvice(status.Causes),
				"A change may still be rolling out. If this persists, nomad alloc status shows the cause.")).AsWarning())
	}
	if len(status.UnplacedNodes) > 0 {
		diags.Append(diagnostics.New("Not ready on every node", "", "Group %q of %s does not run on these nodes, and Nomad is not "+
			"starting it: %s. If they have free resources and meet its constraints, this command reschedules it:\n\n  nomad job eval "+
			"-namespace %s %s",
			condition.Group, s.FormatJob(), diagnostics.JoinNames(status.UnplacedNodes), s.Job.Namespace, s.Job.Name).AsWarning())
	}
	return status
}
