package ingress

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// listHostPorts returns the ports that g binds on its nodes, including the task-level networks that older jobs use.
func listHostPorts(g *api.TaskGroup) []*api.Port {
	all := jobspec.ListStaticPorts(g)
	if isPool(g) && pool.BindsAllAddresses(g) {
		for index, p := range all {
			all[index] = &api.Port{Label: p.Label, Value: p.Value, HostNetwork: anyNetwork}
		}
	}
	for _, task := range g.Tasks {
		for _, p := range jobspec.ListStaticPorts(&api.TaskGroup{Networks: jobspec.Deref(task.Resources).Networks}) {
			all = append(all, &api.Port{Label: p.Label, Value: p.Value, HostNetwork: anyNetwork})
		}
	}
	if !group.IsManaged(g) {
		for _, p := range detect.ListUndeclaredPorts(g) {
			all = append(all, &api.Port{Value: p.Value, HostNetwork: anyNetwork})
		}
	}
	return all
}

// ListGroupsWithUnknownPorts returns the unmanaged groups whose Traefik uses host networking, with ports that neither
// Nomad nor the provider can determine. job may be nil.
func ListGroupsWithUnknownPorts(job *jobspec.Job) (groups []string) {
	for _, g := range jobspec.Deref(job).TaskGroups {
		if !group.IsManaged(g) && !jobspec.IsScaledToZero(g) && detect.MayHaveUnknownPorts(g) {
			groups = append(groups, *g.Name)
		}
	}
	return groups
}

// anyNetwork is the host network of a port that may be bound on all of a node's addresses.
const anyNetwork = "*"

// mayNetworksOverlap reports whether a port on the host network existing can collide with the same port on requested.
// An interpolated name can resolve to any network.
func mayNetworksOverlap(existing, requested string) bool {
	return existing == anyNetwork || requested == anyNetwork || strings.Contains(existing, "${") ||
		jobspec.NormalizeHostNetwork(existing) == jobspec.NormalizeHostNetwork(requested)
}

// checkPort returns a conflict if job already uses or reserves the static port of c on the same host network.
func checkPort(job *jobspec.Job, c claim.Claim) error {
	if err := checkUnreserved(job, c); err != nil {
		return err
	}
	for _, g := range job.TaskGroups {
		existing := jobspec.FindFirst(listHostPorts(g), func(p *api.Port) bool {
			return p.Value == c.Port && mayNetworksOverlap(p.HostNetwork, c.Scope)
		})
		if existing == nil {
			continue
		}
		if name := getPoolMetadata(g)[jobspec.MetaPool]; name != "" {
			return &claim.ConflictError{Claim: c, Holder: fmt.Sprintf("pool %q", name)}
		}
		for _, s := range listGroupServices(job, g) {
			if s.Port == c.Port && mayNetworksOverlap(jobspec.NormalizeHostNetwork(s.HostNetwork), c.Scope) {
				return c.NewConflict(s.Name)
			}
		}
		if existing.Label == "" {
			return &claim.ConflictError{Claim: c, Holder: fmt.Sprintf("an entrypoint of group %q", *g.Name)}
		}
		return &claim.ConflictError{Claim: c, Holder: fmt.Sprintf("port %q of group %q", existing.Label, *g.Name)}
	}
	return nil
}

// findFreePort returns a port in r that is neither used by job nor in excludedPorts. It probes from a hash of name
// instead of from r.From, because a load balancer may still forward a removed service's traffic to a recently released
// port.
func findFreePort(job *jobspec.Job, r group.PortRange, name string, excludedPorts []int) (int, error) {
	usedPorts := map[int]bool{}
	for _, g := range job.TaskGroups {
		for _, p := range listHostPorts(g) {
			usedPorts[p.Value] = true
		}
	}
	hash := fnv.New32a()
	hash.Write([]byte(name))
	size := r.To - r.From + 1
	for i := range size {
		if port := r.From + (int(hash.Sum32()>>1)%size+i)%size; !usedPorts[port] && !slices.Contains(excludedPorts, port) {
			return port, nil
		}
	}
	return 0, &PortRangeError{Range: r}
}
