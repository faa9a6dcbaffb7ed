package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Traefik holds a group and a snapshot of its Traefik configuration.
type Traefik struct {
	Group   *api.TaskGroup
	Task    *api.Task
	Process editor.Process
	Routes  []editor.Route
}

// Read parses the configuration of a group's Traefik. It fails with a [group.Error].
func Read(g *api.TaskGroup) (Traefik, error) {
	t := Traefik{Group: g, Task: group.FindTraefikTask(g)}
	if t.Task == nil {
		return t, t.WrapError(errors.New("none of its tasks runs Traefik"))
	}
	t.Process = detect.LoadProcess(g, t.Task)
	var err error
	t.Routes, err = editor.ListRoutes(t.Process)
	return t, t.WrapError(err)
}

// WrapError wraps err in a [group.Error] for the group. It returns nil if err is nil.
func (t Traefik) WrapError(err error) error {
	if err == nil {
		return nil
	}
	return &group.Error{Group: *t.Group.Name, Cause: err}
}

// Cause returns err without the [group.Error] wrapper that this package adds.
func Cause(err error) error { return cmp.Or(errors.Unwrap(err), err) }

func (t Traefik) findRoute(match func(editor.Route) bool) editor.Route {
	if i := slices.IndexFunc(t.Routes, match); i >= 0 {
		return t.Routes[i]
	}
	return editor.Route{}
}

// Components are the parts of a group that implement one service. The pointers refer into the group, and are nil for
// missing components.
type Components struct {
	Traefik
	Name          string
	route         editor.Route
	Port          *api.Port
	consulService *api.Service
	upstream      *api.ConsulUpstream
}

// FindComponents parses g and returns the components of the service identified by key.
func FindComponents(g *api.TaskGroup, key Key) (Components, error) {
	t, err := Read(g)
	return t.FindComponents(key), err
}

// FindComponents follows the port references between components, and matches by name only where a reference is missing.
func (t Traefik) FindComponents(key Key) Components {
	c := Components{Traefik: t, Name: key.Name}
	c.consulService = jobspec.FindFirst(t.Group.Services, func(s *api.Service) bool { return s.Meta[jobspec.MetaService] == key.Name })
	c.route = t.findRoute(func(r editor.Route) bool { return r.EntryPoint == key.Name })
	c.Port = jobspec.FindStaticPort(t.Group, key.Name)

	if c.route.EntryPoint == "" && c.Port != nil {
		c.route = t.findRoute(func(r editor.Route) bool { return r.Port == jobspec.GetTargetPort(c.Port) })
	}
	if c.Port == nil || !c.IsManaged() && c.route.Port != 0 && c.route.Port != jobspec.GetTargetPort(c.Port) {
		targetsEntryPoint := func(p *api.Port) bool { return jobspec.GetTargetPort(p) == c.route.Port }
		c.Port = cmp.Or(jobspec.FindFirst(jobspec.ListStaticPorts(t.Group), targetsEntryPoint), c.Port)
	}

	bindPort := cmp.Or(c.route.UpstreamPort, key.UpstreamPort)
	hasBindPort := func(u *api.ConsulUpstream) bool { return bindPort != 0 && u.LocalBindPort == bindPort }
	if c.consulService == nil && (c.route.EntryPoint != "" || c.Port != nil) {
		c.consulService = jobspec.FindFirst(t.Group.Services, func(s *api.Service) bool {
			return slices.ContainsFunc(jobspec.ListUpstreams(s), hasBindPort)
		})
	}
	if c.consulService == nil {
		c.consulService = jobspec.FindFirst(t.Group.Services, func(s *api.Service) bool {
			return s.Name == group.ConsulName(key.Name) && jobspec.HasSidecar(s)
		})
	}
	c.upstream = jobspec.FindFirst(jobspec.ListUpstreams(c.consulService), hasBindPort)
	if upstreams := jobspec.ListUpstreams(c.consulService); c.upstream == nil && len(upstreams) == 1 && !c.isUpstreamShared(upstreams[0]) {
		c.upstream = upstreams[0]
	}
	if c.IsManaged() {
		c.Name = c.consulService.Meta[jobspec.MetaService]
	}
	return c
}

// IsManaged reports whether the provider created the service.
func (c Components) IsManaged() bool {
	return c.consulService != nil && c.consulService.Meta[jobspec.MetaService] != ""
}

// IsEmpty reports whether no component was found.
func (c Components) IsEmpty() bool {
	return c.route.EntryPoint == "" && c.Port == nil && c.consulService == nil
}

// isUpstreamShared reports whether another unmanaged route forwards to u.
func (c Components) isUpstreamShared(u *api.ConsulUpstream) bool {
	return !c.IsManaged() && editor.IsUpstreamShared(c.Process, c.route.EntryPoint, u.LocalBindPort)
}

// Service returns the service that the components describe.
func (c Components) Service() Service {
	s := Service{
		Name: c.Name, Group: *c.Group.Name,
		Listener: Listener{TrustedCIDRs: c.route.TrustedCIDRs},
		Route:    Route{UpstreamPort: c.route.UpstreamPort, AllowedCIDRs: c.route.AllowedCIDRs},
	}
	if c.Port != nil {
		s.Port = c.Port.Value
		if c.Port.HostNetwork != jobspec.DefaultHostNetwork {
			s.HostNetwork = c.Port.HostNetwork
		}
	}
	if c.route.Port != 0 && (c.Port == nil || c.route.Port == jobspec.GetTargetPort(c.Port)) {
		s.EntryPoint = c.route.EntryPoint
	}
	if c.consulService != nil {
		s.ConsulService = c.consulService.Name
	}
	if c.IsManaged() {
		s.InstanceID = c.consulService.Meta[group.MetaInstanceID]
	}
	if c.upstream != nil {
		s.Destination, s.UpstreamPort = jobspec.GetDestination(c.upstream), c.upstream.LocalBindPort
	}
	if c.route.UpstreamPort != 0 && c.route.UpstreamPort == s.UpstreamPort {
		s.Protocol = c.route.Protocol
	}
	if c.route.Protocol == traefik.HTTP {
		s.ReadTimeout = c.route.ReadTimeout
	}
	c.readSettings(&s)
	return s
}

// DescribeMissing describes the first missing component of an incomplete service.
func (c Components) DescribeMissing() string {
	switch {
	case c.route.EntryPoint == "":
		return "no entrypoint has that name or listens on that port"
	case c.route.IncompleteReason != "":
		return c.route.IncompleteReason
	case c.Port == nil || jobspec.GetTargetPort(c.Port) != c.route.Port:
		return fmt.Sprintf("no static port of the group leads to port %d, where the entrypoint listens", c.route.Port)
	}
	return fmt.Sprintf("no Connect upstream of the group listens on port %d, where the router leads", c.route.UpstreamPort)
}
