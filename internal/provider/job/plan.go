package job

import (
	"context"
	"fmt"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/dryrun"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/migrate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/plancheck"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
)

// Validate returns no diagnostics. Cross-attribute validation needs the defaults, so Plan performs it.
func (handler) Validate(model) diag.Diagnostics { return nil }

func (r handler) Plan(ctx context.Context, c *call) {
	c.Plan.Namespace = r.PlanNamespace(c.Config.Namespace, c.State.Namespace)
	replaced := !c.IsCreate && (tfvalue.Differs(c.Plan.Name, c.State.Name) || tfvalue.Differs(c.Plan.Namespace, c.State.Namespace))
	if replaced {
		c.Diags.Append(c.State.Subject().WarnReplacement())
		r.PlanDestroy(ctx, c)
	}
	creating := c.IsCreate || replaced
	state := c.State
	if creating {
		state = newDefaultModel(ctx, c.Diags)
	}
	c.Plan = c.Plan.withComputed(ctx, c.Config, state, creating, c.Diags)
	if tfvalue.AllKnown(c.Plan.ID) && !c.Plan.ServiceProvider.IsNull() { // A state that was not refreshed may lack it.
		r.Planner.RecordServiceProvider(c.Plan.Subject().Job, c.Plan.ServiceProvider.ValueString())
	}
	c.Plan.validate(ctx, state, c.Diags)
	c.Plan.warnUnusedSettings(ctx, c.Config, state, creating, c.Diags)
	if !c.Diags.HasError() && c.IsConfigKnown && tfvalue.AllKnown(c.Plan.ID) {
		c.Diags.Append(r.previewChange(ctx, c.Plan, state, c.PrivateData.InstanceID, creating)...)
	}
}

func newDefaultModel(ctx context.Context, diags *diag.Diagnostics) model {
	return model{}.withSettings(ctx, group.DefaultSettings(), diags)
}

// withComputed returns the proposed plan m with its computed attributes set. If creating is true, state holds the
// defaults.
func (m model) withComputed(ctx context.Context, config, state model, creating bool, diags *diag.Diagnostics) model {
	m.ID = types.StringUnknown()
	if tfvalue.AllKnown(m.Name, m.Namespace) {
		m.ID = types.StringValue(m.Subject().String())
	}
	m.Datacenters = tfvalue.Coalesce(config.Datacenters, state.Datacenters)
	m.NodePool = tfvalue.Coalesce(config.NodePool, state.NodePool)
	m.ServiceProvider = tfvalue.Coalesce(config.ServiceProvider, state.ServiceProvider)
	m.Traefik = mergeWithFallback(ctx, config.Traefik, state.Traefik)
	m.Update = mergeWithFallback(ctx, config.Update, state.Update)
	m.Sidecar = mergeWithFallback(ctx, config.Sidecar, computeSidecarFallback(ctx, config, state, creating, diags))
	if m.Priority = tfvalue.Coalesce(config.Priority, state.Priority); creating {
		m.Priority = tfvalue.Coalesce(config.Priority, types.Int64Unknown()) // The default depends on the cluster.
	}
	m.PortRange = mergeWithFallback(ctx, config.PortRange, newDefaultModel(ctx, diags).PortRange)
	return m
}

// mergeWithFallback returns config with each omitted field copied from fallback, except the fields in removedIfUnset.
func mergeWithFallback(ctx context.Context, config, fallback types.Object) types.Object {
	if config.IsUnknown() || fallback.IsNull() {
		return config
	}
	fields, configured := fallback.Attributes(), config.Attributes()
	for name := range fields {
		if null, removed := removedIfUnset[name]; removed {
			fields[name] = null
		}
		if value := configured[name]; value != nil && !value.IsNull() {
			fields[name] = value
		}
	}
	return types.ObjectValueMust(fallback.AttributeTypes(ctx), fields)
}

// computeSidecarFallback returns the sidecar object of state, with the defaults that depend on other settings
// recomputed.
func computeSidecarFallback(ctx context.Context, config, state model, creating bool, diags *diag.Diagnostics) types.Object {
	sidecar := tfvalue.Unpack[sidecarModel](ctx, state.Sidecar, diags)
	proxy := tfvalue.Coalesce(tfvalue.Unpack[sidecarModel](ctx, config.Sidecar, diags).Proxy, sidecar.Proxy)
	switch {
	case creating:
		driver := tfvalue.Coalesce(tfvalue.Unpack[traefikModel](ctx, config.Traefik, diags).Driver,
			tfvalue.Unpack[traefikModel](ctx, state.Traefik, diags).Driver)
		sidecar.Driver = types.StringValue(group.DefaultSidecarDriver(proxy.ValueString(), driver.ValueString()))
		if proxy.IsUnknown() || driver.IsUnknown() || config.Traefik.IsUnknown() {
			sidecar.Driver = types.StringUnknown()
		}
	case proxy.IsUnknown():
		sidecar.Image, sidecar.Command = types.StringUnknown(), types.StringUnknown()
	case !proxy.Equal(sidecar.Proxy):
		sidecar.Image, sidecar.Command = types.StringNull(), types.StringNull() // An Envoy image cannot run the built-in proxy.
	}
	return tfvalue.Pack(ctx, sidecarAttribute(), sidecar, diags)
}

