package pool

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// MaxPorts limits the total number of static ports of a pool. Each port increases the network setup time.
const MaxPorts = 100

// Traefik's listen ports inside the network namespace of a sidecar pool. All are in the reserved range, which upstreams
// cannot use.
const (
	firstInnerPort = 19500
	dashboardPort  = 19902
	httpPort       = 19903
	httpsPort      = 19904
	healthPort     = 19905
)

// A Listener is a static port of a pool.
type Listener struct {
	Port int
	// Attribute is the ingress_pool attribute that configures the port.
	Attribute string

	label     string
	innerPort int
	// isUDPOnly is true if Traefik does not listen on the TCP port with this number. A Nomad port reserves both.
	isUDPOnly bool
}

// Listeners lists every static port of a pool.
func (p Pool) Listeners() []Listener {
	listeners := slices.DeleteFunc([]Listener{
		{p.HTTPPort, "http_port", traefik.HTTPEntryPoint, httpPort, false},
		{p.HTTPSPort, "https_port", traefik.HTTPSEntryPoint, httpsPort, false},
		{p.HealthPort, "health_port", traefik.HealthEntryPoint, healthPort, false},
		{p.DashboardPort, "dashboard_port", traefik.DashboardEntryPoint, dashboardPort, false},
	}, func(l Listener) bool { return l.Port == 0 })
	for i, port := range sets.Sorted(slices.Concat(p.Ports, p.Spares)) {
		attribute := "ports"
		if slices.Contains(p.Spares, port) {
			attribute = "spare_ports"
		}
		listeners = append(listeners, Listener{port, attribute, fmt.Sprint("port_", port), firstInnerPort + i, false})
	}
	addUnlessReserved := func(ports []int, attribute string, isUDP bool) {
		for _, port := range ports {
			if !slices.ContainsFunc(listeners, func(l Listener) bool { return l.Port == port }) {
				listeners = append(listeners, Listener{port, attribute, traefik.EntryPoint(port), 0, isUDP})
			}
		}
	}
	addUnlessReserved(p.listDeclaredPorts(false), "static_config", false)
	addUnlessReserved(p.UDPPorts, "udp_ports", true)
	addUnlessReserved(p.listDeclaredPorts(true), "static_config", true)
	return listeners
}

// listPortLabels returns the labels of the pool's ports, which are the entrypoints that its routes can refer to.
func (p Pool) listPortLabels() (labels []string) {
	for _, l := range p.Listeners() {
		labels = append(labels, l.label)
	}
	return labels
}

// ServicePorts returns the sorted ports that a service can use exclusively: Spares and Ports, except the named
// entrypoints of tagged apps.
func (p Pool) ServicePorts() []int {
	return slices.DeleteFunc(sets.Sorted(slices.Concat(p.Ports, p.Spares)), func(port int) bool {
		return p.findEntryPointName(port, false) != ""
	})
}

// FreePorts returns the [Pool.ServicePorts] that no service uses.
func (p Pool) FreePorts() []int { return slices.DeleteFunc(p.ServicePorts(), p.isPortInUse) }

func (p Pool) isPortInUse(port int) bool { return p.findServiceNameByPort(port) != "" }

func (p Pool) findServiceNameByPort(port int) string {
	s, _ := p.findService(func(s traefik.Route) bool { return s.Port == port && !s.IsUDP() })
	return s.Name
}

// PublicPort returns the port on which clients connect to s.
func (p Pool) PublicPort(s traefik.Route) int {
	if len(s.Hosts) == 0 {
		return s.Port
	}
	port, _ := p.getSharedPort(s)
	return port
}

// getSharedPort returns the port that serves a service with hosts, and the attribute that sets it.
func (s Spec) getSharedPort(service traefik.Route) (port int, attribute string) {
	if service.TLS == traefik.NoTLS {
		return s.HTTPPort, "http_port"
	}
	return s.HTTPSPort, "https_port"
}

