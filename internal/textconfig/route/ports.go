package route

import (
	"fmt"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

const (
	// traefikDefaultPort is bound by Traefik's ping, API or metrics endpoint if it has no explicit entrypoint.
	traefikDefaultPort = 8080
	// FirstUnprivilegedPort is the lowest port that Envoy, which does not run as root, can bind.
	FirstUnprivilegedPort = 1024
	// firstFallbackPort is above both Nomad's dynamic port range and Linux's ephemeral port range.
	firstFallbackPort = 61000
)

// portList holds the ports in use inside a group's network namespace.
type portList []int

// listOtherPorts returns the ports in use inside the group, excluding those of this service.
func (c Components) listOtherPorts() portList {
	l := portList(slices.DeleteFunc(editor.ListListenPorts(c.Process), func(port int) bool { return port == c.route.Port }))
	for _, p := range jobspec.ListPorts(c.Group) {
		if p != c.Port {
			l = append(l, jobspec.GetTargetPort(p))
		}
	}
	for _, s := range c.Group.Services {
		for _, u := range jobspec.ListUpstreams(s) {
			if u != c.upstream {
				l = append(l, u.LocalBindPort)
			}
		}
	}
	return l
}

// chooseFreePort returns preferred if it is valid and free, and otherwise the first free port from firstFallbackPort.
func (l portList) chooseFreePort(preferred int) int {
	l = append(slices.Clip(l), traefikDefaultPort, pool.TransparentPort)
	if preferred > 0 && preferred <= group.MaxPort && !group.ReservedRange.Contains(preferred) && !slices.Contains(l, preferred) {
		return preferred
	}
	port := firstFallbackPort
	for slices.Contains(l, port) {
		port++
	}
	return port
}

// chooseInnerPorts returns the listen ports of the entrypoint and upstream of desired in the group's network namespace.
func (c Components) chooseInnerPorts(desired Service) (entryPoint, upstream int, err error) {
	usedPorts := c.listOtherPorts()
	reserved := group.ReservedRange.Contains(desired.UpstreamPort) && desired.UpstreamPort != jobspec.Deref(c.upstream).LocalBindPort
	if reserved || desired.UpstreamPort != 0 && slices.Contains(usedPorts, desired.UpstreamPort) {
		portClaim := claim.Claim{Kind: claim.UpstreamPort, Port: desired.UpstreamPort, Scope: *c.Group.Name}
		return 0, 0, &claim.ConflictError{Claim: portClaim, Holder: fmt.Sprintf("something else in group %q", portClaim.Scope)}
	}
	usedPorts = append(usedPorts, desired.UpstreamPort)

	switch {
	case c.Port != nil && c.Port.Value == desired.Port && !slices.Contains(usedPorts, jobspec.GetTargetPort(c.Port)):
		entryPoint = jobspec.GetTargetPort(c.Port)
	case c.Port == nil && c.route.Port != 0 && !slices.Contains(usedPorts, c.route.Port):
		entryPoint = c.route.Port
	case desired.Port < FirstUnprivilegedPort && !detect.CanBindPrivilegedPorts(c.Task):
		entryPoint = usedPorts.chooseFreePort(0)
	default:
		entryPoint = usedPorts.chooseFreePort(desired.Port)
	}
	switch usedPorts = append(usedPorts, entryPoint); {
	case desired.UpstreamPort != 0:
		return entryPoint, desired.UpstreamPort, nil
	case desired.Port+1 < FirstUnprivilegedPort:
		return entryPoint, usedPorts.chooseFreePort(0), nil
	}
	return entryPoint, usedPorts.chooseFreePort(desired.Port + 1), nil
}
