package issuer

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// Validate gives errors about secrets no attribute path, because Terraform prints the attribute's source lines.
func (handler) Validate(m model) (diags diag.Diagnostics) {
	if tfvalue.AllKnown(m.Name, m.Job) { // The limit on the name's length depends on the job's.
		job := tfvalue.Coalesce(m.Job, types.StringValue(address.DefaultJob)).ValueString()
		if err := (issuer.Location{Job: job, Name: m.Name.ValueString()}).CheckName(); err != nil {
			diags.Append(diagnostics.New("Invalid name", "name", "Cannot name an issuer %s: %s. Choose another name.",
				m.Name, err).AsError())
		}
	}
	if key := tfvalue.Field[types.String](m.EAB, "hmac_key"); tfvalue.IsSet(key) {
		if err := issuer.CheckHMACKey(key.ValueString()); err != nil {
			diags.Append(diagnostics.New("Invalid eab", "", "Cannot use eab.hmac_key: %s. Copy it from the CA again.", err).AsError())
		}
	}
	return slices.Concat(diags, m.validateWildcards(), m.validateEnv())
}

func (m model) validateWildcards() (diags diag.Diagnostics) {
	if tfvalue.IsSet(m.Wildcards) && m.DNS.IsNull() {
		diags.Append(diagnostics.New("Invalid wildcards", "wildcards", "A CA issues a wildcard only after a DNS-01 challenge. "+
			"Set dns, or remove wildcards.").AsError())
	}
	if m.Domains.IsUnknown() || !tfvalue.AllKnown(m.Domains.Elements()...) {
		return diags
	}
	for _, wildcard := range tfvalue.Strings(m.Wildcards.Elements()) {
		domain, isWildcard := strings.CutPrefix(wildcard, "*.")
		if isWildcard && acme.FindDomain(tfvalue.Strings(m.Domains.Elements()), domain) == "" {
			diags.Append(diagnostics.New("Invalid wildcards", "wildcards", "%s is outside domains, so it would never be ordered. "+
				"Add %s to domains.", wildcard, domain).AsError())
		}
	}
	return diags
}

func (m model) validateEnv() (diags diag.Diagnostics) {
	for attribute, env := range map[string]types.Map{"env": m.Env, "env_wo": m.WriteOnlyEnv} {
		if err := group.CheckEnv(tfvalue.StringMap(env)); err != nil {
			diags.Append(diagnostics.New("Invalid "+attribute, "", "Cannot use %s: %s.", attribute, err).AsError())
		}
	}
	if tfvalue.AllKnown(m.WriteOnlyEnv, m.WriteOnlyEnvVersion) && m.WriteOnlyEnv.IsNull() != m.WriteOnlyEnvVersion.IsNull() {
		diags.Append(diagnostics.New("Invalid env_wo", "", "Terraform cannot detect a change to env_wo, so env_wo_version says when "+
			"to send it. Set both or neither.").AsError())
	}
	return diags
}

// Plan computes the planned values from the configuration only.
func (r handler) Plan(ctx context.Context, c *call) {
	plan := &c.Plan
	plan.Namespace = r.PlanNamespace(c.Config.Namespace, c.State.Namespace)
	if plan.ID, plan.NomadJob = plan.FormatID(), types.StringUnknown(); tfvalue.AllKnown(plan.Job, plan.Name) {
		plan.NomadJob = types.StringValue(plan.Subject().IssuerLocation().JobName())
	}
	if !c.IsCreate && !plan.NomadJob.Equal(c.State.NomadJob) {
		plan.Certificates = types.ListUnknown(certificateObject.Type())
	}
	if !plan.ID.IsUnknown() && plan.DNS.IsNull() && (c.IsCreate || !c.State.DNS.IsNull()) {
		c.Diags.Append(r.Checker.CheckIssuerChallenges(ctx, plan.Subject())...)
	}
	if !c.IsCreate && tfvalue.Differs(plan.ID, c.State.ID) {
		r.PlanDestroy(ctx, c)
	}
}

// PlanDestroy warns about the hosts that depend on the issuer.
func (r handler) PlanDestroy(ctx context.Context, c *call) {
	s := c.State.Subject()
	job, err := r.Planner.ReadJob(ctx, s.Job)
	if err != nil || c.State.ForceDestroy.ValueBool() {
		c.Diags.Append(r.Checker.WarnNomadUnchecked(ctx, err, true)...)
		return
	}
	if hosts, _ := r.awaitUnused(ctx, s, job, time.Duration(0)); len(hosts) > 0 { // The destroy reports a failed read.
		p := s.DescribeIssuerInUse(hosts)
		p.Detail += " The apply fails unless it also removes those hosts."
		c.Diags.Append(p.AsWarning())
	}
}
