package ingress

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// poolLayout stores services in the pool state, and renders routes and upstreams from it. A pool whose variable is
// unreadable has no services.
type poolLayout struct{}

func (poolLayout) indexInstanceIDs(job *jobspec.Job, g *api.TaskGroup) map[string]string {
	services := readPool(job, g).Services
	instanceIDs := make(map[string]string, len(services))
	for _, s := range services {
		instanceIDs[s.Name] = s.InstanceID
	}
	return instanceIDs
}

func (poolLayout) listServices(job *jobspec.Job, g *api.TaskGroup) (services []Service) {
	p := readPool(job, g)
	for _, s := range p.Services {
		services = append(services, p.convertService(s))
	}
	return services
}

func (poolLayout) readService(job *jobspec.Job, g *api.TaskGroup, key Key) (Service, error) {
	p := readPool(job, g)
	s, ok := p.Service(key.Name)
	if !ok {
		return Service{}, ErrNoService
	}
	return p.convertService(s), nil
}

// convertService converts s, an entry of the pool state, to a [Service]. Fields affected by drift are left zero.
func (p Pool) convertService(s traefik.Route) Service {
	converted := Service{
		Name: s.Name, InstanceID: s.InstanceID, Pool: p.Name, Group: p.Group, Web: s.Web, Backend: s.Backend,
		Listener:   Listener{Port: p.PublicPort(s)},
		Route:      Route{Protocol: s.Protocol, Destination: s.Destination, AllowedCIDRs: s.AllowedCIDRs},
		EntryPoint: s.EntryPoint(), ConsulService: p.GetMeshIdentity(), NeedsMigration: p.NeedsMigration,
	}
	if s.EntryPoint() == traefik.HTTPSEntryPoint {
		converted.PublicPort = p.PublicHTTPSPort
	}
	if s.Protocol == traefik.GRPC {
		converted.StreamTimeout = p.ReadTimeout
	}
	if slices.Contains(p.Drift.MissingUpstreams, s.Destination) {
		converted.Destination = jobspec.Destination{}
	}
	return converted
}

func (l poolLayout) putService(
	job *jobspec.Job, _ group.Model, g *api.TaskGroup, current, desired Service, _ []int,
) (*jobspec.Job, Service, error) {
	p := readPool(job, g)
	if p.Unreadable != nil {
		return nil, Service{}, &BrokenPoolError{Pool: p.Name, Cause: p.Unreadable}
	}
	if err := checkHosts(job, current, desired); err != nil {
		return nil, Service{}, err
	}
	state, err := p.Put(current.Name, traefik.Route{
		Name: desired.Name, InstanceID: desired.InstanceID, Port: desired.Port, Web: desired.Web, Backend: desired.Backend,
		Protocol: desired.Protocol, Destination: desired.Destination, AllowedCIDRs: desired.AllowedCIDRs,
	})
	if inUse, ok := errors.AsType[*pool.PortInUseError](err); ok {
		err = desired.newPortClaim().NewConflict(inUse.Service)
	}
	if err != nil {
		return nil, Service{}, err
	}
	edited, err := withPoolState(job, g, state)
	if err != nil {
		return nil, Service{}, err
	}
	updated, err := l.readService(edited, jobspec.FindGroup(edited, p.Group), desired.Key())
	if err != nil {
		return nil, Service{}, err
	}
	if !slices.ContainsFunc(jobspec.ListStaticPorts(g), func(port *api.Port) bool { return port.Value == updated.Port }) {
		return nil, Service{}, &BrokenPoolError{Pool: p.Name, Cause: fmt.Errorf("its group has lost port %d", updated.Port)}
	}
	for _, c := range updated.listJobClaims() {
		if err := checkUnreserved(job, c); err != nil {
			return nil, Service{}, err
		}
	}
	return edited, updated, nil
}

func (poolLayout) removeService(job *jobspec.Job, g *api.TaskGroup, current Service) (*jobspec.Job, error) {
	return withPoolState(job, g, readPool(job, g).Remove(current.Name))
}

