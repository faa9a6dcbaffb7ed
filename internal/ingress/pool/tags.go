package pool

import (
	"fmt"
	"maps"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// NeedsDirectError reports that a sidecar pool sets an ingress_pool attribute that only direct pools support.
type NeedsDirectError struct{ Attribute string }

func (e *NeedsDirectError) Error() string { return e.Attribute + " needs a direct pool" }

// checkKind rejects attributes that require a direct pool if s is a sidecar pool.
func (s Spec) checkKind() error {
	for _, directOnly := range []struct {
		attribute string
		isSet     bool
	}{
		{"consul_tags", s.ConsulTags != nil},
		{"nomad_tags", s.NomadTags != nil},
		{"entrypoints", len(s.EntryPoints) > 0},
		{"udp_ports", len(s.UDPPorts) > 0},
		{"bind_address", s.BindAddress != ""},
	} {
		if directOnly.isSet && !s.Direct {
			return &NeedsDirectError{directOnly.attribute}
		}
	}
	if len(s.Static.EntryPoints) > 0 && !s.Direct {
		return &StaticConfigError{s.Static.EntryPoints[0].Name, "needs a direct pool", "Set direct = true, or remove entryPoints."}
	}
	return nil
}

// EntryPointError reports that a name in a pool's entrypoints refers to an unreserved or already named port.
type EntryPointError struct {
	Name string
	Port int
	// Other is the existing name of the port, or "" if the port is not reserved.
	Other string
}

func (e *EntryPointError) Error() string {
	if e.Other != "" {
		return fmt.Sprintf("%s and %s are both port %d, and Traefik allows one entrypoint per port", e.Other, e.Name, e.Port)
	}
	return fmt.Sprintf("%s is port %d, which is not the pool's http_port, its https_port or one of its ports", e.Name, e.Port)
}

func (s Spec) checkEntryPoints() error {
	names := map[int]string{}
	for _, name := range slices.Sorted(maps.Keys(s.EntryPoints)) {
		port := s.EntryPoints[name]
		if names[port] != "" || port != s.HTTPPort && port != s.HTTPSPort && !slices.Contains(s.Ports, port) {
			return &EntryPointError{Name: name, Port: port, Other: names[port]}
		}
		names[port] = name
	}
	return nil
}

// TagsPortError reports that a service requests a port that is a named entrypoint for tagged apps.
type TagsPortError struct {
	Pool, EntryPoint string
	Port             int
}

func (e *TagsPortError) Error() string {
	return fmt.Sprintf("port %d of pool %q is the entrypoint %s, which belongs to tagged apps", e.Port, e.Pool, e.EntryPoint)
}

// mapEntryPointNames maps the renderer's name of each entrypoint to the name configured in the spec.
func (p Pool) mapEntryPointNames() map[string]string {
	names := map[string]string{}
	for _, l := range p.Listeners() {
		if name := p.findEntryPointName(l.Port, false); name != "" {
			names[l.label] = name
		}
		if name := p.findEntryPointName(l.Port, true); name != "" {
			names[traefik.UDPEntryPoint(l.Port)] = name
		}
	}
	return names
}
