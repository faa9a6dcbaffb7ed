package diagnostics

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

// explainUnreachableDestination describes a service that Nomad would accept, but that would not reach its destination.
// It returns nil for other errors.
func (s Subject) explainUnreachableDestination(err error) *Problem {
	if e, ok := errors.AsType[*ingress.ScaledToZeroError](err); ok {
		return New("Group is scaled to zero", "group", "In %s, %s. Raise its count, or give the service another group. To change a "+
			"group that is on standby, set wait = false.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*ingress.PeerError](err); ok {
		attribute := "destination_peer"
		if s.Kind != Service {
			attribute = "sidecar"
		}
		return New("Peers need Envoy", attribute, "In %s, %s. Run the sidecars with Envoy, or remove destination_peer.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*route.SharedUpstreamError](err); ok {
		attribute, nextStep := "destination", "Give the service another group, where it gets a sidecar of its own."
		if e.Port != 0 {
			attribute, nextStep = "upstream_port", fmt.Sprintf("To share that upstream, leave upstream_port unset, or set it to %d.",
				e.Port)
		}
		return New("Destination already has an upstream", attribute, "In %s, %s. %s", s.FormatJob(), e, nextStep)
	}
	return nil
}

// DescribeOmittedRoutes lists the routes of a job that a query omits because they cannot be imported.
func (s Subject) DescribeOmittedRoutes(lines []string) *Problem {
	return New("Some routes are omitted", "", "These parts of %s cannot be imported, and remain unchanged:\n\n%s\n\nTo manage one, "+
		"give it a port, an entrypoint and a name of its own in the job, or publish its backend as a new ingress_service.",
		s.FormatJob(), strings.Join(lines, "\n"))
}

func (s Subject) explainService(err error) *Problem {
	if e, ok := errors.AsType[*ingress.NotMeshError](err); ok {
		return New("Not a mesh service", "", "In %s, %s. A service needs a static port, an entrypoint, and a router "+
			"that forwards to an upstream of a Connect sidecar.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*ingress.AmbiguousError](err); ok {
		return New("Service name is ambiguous", "", "In %s, %s. Rename all but one of them in the job.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*group.Error](err); ok {
		attribute, nextStep := "group", "Leave group unset to give a new service a group of its own. For one that is in the "+
			"group already, edit the job itself."
		if s.Kind != Service {
			attribute, nextStep = "", "Fix the group in the job, or remove it."
		}
		return New("Group cannot be edited", attribute, "Group %q of %s cannot be edited safely: %s. %s",
			e.Group, s.FormatJob(), e.Cause, nextStep)
	}
	switch {
	case errors.Is(err, ingress.ErrReplaced):
		return New("Service was replaced", "name", "Service %q of %s is not the instance in this workspace's state, so it was not "+
			"changed. Plan again with refresh enabled.", s.Name, s.FormatJob())
	case errors.Is(err, ingress.ErrNoService):
		return New("Service not found", "", "There is no service %q in %s. The data source ingress_services lists the existing "+
			"services. If it has just been removed, plan again.", s.Name, s.FormatJob())
	}
	return nil
}

// RejectAccessControlLoss returns the error for creating a service in place of one with more access control, or nil if
// err has another cause.
func (s Subject) RejectAccessControlLoss(err error) diag.Diagnostics {
	e, ok := errors.AsType[*ingress.UnmodeledFeaturesError](err)
	if !ok {
		return nil
	}
	name := e.Service.Name
	return diag.Diagnostics{New("Route would lose its access control", "",
		`In %s, %s. That is defined in the job and in no attribute, so a replacement service would lack it.

If its resource has a new address, add a moved block. If it is tainted, untaint it. If no state contains it, import it:

%s

To drop the access control intentionally, destroy the service in one apply and create it in the next.`,
		s.FormatJob(), e, s.newServiceSubject(name).FormatImportBlock()).AsError()}
}

// DescribeRevertedJob reports that the job contains an older instance of the service than the state does.
func (s Subject) DescribeRevertedJob() *Problem {
	return New("Job was reverted", "", "Service %q of %s is older than the one that this workspace created, as after nomad job revert, "+
		"so it was removed from the state and cannot be created again. Revert the job to a later version, then import the service; or "+
		"import it as it is:\n\n%s", s.Name, s.FormatJob(), s.FormatImportBlock())
}
