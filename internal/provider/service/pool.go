package service

import (
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var poolAttribute = schema.StringAttribute{
	MarkdownDescription: "The `ingress_pool` to serve from, in place and with no restart. The service then has the pool's identity in " +
		"the mesh, and its `port` is one of the pool's, or else a spare port. A change moves it. Defaults to none: a group of its own.",
	Optional: true, Validators: []validator.String{validators.PoolName},
}

// validatePooled rejects the configured attributes that a service in a pool cannot have.
func (m model) validatePooled() (diags diag.Diagnostics) {
	if !tfvalue.IsSet(m.Pool) {
		return nil
	}
	for name, value := range map[string]attr.Value{"group": m.Group, "upstream_port": m.UpstreamPort} {
		if tfvalue.IsSet(value) {
			diags.Append(diagnostics.New("Setting does not apply in a pool", name, "A pool has one group, and chooses its own upstream "+
				"ports. Remove %s, or remove pool.", name).AsError())
		}
	}
	for name, value := range map[string]attr.Value{
		"host_network": m.HostNetwork, "read_timeout": m.ReadTimeout, "proxy_protocol_trusted_cidrs": m.TrustedCIDRs,
		"forwarded_headers_trusted_cidrs": m.ForwardedCIDRs,
	} {
		if tfvalue.IsSet(value) {
			diags.Append(diagnostics.New("Setting belongs to the pool", name, "Traefik reads %[1]s only at startup, so all services of "+
				"a pool share it. Set %[1]s on the ingress_pool %[2]s, or remove pool to give the service a Traefik of its own.",
				name, m.Pool).AsError())
		}
	}
	return diags
}

// checkMove rejects a plan that moves a port into a pool, out of one, or between pools.
func checkMove(plan, state model) (diags diag.Diagnostics) {
	if plan.Pool.IsUnknown() {
		return nil
	}
	if err := ingress.CheckMove(state.toService(), plan.toService()); err != nil {
		diags.Append(plan.Subject().ExplainError(err).AsError())
	}
	return diags
}

// previewPooled returns the pool-related warnings for a service. It clears a predicted error in preview that this run's
// change to the pool may resolve.
func (r handler) previewPooled(plan, state model, preview *dryrun.Preview) (diags diag.Diagnostics) {
	identity := tfvalue.Coalesce(tfvalue.StringOrNull(preview.Service.ConsulService), plan.ConsulService)
	if planned, ok := r.getChangedPool(plan); ok {
		if identity = tfvalue.StringOrNull(planned.ConsulService); isResolvableByPoolChange(preview.PredictedErr) {
			preview.PredictedErr = nil
		}
	} else {
		diags.Append(diagnostics.WarnStreamLimit(preview.Service)...)
	}
	if !state.Name.IsNull() && !plan.Pool.Equal(state.Pool) && !state.ConsulService.IsNull() {
		diags.Append(diagnostics.WarnSourceChange("pool", "service "+plan.Name.String(), state.ConsulService, identity))
	}
	return diags
}

// nullIfPooled plans an attribute that is null in a pool: it returns planned, null or unknown, depending on pool.
func nullIfPooled[T attr.Value](pool types.String, planned, null, unknown T) T {
	switch {
	case pool.IsUnknown():
		return unknown
	case pool.IsNull():
		return planned
	}
	return null
}

// isResolvableByPoolChange reports whether a change to the pool could resolve err, a service's predicted error.
func isResolvableByPoolChange(err error) bool {
	return diagnostics.Is[*ingress.NoPoolError](err) || diagnostics.Is[*ingress.BrokenPoolError](err) ||
		diagnostics.Is[*pool.NoPortError](err) || diagnostics.Is[*pool.NoSharedPortError](err) ||
		diagnostics.Is[*pool.LimitError](err) || diagnostics.Is[*pool.KindError](err) || diagnostics.Is[*pool.TagsPortError](err) ||
		diagnostics.Is[*pool.NoUDPPortError](err) || diagnostics.Is[*pool.StaticConfigError](err)
}

// getChangedPool returns the planned spec of the service's pool, and whether this plan creates or changes the pool.
func (r handler) getChangedPool(m model) (spec pool.Spec, changed bool) {
	planned := jobspec.Deref(r.Planner.GetPool(m.Address().Job, m.Pool.ValueString()))
	return planned.Spec, planned.Changed
}

// checkReachable rejects a service whose requests the static_config of its pool would redirect. The job may be nil.
func (r handler) checkReachable(m model, job *jobspec.Job) diag.Diagnostics {
	if m.tlsMode() != traefik.NoTLS {
		return nil
	}
	spec, isChanged := r.getChangedPool(m)
	if !isChanged {
		current, _ := ingress.LookupPool(job, m.Pool.ValueString()) // The preview reports a pool that is missing.
		spec = current.Spec
	}
	if err := spec.CheckReachable(m.toService().PoolRoute()); err != nil {
		return diag.Diagnostics{m.Subject().ExplainError(err).AsError()}
	}
	return nil
}

// isDirect reports whether a service's pool is direct, or will be after this plan. The job may be nil.
func (r handler) isDirect(m model, job *jobspec.Job) bool {
	if m.Pool.IsNull() {
		return false
	}
	if m.toBackend().ListSetAttributes() != nil { // A sidecar pool rejects these attributes.
		return true
	}
	if planned, ok := r.getChangedPool(m); ok {
		return planned.Direct
	}
	current, err := ingress.LookupPool(job, m.Pool.ValueString())
	return err == nil && current.Direct // The preview reports a pool that is missing.
}
