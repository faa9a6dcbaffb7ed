package plancheck

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// RegisterClaim records a claim that a resource does not hold yet, and warns if another resource in the plan has
// requested it. requester is a noun phrase that describes the resource, and is identical for two resources with the
// same name.
func (c *Checker) RegisterClaim(s diagnostics.Subject, requester, attribute string, requested claim.Claim) diag.Diagnostics {
	switch first, isDuplicate := c.planner.RecordClaim(s.Job, requested, requester); {
	case !isDuplicate:
	case requested.Kind == claim.Name:
		return diag.Diagnostics{diagnostics.New("Duplicate claim", attribute, "Two resources of this plan request %s in %s. Only one "+
			"can have it, and the apply fails for the other. Use a different value for each.", requested, s.FormatJob()).AsWarning()}
	case first != requester:
		requesters := tfvalue.Distinct([]string{first, requester})
		return diag.Diagnostics{diagnostics.New("Duplicate claim", attribute, "In this plan, %s and %s both request %s of %s. Only one "+
			"can have it, and the apply fails for the other. Use a different value for each.",
			requesters[0], requesters[1], requested, s.FormatJob()).AsWarning()}
	}
	return nil
}

// CheckDestroy warns about the services that block the destruction of a job or pool or, if force is true, are removed
// with it. destroy is the edit without force. Dependent services are omitted, because Terraform plans their removal
// first.
func (c *Checker) CheckDestroy(ctx context.Context, s diagnostics.Subject, destroy ingress.Edit, force bool) diag.Diagnostics {
	p := c.planner.Preview(ctx, s.Job, destroy)
	inUse, ok := errors.AsType[*ingress.InUseError](p.PredictedErr)
	switch {
	case p.PredictedErr == nil:
		return c.WarnNomadUnchecked(ctx, p.ReadErr, true)
	case !ok:
		return diag.Diagnostics{s.WarnPredictedError(p.PredictedErr)}
	}
	remaining := c.planner.FilterRemaining(s.Job, inUse.Services)
	switch {
	case len(remaining) == 0:
		return nil
	case force:
		return diag.Diagnostics{diagnostics.New("Destroy removes services", "", "With force_destroy, this closes the ports of these "+
			"services of %s, whichever workspace has them: %s.", s.FormatJob(), diagnostics.JoinNames(remaining)).AsWarning()}
	}
	return diag.Diagnostics{s.WarnPredictedError(&ingress.InUseError{Services: remaining})}
}

// siblingPlanTimeout is how long a certificate's check waits for Terraform to plan the removal of the services that use
// it. Terraform does not order the two plans unless one resource references the other.
const siblingPlanTimeout = time.Second

// CheckHostCoverage warns about the hosts that have no certificate after write is applied to set. It omits the hosts of
// services that this plan removes. isRejected is true if the apply rejects such a write.
func (c *Checker) CheckHostCoverage(
	ctx context.Context, s diagnostics.Subject, set certificate.Set, write certificate.Stored, isRejected bool,
) diag.Diagnostics {
	job, err := c.planner.ReadJob(ctx, s.Job)
	if err != nil {
		return c.WarnNomadUnchecked(ctx, err, true)
	}
	loss := certificate.ComputeCoverageLoss(set, set.With(write))
	routers, diags := c.ListExternalRouters(ctx, s.Job, job, loss.Names())
	err = ingress.CheckCertificateCoverage(job, loss, routers)
	uncovered, ok := errors.AsType[*ingress.UncoveredHostsError](err)
	if !ok {
		return append(diags, c.WarnNomadUnchecked(ctx, err, true)...)
	}
	remaining := c.planner.FilterRemaining(s.Job, uncovered.ServiceNames())
	start := time.Now()
	for len(remaining) > 0 && time.Since(start) < siblingPlanTimeout && client.Sleep(ctx, siblingPlanTimeout/20) {
		remaining = c.planner.FilterRemaining(s.Job, remaining)
	}
	maps.DeleteFunc(uncovered.Hosts, func(service string, _ []string) bool { return !slices.Contains(remaining, service) })
	switch {
	case len(remaining) == 0:
		return diags
	case isRejected:
		return append(diags, s.WarnPredictedError(uncovered))
	}
	return append(diags, s.WarnUncoveredHosts(uncovered))
}
