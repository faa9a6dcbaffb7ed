package scheduler

import (
	"cmp"
	"context"
	"net"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// maxInspectedNodes limits how many nodes ListAgents reads, at one request each. The agents of a cluster usually have
// the same configuration.
const maxInspectedNodes = 25

// nodeListTTL is how long the list of nodes is cached.
const nodeListTTL = time.Minute

// AgentInfo describes the Nomad and Consul agents on one node.
type AgentInfo struct {
	Node, Address string
	// Ports maps each port that an agent uses to a description of its listener.
	Ports map[int]string
	// NoGRPC is true if Consul's gRPC port is disabled, in which case Nomad starts no sidecar on the node.
	NoGRPC bool
	// NoBridge is true if the node lacks the CNI plugins, and therefore supports only host networking.
	NoBridge bool
	// NomadVersion and Meta are the Nomad client's version and node metadata.
	NomadVersion string
	Meta         map[string]string
}

type nodeCache struct {
	nodes   client.Memo[[]*api.NodeListStub]
	peers   client.Memo[[]string]
	details client.MemoMap[string, *api.Node]
}

// listEligibleNodes returns the eligible nodes in job's datacenters and node pool, sorted by name. If job is nil, it
// returns all eligible nodes.
func (s *Scheduler) listEligibleNodes(ctx context.Context, job *jobspec.Job) ([]*api.NodeListStub, error) {
	nodes, err := s.nodeCache.nodes.GetSince(time.Now().Add(-nodeListTTL), func() ([]*api.NodeListStub, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
		defer cancel()
		nodes, _, err := s.API.Nodes().List(s.QueryOptions(ctx))
		slices.SortFunc(nodes, func(a, b *api.NodeListStub) int { return cmp.Compare(a.Name, b.Name) })
		return nodes, jobclient.WrapNodeForbidden(err)
	})
	isExcluded := func(n *api.NodeListStub) bool { return !IsEligible(n) || job != nil && !IsInJobScope(job, n) }
	return slices.DeleteFunc(slices.Clone(nodes), isExcluded), err
}

// ListAgents returns the agents of the first maxInspectedNodes eligible nodes for job, or for any job if job is nil.
// Each node is read once per process.
func (s *Scheduler) ListAgents(ctx context.Context, job *jobspec.Job) ([]AgentInfo, error) {
	nodes, err := s.listEligibleNodes(ctx, job)
	if err != nil || len(nodes) == 0 {
		return nil, err
	}
	nodes = nodes[:min(len(nodes), maxInspectedNodes)]
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
	defer cancel()

	var reads sync.WaitGroup
	details := make([]*api.Node, len(nodes))
	errs := make([]error, len(nodes))
	for i, n := range nodes {
		reads.Go(func() {
			details[i], errs[i] = s.nodeCache.details.Get(n.ID).GetSince(time.Time{}, func() (*api.Node, error) {
				node, _, err := s.API.Nodes().Info(n.ID, s.QueryOptions(ctx))
				return node, jobclient.WrapNodeForbidden(err)
			})
		})
	}
	servers, err := s.nodeCache.peers.GetSince(time.Time{}, func() (servers []string, err error) {
		_, err = s.API.Raw().Query("/v1/status/peers", &servers, s.QueryOptions(ctx))
		return servers, err
	})
	if reads.Wait(); cmp.Or(errs...) != nil || err != nil {
		return nil, cmp.Or(append(errs, err)...)
	}
	agents := make([]AgentInfo, len(details))
	for i, n := range details {
		agents[i] = newAgentInfo(n, servers)
	}
	return agents, nil
}

func newAgentInfo(n *api.Node, servers []string) AgentInfo {
	a := AgentInfo{Node: n.Name, Ports: map[int]string{}, NomadVersion: n.Attributes["nomad.version"], Meta: n.Meta}
	addPort := func(port, listener string) {
		if number, err := strconv.Atoi(port); err == nil && number > 0 {
			a.Ports[number] = listener
		}
	}
	addPort(n.Attributes["consul.grpc"], "Consul's gRPC API")
	addPort(n.Attributes["consul.dns.port"], "Consul's DNS")
	a.NoGRPC = slices.Contains([]string{"-1", "0"}, n.Attributes["consul.grpc"])

	a.NoBridge = n.Attributes["plugins.cni.version.bridge"] == ""
	if host, port, err := net.SplitHostPort(n.HTTPAddr); err == nil {
		a.Address = host
		addPort(port, "Nomad's HTTP API")
	}
	for _, server := range servers {
		if host, port, err := net.SplitHostPort(server); err == nil && host == a.Address {
			addPort(port, "Nomad's RPC")
		}
	}
	return a
}

func (s *Scheduler) queryNodes(ctx context.Context, index uint64) (map[string]*api.NodeListStub, uint64, error) {
	list, meta, err := s.API.Nodes().List(s.BlockingOptions(ctx, index, client.BlockingQueryWait))
	nodes := map[string]*api.NodeListStub{}
	for _, n := range list {
		nodes[n.ID] = n
	}
	return nodes, jobspec.Deref(meta).LastIndex, jobclient.WrapNodeForbidden(err)
}

// IsEligible reports whether the scheduler can place allocations on n.
func IsEligible(n *api.NodeListStub) bool {
	return n.Status == api.NodeStatusReady && n.SchedulingEligibility == api.NodeSchedulingEligible && !n.Drain
}

// IsInJobScope reports whether n is in job's datacenters and node pool.
func IsInJobScope(job *jobspec.Job, n *api.NodeListStub) bool {
	pool := cmp.Or(jobspec.Deref(job.NodePool), api.NodePoolDefault)
	return (pool == api.NodePoolAll || pool == n.NodePool) && slices.ContainsFunc(job.Datacenters, func(pattern string) bool {
		matched, _ := path.Match(pattern, n.Datacenter)
		return matched
	})
}
