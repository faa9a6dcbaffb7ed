package pool

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/plancheck"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Validate rejects port settings that are invalid in any job, and attributes that the pool's kind does not support.
func (handler) Validate(m model) (diags diag.Diagnostics) {
	m.SparePorts = tfvalue.Coalesce(m.SparePorts, types.Int64Value(pool.DefaultSparePorts))
	spec := m.toSpec()
	spec.Direct = spec.Direct || !tfvalue.IsSet(m.Direct)
	if !m.hasKnownPorts() {
		spec.EntryPoints = nil
	}
	if spec.EntryPoints == nil && !m.EntryPoints.IsNull() { // A redirection may name one of them.
		spec.Static = traefik.PoolStatic{}
	}
	if err := spec.Check(); err != nil {
		diags.Append(m.Subject().ExplainError(err).AsError())
	}
	return slices.Concat(diags, m.validateDynamicConfigAndACME(), m.validateStaticConfig())
}

// Plan computes the planned values from the configuration and the state. Only consul_service depends on the job.
func (r handler) Plan(ctx context.Context, c *call) {
	plan, state, diags := c.Plan, c.State, c.Diags
	plan.Namespace = r.PlanNamespace(c.Config.Namespace, state.Namespace)
	replaced := !c.IsCreate &&
		(tfvalue.Differs(plan.Name, state.Name) || tfvalue.Differs(plan.Job, state.Job) || tfvalue.Differs(plan.Namespace, state.Namespace))
	creating := c.IsCreate || replaced
	plan = plan.withComputed(c.Config, state, creating)
	plan.ConsulService = r.planConsulService(ctx, c, plan, creating)
	c.Plan = plan
	if c.Config.Direct.IsNull() && !plan.Direct.ValueBool() { // Validate did not know that the pool has a sidecar.
		diags.Append(r.Validate(plan)...)
	}
	diags.Append(validators.CheckCIDRCount("proxy_protocol_trusted_cidrs", plan.TrustedCIDRs, state.TrustedCIDRs)...)
	diags.Append(validators.CheckCIDRCount("forwarded_headers_trusted_cidrs", plan.ForwardedCIDRs, state.ForwardedCIDRs)...)
	if replaced {
		diags.Append(state.Subject().WarnReplacement())
		r.PlanDestroy(ctx, c)
		state = model{}
	}
	if plan.ID.IsUnknown() || diags.HasError() && r.Planner.IsWithoutConsul(ctx, plan.Address().Job) {
		return
	}
	changed := creating || plan.ReservedPorts.IsUnknown() || !plan.hasSamePool(state)
	r.Planner.RecordPool(plan.Address().Job, plan.toPlannedPool(ctx, changed))
	// Terraform plans a replacement twice, and does not display the warnings of the second plan.
	isSecondPlan := c.IsCreate && c.PrivateData.InstanceID != ""
	if diags.Append(r.checkCluster(ctx, plan, state, changed)...); changed && !isSecondPlan && !diags.HasError() && c.IsConfigKnown {
		diags.Append(r.previewChange(ctx, plan, state, c.PrivateData.InstanceID)...)
	} else if changed && !c.IsConfigKnown {
		diags.Append(r.Checker.PreviewMigration(ctx, plan.Subject())...)
	}
}

// previewChange returns the diagnostics for creating or updating the pool. state is empty for a creation.
func (r handler) previewChange(ctx context.Context, plan, state model, instanceID string) (diags diag.Diagnostics) {
	s := plan.Subject()
	creating := state.Name.IsNull()
	edit := ingress.UpdatePool(instanceID, plan.toSpec())
	if creating {
		edit = ingress.ReplacePool(instanceID, plan.toSpec())
	}
	p := r.Planner.Preview(ctx, s.Job, plan.withDynamicConfig(edit))
	diags.Append(r.Checker.ReportPreview(ctx, s, p)...)
	if !creating && !plan.ConsulService.Equal(state.ConsulService) && len(p.Pool.Services) > 0 {
		services := "the services of this pool (" + diagnostics.JoinNames(p.Pool.ServiceNames()) + ")"
		diags.Append(diagnostics.WarnSourceChange("consul_service", services, state.ConsulService, plan.ConsulService))
		diags.Append(r.Checker.CheckNewSource(ctx, p.Pool.Pool)...)
	}
	if plan.Direct.ValueBool() && !state.Direct.ValueBool() {
		diags.Append(r.Checker.CheckSwitchToDirect(ctx, p.Pool.Pool)...)
	}
	return diags
}

