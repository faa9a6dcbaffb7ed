package diagnostics

import (
	"errors"
	"fmt"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// explainPool describes the errors of an ingress_pool resource. It returns nil for other errors and subjects.
func (s Subject) explainPool(err error) *Problem {
	if s.Kind != Pool {
		return nil
	}
	if e, ok := errors.AsType[*ingress.InUseError](err); ok {
		return New("Pool still has services", "", "Destroying pool %q of %s would remove these services: %s. Destroy or move "+
			"them first, or apply force_destroy = true and then destroy.", s.Name, s.FormatJob(), strings.Join(e.Services, ", "))
	}
	if e, ok := errors.AsType[*pool.PortInUseError](err); ok {
		return New("Port is in use", "", "The pool cannot release a port while %s. Keep the port, or first move or destroy "+
			"that service, in an apply of its own.", e)
	}
	if e, ok := errors.AsType[*pool.NeedsDirectError](err); ok {
		return New("Setting needs a direct pool", e.Attribute, "A pool with a sidecar serves only its own services. Set direct = true, "+
			"or remove %s.", e.Attribute)
	}
	if e, ok := errors.AsType[*pool.EntryPointError](err); ok {
		nextStep := "Add it to ports, or name another."
		if e.Other != "" {
			nextStep = "Keep one of the names, and change the tags that use the other."
		}
		return New("Invalid entrypoint", "entrypoints", "In entrypoints, %s. %s", e, nextStep)
	}
	if e, ok := errors.AsType[*pool.DuplicatePortError](err); ok {
		return New("Port already in use", s.portAttribute(e.Port), "The pool has port %d for two purposes. Give each a port of its own.",
			e.Port)
	}
	if e, ok := errors.AsType[*pool.LimitError](err); ok && e.Limit == pool.PortLimit {
		return New("Pool is full", "spare_ports", "A pool has at most %d ports of all kinds. Lower spare_ports, or add "+
			"another pool, which restarts nothing.", e.Max)
	}
	if e, ok := errors.AsType[*ingress.PortRangeError](err); ok {
		return New("No free port", "spare_ports", "In %s, %s. Lower spare_ports, or widen the job's port_range.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*ingress.IdentityError](err); ok {
		return New("Consul service name is taken", "consul_service", "Pool %q would share its intentions, since %s. Set "+
			"consul_service to a name that nothing else has.", s.Name, e)
	}
	switch {
	case errors.Is(err, ingress.ErrPoolExists):
		return New("Pool already exists", "name", "There is already a pool %q in %s. Choose another name, or import it:\n\n%s",
			s.Name, s.FormatJob(), s.FormatImportBlock())
	case errors.Is(err, ingress.ErrReplaced):
		return New("Pool was replaced", "name", "Pool %q of %s is not the instance in this workspace's state, so it was not changed. "+
			"Plan again with refresh enabled.", s.Name, s.FormatJob())
	}
	return nil
}

// describePoolKindMismatch describes a service attribute that requires the other pool kind, direct or sidecar.
func (s Subject) describePoolKindMismatch(e *pool.KindError) *Problem {
	switch {
	case s.Kind == Pool:
		return New("A service needs the current pool kind", "direct", "In %s, %s. Leave direct unchanged, or first change that service or "+
			"move it to another pool, in an apply of its own.", s.FormatJob(), e)
	case e.Direct:
		return New("Setting needs a sidecar", e.Attribute, "Pool %q is direct, and reaches only the services of its own datacenter, "+
			"namespace and partition. Remove %s, or name a pool with a sidecar in pool.", e.Pool, e.Attribute)
	}
	return New("Setting needs a direct pool", e.Attribute, "Pool %q has a sidecar, which discovers the instances in the mesh itself. "+
		"Remove %s, name a direct pool in pool, or set direct = true on this one, which restarts it.", e.Pool, e.Attribute)
}

// explainPoolConstraint describes why a pool rejects a change, usually to one of its services. It returns nil for other
// errors.
func (s Subject) explainPoolConstraint(err error) *Problem {
	attribute := ""
	if s.Kind == Service {
		attribute = "pool"
	}
	if e, ok := errors.AsType[*ingress.NoPoolError](err); ok {
		others := "It has none"
		if len(e.ExistingPools) > 0 {
			others = "Its pools are: " + JoinNames(tfvalue.Distinct(e.ExistingPools))
		}
		return New("Pool not found", attribute, "There is no pool %q in %s. %s. Check the name, or create an ingress_pool. If this run "+
			"creates it, refer to it as ingress_pool.%s.name, so that Terraform creates it first.",
			e.Pool, s.FormatJob(), others, toResourceLabel(e.Pool))
	}
	if e, ok := errors.AsType[*ingress.BrokenPoolError](err); ok {
		return New("Pool was edited by hand", attribute, "Pool %q of %s cannot accept the change: %s. Apply the workspace that "+
			"has its ingress_pool, which repairs it, and then apply again.", e.Pool, s.FormatJob(), e.Cause)
	}
	if e, ok := errors.AsType[*pool.LimitError](err); ok {
		nextStep := "Add another pool, which restarts nothing, and set pool to its name."
		if e.Limit == pool.SparePortLimit {
			nextStep += " Or raise this one's spare_ports, which restarts it."
		}
		return New("Pool is full", attribute, "In %s, %s. %s", s.FormatJob(), e, nextStep)
	}
	if e, ok := errors.AsType[*pool.KindError](err); ok {
		return s.describePoolKindMismatch(e)
	}
	if e, ok := errors.AsType[*pool.TagsPortError](err); ok {
		return New("Port belongs to tags", "port", "In %s, %s. Choose another port, or remove the entrypoint %s from the pool, "+
			"which restarts it.", s.FormatJob(), e, e.EntryPoint)
	}
	if e, ok := errors.AsType[*pool.NoPortError](err); ok {
		return New("Pool lacks the port", "port", "In %s, %s. Leave port unset to get a spare port, or add %d to the pool's "+
			"ports, which restarts it.", s.FormatJob(), e, e.Port)
	}
	if e, ok := errors.AsType[*pool.NoSharedPortError](err); ok {
		return New("Pool lacks the port", attribute, "In %s, %s, on which the service's hosts would be served. Set %s on "+
			"the pool, which restarts it, or choose another tls or another pool.", s.FormatJob(), e, e.Attribute)
	}
	if e, ok := errors.AsType[*ingress.DefaultStoreError](err); ok {
		if s.Kind == Certificate {
			attribute = "default"
		}
		return New("Two default certificates", attribute, "In %s, %s. Keep one: remove default from the certificate, or "+
			"tls.stores.default from dynamic_config, and apply that first.", s.FormatJob(), e)
	}
	if e, ok := errors.AsType[*ingress.PortMoveError](err); ok {
		return explainPortMove(e)
	}
	return nil
}

func explainPortMove(e *ingress.PortMoveError) *Problem {
	steps := []string{"Give the service another port, where it is now."}
	if e.From != "" {
		steps = append(steps, fmt.Sprintf("Take %d out of the ports of pool %q.", e.Port, e.From))
	}
	if e.To != "" {
		steps = append(steps, fmt.Sprintf("Add %d to the ports of pool %q.", e.Port, e.To))
	}
	steps = append(steps, fmt.Sprintf("Move the service, with port = %d.", e.Port))
	for i, step := range steps {
		steps[i] = fmt.Sprintf("  %d. %s", i+1, step)
	}
	return New("Port cannot move with the service", "port", "A pool holds its ports even while no service does, so port %d cannot be "+
		"transferred in one step. Give the service another port as it moves, or leave port unset. To keep the number, apply after each "+
		"of these steps. The port serves no traffic from the first step to the last.\n\n%s", e.Port, strings.Join(steps, "\n"))
}

// DescribePoolDrift explains why a refresh makes the next plan update a pool whose configuration is unchanged.
func (s Subject) DescribePoolDrift(current ingress.Pool) *Problem {
	driftedPart, nextStep := "its routes, its checks or its upstreams", "The next apply reverts that, with no restart."
	switch {
	case current.Unreadable != nil:
		return s.describeUnreadablePool(current.Unreadable)
	case current.Drift.StaticSpec:
		driftedPart, nextStep = "its ports or its tasks", "The next apply reverts that, and restarts the pool."
	}
	return New("Pool was edited by hand", "", "In pool %q of %s, an edit outside Terraform has changed %s. %s",
		s.Name, s.FormatJob(), driftedPart, nextStep)
}
