package certificate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/terraform-plugin-framework-timetypes/timetypes"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// maxClockSkew is how far a certificate's NotBefore may be in the future without a warning. It allows for a CA whose
// clock is ahead of the local one.
const maxClockSkew = time.Minute

// Plan computes the planned values from the configuration only. Cluster reads produce only warnings.
func (r handler) Plan(ctx context.Context, c *call) {
	plan := &c.Plan
	plan.Namespace = r.PlanNamespace(c.Config.Namespace, c.State.Namespace)
	chain := plan.parseChain()
	if *plan = plan.withComputed(chain); chain.PEM == "" {
		plan.Fingerprint = types.StringUnknown()
		plan.DNSNames = types.SetUnknown(types.StringType)
		plan.NotAfter = timetypes.NewRFC3339Unknown()
		return
	}
	if !c.IsCreate && !plan.ID.Equal(c.State.ID) { // Terraform plans a replacement twice. The second plan runs the checks.
		if !plan.ID.IsUnknown() {
			r.PlanDestroy(ctx, c)
		}
		return
	}
	c.Diags.Append(checkValidityPeriod(chain, c.IsCreate || chain.Fingerprint != c.PrivateData.Fingerprint, time.Now())...)
	c.Diags.Append(checkChain(chain, c.IsCreate || chain.PEM != c.State.parseChain().PEM)...)
	c.Diags.Append(warnOfExpiry(chain, time.Now())...)
	c.Diags.Append(warnOfMissingIssuer(chain)...)

	pair, known := c.Config.parseKeyPair(c.Diags)
	if known && tfvalue.IsFullyKnown(ctx, plan.Pools) && !plan.ID.IsUnknown() && !plan.hasSameCertificate(c.State) && !c.Diags.HasError() {
		c.Diags.Append(r.previewChange(ctx, plan.Subject(), pair, c.PrivateData.InstanceID, c.IsCreate)...)
	}
}

// PlanDestroy warns about the hosts that depend on the certificate.
func (r handler) PlanDestroy(ctx context.Context, c *call) {
	c.Diags.Append(r.checkHostCoverage(ctx, c.State.Subject(), nil, !c.State.ForceDestroy.ValueBool())...)
}

// checkHostCoverage warns about the hosts that would have no certificate once the variable of s holds items. items is
// nil for a deletion.
func (r handler) checkHostCoverage(
	ctx context.Context, s diagnostics.Subject, items api.VariableItems, isRejected bool,
) diag.Diagnostics {
	set, err := r.readCertificatesOnce(ctx, s)
	if err != nil {
		return r.Checker.WarnNomadUnchecked(ctx, err, true)
	}
	return r.Checker.CheckHostCoverage(ctx, s, set, certificate.Stored{Name: s.Name, Items: items}, isRejected)
}

// readCertificatesOnce reads the job's certificates without retries. The certificate of s includes its items, even if
// the token has only list permission on the others.
func (r handler) readCertificatesOnce(ctx context.Context, s diagnostics.Subject) (certificate.Set, error) {
	set, err := r.Planner.ReadCertificates(ctx, s.Job)
	if current, exists := set.Find(s.Name); err != nil || !exists || current.Items != nil {
		return set, err
	}
	job, err := r.Store.Job(s.Job)
	if err != nil {
		return nil, err
	}
	variables, err := job.ReadVariablesOnce(ctx, certificate.Prefix(s.Job.Name)+s.Name)
	for _, current := range certificate.NewSet(s.Job.Name, variables) {
		set = set.With(current)
	}
	return set, err
}

