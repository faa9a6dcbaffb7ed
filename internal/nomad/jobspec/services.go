package jobspec

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// The values of a service block's provider. Nomad defaults it to ConsulProvider.
const (
	ConsulProvider = "consul"
	NomadProvider  = "nomad"
)

// ListServices returns the service blocks of g and of its tasks.
func ListServices(g *api.TaskGroup) []*api.Service {
	services := slices.Clone(g.Services)
	for _, task := range g.Tasks {
		services = append(services, task.Services...)
	}
	return services
}

// HasSidecar reports whether a Consul service has a Connect sidecar.
func HasSidecar(s *api.Service) bool { return s.Connect != nil && s.Connect.SidecarService != nil }

// ListUpstreams returns the sidecar upstreams of s, which may be nil.
func ListUpstreams(s *api.Service) []*api.ConsulUpstream {
	if s == nil || !HasSidecar(s) || s.Connect.SidecarService.Proxy == nil {
		return nil
	}
	return s.Connect.SidecarService.Proxy.Upstreams
}

// A Destination identifies a service in the mesh. It is serialized in the pool state.
type Destination struct {
	Name       string `json:"name"`
	Datacenter string `json:"datacenter,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Partition  string `json:"partition,omitempty"`
	Peer       string `json:"peer,omitempty"`
}

// GetDestination returns the destination of the upstream u.
func GetDestination(u *api.ConsulUpstream) Destination {
	return Destination{u.DestinationName, u.Datacenter, u.DestinationNamespace, u.DestinationPartition, u.DestinationPeer}
}

// SetDestination sets the destination fields of the upstream u to d.
func SetDestination(u *api.ConsulUpstream, d Destination) {
	u.DestinationName = d.Name
	u.Datacenter = d.Datacenter
	u.DestinationNamespace = d.Namespace
	u.DestinationPartition = d.Partition
	u.DestinationPeer = d.Peer
}

// NewUpstream returns an upstream to d that listens on 127.0.0.1:port.
func NewUpstream(d Destination, port int) *api.ConsulUpstream {
	// Consul defaults DestinationType. If it is omitted, Nomad detects a difference at every sync and re-registers the
	// sidecar, which delays each new group on the node. On IPv6, Consul binds an upstream without LocalBindAddress to
	// ::1, which no route targets.
	u := &api.ConsulUpstream{DestinationType: "service", LocalBindAddress: "127.0.0.1", LocalBindPort: port}
	SetDestination(u, d)
	return u
}
