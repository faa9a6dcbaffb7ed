package pool

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// sidecarDataPlane runs Traefik and a sidecar in a bridge network. Each destination is an upstream of the sidecar.
type sidecarDataPlane struct{}

func (sidecarDataPlane) build(p Pool, found components) {
	connect := found.identity.Connect
	connect.SidecarTask = cmp.Or(connect.SidecarTask, &api.SidecarTask{})
	connect.SidecarTask.Resources = p.buildResources()
}

func (sidecarDataPlane) syncDestinations(p *Pool) error {
	p.retireUnusedUpstreams()
	for _, s := range p.Services {
		if attributes := s.Backend.ListSetAttributes(); attributes != nil {
			return &KindError{Pool: p.Name, Service: s.Name, Attribute: attributes[0]}
		}
		if s.Destination.Name == "" { // A redirect has no destination.
			continue
		}
		if err := p.ensureUpstream(s.Destination); err != nil {
			return err
		}
	}
	return nil
}

// setUpstreams gives the sidecar the upstreams of p. If keepRetired is true, it also keeps those that p has retired.
func (found components) setUpstreams(p Pool, keepRetired bool) {
	upstreams := slices.Clone(p.Upstreams)
	for _, u := range found.listUpstreams() {
		if keepRetired && p.isRetired(u) {
			upstreams = append(upstreams, u)
		}
	}
	slices.SortFunc(upstreams, func(a, b Upstream) int { return cmp.Compare(a.Port, b.Port) })
	connect := found.identity.Connect
	connect.SidecarService = cmp.Or(connect.SidecarService, &api.ConsulSidecarService{})
	sidecar := connect.SidecarService
	sidecar.Proxy = cmp.Or(sidecar.Proxy, &api.ConsulProxy{})
	sidecar.Proxy.Upstreams = nil
	for _, u := range upstreams {
		sidecar.Proxy.Upstreams = append(sidecar.Proxy.Upstreams, jobspec.NewUpstream(u.Destination, u.Port))
	}
}

func (found components) listUpstreams() (upstreams []Upstream) {
	for _, u := range jobspec.ListUpstreams(found.identity) {
		upstreams = append(upstreams, Upstream{u.LocalBindPort, jobspec.GetDestination(u)})
	}
	return upstreams
}

func (p Pool) isRetired(u Upstream) bool {
	return p.Retired[u.Port] == formatDestinationDigest(u.Destination)
}

// detectUpstreamDrift sets drift.MissingUpstreams, and reports whether the sidecar has an upstream that the provider would not
// write. An upstream is added to the job before the variable and removed after it, so during a change the job has more.
func (p Pool) detectUpstreamDrift(found components, drift *Drift) (hasUnknownUpstream bool) {
	current := found.listUpstreams()
	for _, u := range p.Upstreams {
		if !slices.Contains(current, u) {
			drift.MissingUpstreams = append(drift.MissingUpstreams, u.Destination)
		}
	}
	return slices.ContainsFunc(current, func(u Upstream) bool {
		return !slices.Contains(p.Upstreams, u) && !p.isRetired(u) && p.chooseLocalPort(u.Destination) != u.Port
	})
}

// WithUpstreams returns g with the upstreams and the epoch of p, or g itself if it has them. Unless the epoch has increased,
// Nomad applies that in place. If keepRetired is true, the upstreams that the stored routes may still use are kept.
func (p Pool) WithUpstreams(g *api.TaskGroup, keepRetired bool) (*api.TaskGroup, error) {
	found, stored := findComponents(g), decodeGroup(g)
	if found.identity == nil {
		return nil, &StateError{Group: *g.Name, Cause: "its mesh service is missing"}
	}
	isKept := func(u Upstream) bool { return keepRetired && p.isRetired(u) }
	if p.Direct || stored.pool.Epoch == p.Epoch && slices.Equal(slices.DeleteFunc(found.listUpstreams(), isKept), p.Upstreams) {
		return g, nil
	}
	found = findComponents(jobspec.Clone(g))
	found.setUpstreams(p, keepRetired)
	found.storeSpec(p, stored.staticSpecDigest)
	return found.group, nil
}
