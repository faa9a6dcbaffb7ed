// Package pool renders and reads a task group in which many services share one Traefik. It does no I/O.
//
// A pool has two parts. The static spec (ports, tasks and Traefik's static configuration) is in the job, and is fixed for the
// lifetime of an allocation. [Pool.BuildStaticSpec] builds it. The services and their routes are in a Nomad variable, which the
// plugin watches. [Pool.Attach] sets that.
package pool

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// Defaults of a [Spec].
const (
	DefaultSparePorts = 16
	DefaultCPU        = 250
	DefaultMemory     = 256
	// DefaultReadTimeout equals Traefik's default. In a spec, 0 disables the timeout.
	DefaultReadTimeout = time.Minute
)

// A Spec is the user's configuration of a pool. A change to its ports or tasks replaces the pool's allocations.
type Spec struct {
	Name string `json:"name"`
	// Direct is true if Traefik discovers and dials the instances. Otherwise a sidecar does.
	Direct bool `json:"direct,omitempty"`
	// Ports are reserved for services that set a port. SparePorts is the number of extra ports for services that do
	// not.
	Ports      []int `json:"ports,omitempty"`
	SparePorts int   `json:"spare_ports,omitempty"`
	// 0 disables each of these four ports.
	HTTPPort      int `json:"http_port,omitempty"`
	HTTPSPort     int `json:"https_port,omitempty"`
	HealthPort    int `json:"health_port,omitempty"`
	DashboardPort int `json:"dashboard_port,omitempty"`
	// PublicHTTPSPort is the client-facing port that a load balancer maps to HTTPSPort. 0 means HTTPSPort.
	PublicHTTPSPort int `json:"public_https_port,omitempty"`

	// UDPPorts are reserved for UDP services. A number may be one of the TCP ports too.
	UDPPorts []int `json:"udp_ports,omitempty"`
	// BindAddress is an unspecified IP address, or empty for the address that Nomad gives the ports.
	BindAddress string `json:"bind_address,omitempty"`
	// Static is merged over the job's static configuration. Each of its entrypoints reserves its port.
	Static traefik.PoolStatic `json:"static,omitzero"`

	// Constraints apply in addition to the job's constraints.
	Constraints []jobspec.Constraint `json:"constraints,omitempty"`

	traefik.TagSettings `json:"tagged,omitzero"`

	// ACMEThumbprint is the key thumbprint of the ACME account whose HTTP-01 challenges the pool answers.
	ACMEThumbprint string `json:"acme_thumbprint,omitempty"`

	HostNetwork    string        `json:"host_network,omitempty"` // empty for Nomad's default
	TrustedCIDRs   []string      `json:"trusted_cidrs,omitempty"`
	ForwardedCIDRs []string      `json:"forwarded_cidrs,omitempty"`
	ReadTimeout    time.Duration `json:"read_timeout,omitempty"`
	ShutdownDelay  time.Duration `json:"shutdown_delay,omitempty"`
	ConsulService  string        `json:"consul_service"`
	// CPU and Memory are per-task resources.
	CPU    int `json:"cpu"`
	Memory int `json:"memory"`
}

// GroupName returns the default name of a pool's task group, which is used unless the job already has such a group.
func GroupName(pool string) string { return "pool-" + pool }

// ConsulName returns the default name of the Consul service that identifies a pool in the mesh.
func ConsulName(pool string) string { return "ingress-pool-" + pool }

func (s Spec) normalize() Spec {
	s.Ports, s.UDPPorts = sets.Sorted(s.Ports), sets.Sorted(s.UDPPorts)
	s.TrustedCIDRs, s.ForwardedCIDRs = sets.Sorted(s.TrustedCIDRs), sets.Sorted(s.ForwardedCIDRs)
	s.ConsulService = cmp.Or(s.ConsulService, ConsulName(s.Name))
	s.CPU, s.Memory = cmp.Or(s.CPU, DefaultCPU), cmp.Or(s.Memory, DefaultMemory)
	s.TagSettings = s.Normalize()
	if s.HostNetwork == jobspec.DefaultHostNetwork {
		s.HostNetwork = ""
	}
	if len(s.Constraints) == 0 {
		s.Constraints = nil
	}
	return s
}

// Equal reports whether s and other are equal after normalization.
func (s Spec) Equal(other Spec) bool { return reflect.DeepEqual(s.normalize(), other.normalize()) }

// A Pool is the pool state, which is stored partly in the job and partly in a variable. Its exported methods return a modified
// copy and never mutate the receiver. Its JSON is that of formats 2 and 3.
type Pool struct {
	Spec `json:"spec"`
	// InstanceID distinguishes successive creations of a pool with the same name.
	InstanceID string `json:"mark,omitempty"`
	// Spares are the ports reserved for SparePorts. Free ports are ordered by release time, oldest first.
	Spares []int `json:"spares,omitempty"`
	// Services are sorted by name, and Upstreams by port.
	Services  []traefik.Route `json:"services,omitempty"`
	Upstreams []Upstream      `json:"upstreams,omitempty"`
	// Retired maps a local port to the digest of the removed destination that a running sidecar may still forward to.
	Retired map[int]string `json:"retired,omitempty"`
	// Epoch is incremented when Retired is cleared. Clearing is safe only because a new epoch replaces every
	// allocation.
	Epoch int `json:"epoch,omitempty"`
	// DynamicConfig is the version that was last applied.
	DynamicConfig DynamicConfig `json:"dynamic_config,omitzero"`
	// Reservations are stored for package ingress, as JSON by key.
	Reservations map[string]string `json:"-"`
	// Generation increases by one with each write of new routes.
	Generation uint64 `json:"generation"`
	// RenderVersion is the [RenderVersion] that rendered the pool's group. It is 0 in formats 2 and 3.
	RenderVersion int `json:"render_version,omitempty"`
}