// withPoolState returns job with the next generation of state attached to g. For a pool with a sidecar it also adds new
// upstreams to g, which Nomad does in place. [withUpstreamCleanup] removes the unused ones.
func withPoolState(job *jobspec.Job, g *api.TaskGroup, state pool.Pool) (*jobspec.Job, error) {
	if jobspec.GetAttachmentLocation(g).Path == "" && state.RenderVersion == 0 { // An earlier format would ignore the attachment.
		return nil, ErrUnmigrated
	}
	edited, err := state.WithUpstreams(g, true)
	if err != nil {
		return nil, &BrokenPoolError{Pool: state.Name, Cause: err}
	}
	if edited != g {
		job = jobspec.WithGroup(job, edited)
	}
	return state.Attach(job, *g.Name), nil
}

// withUpstreamCleanup extends edit, which changes a service that was in previousPool, with a write that removes unused upstreams
// from the sidecars of its previous and its new pool. An upstream is thus in the job for as long as any stored route uses it.
func withUpstreamCleanup(previousPool string, edit Edit) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		c, err := edit(job, a)
		if len(c.Writes) > 0 {
			job = c.FinalJob()
		}
		if err != nil || checkRunning(job) != nil {
			return c, err // A job that does not run needs no cleanup.
		}
		var preconditions []Condition
		if a.CanRollBack && c.Kind != Removal { // A node uses the old upstream until the new one listens.
			preconditions = slices.Clone(c.WaitConditions)
		}
		cleaned := job
		for _, name := range []string{previousPool, c.Service.Pool} {
			if g := findPoolGroup(cleaned, name); g != nil {
				cleaned = withExactUpstreams(cleaned, g)
			}
		}
		c.appendWrite(job, cleaned, c.Service.Name, false, preconditions...)
		return c, nil
	}
}

// withExactUpstreams returns job with only the upstreams that the state of the pool in g has, if that is readable.
func withExactUpstreams(job *jobspec.Job, g *api.TaskGroup) *jobspec.Job {
	p := readPool(job, g)
	if p.Unreadable != nil || p.NeedsMigration {
		return job
	}
	if edited, err := p.WithUpstreams(g, false); err == nil && edited != g {
		return jobspec.WithGroup(job, edited)
	}
	return job
}

// listUnmodeledFeatures returns nil, since a [Service] represents every feature of a pooled route.
func (poolLayout) listUnmodeledFeatures(*api.TaskGroup, Key) ([]string, error) { return nil, nil }

// reconfigure renders the pool with the previous and the new settings, and replaces g only if the results differ. A
// setting that the pool does not use therefore causes no restart.
func (poolLayout) reconfigure(job *jobspec.Job, m group.Model, g *api.TaskGroup, previous group.Settings) error {
	p := readPool(job, jobspec.FindGroup(job, *g.Name))
	if p.Unreadable != nil {
		return &BrokenPoolError{Pool: p.Name, Cause: p.Unreadable}
	}
	previousModel := m
	previousModel.Settings = previous
	before, err := renderPoolGroup(previousModel, p.Group, p.Pool)
	if err != nil {
		return err
	}
	after, err := renderPoolGroup(m, p.Group, p.Pool)
	if err != nil {
		return err
	}
	if m.Update != previous.Update {
		g.Update, before.Update = after.Update, after.Update
	}
	if !jobspec.Equal(before, after) {
		*g = *after
	}
	return nil
}

// newCondition requires the stored generation of routes and, if the pool has service, that it can serve. A pool in an earlier
// format has no status file, and its checks cover its routes.
func (poolLayout) newCondition(job *jobspec.Job, g *api.TaskGroup, service string) Condition {
	p := readPool(job, g)
	condition := Condition{Group: p.Group, ChecksSuffice: true}
	if path := jobspec.GetAttachmentLocation(g).Path; path != "" {
		condition.Routes = &pool.ReadinessTarget{Variable: path, Generation: p.Generation}
		if _, exists := p.Service(service); exists {
			condition.Routes.Service = service
		}
	}
	return condition
}
