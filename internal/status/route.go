package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A Route is the status of one service.
type Route struct {
	Service     string   `json:"service"`
	Protocol    string   `json:"protocol"`
	Port        int      `json:"port"`
	Hosts       []string `json:"hosts"`
	PathPrefix  string   `json:"path_prefix,omitempty"`
	Destination string   `json:"destination"`
	// HealthyInstances is the result of [CountHealthyInstances].
	HealthyInstances *int       `json:"healthy_instances"`
	Instances        []Instance `json:"instances"`
	Problems         []Problem  `json:"problems"`
	// Note says which failures the status files cannot show for this route.
	Note string `json:"note,omitempty"`

	// isDialable is true if the instances accept plain connections from outside the pool.
	isDialable bool
}

// An Instance is one state of a backend's instance, with the nodes that report it.
type Instance struct {
	Address string `json:"address"`
	// Error is why these nodes send it no traffic.
	Error string   `json:"error,omitempty"`
	Nodes []string `json:"nodes"`
}

// A Problem is a reason why a route fails.
type Problem struct {
	Message string `json:"message"`
	// Nodes is empty for a problem that no node has reported.
	Nodes []string `json:"nodes"`
}

// CountHealthyInstances returns how many instances a direct pool sends the traffic of service to, on the node with the fewest.
// It returns nil if no node reports a backend for service.
func CountHealthyInstances(service string, statuses []rollout.NodeStatus) *int {
	var counts []int
	for _, s := range filterReported(statuses) {
		if backend, exists := s.Status.Backends[service]; exists {
			counts = append(counts, countHealthy(backend))
		}
	}
	if counts == nil {
		return nil
	}
	return new(slices.Min(counts))
}

func countHealthy(backend protocol.BackendStatus) (count int) {
	for _, instance := range backend.Instances {
		if instance.Error == "" {
			count++
		}
	}
	return count
}

// NewRoute describes a service of p, whose running allocations have statuses.
func NewRoute(p pool.Pool, service traefik.Route, statuses []rollout.NodeStatus) Route {
	r := Route{
		Service: service.Name, Protocol: string(service.Protocol), Port: p.PublicPort(service), Hosts: append([]string{}, service.Hosts...),
		PathPrefix: service.PathPrefix, Destination: formatDestination(service), Instances: []Instance{}, Problems: []Problem{},
		Note: describeUnreportedFailures(p, service), isDialable: p.Direct && isHTTP(service) && !isInMesh(service),
	}
	for _, s := range filterReported(statuses) {
		for _, e := range s.Status.RouterErrors {
			if pool.IsRouterOf(service.Name, e.Router) {
				r.addProblem(formatRouterError(e), s.Node)
			}
		}
		backend, exists := s.Status.Backends[service.Name]
		switch {
		case exists:
			r.addProblem(describeBackendFailure(service, backend), s.Node)
		case !service.IsRedirect():
			r.addProblem("the route is not loaded", s.Node)
		}
		for _, instance := range backend.Instances {
			if p.Direct { // Otherwise the only instance is the sidecar.
				r.addInstance(instance, s.Node)
			}
		}
	}
	if p.Direct {
		r.HealthyInstances = CountHealthyInstances(service.Name, statuses)
	}
	return r
}

func (r *Route) addProblem(message, node string) {
	if index := slices.IndexFunc(r.Problems, func(p Problem) bool { return p.Message == message }); index >= 0 {
		r.Problems[index].Nodes = sets.Sorted(append(r.Problems[index].Nodes, node))
	} else if message != "" {
		r.Problems = append(r.Problems, Problem{Message: message, Nodes: []string{node}})
	}
}

func (r *Route) addInstance(instance protocol.InstanceStatus, node string) {
	index, exists := slices.BinarySearchFunc(r.Instances, instance, func(a Instance, b protocol.InstanceStatus) int {
		return cmp.Or(strings.Compare(a.Address, b.Address), strings.Compare(a.Error, b.Error))
	})
	if !exists {
		r.Instances = slices.Insert(r.Instances, index, Instance{Address: instance.Address, Error: instance.Error})
	}
	r.Instances[index].Nodes = sets.Sorted(append(r.Instances[index].Nodes, node))
}

func isHTTP(service traefik.Route) bool {
	return service.Protocol == traefik.HTTP || service.Protocol == traefik.GRPC
}

func isInMesh(service traefik.Route) bool {
	return service.Backend.Discovery == "" && len(service.Backend.Addresses) == 0
}

// describeBackendFailure returns "" if backend has an instance that gets traffic, and no error.
func describeBackendFailure(service traefik.Route, backend protocol.BackendStatus) string {
	effect := "connections are closed"
	if isHTTP(service) {
		effect = "requests get 503"
	}
	switch {
	case countHealthy(backend) > 0:
		return backend.Error
	case backend.Error != "":
		return effect + ": " + backend.Error
	case len(backend.Instances) == 0:
		return effect + ": no instance is registered for " + formatDestination(service)
	}
	first := backend.Instances[0]
	return fmt.Sprintf("%s: no instance is healthy. For %s, %s", effect, first.Address, first.Error)
}

func describeUnreportedFailures(p pool.Pool, service traefik.Route) string {
	switch {
	case service.IsRedirect():
		return ""
	case !p.Direct:
		return "Only the pool's sidecar knows the instances. If requests get 502, check them and their intentions in Consul."
	case !isHTTP(service):
		return ""
	case service.Backend.HealthCheckPath == "":
		return "The nodes do not check these instances, and one that they cannot connect to causes 502. " +
			"Set health_check_path to see each node's error here. That restarts nothing."
	case service.Protocol == traefik.GRPC && service.Backend.TLS == nil && !isInMesh(service):
		return "Traefik runs the health check of plaintext gRPC itself, and its results are only in its log."
	}
	return ""
}

func formatDestination(service traefik.Route) string {
	if service.IsRedirect() {
		return "a redirect"
	}
	names := slices.Clone(service.Backend.Addresses)
	for _, share := range service.ListShares() {
		details := []string{share.Discovery}
		if share.Namespace != "" {
			details = append(details, "namespace "+share.Namespace)
		}
		if share.Tag != "" {
			details = append(details, "tag "+share.Tag)
		}
		names = append(names, share.Name+" ("+strings.Join(details, ", ")+")")
	}
	return strings.Join(names, ", ")
}
