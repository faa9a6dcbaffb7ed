// Package service implements the resource ingress_service and the data source ingress_services.
package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
)

// New returns the resource.
func New(c *framework.Clients) resource.Resource {
	return framework.New(diagnostics.Service, c, handler{c})
}

type handler struct{ *framework.Clients }

type call = framework.Call[model]

func (r handler) Create(ctx context.Context, c *call) bool {
	if !r.resolveExclusions(ctx, c) {
		return false
	}
	desired := c.Plan.toService()
	desired.InstanceID = c.PrivateData.InstanceID
	task := apply.Task{Edit: ingress.CreateService(desired), Stage: store.StageClaim, Wait: c.Plan.Wait.ValueBool()}
	if desired.Port == 0 {
		task.Stage = store.StageAutoAssign
	}
	result := r.Run(ctx, c.Plan.Subject(), task, c.Diags)
	c.Plan = c.Plan.resolveUnknowns(result.Service)
	c.PrivateData = updatePrivateData(framework.PrivateData{}, result.Service)
	r.awaitCertificates(ctx, c, result)
	return result.ShouldSaveState()
}

func (r handler) Read(ctx context.Context, c *call, job *jobspec.Job) error {
	s := c.State.Subject()
	current, err := ingress.FindService(job, c.State.toKey(c.PrivateData))
	switch {
	case errors.Is(err, ingress.ErrNoJob), errors.Is(err, ingress.ErrNoService), errors.Is(err, ingress.ErrReplaced):
		if group.IsOlder(current.InstanceID, c.PrivateData.InstanceID) {
			c.Diags.Append(s.DescribeRevertedJob().AsWarning())
		}
		p, err := ingress.LookupPool(job, c.State.Pool.ValueString())
		if err == nil && !jobspec.Deref(job.Stop) && c.State.Wait.ValueBool() {
			r.WarnIfNotReady(ctx, s, job, ingress.NewPoolCondition(job, p), c.Diags) // The pool's variable may be outdated.
		}
		return framework.ErrNotFound
	case diagnostics.Is[*group.Error](err), diagnostics.Is[*ingress.BrokenPoolError](err):
		// An error about one group would block every plan of the workspace.
		c.Diags.Append(s.ExplainError(err).AsWarning())
		return nil
	case err != nil:
		return err
	}
	if c.Diags.Append(s.WarnIfStopped(job)...); !jobspec.Deref(job.Stop) && current.IsComplete() && c.State.Wait.ValueBool() {
		r.WarnIfNotReady(ctx, s, job, ingress.NewServiceCondition(job, current), c.Diags)
		r.warnCertificates(ctx, c, current)
	}
	if err := ingress.CheckServing(job, current); err != nil {
		c.Diags.Append(s.ExplainError(err).AsWarning())
	}
	if !current.NeedsMigration {
		c.Diags.Append(r.Checker.WarnShadowedRouters(ctx, s.Job, job, current)...)
	}
	c.State = c.State.refresh(current)
	c.PrivateData = updatePrivateData(c.PrivateData, current)
	return nil
}

func (r handler) Update(ctx context.Context, c *call) bool {
	if !r.resolveExclusions(ctx, c) {
		return false
	}
	current := c.State.toService()
	if !c.Plan.isSameService(c.State) {
		key := c.State.toKey(c.PrivateData)
		task := apply.Task{
			Edit: ingress.UpdateService(key, c.Plan.toService()), Stage: store.StageClaim, Service: key.Name, Wait: c.Plan.Wait.ValueBool(),
		}
		result := r.Run(ctx, c.State.Subject(), task, c.Diags)
		if current = result.Service; result.Outcome != apply.Applied {
			return false
		}
		r.awaitCertificates(ctx, c, result)
	}
	c.Plan = c.Plan.resolveUnknowns(current)
	c.PrivateData = updatePrivateData(c.PrivateData, current)
	return true
}

func (r handler) Delete(ctx context.Context, c *call) {
	task := apply.Task{Edit: ingress.RemoveService(c.State.toKey(c.PrivateData)), Stage: store.StageRemove, Wait: c.State.Wait.ValueBool()}
	r.Run(ctx, c.State.Subject(), task, c.Diags)
}

func (r handler) Import(ctx context.Context, a address.Address, _ *diag.Diagnostics) (model, framework.PrivateData, error) {
	job, err := r.ReadJob(ctx, a.Job)
	if err != nil {
		return model{}, framework.PrivateData{}, err
	}
	current, err := ingress.LookupService(job, a.Name)
	return newModel(a.Job, current), updatePrivateData(framework.PrivateData{}, current), err
}

// NewList returns the list resource.
func NewList(c *framework.Clients) list.ListResource {
	const description = "Finds every service of a job, managed or unmanaged, for `terraform query` to import."
	return framework.NewList(diagnostics.Service, c, description, listServices)
}

func listServices(ref jobclient.Ref, job *jobspec.Job, diags *diag.Diagnostics) (items []framework.ListItem[model], err error) {
	services, omitted, err := ingress.ListImportable(job)
	if len(omitted) > 0 {
		diags.Append(diagnostics.NewQuerySubject(ref).DescribeOmittedRoutes(omitted).AsWarning())
	}
	for _, service := range services {
		displayName := fmt.Sprintf("%s (port %d)", service.Name, service.Port)
		items = append(items, framework.ListItem[model]{Model: newModel(ref, service), DisplayName: displayName})
	}
	return items, err
}
