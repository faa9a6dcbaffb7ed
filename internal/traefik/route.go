package traefik

import (
	"cmp"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// A Route is a service of a pool. It listens either on a dedicated port, or on the shared ports by host. The pool state stores
// it as JSON.
type Route struct {
	Name       string `json:"name"`
	InstanceID string `json:"mark,omitempty"`
	// Port is an element of [Pool.Ports], or 0 if the route has Hosts.
	Port int `json:"port,omitempty"`
	// UpstreamPort is the sidecar's listening port on 127.0.0.1. It is set only for rendering.
	UpstreamPort int                 `json:"-"`
	Destination  jobspec.Destination `json:"destination"`
	// Backend configures how a direct pool discovers and reaches the instances.
	Backend  Backend  `json:"backend,omitzero"`
	Protocol Protocol `json:"protocol"`
	// AllowedCIDRs is the allow list of client addresses. Empty allows all.
	AllowedCIDRs []string `json:"allowed_cidrs,omitempty"`
	Web          `json:"web,omitzero"`
}

// EntryPoint returns the name of the entrypoint that serves r.
func (r Route) EntryPoint() string {
	switch {
	case r.IsUDP():
		return UDPEntryPoint(r.Port)
	case len(r.Hosts) == 0:
		return EntryPoint(r.Port)
	case r.TLS == NoTLS:
		return HTTPEntryPoint
	}
	return HTTPSEntryPoint
}

// Normalize returns r in the normal form that comparisons and rendering use. Its PathPrefix is never empty.
func (r Route) Normalize() Route {
	r.Web = r.Web.Normalize()
	r.AllowedCIDRs = sets.Sorted(r.AllowedCIDRs)
	r.PathPrefix = cmp.Or(r.PathPrefix, "/")
	r.Backend = r.Backend.Normalize()
	return r
}

// IsTCP reports whether Traefik routes connections instead of requests. Such a route cannot share a host by path.
func (r Route) IsTCP() bool { return r.Protocol == TCP || r.TLS == Passthrough }

// hasProtectedPrefix reports whether r has access control and a prefix other than "/".
func (r Route) hasProtectedPrefix() bool { return r.HasAccessControl() && r.PathPrefix != "/" }

// serviceName returns the name of the Traefik service that the route's routers reference.
func (r Route) serviceName() string {
	if r.IsRedirect() {
		return noopService
	}
	return r.Name
}

// AnyHost matches every host name, and also a request or connection without one.
const AnyHost = "*"

func isWildcard(host string) bool { return strings.HasPrefix(host, "*.") }

// IsWildcardOrAny reports whether host matches more than one name.
func IsWildcardOrAny(host string) bool { return getHostRank(host) != exactRank }

// listCoveringWildcards returns the wildcards that cover host, most specific first. host may itself be a wildcard.
func listCoveringWildcards(host string) []string {
	switch getHostRank(host) {
	case anyHostRank:
		return nil
	case wildcardRank:
		return []string{AnyHost}
	default:
		_, domain, _ := strings.Cut(host, ".")
		return []string{"*." + domain, AnyHost}
	}
}
