// Package job implements the ingress_job resource.
package job

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// New returns the ingress_job resource.
func New(c *framework.Clients) resource.Resource {
	return framework.New(diagnostics.Job, c, handler{c})
}

type handler struct{ *framework.Clients }

type call = framework.Call[model]

func (r handler) Create(ctx context.Context, c *call) bool {
	m := &c.Plan
	s := c.Plan.Subject()
	edit := r.newCreateEdit(ctx, s.Job, c.PrivateData.InstanceID, m.toSettings(ctx, c.Diags))
	task := apply.Task{Edit: edit, Stage: store.StageConfigure, Wait: m.Wait.ValueBool()}
	if c.Diags.HasError() || !r.Run(ctx, s, task, c.Diags).ShouldSaveState() {
		return false
	}
	if m.Priority.IsUnknown() {
		m.Priority = r.readPriority(ctx, s.Job)
	}
	return true
}

// newCreateEdit returns the edit that creates the job. The edit starts the base group, so that the dry run and the
// readiness wait report node problems. If every node is known to lack a bridge network, the group is scaled to zero
// instead.
func (r handler) newCreateEdit(ctx context.Context, ref jobclient.Ref, instanceID string, s group.Settings) ingress.Edit {
	var nodes []scheduler.AgentInfo
	handle, err := r.Store.Job(ref)
	if err == nil {
		nodes, err = handle.ListAgents(ctx, &jobspec.Job{Job: api.Job{Datacenters: s.Datacenters, NodePool: &s.NodePool}})
	}
	if err == nil && len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n scheduler.AgentInfo) bool { return !n.NoBridge }) {
		return ingress.CreateJobScaledToZero(ref.Name, ref.Namespace, instanceID, s)
	}
	return ingress.CreateJob(ref.Name, ref.Namespace, instanceID, s)
}

// readPriority returns the priority that Nomad assigned to a new job. If the read fails, it returns null, which the
// next refresh replaces. The read has a separate timeout, because the creation may have exhausted the deadline of ctx.
func (r handler) readPriority(ctx context.Context, ref jobclient.Ref) types.Int64 {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
	defer cancel()
	handle, err := r.Store.Job(ref)
	if err != nil {
		return types.Int64Null()
	}
	job, err := handle.ReadUncached(ctx)
	if err != nil || job == nil {
		return types.Int64Null()
	}
	return tfvalue.IntOrNull(*job.Priority)
}

func (r handler) Read(ctx context.Context, c *call, job *jobspec.Job) error {
	s := c.State.Subject()
	current, err := ingress.FindSettings(job, c.PrivateData.InstanceID)
	switch {
	case errors.Is(err, ingress.ErrNoJob), errors.Is(err, ingress.ErrJobReplaced):
		return framework.ErrNotFound
	case err != nil:
		return err
	}
	c.Diags.Append(s.WarnIfStopped(job)...)
	c.State = c.State.withSettings(ctx, current, c.Diags)
	return nil
}

func (r handler) Update(ctx context.Context, c *call) bool {
	desired, previous := c.Plan.toSettings(ctx, c.Diags), c.State.toSettings(ctx, c.Diags)
	if c.Diags.HasError() {
		return false
	}
	edit := ingress.UpdateJob(c.PrivateData.InstanceID, desired)
	task := apply.Task{Edit: edit, Stage: store.StageConfigure, Wait: c.Plan.Wait.ValueBool()}
	return reflect.DeepEqual(desired, previous) || r.Run(ctx, c.Plan.Subject(), task, c.Diags).Outcome == apply.Applied
}

func (r handler) Delete(ctx context.Context, c *call) {
	edit := ingress.DestroyJob(c.PrivateData.InstanceID, c.State.ForceDestroy.ValueBool())
	r.Run(ctx, c.State.Subject(), apply.Task{Edit: edit, Stage: store.StageDestroy, Wait: c.State.Wait.ValueBool()}, c.Diags)
}

func (r handler) Import(ctx context.Context, a address.Address, diags *diag.Diagnostics) (model, framework.PrivateData, error) {
	job, err := r.ReadJob(ctx, a.Job)
	if err != nil {
		return model{}, framework.PrivateData{}, err
	}
	current, err := ingress.ReadSettings(job)
	if err != nil {
		return model{}, framework.PrivateData{}, err
	}
	m := model{Operation: framework.DefaultOperation(), ForceDestroy: types.BoolValue(false), ID: types.StringValue(a.String())}
	m.Name, m.Namespace = types.StringValue(a.Job.Name), types.StringValue(a.Job.Namespace)
	return m.withSettings(ctx, current, diags), framework.PrivateData{InstanceID: group.GetJobInstanceID(job)}, nil
}
