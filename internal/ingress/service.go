package ingress

import (
	"reflect"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A Service is a listener and the route from it to a destination.
//
// In a service read from a job, a missing component leaves a zero field: Port, EntryPoint, Protocol for the router, or
// Destination for the upstream. In a desired service, a zero Port, UpstreamPort or Group is assigned automatically.
type Service struct {
	Name string
	// Pool is empty for a service with a dedicated Traefik. In a pool, Group is the pool's group, and Listener has only
	// a port.
	Pool  string
	Group string
	Listener
	Route
	// Web holds the settings that require a pool. If it has hosts, Port is the pool's shared port and is read-only.
	Web traefik.Web
	// Backend holds the settings that require a direct pool.
	Backend traefik.Backend

	// InstanceID is assigned at creation and is immutable. It is empty for an unmanaged service.
	InstanceID string

	// The remaining fields are read-only.
	EntryPoint    string
	ConsulService string
	// StreamTimeout is the pool's read timeout, which limits how long a gRPC client can send. Traefik has no per-route
	// override.
	StreamTimeout time.Duration
	// PublicPort is the load balancer port that forwards to Port, if the pool configures one.
	PublicPort int
	// Staged is true if the service is held in a reservation between two groups, and serves no traffic.
	Staged bool
	// Moving is true if the service's old route still exists in its previous pool or group.
	Moving bool
	// NeedsMigration is copied from the service's [Pool].
	NeedsMigration bool
}

func (s Service) newPortClaim() claim.Claim {
	if s.Protocol == traefik.UDP {
		return claim.Claim{Kind: claim.UDPPort, Port: s.Port, Scope: "pool " + s.Pool}
	}
	return claim.Claim{Kind: claim.Port, Port: s.Port, Scope: s.HostNetwork}
}

// listJobClaims returns the claims of s that must be unique within the job.
func (s Service) listJobClaims() []claim.Claim {
	claims := []claim.Claim{{Kind: claim.Name, Name: s.Name}}
	if s.Port != 0 && !s.hasHosts() {
		claims = append(claims, s.newPortClaim())
	}
	return append(claims, s.PoolRoute().Claims(s.Pool)...)
}

// Claims returns the claims of s. The port claim of a pooled service is scoped to its pool, which reserves the port on
// the nodes.
func (s Service) Claims() []claim.Claim {
	claims := s.listJobClaims()
	for i, c := range claims {
		if c.Kind == claim.Port && s.Pool != "" {
			claims[i].Scope = "pool " + s.Pool
		}
	}
	return claims
}

type (
	// Listener is a service's static port.
	Listener = route.Listener
	// Route specifies the allowed clients, the protocol and the destination of a service.
	Route = route.Route
	// Key identifies a service in a job.
	Key = route.Key
)

// IsComplete reports whether s has all its components and is not staged.
func (s Service) IsComplete() bool {
	return !s.Staged && s.Port != 0 && s.EntryPoint != "" && s.Protocol != "" &&
		(s.Destination.Name != "" || s.Backend.ReplacesDestination() || s.Web.IsRedirect())
}

// Equal reports whether s and other are equal after normalization, ignoring read-only fields other than Staged.
func (s Service) Equal(other Service) bool {
	for _, service := range []*Service{&s, &other} {
		service.EntryPoint, service.ConsulService, service.StreamTimeout, service.PublicPort, service.Moving = "", "", 0, 0, false
		service.NeedsMigration = false
		if service.Web = service.Web.Normalize(); service.hasHosts() {
			service.Port = 0
		}
		service.HostNetwork = jobspec.NormalizeHostNetwork(service.HostNetwork)
		service.TrustedCIDRs, service.AllowedCIDRs = sets.Sorted(service.TrustedCIDRs), sets.Sorted(service.AllowedCIDRs)
		service.ForwardedCIDRs = sets.Sorted(service.ForwardedCIDRs)
		service.Backend = service.Backend.Normalize()
	}
	return reflect.DeepEqual(s, other)
}

// Key returns the key of s, which must have been read from a job.
func (s Service) Key() Key {
	return Key{Name: s.Name, InstanceID: s.InstanceID, Group: s.Group, UpstreamPort: s.UpstreamPort, Pool: s.Pool}
}
