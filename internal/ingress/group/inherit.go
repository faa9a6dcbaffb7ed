package group

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// inheritSettings derives the settings of an imported job from its unmanaged Traefik.
func (m *Model) inheritSettings(job *jobspec.Job) {
	m.UnmanagedTraefik = detect.FindUnmanagedTraefik(slices.DeleteFunc(slices.Clone(job.TaskGroups), IsManaged))
	if m.UnmanagedTraefik == nil {
		return
	}
	m.sidecarPrototype = FindUnmanagedSidecar(m.UnmanagedTraefik.Group)
	for _, g := range job.TaskGroups {
		// If no unmanaged sidecar remains, a managed one is the only example of how the cluster runs sidecars.
		if m.sidecarPrototype == nil && IsManaged(g) {
			m.sidecarPrototype = jobspec.FindFirst(g.Services, func(s *api.Service) bool {
				return jobspec.HasSidecar(s) && s.Meta[jobspec.MetaService] != ""
			})
		}
	}
	m.Sidecar = m.getInheritedSidecar()
	if m.UnmanagedTraefik.Compatible || jobspec.IsContainerDriver(m.UnmanagedTraefik.Task.Driver) {
		m.Traefik.Driver = m.UnmanagedTraefik.Task.Driver
	}
	if !jobspec.IsContainerDriver(m.Traefik.Driver) { // The image is unused, but a generated configuration may contain it.
		m.Traefik.Image = formerTraefikImage
	}
	if m.UnmanagedTraefik.Compatible {
		m.Traefik.setProgram(m.UnmanagedTraefik.Program)
		m.Traefik.CPU, m.Traefik.Memory = jobspec.GetResources(m.UnmanagedTraefik.Task.Resources, m.Traefik.CPU, m.Traefik.Memory)
	}
}

// stripSidecarDriverConfig removes the driver_config keys from sidecarPrototype if it is a managed sidecar. Otherwise
// new sidecars would copy them, and a key could never be removed.
func (m *Model) stripSidecarDriverConfig() {
	prototype := m.sidecarPrototype
	if prototype == nil || prototype.Meta[jobspec.MetaService] == "" || prototype.Connect.SidecarTask == nil ||
		m.Sidecar.DriverConfig == "" {
		return
	}
	m.sidecarPrototype = jobspec.Clone(prototype)
	for _, key := range m.Sidecar.DriverConfig.Keys() {
		delete(m.sidecarPrototype.Connect.SidecarTask.Config, key)
	}
}

// getInheritedSidecar returns the settings of the job's existing sidecar, or of Nomad's default sidecar if there is
// none.
func (m Model) getInheritedSidecar() SidecarSettings {
	c := DefaultSettings().Sidecar
	c.Driver = DefaultSidecarDriver(Envoy, m.UnmanagedTraefik.Task.Driver)
	if m.sidecarPrototype == nil || m.sidecarPrototype.Connect.SidecarTask == nil {
		return c
	}
	task := m.sidecarPrototype.Connect.SidecarTask
	c.CPU, c.Memory = jobspec.GetResources(task.Resources, c.CPU, c.Memory)
	c.Driver = cmp.Or(task.Driver, c.Driver)
	c.Image = jobspec.GetString(task.Config, "image")
	c.Command = jobspec.GetString(task.Config, "command")
	if command, ok := detect.FindBuiltinProxyCommand(task); ok {
		c.Proxy, c.Command = Builtin, command
	}
	return c
}