// withComputed returns the proposed plan m with its computed attributes set.
func (m model) withComputed(config, state model, creating bool) model {
	m.ID = m.FormatID()
	m.ConsulService = tfvalue.Coalesce(config.ConsulService, types.StringUnknown())
	if !m.Name.IsUnknown() {
		m.ConsulService = tfvalue.Coalesce(config.ConsulService, types.StringValue(pool.ConsulName(m.Name.ValueString())))
	}
	m.Direct = tfvalue.Coalesce(config.Direct, types.BoolValue(true))
	if !creating {
		m.Direct = tfvalue.Coalesce(config.Direct, state.Direct, types.BoolValue(false))
		m.DynamicConfig = m.planDynamicConfig(state)
	}
	m.RenderVersion = types.Int64Value(pool.RenderVersion)
	m.ReservedPorts = types.ListUnknown(types.Int64Type)
	samePorts := m.Ports.Equal(state.Ports) && m.SparePorts.Equal(state.SparePorts) &&
		m.HTTPPort.Equal(state.HTTPPort) && m.HTTPSPort.Equal(state.HTTPSPort) &&
		m.HealthPort.Equal(state.HealthPort) && m.DashboardPort.Equal(state.DashboardPort) && m.hasSamePorts(state.staticModel)
	if !creating && samePorts && !state.ReservedPorts.IsNull() {
		m.ReservedPorts = state.ReservedPorts
	}
	return m
}

// checkCluster checks the known values of plan against the job's nodes and Consul. state is empty for a creation.
func (r handler) checkCluster(ctx context.Context, plan, state model, changed bool) (diags diag.Diagnostics) {
	s := plan.Subject()
	desired, previous := plan.toSpec(), state.toSpec()
	existingPorts := map[int]bool{}
	for _, l := range (pool.Pool{Spec: previous}).Listeners() {
		existingPorts[l.Port] = desired.HostNetwork == previous.HostNetwork
	}
	requester := fmt.Sprintf("pool %q", desired.Name)
	network := desired.HostNetwork
	if network == jobspec.DefaultHostNetwork {
		network = ""
	}
	// A pool with constraints may share a port with another planned pool on other nodes. Only the scheduler can detect
	// a conflict between them.
	isUnconstrained := tfvalue.AllKnown(plan.Constraints) && len(desired.Constraints) == 0
	var ports []plancheck.Port
	for _, l := range (pool.Pool{Spec: desired}).Listeners() {
		isNew := !existingPorts[l.Port] && tfvalue.AllKnown(plan.HostNetwork)
		ports = append(ports, plancheck.Port{Number: l.Port, HostNetwork: network, Attribute: l.Attribute, IsNew: isNew})
		if isNew && isUnconstrained {
			diags.Append(r.Checker.RegisterClaim(s, requester, l.Attribute, claim.Claim{Kind: claim.Port, Port: l.Port, Scope: network})...)
		}
	}
	job, err := r.Planner.ReadJob(ctx, s.Job)
	if diags.Append(r.Checker.WarnNomadUnchecked(ctx, err, true)...); err == nil {
		diags.Append(r.Checker.CheckNodes(ctx, s, job, ports, !desired.Direct && tfvalue.AllKnown(plan.Direct), changed)...)
		diags.Append(plan.checkServicesReachable(job)...)
		diags.Append(r.Checker.CheckPoolChallenges(ctx, s, job)...)
		diags.Append(plan.checkDynamicConfig(job, state)...)
		diags.Append(r.Checker.CheckPoolOverlaps(ctx, plan.Address(), job, changed)...)
	}

	if desired.ConsulService != "" {
		name := plancheck.ConsulName{
			Name: desired.ConsulService, Attribute: "consul_service", IsNew: desired.ConsulService != previous.ConsulService,
		}
		diags.Append(r.Checker.CheckConsulName(ctx, s, name)...)
	}
	return diags
}

func (r handler) PlanDestroy(ctx context.Context, c *call) {
	m := c.State
	edit := ingress.DestroyPool(m.Name.ValueString(), c.PrivateData.InstanceID, false)
	c.Diags.Append(r.Checker.CheckDestroy(ctx, m.Subject(), edit, m.ForceDestroy.ValueBool())...)
}