// Service returns the service with the given name, and whether it exists.
func (p Pool) Service(name string) (traefik.Route, bool) {
	if i, exists := p.searchService(name); exists {
		return p.Services[i], true
	}
	return traefik.Route{}, false
}

// searchService returns the index that the named service has, or would have, in Services.
func (p Pool) searchService(name string) (index int, exists bool) {
	return slices.BinarySearchFunc(p.Services, name, func(s traefik.Route, name string) int { return cmp.Compare(s.Name, name) })
}

func (p Pool) findService(match func(traefik.Route) bool) (traefik.Route, bool) {
	if i := slices.IndexFunc(p.Services, match); i >= 0 {
		return p.Services[i], true
	}
	return traefik.Route{}, false
}

// ServiceNames returns the sorted names of the services.
func (p Pool) ServiceNames() (names []string) {
	for _, s := range p.Services {
		names = append(names, s.Name)
	}
	return names
}

// Put returns a copy of p in which s replaces the service named previousName. An empty previousName adds s. The caller
// must ensure that the name and hosts of s are unclaimed.
func (p Pool) Put(previousName string, s traefik.Route) (Pool, error) {
	previous, _ := p.Service(previousName)
	p = p.cloneWithoutService(previousName)

	s.AllowedCIDRs = sets.Sorted(s.AllowedCIDRs)
	s.Web = s.Web.Normalize()
	s.Backend = s.Backend.Normalize()
	var err error
	if s.Port, err = p.assignPort(s); err != nil {
		return Pool{}, err
	}
	if err := p.CheckReachable(s); err != nil {
		return Pool{}, err
	}
	index, _ := p.searchService(s.Name)
	p.Services = slices.Insert(p.Services, index, s)
	if previous.Port != s.Port {
		p.releaseSparePort(previous.Port)
	}
	return p.SyncDestinations()
}

// SyncDestinations returns a copy of p with an upstream for each destination that needs one, and no others. It fails if the
// pool's kind does not support a service, or has too many destinations.
func (p Pool) SyncDestinations() (Pool, error) {
	p.Upstreams, p.Retired = slices.Clone(p.Upstreams), maps.Clone(p.Retired)
	if err := p.dataPlane().syncDestinations(&p); err != nil {
		return Pool{}, err
	}
	return p, nil
}

// Remove returns a copy of p without the named service.
func (p Pool) Remove(name string) Pool {
	previous, _ := p.Service(name)
	p = p.cloneWithoutService(name)
	p.releaseSparePort(previous.Port)
	p.retireUnusedUpstreams()
	return p
}

// cloneWithoutService returns a copy of p that omits the named service and shares no collection with p.
func (p Pool) cloneWithoutService(name string) Pool {
	p.Spares, p.Upstreams, p.Retired = slices.Clone(p.Spares), slices.Clone(p.Upstreams), maps.Clone(p.Retired)
	p.Services = append(make([]traefik.Route, 0, len(p.Services)+1), p.Services...)
	if i, exists := p.searchService(name); exists {
		p.Services = slices.Delete(p.Services, i, i+1)
	}
	return p
}

// MayRunOnDifferentNodes reports whether s and other each have a constraint that the other lacks. Only the scheduler
// can determine whether a node satisfies both sets. A pool without such a constraint runs on every node that the other
// runs on.
func (s Spec) MayRunOnDifferentNodes(other Spec) bool {
	hasUniqueConstraint := func(a, b Spec) bool {
		return slices.ContainsFunc(a.Constraints, func(c jobspec.Constraint) bool { return !slices.Contains(b.Constraints, c) })
	}
	return hasUniqueConstraint(s, other) && hasUniqueConstraint(other, s)
}

// hasAllConstraints reports whether g has every constraint of s. Extra constraints are allowed, because Nomad adds
// implicit ones.
func (s Spec) hasAllConstraints(g *api.TaskGroup) bool {
	current := jobspec.FromNomadConstraints(g.Constraints)
	return !slices.ContainsFunc(s.Constraints, func(c jobspec.Constraint) bool { return !slices.Contains(current, c) })
}

// A DynamicConfig is the pool state's description of dynamic_config, whose text is stored only in a Nomad variable. It
// is zero if the pool has no dynamic_config.
type DynamicConfig struct {
	protocol.Variable
	// HasDefaultStore lets a certificate's workspace detect a conflicting default without read access to the variable.
	HasDefaultStore bool `json:"default_store,omitempty"`
	// Summary lets a service's workspace check for access control that it would drop.
	Summary overlap.ConfigSummary `json:"summary,omitzero"`
}

// DynamicConfigPath returns the path of the dynamic_config variable of a pool's group. The group's tasks can read it
// without a policy, unless the job name contains characters that are invalid in a path.
func DynamicConfigPath(job, group string) string {
	return "nomad/jobs/" + jobspec.EncodePathSegment(job) + "/" + group
}
