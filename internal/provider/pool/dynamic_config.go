package pool

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

var dynamicConfigAttribute = schema.StringAttribute{
	MarkdownDescription: fmt.Sprintf("Traefik's dynamic configuration, as YAML, JSON or TOML: middlewares, TLS options, routers and "+
		"services, whose names then end in `@file`. It is not a Go template. A change needs no restart, and is rolled back if "+
		"Traefik rejects it. It is stored in the Nomad variable `nomad/jobs/<job>/pool-<name>`, as at most %d kB of JSON. "+
		"`\"\"` removes it. See [Recipes](../guides/recipes.md).", dynamicconfig.MaxBytes/1000),
	Optional: true, Sensitive: true,
}

var thumbprintAttribute = schemas.ValidatedString("The thumbprint of an ACME account's key. Every node then answers that account's "+
	"HTTP-01 challenges, for any name, before any access control or redirect. Needs `http_port`. "+
	"See [Recipes](../guides/recipes.md#your-own-acme-client).",
	"Invalid acme_thumbprint", "must be a JWK thumbprint", validation.CheckThumbprint)

// parseDynamicConfig returns the parsed dynamic_config, or an empty configuration if it is null, unknown or invalid.
func (m model) parseDynamicConfig() dynamicconfig.Config {
	c, err := dynamicconfig.Parse(m.DynamicConfig.ValueString())
	if err != nil {
		return dynamicconfig.Config{}
	}
	return c
}

// hasSameDynamicConfig reports whether m and other have equivalent dynamic_config values, or both have none.
func (m model) hasSameDynamicConfig(other model) bool {
	if m.DynamicConfig.Equal(other.DynamicConfig) {
		return true
	}
	config, err := dynamicconfig.Parse(m.DynamicConfig.ValueString())
	otherConfig, otherErr := dynamicconfig.Parse(other.DynamicConfig.ValueString())
	return err == nil && otherErr == nil && tfvalue.AllKnown(m.DynamicConfig, other.DynamicConfig) && config.JSON() == otherConfig.JSON()
}

// validateDynamicConfigAndACME validates dynamic_config and acme_thumbprint. Errors about dynamic_config have no
// attribute path, because Terraform would print the attribute's source, which may contain the sensitive text.
func (m model) validateDynamicConfigAndACME() (diags diag.Diagnostics) {
	if _, err := dynamicconfig.Parse(m.DynamicConfig.ValueString()); err != nil {
		diags.Append(diagnostics.New("Invalid dynamic_config", "", "Cannot use dynamic_config: %s.", err).AsError())
	}
	if tfvalue.IsSet(m.ACMEThumbprint) && m.HTTPPort.IsNull() {
		diags.Append(diagnostics.New("Invalid acme_thumbprint", "acme_thumbprint",
			"An ACME server sends its HTTP-01 challenges to port 80. "+
				"Set http_port to 80, or to the port that a load balancer maps it to.").AsError())
	}
	return diags
}

// planDynamicConfig returns the value in state if it is equivalent to the value in m, and otherwise the value in m.
// After an import, state holds the stored JSON and not the configured text.
func (m model) planDynamicConfig(state model) types.String {
	if tfvalue.IsSet(m.DynamicConfig) && tfvalue.IsSet(state.DynamicConfig) && m.hasSameDynamicConfig(state) {
		return state.DynamicConfig
	}
	return m.DynamicConfig
}

// withDynamicConfig extends edit, which creates or updates the pool, to write the dynamic_config of m.
func (m model) withDynamicConfig(edit ingress.Edit) ingress.Edit {
	return ingress.WithDynamicConfig(edit, m.Name.ValueString(), m.parseDynamicConfig())
}

