package pool

import (
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/validators"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// staticModel holds the attributes that extend Traefik's static configuration.
type staticModel struct {
	StaticConfig types.String `tfsdk:"static_config"`
	BindAddress  types.String `tfsdk:"bind_address"`
	UDPPorts     types.Set    `tfsdk:"udp_ports"`
}

var (
	staticConfigAttribute = schema.StringAttribute{
		MarkdownDescription: fmt.Sprintf("Traefik's static configuration, as at most %d kB of YAML or JSON, which is merged over the "+
			"job's. Unlike that, it may have `entryPoints`, which need `direct`, and `core`. Each entrypoint reserves its port. It is "+
			"stored in the job, where `read-job` shows it. See [Entrypoints](../guides/entrypoints.md).", patch.MaxSize>>10),
		Optional: true,
	}
	bindAddressAttribute = schema.StringAttribute{
		MarkdownDescription: "`0.0.0.0` or `::`, to listen on every address of a node, including a floating one that arrives later. " +
			"It does not apply to the dashboard or to metrics. Needs `direct`. Defaults to the address that Nomad gives the ports.",
		Optional: true, Validators: []validator.String{stringvalidator.OneOf("0.0.0.0", "::")},
	}
	udpPortsAttribute = schema.SetAttribute{
		MarkdownDescription: "Static ports for the services with `protocol = \"udp\"`. A number may be one of the pool's TCP ports too. " +
			"Needs `direct`. Defaults to none.",
		ElementType: types.Int64Type, Optional: true,
		Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueInt64sAre(validators.Port)},
	}
)

// parseStaticConfig returns the zero value if static_config is null, unknown or invalid.
func (m staticModel) parseStaticConfig() traefik.PoolStatic {
	static, _ := traefik.ParsePoolStatic(m.StaticConfig.ValueString()) // Validate reports the error.
	return static
}

// refresh keeps the text of a static_config that is equivalent to the stored one.
func (m staticModel) refresh(current pool.Spec) staticModel {
	if m.parseStaticConfig().Patch != current.Static.Patch {
		m.StaticConfig = tfvalue.StringOrNull(string(current.Static.Patch))
	}
	m.BindAddress = tfvalue.StringOrNull(current.BindAddress)
	m.UDPPorts = refreshPorts(m.UDPPorts, current.UDPPorts)
	return m
}

// hasSamePorts reports whether m and state reserve the same ports.
func (m staticModel) hasSamePorts(state staticModel) bool {
	isSamePort := func(a, b traefik.DeclaredEntryPoint) bool { return a.Port == b.Port }
	return m.UDPPorts.Equal(state.UDPPorts) && !m.StaticConfig.IsUnknown() &&
		slices.EqualFunc(m.parseStaticConfig().EntryPoints, state.parseStaticConfig().EntryPoints, isSamePort)
}

// validateStaticConfig checks static_config by itself, and against dynamic_config and acme_thumbprint. Its diagnostics have no
// attribute path, because Terraform would print the attribute's source, which may contain a secret.
func (m model) validateStaticConfig() (diags diag.Diagnostics) {
	static, err := traefik.ParsePoolStatic(m.StaticConfig.ValueString())
	if err != nil {
		return diag.Diagnostics{diagnostics.New("Invalid static_config", "", "Cannot use static_config: %s.", err).AsError()}
	}
	dynamic, unknown := traefik.ListIgnoredSections(static.Patch)
	if len(dynamic) > 0 {
		diags.Append(diagnostics.New(diagnostics.NoEffectSummary, "", "Traefik reads %s only in its dynamic configuration. Move that "+
			"from static_config to dynamic_config.", diagnostics.JoinNames(dynamic)).AsWarning())
	}
	if len(unknown) > 0 {
		diags.Append(diagnostics.New(diagnostics.NoEffectSummary, "", "Traefik's static configuration has no section named %s. Correct "+
			"the name in static_config.", diagnostics.JoinNames(unknown)).AsWarning())
	}
	if len(static.EntryPoints) == 0 || !tfvalue.AllKnown(m.DynamicConfig, m.ConsulTags, m.NomadTags) {
		return diags
	}
	spec := m.toSpec()
	summary, _ := overlap.Summarize(m.parseDynamicConfig().JSON(), static.RuleSyntax) // JSON returns valid JSON.
	if err = spec.CheckReferences(summary); err == nil && !m.ACMEThumbprint.IsNull() {
		err = spec.CheckChallenges(summary)
	}
	if err != nil {
		diags.Append(m.Subject().ExplainError(err).AsError())
	}
	return diags
}

// checkServicesReachable rejects a plan m whose static_config would make a current service unreachable. job may be nil.
func (m model) checkServicesReachable(job *jobspec.Job) diag.Diagnostics {
	current, _ := ingress.LookupPool(job, m.Name.ValueString()) // A pool that does not exist yet has no services.
	spec := m.toSpec()
	for _, s := range current.Services {
		if err := spec.CheckReachable(s); err != nil {
			problem := m.Subject().ExplainError(err)
			problem.Detail += " Change the service first, in an apply of its own."
			return diag.Diagnostics{problem.AsError()}
		}
	}
	return nil
}

// listKnownPorts returns the elements of ports that are known.
func listKnownPorts(ports types.Set) (numbers []int) {
	for _, element := range ports.Elements() {
		if port, _ := element.(types.Int64); !port.IsUnknown() {
			numbers = append(numbers, tfvalue.Int(port))
		}
	}
	return numbers
}

// refreshPorts preserves the difference between an empty set and an omitted one.
func refreshPorts(prior types.Set, current []int) types.Set {
	switch {
	case len(current) > 0:
		return types.SetValueMust(types.Int64Type, tfvalue.IntValues(current))
	case prior.IsNull() || len(prior.Elements()) > 0:
		return types.SetNull(types.Int64Type)
	}
	return prior
}
