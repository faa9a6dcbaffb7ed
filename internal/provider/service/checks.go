package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/plancheck"
)

// A serviceChange holds a service's planned and prior values.
type serviceChange struct {
	plan model
	// state is empty for a creation. predecessor is empty except in the second plan of a replacement.
	state       model
	predecessor ingress.Predecessor
	// consulService is the planned value, or the previewed one if the planned value is unknown.
	consulService string
	// isConfigKnown is true if the configuration has no unknown value.
	isConfigKnown bool
}

// isSecondPlan reports whether this is the second plan of a replacement.
func (c serviceChange) isSecondPlan() bool { return c.predecessor != ingress.Predecessor{} }

// checkCluster checks the known values of a planned service against the current job, its nodes and Consul.
func (r handler) checkCluster(ctx context.Context, c serviceChange) (diags diag.Diagnostics) {
	subject := c.plan.Subject()
	desired, previous := c.plan.toService(), c.state.toService()
	desired.ConsulService = c.consulService
	isCreate := c.state.Name.IsNull()
	isChanged := !c.plan.isSameService(c.state)

	var job *jobspec.Job
	if !c.plan.Job.IsUnknown() && !c.plan.Namespace.IsUnknown() {
		var err error
		job, err = r.Planner.ReadJob(ctx, subject.Job)
		if err != nil && c.isSecondPlan() && !errors.Is(err, client.ErrUnknownConfig) { // Its access control cannot be checked.
			return append(diags, subject.ExplainError(err).AsError())
		}
		diags.Append(r.Checker.WarnNomadUnchecked(ctx, err, isChanged)...)
		if isCreate && job != nil {
			diags.Append(checkReplacementAccessControl(c.predecessor.ListTrafficShifts(job))...)
			if diags.Append(subject.RejectAccessControlLoss(ingress.CheckSuccessor(job, c.predecessor, desired))...); diags.HasError() {
				return diags
			}
			// Terraform plans a tainted resource as a creation, even during a destroy, which must not be rejected.
			if current, err := ingress.LookupService(job, desired.Name); err == nil && !c.isSecondPlan() {
				previous, isChanged = current, false
			}
		}
		if err == nil && c.plan.Pool.IsNull() { // ingress_pool checks a pool's ports and sidecar.
			isNewPort := desired.Port != previous.Port || desired.HostNetwork != previous.HostNetwork
			port := plancheck.Port{
				Number: desired.Port, HostNetwork: desired.HostNetwork, Attribute: "port",
				IsNew: isNewPort && !c.plan.HostNetwork.IsUnknown(),
			}
			diags.Append(r.Checker.CheckNodes(ctx, subject, job, []plancheck.Port{port}, true, isChanged)...)
		}
		// An imported service keeps its original Consul service name, which other jobs may legitimately share.
		if desired.ConsulService == group.ConsulName(desired.Name) {
			name := plancheck.ConsulName{Name: desired.ConsulService, Attribute: "name", IsNew: desired.Name != previous.Name}
			diags.Append(r.Checker.CheckConsulName(ctx, subject, name)...)
		}
		diags.Append(r.recordClaims(subject, c)...)
		diags.Append(r.checkReachable(c.plan, job)...)
		// An unknown value could be the missing middleware. Terraform plans again at apply, when all are known.
		if isChanged && c.isConfigKnown && len(desired.Web.Hosts) > 0 {
			diags.Append(r.checkOverlaps(ctx, job, c.plan, c.state)...)
		}
	}
	switch m := c.plan; {
	case !m.isBackendKnown() ||
		!tfvalue.AllKnown(m.DestinationDatacenter, m.DestinationNamespace, m.DestinationPartition, m.DestinationPeer):
	case r.isDirect(m, job):
		diags.Append(r.Checker.CheckDirectRoute(ctx, subject.Job, desired, previous, isChanged)...)
	case desired.Destination.Name != "":
		diags.Append(r.Checker.CheckRoute(ctx, job, desired, isChanged)...)
	}
	return diags
}

// recordClaims records the service's new claims with the planner, and reports conflicts with other resources in the
// plan.
func (r handler) recordClaims(s diagnostics.Subject, c serviceChange) (diags diag.Diagnostics) {
	desired, previous := c.plan.toService(), c.state.toService()
	if desired.Name == "" || c.isSecondPlan() || !tfvalue.AllKnown(c.plan.HostNetwork, c.plan.Pool) {
		return nil
	}
	previousClaims := previous.Claims()
	for _, requested := range desired.Claims() {
		if !slices.Contains(previousClaims, requested) {
			diags.Append(r.Checker.RegisterClaim(s, fmt.Sprintf("service %q", desired.Name), claimAttributes[requested.Kind], requested)...)
		}
	}
	return diags
}

var claimAttributes = map[claim.Kind]string{claim.Name: "name", claim.Port: "port", claim.UDPPort: "port", claim.Host: "hosts"}

// checkRemovalFromJob checks the previous job of a service that is replaced in another job or namespace. The rest of
// the plan reads only the new job.
func (r handler) checkRemovalFromJob(ctx context.Context, state model, private framework.PrivateData) diag.Diagnostics {
	s := state.Subject()
	job, err := r.Planner.ReadJob(ctx, s.Job)
	if err != nil && !errors.Is(err, client.ErrUnknownConfig) { // Its access control cannot be checked.
		return diag.Diagnostics{s.ExplainError(err).AsError()}
	}
	diags := diag.Diagnostics{s.WarnReplacement()}
	if job != nil {
		diags.Append(s.RejectAccessControlLoss(ingress.CheckSuccessor(job, toPredecessor(private), state.toService()))...)
	}
	return append(diags, r.previewRemoval(ctx, state, private)...)
}

func toPredecessor(private framework.PrivateData) ingress.Predecessor {
	return ingress.Predecessor{InstanceID: private.InstanceID, Port: private.Port}
}

// checkReplacementAccessControl rejects a replacement that would expose a protected backend between the destroy and the
// create. A warning is insufficient: with -replace, Terraform displays only the errors of the second plan.
func checkReplacementAccessControl(shifts []ingress.TrafficShift) (diags diag.Diagnostics) {
	if i := slices.IndexFunc(shifts, func(shift ingress.TrafficShift) bool { return shift.WeakensAccessControl }); i >= 0 {
		diags.Append(diagnostics.New("Replacement would drop access control", "", "Between the destroy and the create, these requests "+
			"would reach the same backend with less access control:\n\n%s\n\nChange the service in place, without -replace or "+
			"replace_triggered_by. To replace it anyway, destroy it in an apply of its own.",
			diagnostics.FormatTrafficShift(shifts[i])).AsError())
	}
	return diags
}
