package diagnostics

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
)

// explainConflict describes a claim conflict or an exhausted port range. It returns nil for other errors.
func (s Subject) explainConflict(err error) *Problem {
	if e, ok := errors.AsType[*ingress.PortRangeError](err); ok {
		return New("No free port", "port", "In %s, %s. Set port, or widen the job's port_range.", s.FormatJob(), e)
	}
	e, ok := errors.AsType[*claim.ConflictError](err)
	isDeadlock := errors.Is(err, apply.ErrDeadlock)
	switch {
	case !ok:
		return nil
	case e.Kind == claim.Host:
		return s.describeHostConflict(e, isDeadlock)
	case e.Kind == claim.Name && isDeadlock:
		return New("Names cannot be swapped", "name", "In %s, service %q is itself waiting for a name or a port. Swap in two "+
			"steps: give one service a temporary name and apply, then give each its final name and apply again.", s.FormatJob(), e.Name)
	case e.Kind == claim.Name && e.Reserved:
		return New("Service already exists", "name", "In %s, %s. Apply again after that.", s.FormatJob(), e)
	case e.Kind == claim.Name:
		return New("Service already exists", "name", "There is already a service %q in %s.\n\n"+nameConflictAdvice,
			e.Name, s.FormatJob(), s.newServiceSubject(e.Name).FormatImportBlock())
	case e.Kind == claim.UpstreamPort:
		return New("Upstream port already in use", "upstream_port", "In %s, %s. Choose another, or leave "+
			"upstream_port unset.", s.FormatJob(), e)
	case isDeadlock:
		return New("Ports cannot be swapped", "port", "Port %d of %s belongs to %s, which is itself waiting for a "+
			"port. Swap in two steps: move one service to a temporary port and apply, then give each its final port and "+
			"apply again.", e.Port, s.FormatJob(), e.Holder)
	}

	nextStep := "Choose another port, or leave port unset to get a free one."
	if s.Kind != Service {
		nextStep = "Choose another port."
	}
	if e.HeldByAllocation {
		return New("Port already in use", s.portAttribute(e.Port), "Port %d belongs to %s. %s", e.Port, e.Holder, nextStep)
	}
	return New("Port already in use", s.portAttribute(e.Port), "Port %d of job %q belongs to %s. %s If this run releases the port, "+
		"apply again.", e.Port, s.Job.Name, e.Holder, nextStep)
}

// nameConflictAdvice lists every possible cause, because Terraform does not tell a provider which one applies.
const nameConflictAdvice = "If this run destroys it, as when a resource gets a new address, apply again after it is destroyed. " +
	"A moved block avoids that.\n\n" +
	"If this run replaces it under create_before_destroy, remove that setting, from the resources that depend on this one too, " +
	"or give the new service another name and port. Two services cannot have one name, even temporarily.\n\n" +
	"If another workspace manages it, choose another name. If no state contains it, as after nomad job revert, import it:\n\n%s"

// describeHostConflict describes a claim on a host that another service holds.
func (s Subject) describeHostConflict(e *claim.ConflictError, isDeadlock bool) *Problem {
	if isDeadlock {
		return New("Hosts cannot be swapped", "hosts", "In pool %q of %s, %s. That service is itself waiting for a claim that another "+
			"holds. Change them in two steps: give one of them a temporary host and apply, then give each its final hosts and apply "+
			"again.", e.Scope, s.FormatJob(), e)
	}
	return New("Host already in use", "hosts", "In pool %q of %s, %s. Choose another host, or share this one: services "+
		"with the same tls can each have a path_prefix of it. If this run releases the host, apply again.", e.Scope, s.FormatJob(), e)
}

// WarnTrafficShifts returns warnings about requests that a change takes from other services, or releases to a service
// with less access control.
func WarnTrafficShifts(shifts []ingress.TrafficShift) (diags diag.Diagnostics) {
	var taken, exposed []string
	for _, shift := range shifts {
		switch {
		case !shift.IsOutgoing:
			taken = append(taken, FormatTrafficShift(shift))
		case len(shift.ListLostAccessControls()) > 0:
			exposed = append(exposed, FormatTrafficShift(shift))
		}
	}
	if len(taken) > 0 {
		diags.Append(New("Change takes requests from another service", "hosts", "The most specific claim on a host wins, so these "+
			"requests move:\n\n%s\n\nIf that is not intended, choose other hosts or another path_prefix.", joinLines(taken)).AsWarning())
	}
	if len(exposed) > 0 {
		diags.Append(New("Requests shift to a service with less access control", "", "Requests that a service releases go to the next "+
			"most specific claim. These requests move:\n\n%s\n\nIf that service must not receive them, add access control to it or "+
			"remove it first.", joinLines(exposed)).AsWarning())
	}
	return diags
}

// FormatTrafficShift returns one indented line with the host and path that shift, and the source and target services.
func FormatTrafficShift(shift ingress.TrafficShift) string {
	line := fmt.Sprintf("  %s%s of pool %q, from service %q to ",
		shift.Host, strings.TrimSuffix(shift.PathPrefix, "/"), shift.Pool, shift.From.Name)
	switch lost := shift.ListLostAccessControls(); {
	case shift.To.Name == "":
		return line + "none"
	case len(lost) > 0:
		return fmt.Sprintf("%s%q, which lacks its %s", line, shift.To.Name, strings.Join(lost, " and "))
	}
	return line + strconv.Quote(shift.To.Name)
}