// assignPort returns the port for s, which must not be in the pool yet.
func (p Pool) assignPort(s traefik.Route) (int, error) {
	switch {
	case s.IsUDP():
		return s.Port, p.checkUDPPort(s)
	case len(s.Hosts) > 0:
		if port, attribute := p.getSharedPort(s); port == 0 {
			return 0, &NoSharedPortError{Pool: p.Name, Attribute: attribute}
		}
		return 0, nil
	case s.Port == 0:
		if i := slices.IndexFunc(p.Spares, func(port int) bool { return !p.isPortInUse(port) }); i >= 0 {
			return p.Spares[i], nil
		}
		return 0, &LimitError{Pool: p.Name, Limit: SparePortLimit, Max: len(p.Spares)}
	case p.findEntryPointName(s.Port, false) != "" && s.Port != p.HTTPPort && s.Port != p.HTTPSPort:
		return 0, &TagsPortError{Pool: p.Name, Port: s.Port, EntryPoint: p.findEntryPointName(s.Port, false)}
	case !slices.Contains(p.ServicePorts(), s.Port):
		return 0, &NoPortError{Pool: p.Name, Port: s.Port, Free: p.FreePorts()}
	case p.isPortInUse(s.Port):
		return 0, &PortInUseError{Pool: p.Name, Port: s.Port, Service: p.findServiceNameByPort(s.Port)}
	}
	return s.Port, nil
}

// releaseSparePort moves port to the end of Spares to delay its reuse: a load balancer for the previous service may
// still forward to it.
func (p *Pool) releaseSparePort(port int) {
	if i := slices.Index(p.Spares, port); i >= 0 {
		p.Spares = append(slices.Delete(p.Spares, i, i+1), port)
	}
}

// Check rejects a spec with a duplicate port, too many ports, an entrypoint name for an unreserved port, or an
// attribute that its kind does not support.
func (s Spec) Check() error {
	_, err := s.listExplicitPorts()
	return cmp.Or(err, s.checkKind(), s.checkEntryPoints(), s.checkStaticConfig())
}

// listExplicitPorts returns every static port except the spare ports.
func (s Spec) listExplicitPorts() (explicitPorts []int, err error) {
	for _, l := range (Pool{Spec: s}).Listeners() {
		if slices.Contains(explicitPorts, l.Port) {
			return nil, &DuplicatePortError{Port: l.Port}
		}
		explicitPorts = append(explicitPorts, l.Port)
	}
	if len(explicitPorts)+s.SparePorts > MaxPorts {
		return nil, &LimitError{Pool: s.Name, Limit: PortLimit, Max: MaxPorts}
	}
	return explicitPorts, nil
}

// Configure returns a copy of p with the given spec. Existing spare ports are kept, and new ones come from choosePort,
// which must return a port in the job's range that is not in usedPorts. Configure fails if spec removes a port that a
// service uses, or changes the pool to a kind that does not support one of its services.
func (p Pool) Configure(spec Spec, choosePort func(usedPorts []int) (int, error)) (Pool, error) {
	previous := p
	p.Spec = spec.normalize()
	explicitPorts, err := p.listExplicitPorts()
	if err = cmp.Or(err, p.Check()); err != nil {
		return Pool{}, err
	}

	p.Spares = slices.DeleteFunc(slices.Clone(previous.Spares), func(port int) bool { return slices.Contains(explicitPorts, port) })
	for i := len(p.Spares) - 1; i >= 0 && len(p.Spares) > p.SparePorts; i-- {
		if !p.isPortInUse(p.Spares[i]) {
			p.Spares = slices.Delete(p.Spares, i, i+1)
		}
	}
	p.Spares = p.Spares[:min(len(p.Spares), p.SparePorts)]
	for _, s := range p.Services {
		if !p.hasPortFor(s) {
			return Pool{}, &PortInUseError{Pool: p.Name, Port: previous.PublicPort(s), Service: s.Name}
		}
		if err := p.CheckReachable(s); err != nil {
			return Pool{}, err
		}
	}

	if p, err = p.SyncDestinations(); err != nil {
		return Pool{}, err
	}

	var newPorts []int
	for len(newPorts)+len(p.Spares) < p.SparePorts {
		port, err := choosePort(slices.Concat(explicitPorts, previous.Ports, previous.Spares, newPorts))
		if err != nil {
			return Pool{}, err
		}
		newPorts = append(newPorts, port)
	}
	p.Spares = append(newPorts, p.Spares...)
	return p, nil
}
