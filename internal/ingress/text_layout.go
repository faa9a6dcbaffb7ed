package ingress

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/route"
)

// textLayout gives each service a port, a sidecar and an entrypoint. It edits Traefik's configuration as text, which
// preserves manual edits. It also handles unmanaged groups.
type textLayout struct{}

// convertTracedService converts the components of a traced route to a [Service].
func convertTracedService(w route.Components) Service {
	s := w.Service()
	return Service{
		Name: s.Name, Group: s.Group, InstanceID: s.InstanceID, Listener: s.Listener, Route: s.Route,
		EntryPoint: s.EntryPoint, ConsulService: s.ConsulService, Staged: isReservation(w.Group),
	}
}

func (textLayout) indexInstanceIDs(_ *jobspec.Job, g *api.TaskGroup) map[string]string {
	instanceIDs := map[string]string{}
	for _, s := range g.Services {
		if name := s.Meta[jobspec.MetaService]; name != "" {
			instanceIDs[name] = s.Meta[group.MetaInstanceID]
		}
	}
	return instanceIDs
}

func (l textLayout) listServices(job *jobspec.Job, g *api.TaskGroup) (services []Service) {
	names := slices.Collect(maps.Keys(l.indexInstanceIDs(job, g)))
	t, _ := route.Read(g) // An unreadable group yields only its managed services.
	for _, serviceRoute := range t.Routes {
		names = append(names, serviceRoute.EntryPoint)
	}
	for _, name := range sets.Sorted(names) {
		if w := t.FindComponents(Key{Name: name}); w.Name == name && (w.IsManaged() || w.Service().IsComplete()) {
			services = append(services, convertTracedService(w))
		}
	}
	return services
}

func (textLayout) readService(_ *jobspec.Job, g *api.TaskGroup, key Key) (Service, error) {
	w, err := route.FindComponents(g, key)
	return convertTracedService(w), err
}

func (textLayout) listUnmodeledFeatures(g *api.TaskGroup, key Key) ([]string, error) {
	w, err := route.FindComponents(g, key)
	if err != nil {
		return nil, err
	}
	return w.ListUnmodeledFeatures(), nil
}

func (textLayout) putService(
	job *jobspec.Job, m group.Model, g *api.TaskGroup, current, desired Service, excludedPorts []int,
) (*jobspec.Job, Service, error) {
	t, err := route.Read(jobspec.Clone(g))
	if err != nil {
		return nil, Service{}, err
	}
	w := route.Components{Traefik: t}
	if current.Name != "" {
		w = t.FindComponents(current.Key())
	}
	if desired.Port == 0 {
		desired.Port, err = findFreePort(job, m.PortRange, desired.Name, excludedPorts)
	} else if w.Port == nil || w.Port.Value != desired.Port || !mayNetworksOverlap(w.Port.HostNetwork, desired.HostNetwork) {
		err = checkPort(job, desired.newPortClaim())
	}
	connected := route.Service{Name: desired.Name, InstanceID: desired.InstanceID, Listener: desired.Listener, Route: desired.Route}
	if err == nil {
		err = w.Put(m, &connected)
	}
	if err != nil {
		return nil, Service{}, err
	}

	desired.UpstreamPort = connected.UpstreamPort
	written, err := route.FindComponents(w.Group, desired.Key())
	if err != nil {
		return nil, Service{}, err
	}
	updated := convertTracedService(written)
	if !updated.IsComplete() || !updated.Equal(desired) {
		return nil, Service{}, w.WrapError(fmt.Errorf("service %q would not read back as written", desired.Name))
	}
	return jobspec.WithGroup(job, w.Group), updated, nil
}

