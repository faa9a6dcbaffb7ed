package service

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/schemas"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/plancheck"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

var (
	exclusionsAttribute = schema.SetAttribute{
		MarkdownDescription: fmt.Sprintf("Paths below `path_prefix` that the service leaves to routers from tags or `dynamic_config`, "+
			"on all its `hosts`: at most %d. They match as Traefik's `PathPrefix` does, so `/api` also covers `/apix`. Defaults to the "+
			"longer prefixes that such routers have when the service takes a host, and is then kept. Needs `hosts`, and `http` or "+
			"`grpc`. See [Host ownership](../guides/from-traefik.md#host-ownership).", traefik.MaxExcludedPathPrefixes),
		ElementType: types.StringType, Optional: true, Computed: true,
		Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.SizeAtMost(traefik.MaxExcludedPathPrefixes)},
	}
	tlsOptionsAttribute = schemas.ValidatedString("TLS options from the pool's `dynamic_config`, as in `mtls@file`. If they require "+
		"a client certificate, each request is checked for it too. The services of a host must agree. Needs a direct `pool`, "+
		"`hosts` with no wildcard, and `tls = \"terminate\"`. Defaults to Traefik's default options.",
		"Invalid tls_options", "must be a name such as mtls@file", validation.CheckTLSOptions)
)

// validateOwnership checks excluded_path_prefixes and tls_options in a configuration. It skips unknown values.
func (m model) validateOwnership() (diags diag.Diagnostics) {
	web := m.toWeb()
	if len(m.ExcludedPathPrefixes.Elements()) > 0 && m.Hosts.IsNull() {
		rejectAttribute(&diags, "excluded_path_prefixes", "Only a service with hosts shares requests with other routers. Remove "+
			"excluded_path_prefixes.")
	} else if len(m.ExcludedPathPrefixes.Elements()) > 0 && (servicePlan{config: m}).isTCP() {
		rejectAttribute(&diags, "excluded_path_prefixes", "A TCP service receives all connections for its hosts. Remove "+
			"excluded_path_prefixes.")
	}
	for _, element := range m.ExcludedPathPrefixes.Elements() {
		prefix, _ := element.(types.String)
		if err := traefik.CheckExcludedPathPrefix(prefix.ValueString(), web.PathPrefix); err != nil && tfvalue.IsSet(prefix) {
			rejectAttribute(&diags, "excluded_path_prefixes", "%s.", err)
		}
	}
	if !tfvalue.IsSet(m.TLSOptions) {
		return diags
	}
	if m.Hosts.IsNull() || tfvalue.IsSet(m.TLS) && m.tlsMode() != traefik.Terminate {
		rejectAttribute(&diags, "tls_options",
			`TLS options apply only where the pool terminates TLS. Set hosts and tls = "terminate", or remove tls_options.`)
	}
	for _, host := range web.Hosts {
		if traefik.IsWildcardOrAny(host) {
			rejectAttribute(&diags, "tls_options", "Traefik selects TLS options by exact host name. Replace %q with the host names that "+
				"it matches.", host)
		}
	}
	return diags
}

// hasExclusions reports whether excluded_path_prefixes applies to a service. Otherwise it is null unless configured.
func hasExclusions(s ingress.Service) bool { return len(s.Web.Hosts) > 0 && s.Protocol != traefik.TCP }

func toStringSet(values []string) types.Set {
	return types.SetValueMust(types.StringType, tfvalue.StringValues(values))
}

// refreshExclusions returns null for a pool that is not migrated yet, whose migration computes the value.
func (m model) refreshExclusions(current ingress.Service) types.Set {
	if hasExclusions(current) && !current.NeedsMigration {
		return toStringSet(current.Web.ExcludedPathPrefixes)
	}
	return tfvalue.RefreshSet(m.ExcludedPathPrefixes, tfvalue.Strings(m.ExcludedPathPrefixes.Elements()), nil)
}

// planExclusions returns the planned excluded_path_prefixes. The state is empty for a creation.
func (r handler) planExclusions(ctx context.Context, c *call, state model) types.Set {
	plan := c.Plan
	plan.ExcludedPathPrefixes = state.ExcludedPathPrefixes
	switch {
	case !c.Config.ExcludedPathPrefixes.IsNull():
		return c.Config.ExcludedPathPrefixes
	case c.Config.Hosts.IsNull() || (servicePlan{config: c.Config}).isTCP():
		return types.SetNull(types.StringType)
	case !c.IsConfigKnown || plan.Namespace.IsUnknown():
		return types.SetUnknown(types.StringType)
	case plan.isSameService(state):
		return state.ExcludedPathPrefixes
	}
	job, _ := r.Planner.ReadJob(ctx, plan.Address().Job) // checkCluster reports the error.
	change, isKnown := r.describeRouteChange(ctx, job, plan, state)
	prefixes, isComputed := r.Checker.ComputeExclusions(ctx, job, change)
	if !isKnown || !isComputed {
		return types.SetUnknown(types.StringType)
	}
	return toStringSet(prefixes)
}

// describeRouteChange returns false if the service's current exclusions cannot be determined. A state from before the
// pool's migration lacks them.
func (r handler) describeRouteChange(
	ctx context.Context, job *jobspec.Job, plan, state model,
) (change plancheck.RouteChange, isKnown bool) {
	change = plancheck.RouteChange{Job: plan.Address().Job, Current: state.toService(), Desired: plan.toService()}
	change.ComputesExclusions = plan.ExcludedPathPrefixes.IsUnknown()
	if !hasExclusions(change.Current) || !state.ExcludedPathPrefixes.IsNull() {
		return change, true
	}
	change.Current.Web.ExcludedPathPrefixes, isKnown = r.Checker.GetStoredExclusions(ctx, change.Job, job, change.Current)
	return change, isKnown
}

// checkOverlaps compares a changed service with the external routers of its pool. The job may be nil.
func (r handler) checkOverlaps(ctx context.Context, job *jobspec.Job, plan, state model) diag.Diagnostics {
	change, _ := r.describeRouteChange(ctx, job, plan, state)
	if change.ComputesExclusions {
		change.Desired.Web.ExcludedPathPrefixes, _ = r.Checker.ComputeExclusions(ctx, job, change)
	}
	return r.Checker.CheckServiceOverlaps(ctx, job, change)
}

// resolveExclusions computes excluded_path_prefixes at apply, if the plan could not. It returns false after adding an
// error.
func (r handler) resolveExclusions(ctx context.Context, c *call) bool {
	if !c.Plan.ExcludedPathPrefixes.IsUnknown() {
		return true
	}
	subject := c.Plan.Subject()
	if !r.Migrate(ctx, subject, c.Plan.Wait.ValueBool(), c.Diags) {
		return false
	}
	job, err := r.ReadJob(ctx, subject.Job)
	if err != nil {
		c.Diags.Append(subject.ExplainError(err).AsError())
		return false
	}
	c.Diags.Append(r.checkOverlaps(ctx, job, c.Plan, c.State)...)
	change, _ := r.describeRouteChange(ctx, job, c.Plan, c.State)
	prefixes, isKnown := r.Checker.ComputeExclusions(ctx, job, change)
	if _, err := ingress.LookupPool(job, change.Desired.Pool); !isKnown && err == nil && !c.Diags.HasError() {
		c.Diags.Append(diagnostics.RejectUnknownExclusions([]string{"the pool's settings are not known"}))
	}
	c.Plan.ExcludedPathPrefixes = toStringSet(prefixes)
	return !c.Diags.HasError()
}