// checkValidityPeriod checks the validity period of c at now. Expiry is an error only if isNew is true, because an
// error for a certificate in use would fail every plan of its workspace.
func checkValidityPeriod(c certificate.Chain, isNew bool, now time.Time) (diags diag.Diagnostics) {
	switch {
	case now.After(c.NotAfter):
		diags.Append(diagnostics.New("Certificate has expired", "certificate_pem", "The certificate for %s expired at %s, "+
			"and clients reject it. Renew it, and set certificate_pem to the new one.",
			diagnostics.JoinNames(c.Names), c.NotAfter.UTC().Format(time.RFC3339)).AsErrorIf(isNew))
	case now.Add(maxClockSkew).Before(c.NotBefore):
		diags.Append(diagnostics.New("Certificate is not valid yet", "certificate_pem", "Clients reject the certificate for %s "+
			"until %s. Apply it after that.", diagnostics.JoinNames(c.Names), c.NotBefore.UTC().Format(time.RFC3339)).AsWarning())
	}
	return diags
}

// warnOfExpiry warns if the planned chain c expires soon. A plan that renews it therefore has no warning. A chain in the first
// two thirds of a short validity period is not due yet.
func warnOfExpiry(c certificate.Chain, now time.Time) diag.Diagnostics {
	remaining := c.NotAfter.Sub(now)
	if remaining < 0 || remaining > min(diagnostics.ExpiryWarningPeriod, c.NotAfter.Sub(c.NotBefore)/3) {
		return nil
	}
	return diag.Diagnostics{diagnostics.New("Certificate expires soon", "certificate_pem", "The certificate for %s expires at %s. "+
		"Renew it and set certificate_pem to the new one, or let an ingress_acme_issuer do that.",
		diagnostics.JoinNames(c.Names), c.NotAfter.UTC().Format(time.RFC3339)).AsWarning()}
}

func warnOfMissingIssuer(c certificate.Chain) diag.Diagnostics {
	issuer := c.FindMissingIssuer()
	if issuer == "" {
		return nil
	}
	return diag.Diagnostics{diagnostics.New("Certificate chain has no issuer", "certificate_pem", "certificate_pem has only the "+
		"certificate for %s, so a client that lacks its issuer, %q, rejects it. Append the issuer's certificate.",
		diagnostics.JoinNames(c.Names), issuer).AsWarning()}
}

// checkChain reports a defect in c for which clients would not trust it. As in checkValidityPeriod, it is an error only
// if isNew is true.
func checkChain(c certificate.Chain, isNew bool) diag.Diagnostics {
	err := c.CheckTrust()
	if err == nil {
		return nil
	}
	return diag.Diagnostics{
		diagnostics.New("Clients would not trust the certificate", "certificate_pem", "In certificate_pem, %s.", err).AsErrorIf(isNew),
	}
}

// previewChange checks pair against the job and its other certificates. instanceID identifies the resource or, if
// creating is true, the resource that it replaces.
func (r handler) previewChange(
	ctx context.Context, s diagnostics.Subject, pair certificate.Pair, instanceID string, creating bool,
) diag.Diagnostics {
	edit := ingress.PutCertificate(s.Job.Name, s.Name, certificate.Update(s.Name, instanceID, pair))
	if creating {
		edit = ingress.ReplaceCertificate(s.Job.Name, s.Name, instanceID, certificate.Create(s.Name, group.NewInstanceID(time.Now()), pair))
	}
	p := r.Planner.Preview(ctx, s.Job, edit)
	if errors.Is(p.PredictedErr, certificate.ErrNotFound) || errors.Is(p.PredictedErr, certificate.ErrReplaced) {
		return nil // Refresh handles these errors.
	}
	diags := slices.Concat(r.Checker.ReportPreview(ctx, s, p), diagnostics.WarnShadowedNames(p.Shadows),
		s.WarnUnreadableCertificates(p.UncomparedCertificates))
	if !creating && len(p.Writes) > 0 && jobspec.Deref(p.Writes[0].Variable).Path == certificate.Prefix(s.Job.Name)+s.Name {
		diags.Append(r.checkHostCoverage(ctx, s, p.Writes[0].Variable.Items, false)...)
	}
	return diags
}
