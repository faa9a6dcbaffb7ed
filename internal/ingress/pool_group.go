package ingress

import (
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// renderPoolGroup renders a pool's complete group, called name, from the job's settings m and the pool state p.
func renderPoolGroup(m group.Model, name string, p pool.Pool) (*api.TaskGroup, error) {
	if err := CheckPoolWithoutConsul(p.Spec); err != nil && m.WithoutConsul {
		return nil, err
	}
	g := m.NewBareGroup(name, group.RolePool)
	version, isVersionKnown := detect.FindVersion(g, group.FindTraefikTask(g))
	if isVersionKnown && version.IsBefore(3, 0) {
		return nil, &UnsupportedError{
			Cause:    "it runs a Traefik before 3.0, which cannot serve a pool",
			NextStep: "Give its ingress_job a newer traefik.image or traefik.command. To do that for an unmanaged job, import it first.",
		}
	}
	identity := &api.Service{
		Name: p.ConsulService, PortLabel: traefik.AdminEntryPoint, Tags: []string{group.TagTraefikDisabled},
		Meta: map[string]string{group.MetaJob: "${NOMAD_JOB_ID}", group.MetaNamespace: "${NOMAD_NAMESPACE}"},
	}
	g.Services = append(g.Services, identity)
	for _, s := range g.Services {
		s.Meta[jobspec.MetaPool], s.Meta[group.MetaInstanceID] = p.Name, p.InstanceID
		group.SetCurrentFormat(s)
	}
	switch {
	case m.WithoutConsul:
		identity.Provider = jobspec.NomadProvider
	case p.Direct:
		identity.Connect = &api.ConsulConnect{Native: true}
	default:
		m.AddPoolSidecar(g, identity)
	}
	p.BuildStaticSpec(g, pool.Runtime{
		Job: m.JobName, AdminPort: group.AdminPort, Drain: m.Update.Drain,
		LogLevel: m.Traefik.LogLevel, AccessLog: m.Traefik.AccessLog, Static: m.Traefik.Static,
		CanAbortOnPluginFailure: isVersionKnown && !version.IsBefore(3, 3),
	})
	return g, nil
}

// RenderPool returns job with the complete group called name rendered from state, and with the next generation of state
// attached. Any change to the static spec replaces the pool's allocations.
func RenderPool(job *jobspec.Job, name string, state pool.Pool) (*jobspec.Job, error) {
	state.RenderVersion = pool.RenderVersion
	g, err := renderPoolGroup(group.ReadModel(job), name, state)
	if err != nil {
		return nil, err
	}
	return state.Attach(jobspec.WithGroup(job, g), name), nil
}
