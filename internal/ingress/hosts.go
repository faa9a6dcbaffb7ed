package ingress

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// hasHosts reports whether s is routed by host name. Such a service shares its pool's port and does not claim it.
func (s Service) hasHosts() bool { return len(s.Web.Hosts) > 0 }

// PoolRoute converts s to a pool's Traefik route, without ports.
func (s Service) PoolRoute() traefik.Route {
	return traefik.Route{
		Name: s.Name, Destination: s.Destination, Backend: s.Backend, Protocol: s.Protocol, AllowedCIDRs: s.AllowedCIDRs, Web: s.Web,
	}
}

// URL returns the URL of the first non-wildcard host of s, which must have been read from a job. It returns "" if there
// is no such host or the protocol is TCP.
func (s Service) URL() string {
	i := slices.IndexFunc(s.Web.Hosts, func(host string) bool { return !strings.HasPrefix(host, "*") })
	if i < 0 || s.Protocol == traefik.TCP {
		return ""
	}
	scheme, defaultPort, host := "https://", 443, s.Web.Hosts[i]
	if s.Web.TLS == traefik.NoTLS {
		scheme, defaultPort = "http://", 80
	}
	if port := cmp.Or(s.PublicPort, s.Port); port != defaultPort {
		host = net.JoinHostPort(host, strconv.Itoa(port))
	}
	return scheme + host + s.Web.PathPrefix
}

// listRelatedServices returns the services of the pool poolName, except the one called name, that may share requests with hosts.
// In a large pool those are usually few.
func listRelatedServices(job *jobspec.Job, poolName, name string, hosts []string) (related []Service) {
	hasWildcard := slices.ContainsFunc(hosts, traefik.IsWildcardOrAny)
	mayOverlap := func(host string) bool {
		return hasWildcard || traefik.IsWildcardOrAny(host) || slices.Contains(hosts, host)
	}
	p := readPool(job, findPoolGroup(job, poolName))
	for i := range p.Services {
		if s := &p.Services[i]; s.Name != name && slices.ContainsFunc(s.Hosts, mayOverlap) {
			related = append(related, p.convertService(*s))
		}
	}
	return related
}

// listPoolRoutes returns the routes of the services whose pool is poolName.
func listPoolRoutes(poolName string, services ...Service) (routes []traefik.Route) {
	for _, s := range services {
		if s.Pool == poolName {
			routes = append(routes, s.PoolRoute())
		}
	}
	return routes
}

// checkHosts returns a conflict if a service other than current claims a host of desired.
func checkHosts(job *jobspec.Job, current, desired Service) error {
	if !desired.hasHosts() {
		return nil
	}
	others := listPoolRoutes(desired.Pool, listRelatedServices(job, desired.Pool, current.Name, desired.Web.Normalize().Hosts)...)
	return traefik.CheckClaims(desired.Pool, desired.PoolRoute(), others)
}

// A TrafficShift is a set of requests that a change moves from one service of a pool to another.
type TrafficShift struct {
	traefik.TrafficShift
	Pool string
	// IsOutgoing is true if the requests leave the edited service. Otherwise the edited service receives them, or makes
	// their previous service unreachable for them.
	IsOutgoing bool
	// WeakensAccessControl is true if outgoing requests still reach the same backend, with less access control.
	WeakensAccessControl bool
}

// ListTrafficShifts returns the traffic shifts caused by destroying p.
func (p Predecessor) ListTrafficShifts(job *jobspec.Job) []TrafficShift {
	current, _ := p.findService(job) // A missing service is zero, and shifts no traffic.
	return listTrafficShifts(job, current, Service{})
}

// listTrafficShifts returns the traffic shifts caused by replacing current, a service of job, with updated. Either may
// be zero.
func listTrafficShifts(job *jobspec.Job, current, updated Service) (shifts []TrafficShift) {
	var pools []string
	for _, s := range []Service{current, updated} {
		if s.hasHosts() {
			pools = append(pools, s.Pool)
		}
	}
	previous := current
	previous.Name = cmp.Or(updated.Name, current.Name) // A rename shifts no traffic.
	for _, name := range slices.Compact(pools) {
		others := listRelatedServices(job, name, current.Name, slices.Concat(current.Web.Hosts, updated.Web.Hosts))
		before := listPoolRoutes(name, slices.Concat(others, []Service{previous})...)
		after := listPoolRoutes(name, append(others, updated)...)
		for _, shift := range traefik.ListTrafficShifts(before, after) {
			isOutgoing := shift.From.Name == previous.Name
			sameBackend := slices.ContainsFunc(others, func(s Service) bool {
				return s.Name == shift.To.Name && s.mayShareDestination(current) && !s.Web.IsRedirect() && !current.Web.IsRedirect()
			})
			weakens := isOutgoing && sameBackend && len(shift.ListLostAccessControls()) > 0
			shifts = append(shifts, TrafficShift{TrafficShift: shift, Pool: name, IsOutgoing: isOutgoing, WeakensAccessControl: weakens})
		}
	}
	return shifts
}

// mayShareDestination ignores a Nomad namespace that only one of the services names, since that may be the job's.
func (s Service) mayShareDestination(other Service) bool {
	usesNomad := s.Backend.Discovery == traefik.NomadRegistry || other.Backend.Discovery == traefik.NomadRegistry
	if usesNomad && (s.Destination.Namespace == "" || other.Destination.Namespace == "") {
		return s.Destination.Name == other.Destination.Name
	}
	return s.Destination == other.Destination
}
