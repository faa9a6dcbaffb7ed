// Package status describes what a job's pools serve, from the status files of their nodes.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A Report is the output of ingressctl status. Its JSON has no secret, and none of its lists is null.
type Report struct {
	Job       string `json:"job"`
	Namespace string `json:"namespace"`
	Pools     []Pool `json:"pools"`
}

// A Pool is the status of one pool.
type Pool struct {
	Name string `json:"name"`
	// Generation is that of the routes in the pool's variable.
	Generation   uint64        `json:"generation"`
	Problems     []string      `json:"problems"`
	Nodes        []Node        `json:"nodes"`
	Routes       []Route       `json:"routes"`
	Certificates []Certificate `json:"certificates"`
}

// A Node is one running allocation of a pool.
type Node struct {
	Name         string `json:"name"`
	AllocationID string `json:"allocation_id"`
	// Generation is that of the routes that the node serves.
	Generation uint64   `json:"generation"`
	Problems   []string `json:"problems"`
}

// A Certificate is one result of loading a certificate's variable, with the nodes that have it.
type Certificate struct {
	Variable string   `json:"variable"`
	Error    string   `json:"error,omitempty"`
	Nodes    []string `json:"nodes"`
}

// NewPool describes p, whose running allocations have statuses.
func NewPool(p ingress.Pool, statuses []rollout.NodeStatus) Pool {
	result := Pool{
		Name: p.Name, Generation: p.Generation, Problems: []string{}, Nodes: []Node{}, Routes: []Route{},
		Certificates: listCertificates(statuses),
	}
	if p.Unreadable != nil {
		result.Problems = append(result.Problems, "its services cannot be read: "+p.Unreadable.Error())
	}
	if p.NeedsMigration {
		result.Problems = append(result.Problems, "an earlier release rendered it, so it may have no status files. Apply its ingress_pool")
	}
	if len(statuses) == 0 {
		result.Problems = append(result.Problems, "no allocation is running. See nomad job status")
	}
	for _, s := range statuses {
		result.Nodes = append(result.Nodes, newNode(s, p.Generation))
	}
	for _, service := range p.Services {
		result.Routes = append(result.Routes, NewRoute(p.Pool, service, statuses))
	}
	return result
}

func newNode(s rollout.NodeStatus, generation uint64) Node {
	node := Node{Name: s.Node, AllocationID: s.AllocationID, Problems: []string{}}
	addProblem := func(prefix, message string) {
		if message != "" {
			node.Problems = append(node.Problems, prefix+message)
		}
	}
	if s.Err != nil {
		addProblem("its status file cannot be read: ", s.Err.Error())
		return node
	}
	if s.Status == nil {
		addProblem("", "it has no status file, so its plugin is not running")
		return node
	}
	node.Generation = s.Status.Generation
	if e := s.Status.RoutesError; e != nil {
		addProblem("it does not use the pool's variable: ", e.Message)
	} else if node.Generation < generation {
		addProblem("", fmt.Sprintf("it has not loaded generation %d", generation))
	}
	addProblem("Traefik rejects the dynamic_config: ", s.Status.DynamicConfigError)
	addProblem("its certificates may be outdated: ", s.Status.CertificatesError)
	for _, e := range s.Status.RouterErrors {
		addProblem("", formatRouterError(e))
	}
	return node
}

func formatRouterError(e protocol.RouterError) string {
	return "Traefik rejects the router " + e.Router + ": " + e.Message
}

func listCertificates(statuses []rollout.NodeStatus) []Certificate {
	type key struct{ variable, message string }
	nodes := map[key][]string{}
	for _, s := range filterReported(statuses) {
		for _, c := range s.Status.Certificates {
			nodes[key{c.Path, c.Error}] = append(nodes[key{c.Path, c.Error}], s.Node)
		}
	}
	certificates := []Certificate{}
	for k, names := range nodes {
		certificates = append(certificates, Certificate{Variable: k.variable, Error: k.message, Nodes: names})
	}
	slices.SortFunc(certificates, func(a, b Certificate) int {
		return cmp.Or(strings.Compare(a.Variable, b.Variable), strings.Compare(a.Error, b.Error))
	})
	return certificates
}

// filterReported returns the nodes whose status file was read.
func filterReported(statuses []rollout.NodeStatus) []rollout.NodeStatus {
	return slices.DeleteFunc(slices.Clone(statuses), func(s rollout.NodeStatus) bool { return s.Status == nil })
}
