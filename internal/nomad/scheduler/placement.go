package scheduler

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// Placement describes where a job's allocations run.
type Placement struct {
	// addresses maps each group and port to its IP addresses, by host network.
	addresses map[groupPort]map[string][]string
	// NodeCounts maps each group to the number of nodes that run it.
	NodeCounts map[string]int
	// IneligibleNodes are the nodes on which the next write would stop the job.
	IneligibleNodes []string
}

type groupPort struct {
	group string
	port  int
}

// Addresses returns the IP addresses on which group publishes port. network is used only if the group publishes the
// port on several host networks.
func (p Placement) Addresses(group string, port int, network string) []string {
	byNetwork := p.addresses[groupPort{group, port}]
	if len(byNetwork) > 1 {
		return byNetwork[jobspec.NormalizeHostNetwork(network)]
	}
	return slices.Concat(slices.Collect(maps.Values(byNetwork))...)
}

func (p Placement) addAddress(g *api.TaskGroup, port api.PortMapping) {
	key := groupPort{*g.Name, port.Value}
	if p.addresses[key] == nil {
		p.addresses[key] = map[string][]string{}
	}
	network := jobspec.NormalizeHostNetwork(jobspec.Deref(jobspec.FindStaticPort(g, port.Label)).HostNetwork)
	p.addresses[key][network] = append(p.addresses[key][network], port.HostIP)
}

// GetPlacement returns the current placement of job. It does not retry.
func (s *Scheduler) GetPlacement(ctx context.Context, job *jobspec.Job) (Placement, error) {
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	nodes, _, err := s.API.Nodes().List(s.QueryOptions(ctx))
	if err != nil {
		return Placement{}, jobclient.WrapNodeForbidden(err)
	}
	allocations, err := s.ListNonTerminalAllocations(ctx, s.Namespace, s.JobFilter())
	if err != nil {
		return Placement{}, err
	}

	p := Placement{
		addresses:       map[groupPort]map[string][]string{},
		NodeCounts:      map[string]int{},
		IneligibleNodes: FindIneligibleNodes(job, nodes, allocations),
	}
	groups := jobspec.IndexGroups(job)
	for _, a := range allocations {
		// Pending allocations are included, or a load balancer's target list would change during every rolling update.
		isReadyNode := func(n *api.NodeListStub) bool { return n.ID == a.NodeID && n.Status == api.NodeStatusReady }
		if a.IsStopping() || groups[a.TaskGroup] == nil || !slices.ContainsFunc(nodes, isReadyNode) {
			continue
		}
		p.NodeCounts[a.TaskGroup]++
		for _, port := range jobspec.Deref(a.AllocatedResources).Shared.Ports {
			p.addAddress(groups[a.TaskGroup], port)
		}
	}
	return p, nil
}

// FindIneligibleNodes returns the sorted names of the ineligible nodes on which the next write would stop job. It omits
// draining nodes, where stopping the job is intended.
func FindIneligibleNodes(job *jobspec.Job, nodes []*api.NodeListStub, allocations []*Allocation) (names []string) {
	for _, n := range nodes {
		isOnNode := func(a *Allocation) bool { return a.NodeID == n.ID && a.IsActive() }
		if jobspec.Deref(job.Type) == api.JobTypeSystem && n.Status == api.NodeStatusReady && !n.Drain && !IsEligible(n) &&
			slices.ContainsFunc(allocations, isOnNode) {
			names = append(names, n.Name)
		}
	}
	slices.Sort(names)
	return names
}