// refreshDynamicConfig updates m from the pool's dynamic_config variable. It reads the variable only if the pool
// references one, so tokens for other pools need no permission on it.
func (r handler) refreshDynamicConfig(ctx context.Context, m *model, current ingress.Pool, diags *diag.Diagnostics) error {
	if current.Unreadable != nil {
		return nil //nolint:nilerr // Read warns about an unreadable pool, and the state keeps its prior value.
	}
	var variable api.Variable
	if path := current.DynamicConfig.Path; path != "" {
		found, err := r.Store.ReadVariable(ctx, m.Address().Job, path)
		if err != nil {
			return err
		}
		variable = jobspec.Deref(found)
	}
	if stored := tfvalue.StringOrNull(variable.Items[protocol.DynamicConfigItem]); !m.hasSameDynamicConfig(model{DynamicConfig: stored}) {
		m.DynamicConfig = stored
	}
	if variable.ModifyIndex != current.DynamicConfig.Index {
		m.ReservedPorts = types.ListNull(types.Int64Type)
		diags.Append(diagnostics.New("Pool was edited by hand", "", "The Nomad variable %s, which stores the dynamic_config of "+
			"pool %q, differs from the applied value. The nodes keep their loaded configuration, but a new allocation would "+
			"load the modified value. The next apply reverts the modification, with no restart.",
			current.DynamicConfig.Path, current.Name).AsWarning())
	}
	return nil
}

// newMiddlewareRemovalCheck returns a predicate that reports whether the plan m removes the named middleware from the
// pool, or disables the tags that declare it.
func (m model) newMiddlewareRemovalCheck(state model) func(name string) bool {
	previous, desired := state.parseDynamicConfig().Middlewares(), m.parseDynamicConfig().Middlewares()
	return func(name string) bool {
		switch _, provider, _ := strings.Cut(name, "@"); rules.TrimNamespace(provider) {
		case rules.ConsulProvider:
			return m.ConsulTags.IsNull() && !state.ConsulTags.IsNull()
		case rules.NomadProvider:
			return decodeCatalog(state.NomadTags).HasNomadProvider(provider) && !decodeCatalog(m.NomadTags).HasNomadProvider(provider) &&
				tfvalue.IsFullyKnown(context.Background(), m.NomadTags)
		default:
			return slices.Contains(previous, name) && !slices.Contains(desired, name) && !m.DynamicConfig.IsUnknown()
		}
	}
}

// checkMiddlewares warns about services that reference a middleware or TLS options that the plan m removes. job may be
// nil.
func (m model) checkMiddlewares(job *jobspec.Job, state model) diag.Diagnostics {
	current, _ := ingress.LookupPool(job, m.Name.ValueString()) // A pool that does not exist yet has no services.
	isRemoved := m.newMiddlewareRemovalCheck(state)
	var affectedServices []string
	for _, s := range current.Services {
		removed := slices.DeleteFunc(slices.Clone(s.Middlewares), func(name string) bool { return !isRemoved(name) })
		if s.TLSOptions != "" && !m.DynamicConfig.IsUnknown() && !m.parseDynamicConfig().HasTLSOptions(s.TLSOptions) {
			removed = append(removed, "the TLS options "+s.TLSOptions)
		}
		if len(removed) > 0 {
			affectedServices = append(affectedServices, fmt.Sprintf("%s (%s)", s.Name, strings.Join(removed, ", ")))
		}
	}
	if affectedServices == nil {
		return nil
	}
	return diag.Diagnostics{diagnostics.New("Services would lose a middleware", "", "Pool %q would no longer have a middleware "+
		"that these services reference, and each would fail for as long as it references it: %s. Keep the middleware until "+
		"they have been applied without it.", current.Name, diagnostics.JoinNames(affectedServices)).AsWarning()}
}

// checkDynamicConfig warns about services that the planned dynamic_config would break, and about logs or a dashboard
// that would expose it. job may be nil.
func (m model) checkDynamicConfig(job *jobspec.Job, state model) diag.Diagnostics {
	diags := m.checkMiddlewares(job, state)
	if m.DynamicConfig.IsNull() {
		return diags
	}
	const exposureSummary = "Traefik exposes dynamic_config"
	settings, err := ingress.ReadSettings(job)
	if err == nil && slices.Contains([]string{"DEBUG", "TRACE"}, strings.ToUpper(settings.Traefik.LogLevel)) {
		diags.Append(diagnostics.New(exposureSummary, "", "At the level %s, Traefik logs the dynamic_config of pool %s, "+
			"with any secret in it. Set the job's traefik.log_level to INFO or above.", settings.Traefik.LogLevel, m.Name).AsWarning())
	}
	if !m.DashboardPort.IsNull() && (state.DashboardPort.IsNull() || state.DynamicConfig.IsNull()) {
		diags.Append(diagnostics.New(exposureSummary, "dashboard_port", "The dashboard has no authentication, and shows the "+
			"middlewares and routers of dynamic_config, with any secret in them. Restrict access to the port.").AsWarning())
	}
	return diags
}