// validate checks the constraints between attributes. The defaults must already be applied to m.
func (m model) validate(ctx context.Context, state model, diags *diag.Diagnostics) {
	if r := tfvalue.Unpack[portRangeModel](ctx, m.PortRange, diags); tfvalue.Int(r.To) != 0 && tfvalue.Int(r.From) > tfvalue.Int(r.To) {
		diags.Append(diagnostics.New("Invalid port_range", "port_range", "The range from %s to %s is empty. "+
			"Set from to a value no greater than to.", r.From, r.To).AsError())
	}
	if tfvalue.Int(m.MetricsPort) != 0 && m.MetricsPort.Equal(m.DashboardPort) {
		diags.Append(diagnostics.New("Port already in use", "metrics_port", "Port %s is the dashboard_port too. Choose another "+
			"port.", m.MetricsPort).AsError())
	}
	validateTask(ctx, "traefik", tfvalue.Unpack[traefikModel](ctx, m.Traefik, diags).taskModel,
		tfvalue.Unpack[traefikModel](ctx, state.Traefik, diags).taskModel, diags)
	validateTask(ctx, "sidecar", tfvalue.Unpack[sidecarModel](ctx, m.Sidecar, diags).taskModel,
		tfvalue.Unpack[sidecarModel](ctx, state.Sidecar, diags).taskModel, diags)
}

// validateTask validates only the values in plan that differ from state. An imported job may violate these rules: it
// may use another driver, or a Nomad runtime variable in an image name.
func validateTask(ctx context.Context, task string, plan, state taskModel, diags *diag.Diagnostics) {
	validateField := func(name string, desired, previous types.String, rule validator.String) {
		if !desired.Equal(previous) {
			var resp validator.StringResponse
			rule.ValidateString(ctx, validator.StringRequest{Path: path.Root(task).AtName(name), ConfigValue: desired}, &resp)
			diags.Append(resp.Diagnostics...)
		}
	}
	validateField("driver", plan.Driver, state.Driver, driverValidator)
	validateField("image", plan.Image, state.Image, validators.Word)
	validateField("command", plan.Command, state.Command, validators.PlainText)
}

// previewChange returns the diagnostics for creating or updating the job. All settings in plan must be known.
func (r handler) previewChange(ctx context.Context, plan, state model, instanceID string, creating bool) (diags diag.Diagnostics) {
	s := plan.Subject()
	desired := plan.toSettings(ctx, &diags)
	previous := state.toSettings(ctx, &diags)
	changed := creating || !reflect.DeepEqual(desired, previous)
	var p dryrun.Preview
	switch {
	case creating:
		p = r.Planner.PreviewCreation(ctx, s.Job, r.newCreateEdit(ctx, s.Job, "planned", desired))
	case changed:
		p = r.Planner.Preview(ctx, s.Job, ingress.UpdateJob(instanceID, desired))
	}
	diags.Append(r.Checker.ReportPreview(ctx, s, p)...)

	ports := []plancheck.Port{
		{Number: desired.DashboardPort, Attribute: "dashboard_port", IsNew: desired.DashboardPort != previous.DashboardPort},
		{Number: desired.MetricsPort, Attribute: "metrics_port", IsNew: desired.MetricsPort != previous.MetricsPort},
	}
	for _, port := range ports {
		if port.Number != 0 && port.IsNew {
			requested := claim.Claim{Kind: claim.Port, Port: port.Number}
			diags.Append(r.Checker.RegisterClaim(s, fmt.Sprint("the job's ", port.Attribute), port.Attribute, requested)...)
		}
	}
	job, err := r.Planner.ReadJob(ctx, s.Job)
	if err != nil {
		return append(diags, r.Checker.WarnNomadUnchecked(ctx, err, true)...)
	}
	if len(p.Writes) > 0 {
		job = p.FinalJob()
	}
	if groups := migrate.FindLeakedCredentials(job); groups != nil && !changed {
		diags.Append(diagnostics.New("Credentials are sent to another registry", "traefik",
			"These groups of %s have the registry credentials of its unmanaged Traefik task, and send them to the "+
				"different registry that hosts their image: %s. The next change to the job or to any "+
				"of its services migrates it, which removes the credentials and restarts these groups.",
			s.FormatJob(), diagnostics.JoinNames(groups)).AsWarning())
	}
	return append(diags, r.Checker.CheckNodes(ctx, s, job, ports, false, changed)...)
}

func (r handler) PlanDestroy(ctx context.Context, c *call) {
	edit := ingress.DestroyJob(c.PrivateData.InstanceID, false)
	c.Diags.Append(r.Checker.CheckDestroy(ctx, c.State.Subject(), edit, c.State.ForceDestroy.ValueBool())...)
}
