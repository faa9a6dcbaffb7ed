package pool

import (
	"fmt"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// NoUDPPortError reports that a UDP service requests a port that is not one of its pool's udp_ports.
type NoUDPPortError struct {
	Pool string
	Port int
}

func (e *NoUDPPortError) Error() string {
	return fmt.Sprintf("pool %q has no UDP port %d for a service", e.Pool, e.Port)
}

// listUDPPorts returns the sorted ports of udp_ports and of the UDP entrypoints of static_config.
func (s Spec) listUDPPorts() []int {
	return sets.Sorted(slices.Concat(s.UDPPorts, s.listDeclaredPorts(true)))
}

// checkUDPPort returns an error unless the UDP service s, which must not be in the pool yet, can have its port.
func (p Pool) checkUDPPort(s traefik.Route) error {
	holder, isInUse := p.findService(func(other traefik.Route) bool { return other.IsUDP() && other.Port == s.Port })
	switch name := p.findEntryPointName(s.Port, true); {
	case name != "":
		return &TagsPortError{Pool: p.Name, Port: s.Port, EntryPoint: name}
	case !slices.Contains(p.UDPPorts, s.Port):
		return &NoUDPPortError{Pool: p.Name, Port: s.Port}
	case isInUse:
		return &PortInUseError{Pool: p.Name, Port: s.Port, Service: holder.Name}
	}
	return nil
}

// hasPortFor reports whether the pool has the port that service s listens on.
func (p Pool) hasPortFor(s traefik.Route) bool {
	if s.IsUDP() {
		return slices.Contains(p.UDPPorts, s.Port) && p.findEntryPointName(s.Port, true) == ""
	}
	return p.PublicPort(s) != 0 && (s.Port == 0 || slices.Contains(p.ServicePorts(), s.Port))
}