// removeService removes a managed group together with its last service, which does not require a readable
// configuration.
func (l textLayout) removeService(job *jobspec.Job, g *api.TaskGroup, current Service) (*jobspec.Job, error) {
	hasOtherServices := slices.ContainsFunc(l.listServices(job, g), func(s Service) bool { return s.Name != current.Name })
	if group.IsManaged(g) && !group.IsBase(g) && !hasOtherServices && len(job.TaskGroups) > 1 {
		return jobspec.WithoutGroups(job, func(other *api.TaskGroup) bool { return other == g }), nil
	}
	w, err := route.FindComponents(jobspec.Clone(g), current.Key())
	if err == nil {
		err = w.Remove()
	}
	if err != nil {
		return nil, err
	}
	return jobspec.WithGroup(job, w.Group), nil
}

func (textLayout) reconfigure(_ *jobspec.Job, m group.Model, g *api.TaskGroup, previous group.Settings) error {
	t, err := route.Read(g)
	if err != nil {
		return err
	}
	m.ApplySettings(g, previous)

	if m.Sidecar != previous.Sidecar {
		for _, s := range g.Services {
			if jobspec.HasSidecar(s) {
				fresh := m.NewConnect(g)
				s.Connect.SidecarTask = fresh.SidecarTask
				s.Connect.SidecarService.DisableDefaultTCPCheck = fresh.SidecarService.DisableDefaultTCPCheck
				group.RemoveSidecarTask(g, s)
				group.ConfigureBuiltinProxy(g, s)
			}
		}
		group.SyncSidecarChecks(g)
	}

	p := t.Process
	if editorSettings := m.EditorSettings(group.IsBase(g)); editorSettings != previous.EditorSettings(group.IsBase(g)) {
		if p, err = editor.ApplySettings(p, editorSettings); err != nil {
			return t.WrapError(err)
		}
	}
	if m.Traefik.Static != previous.Traefik.Static {
		if p, err = editor.UpdateStaticPatch(p, previous.Traefik.Static, m.EditorSettings(group.IsBase(g))); err != nil {
			return t.WrapError(err)
		}
	}
	for _, serviceRoute := range t.Routes {
		if serviceRoute.IncompleteReason == "" && m.Update.Drain != previous.Update.Drain {
			serviceRoute.DrainTimeout = m.Update.Drain
			if p, err = editor.PutRoute(p, serviceRoute.EntryPoint, serviceRoute); err != nil {
				return t.WrapError(err)
			}
		}
	}
	return t.WrapError(detect.StoreProcess(t.Task, p))
}

// newCondition sets ChecksSuffice if g is managed and has no manually added task.
func (textLayout) newCondition(_ *jobspec.Job, g *api.TaskGroup, _ string) Condition {
	isManuallyAdded := func(task *api.Task) bool {
		return task.Name != pool.TraefikTask && !strings.HasPrefix(task.Kind, group.SidecarKind)
	}
	return Condition{Group: *g.Name, ChecksSuffice: group.IsManaged(g) && !slices.ContainsFunc(g.Tasks, isManuallyAdded)}
}

// listCatchAllRouters returns the routers of g that name no entrypoint, and therefore match requests on every new
// entrypoint.
func listCatchAllRouters(g *api.TaskGroup) []string {
	if task := group.FindTraefikTask(g); task != nil && !isPool(g) {
		return editor.ListCatchAllRouters(detect.LoadProcess(g, task))
	}
	return nil
}

// ListRemovedElements returns, as NAME@file, the elements of unmanaged Traefik configuration that exist in before but
// not in after. Tags may still reference them.
func ListRemovedElements(before, after *jobspec.Job) (names []string, err error) {
	groups := jobspec.IndexGroups(after)
	for _, previous := range jobspec.Deref(before).TaskGroups {
		updated := groups[*previous.Name]
		if updated == nil || updated == previous || group.IsManaged(previous) || group.FindTraefikTask(previous) == nil {
			continue
		}
		previousProcess := detect.LoadProcess(previous, group.FindTraefikTask(previous))
		removed, err := editor.ListRemovedElements(previousProcess, detect.LoadProcess(updated, group.FindTraefikTask(updated)))
		if err != nil {
			return nil, err
		}
		names = append(names, removed...)
	}
	return names, nil
}
