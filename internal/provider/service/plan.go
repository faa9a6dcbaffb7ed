package service

import (
	"cmp"
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// Plan sets the computed attributes from the configuration and the state. Only excluded_path_prefixes and
// consul_service depend on the cluster.
func (r handler) Plan(ctx context.Context, c *call) {
	p := servicePlan{config: c.Config, state: c.State, private: c.PrivateData}
	c.Plan.Namespace = r.PlanNamespace(c.Config.Namespace, c.State.Namespace)
	isReplacement := !c.IsCreate && (tfvalue.Differs(c.Plan.Job, c.State.Job) || tfvalue.Differs(c.Plan.Namespace, c.State.Namespace))
	if isReplacement {
		c.Diags.Append(r.checkRemovalFromJob(ctx, c.State, c.PrivateData)...)
	}
	if c.IsCreate || isReplacement {
		p.state, p.private = model{}, framework.PrivateData{}
	}
	c.Plan = p.fillComputed(c.Plan)
	r.planWithoutConsul(ctx, c, p.state)
	c.Plan.ExcludedPathPrefixes = r.planExclusions(ctx, c, p.state)
	c.Diags.Append(checkChangedValues(c.Plan, p.state)...)
	c.Diags.Append(p.checkSharedPort()...)
	if c.Diags.Append(checkMove(c.Plan, p.state)...); c.Diags.HasError() {
		return
	}

	change := serviceChange{plan: c.Plan, state: p.state, consulService: c.Plan.ConsulService.ValueString(), isConfigKnown: c.IsConfigKnown}
	if c.IsCreate {
		change.predecessor = toPredecessor(c.PrivateData)
	}
	var previewDiags diag.Diagnostics
	if c.IsConfigKnown && !c.Plan.isSameService(p.state) && !change.isSecondPlan() {
		edit := ingress.UpdateService(p.state.toKey(p.private), c.Plan.toService())
		if c.IsCreate || isReplacement {
			edit = ingress.ReplaceService(c.Plan.toService())
		}
		var previewedService ingress.Service
		previewedService, previewDiags = r.previewEdit(ctx, c.Plan, p.state, edit)
		change.consulService = cmp.Or(change.consulService, previewedService.ConsulService)
	}
	if p, planned := r.getChangedPool(c.Plan); planned {
		change.consulService = p.ConsulService
	}
	if c.Diags.Append(r.checkCluster(ctx, change)...); !c.Diags.HasError() {
		c.Diags.Append(previewDiags...)
	}
}

func (r handler) PlanDestroy(ctx context.Context, c *call) {
	c.Diags.Append(r.previewRemoval(ctx, c.State, c.PrivateData)...)
}

func (r handler) previewRemoval(ctx context.Context, state model, private framework.PrivateData) diag.Diagnostics {
	r.Planner.RecordRemoval(state.Address().Job, state.Address().Name)
	_, diags := r.previewEdit(ctx, state, state, ingress.RemoveService(state.toKey(private)))
	return diags
}

// previewEdit dry-runs edit. It returns the resulting service, or the zero value if that cannot be determined.
func (r handler) previewEdit(ctx context.Context, m, state model, edit ingress.Edit) (ingress.Service, diag.Diagnostics) {
	if m.Namespace.IsUnknown() {
		return ingress.Service{}, nil
	}
	s := m.Subject()
	p := r.Planner.Preview(ctx, s.Job, edit)
	if errors.Is(p.PredictedErr, ingress.ErrNoService) || errors.Is(p.PredictedErr, ingress.ErrReplaced) {
		return ingress.Service{}, nil // Refresh handles a service that no longer exists.
	}
	diags := r.previewPooled(m, state, &p)
	return p.Service, append(diags, r.Checker.ReportPreview(ctx, s, p)...)
}

// isSameService reports whether the plan m requires no change to the job.
func (m model) isSameService(state model) bool {
	return state.toService().IsComplete() && m.toService().Equal(state.toService())
}

// checkChangedValues applies the rules that only new or changed values must satisfy, and from which an imported service
// is exempt.
func checkChangedValues(plan, state model) (diags diag.Diagnostics) {
	if !plan.Name.IsUnknown() && !plan.Name.Equal(state.Name) {
		if err := ingress.CheckName(plan.Name.ValueString()); err != nil {
			rejectAttribute(&diags, "name", "Cannot name a service %s: %s. Choose another name, and set destination to the mesh "+
				"service's name.", plan.Name, err)
		}
	}
	diags.Append(validators.CheckCIDRCount("allowed_cidrs", plan.AllowedCIDRs, state.AllowedCIDRs)...)
	diags.Append(validators.CheckCIDRCount("proxy_protocol_trusted_cidrs", plan.TrustedCIDRs, state.TrustedCIDRs)...)
	diags.Append(validators.CheckCIDRCount("forwarded_headers_trusted_cidrs", plan.ForwardedCIDRs, state.ForwardedCIDRs)...)
	reserved := group.ReservedRange
	if port := tfvalue.Int(plan.UpstreamPort); !plan.UpstreamPort.Equal(state.UpstreamPort) && reserved.Contains(port) {
		rejectAttribute(&diags, "upstream_port", "Inside a group, ports %d to %d are for the admin "+
			"listeners of Envoy and Traefik. Choose another, or leave upstream_port unset.", reserved.From, reserved.To)
	}
	return diags
}
