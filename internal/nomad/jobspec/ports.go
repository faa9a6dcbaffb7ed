package jobspec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// DefaultHostNetwork is the host network that Nomad uses for a port without host_network.
const DefaultHostNetwork = "default"

// NormalizeHostNetwork returns name, or [DefaultHostNetwork] if name is empty.
func NormalizeHostNetwork(name string) string { return cmp.Or(name, DefaultHostNetwork) }

// ListPorts returns pointers to the ports of g. Within each network, static ports precede dynamic ones.
func ListPorts(g *api.TaskGroup) (ports []*api.Port) {
	for _, network := range g.Networks {
		for _, list := range [][]api.Port{network.ReservedPorts, network.DynamicPorts} {
			for i := range list {
				ports = append(ports, &list[i])
			}
		}
	}
	return ports
}

// ListStaticPorts returns the ports of g that have a fixed number.
func ListStaticPorts(g *api.TaskGroup) []*api.Port {
	return slices.DeleteFunc(ListPorts(g), func(p *api.Port) bool { return p.Value == 0 })
}

// HasNetworkNamespace reports whether g runs in its own network namespace, in bridge or CNI mode.
func HasNetworkNamespace(g *api.TaskGroup) bool {
	return len(g.Networks) == 1 && (g.Networks[0].Mode == "bridge" || strings.HasPrefix(g.Networks[0].Mode, "cni/"))
}

// FindStaticPort returns the static port of g with the given label, or nil.
func FindStaticPort(g *api.TaskGroup, label string) *api.Port {
	return FindFirst(ListStaticPorts(g), func(p *api.Port) bool { return p.Label == label })
}

// RemovePort removes the static or dynamic port with the given label from g.
func RemovePort(g *api.TaskGroup, label string) {
	hasLabel := func(p api.Port) bool { return p.Label == label }
	for _, network := range g.Networks {
		network.ReservedPorts = slices.DeleteFunc(network.ReservedPorts, hasLabel)
		network.DynamicPorts = slices.DeleteFunc(network.DynamicPorts, hasLabel)
	}
}

// GetTargetPort returns the port inside the group to which p maps: p.To if it is positive, otherwise p.Value.
func GetTargetPort(p *api.Port) int {
	if p.To > 0 {
		return p.To
	}
	return p.Value
}
