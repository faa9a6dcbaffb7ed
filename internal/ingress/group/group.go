// Package group builds and reads the managed task groups of a job: their metadata keys, settings, Traefik task and
// sidecars. It does not handle routes, and does no I/O.
package group

import (
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

const (
	pingCheck     = "Traefik ping"
	checkInterval = time.Second
	checkTimeout  = 2 * time.Second

	// killMargin is added to kill_timeout so that Traefik closes its remaining connections before Nomad kills it.
	killMargin = 5 * time.Second
	// healthyDeadline is effectively infinite, because a failed deployment stays on the job and slows every later
	// change.
	healthyDeadline = 365 * 24 * time.Hour
	// Stagger is the delay between node updates on Nomad before 1.11, where system jobs have no deployments.
	Stagger = 30 * time.Second
)

// NewGroup returns a group with a text-configured Traefik and no services.
func (m Model) NewGroup(name, role string) *api.TaskGroup {
	g := m.NewBareGroup(name, role)
	p, _ := m.newTraefikProcess()                  // It fails only for a patch that ParseStaticConfig rejects.
	_ = detect.StoreProcess(FindTraefikTask(g), p) // It fails only for flags outside args.
	EnableCheckRestart(g)
	return g
}

// EnableCheckRestart makes Nomad restart a managed group whose Traefik fails the ping check. A pool has a separate check.
func EnableCheckRestart(g *api.TaskGroup) {
	admin := jobspec.Deref(FindAdminService(g))
	for i, c := range admin.Checks {
		if c.Name == pingCheck && admin.Meta[metaRole] != RolePool {
			admin.Checks[i].CheckRestart = pool.NewCheckRestart(c.Interval, jobspec.Deref(FindTraefikTask(g).KillTimeout))
		}
	}
}

// NewBareGroup returns the parts common to all managed groups: an unconfigured Traefik task and its admin port.
func (m Model) NewBareGroup(name, role string) *api.TaskGroup {
	task := &api.Task{
		Name:      pool.TraefikTask,
		Config:    map[string]any{},
		Resources: &api.Resources{},
		LogConfig: newLogConfig(),
	}
	g := &api.TaskGroup{
		Name:  new(name),
		Count: new(1),
		Networks: []*api.NetworkResource{{
			Mode:         "bridge",
			DynamicPorts: []api.Port{{Label: editor.AdminEntryPoint, To: AdminPort}},
		}},
		Services: []*api.Service{{
			Name:      pool.AdminService,
			PortLabel: editor.AdminEntryPoint,
			Tags:      []string{TagTraefikDisabled},
			Meta: map[string]string{
				jobspec.MetaFormat: strconv.Itoa(CurrentFormat), metaRole: role,
				MetaJob: "${NOMAD_JOB_ID}", "ingress_group": "${NOMAD_GROUP_NAME}", // labels for Prometheus
			},
			Checks: []api.ServiceCheck{{Name: pingCheck, Type: "http", Path: "/ping", Interval: checkInterval, Timeout: checkTimeout}},
		}},
		Tasks: []*api.Task{task},
		// With Nomad's default of 300 MB, disk reservations would exhaust a node long before memory reservations do.
		EphemeralDisk: &api.EphemeralDisk{SizeMB: new(50)},
		RestartPolicy: &api.RestartPolicy{
			Mode: new("delay"), Attempts: new(3), Delay: new(2 * time.Second), Interval: new(30 * time.Second),
		},
	}
	m.ApplySettings(g, Settings{})
	if m.UnmanagedTraefik != nil {
		m.UnmanagedTraefik.CopyPlacement(g, task)
	}
	return g
}

// newLogConfig returns log limits that fit the ephemeral disk of a managed group. Nomad's defaults exceed it.
func newLogConfig() *api.LogConfig { return &api.LogConfig{MaxFiles: new(3), MaxFileSizeMB: new(5)} }

// ApplySettings writes the Traefik task settings that differ from previous into the managed group g. Other fields are
// left unchanged, so neither a manual edit nor a newer provider's defaults cause a restart.
func (m Model) ApplySettings(g *api.TaskGroup, previous Settings) {
	task := FindTraefikTask(g)
	desired := m.Traefik
	previousConfig := m.buildDriverConfig(previous.Traefik)
	if desired.Driver != previous.Traefik.Driver {
		task.Driver = desired.Driver
		task.Config = map[string]any{"args": task.Config["args"]}
		previousConfig = nil
		if m.UnmanagedTraefik != nil {
			m.UnmanagedTraefik.CopyUserAndArtifacts(task)
		}
	}
	task.Config = MergeThreeWay(task.Config, previousConfig, m.buildDriverConfig(desired))
	task.Env = MergeThreeWay(task.Env, previous.Traefik.Env, desired.Env)
	if desired.CPU != previous.Traefik.CPU {
		task.Resources.CPU = new(desired.CPU)
	}
	if desired.Memory != previous.Traefik.Memory {
		task.Resources.MemoryMB, task.Resources.MemoryMaxMB = new(desired.Memory), nil
	}
	if m.IsImported && !slices.Equal(m.Constraints, previous.Constraints) {
		task.Constraints = jobspec.ToNomadConstraints(m.Constraints) // Job and group constraints are unmanaged.
	}
	if m.WithoutConsul != previous.WithoutConsul {
		m.setServiceProvider(g)
	}
	if m.Update.Drain != previous.Update.Drain {
		task.KillTimeout = new(m.Update.Drain + killMargin)
		EnableCheckRestart(g)
	}
	if m.Update != previous.Update {
		// Nomad returns the job-level update block only partially populated, so each group needs a complete one.
		g.Update = &api.UpdateStrategy{
			MaxParallel: new(m.Update.MaxParallel), Stagger: new(Stagger),
			HealthCheck: new("checks"), MinHealthyTime: new(m.Update.MinHealthyTime),
			HealthyDeadline: new(healthyDeadline), ProgressDeadline: new(2 * healthyDeadline),
			Canary: new(0), AutoRevert: new(false), AutoPromote: new(false),
		}
	}
}

// buildDriverConfig returns the driver config of the Traefik task, without args.
func (m Model) buildDriverConfig(t TraefikSettings) patch.Object {
	config := patch.Object{}
	if m.UnmanagedTraefik != nil {
		config = m.UnmanagedTraefik.InheritDriverConfig(t.Driver, t.program())
	}
	if jobspec.IsContainerDriver(t.Driver) {
		config["image"] = t.program()
	} else {
		config["command"] = t.program()
	}
	return patch.Merge(config, t.DriverConfig.Object())
}

// newTraefikProcess returns the configuration of a Traefik with no services.
func (s Settings) newTraefikProcess() (editor.Process, error) {
	settings := s.EditorSettings(false)
	if settings.Static == "" {
		return editor.New(settings), nil
	}
	return editor.UpdateStaticPatch(editor.New(settings), "", settings)
}

// EditorSettings returns the settings for a group's static configuration. isBase adds the dashboard and metrics ports.
func (s Settings) EditorSettings(isBase bool) editor.Settings {
	t := editor.Settings{LogLevel: s.Traefik.LogLevel, AccessLog: s.Traefik.AccessLog, AdminPort: AdminPort, Static: s.Traefik.Static}
	if isBase && s.DashboardPort != 0 {
		t.DashboardPort = DashboardPort
	}
	if isBase && s.MetricsPort != 0 {
		t.MetricsPort = MetricsPort
	}
	return t
}
