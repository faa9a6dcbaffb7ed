// Package route reads and edits the components of a service in a managed or unmanaged group whose Traefik is configured
// by text: a static port, an entrypoint, a router and a sidecar upstream. It does no I/O.
package route

import (
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A Service holds the values read from the [Components] of one service. The fields of a missing component are zero.
type Service struct {
	Name, Group, InstanceID string
	Listener
	Route
	// EntryPoint and ConsulService are read-only.
	EntryPoint, ConsulService string
}

// IsComplete reports whether no component is missing.
func (s Service) IsComplete() bool {
	return s.Port != 0 && s.EntryPoint != "" && s.Protocol != "" && s.Destination.Name != ""
}

// A Listener is a static port and its entrypoint settings, which Traefik reads only at startup.
type Listener struct {
	Port           int
	HostNetwork    string        // empty for DefaultHostNetwork
	ReadTimeout    time.Duration // for HTTP only
	TrustedCIDRs   []string      // may send the PROXY protocol
	ForwardedCIDRs []string      // may send X-Forwarded-* headers
}

// A Route defines the destination of a listener's traffic, and the allowed clients.
type Route struct {
	Protocol     traefik.Protocol
	Destination  jobspec.Destination
	UpstreamPort int
	AllowedCIDRs []string
}

// A Key identifies a service, even one with missing components. Only Name is required. Reservations store it.
type Key struct {
	Name         string `json:"name"`
	InstanceID   string `json:"mark,omitempty"`
	Group        string `json:"group,omitempty"`
	UpstreamPort int    `json:"upstream_port,omitempty"`
	// Pool is the pool in which the service was last seen, if any.
	Pool string `json:"-"`
}
