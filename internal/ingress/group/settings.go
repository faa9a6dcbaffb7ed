package group

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// Settings configure the managed groups of a job.
type Settings struct {
	Datacenters []string
	NodePool    string
	// Priority 0 keeps the job's current priority, or Nomad's default for a new job.
	Priority    int
	Constraints []jobspec.Constraint
	Traefik     TraefikSettings
	Sidecar     SidecarSettings
	// DashboardPort and MetricsPort are static ports of the base group. 0 disables a port.
	DashboardPort, MetricsPort int
	PortRange                  PortRange
	Update                     UpdateSettings
	// WithoutConsul registers the services of managed groups in Nomad. The job then has only direct pools, outside the mesh.
	WithoutConsul bool
}

// TraefikSettings describe Traefik's task. Its driver uses either Image or Command.
type TraefikSettings struct {
	Driver, Image, Command string
	CPU, Memory            int
	LogLevel               string
	AccessLog              bool
	Env                    map[string]string
	// Static is merged over Traefik's static configuration, and DriverConfig over the task's config.
	Static, DriverConfig patch.Patch
}

// SidecarSettings describe each sidecar task. An empty Image or Command selects the proxy's default.
type SidecarSettings struct {
	Proxy, Driver, Image, Command string
	CPU, Memory                   int
	DriverConfig                  patch.Patch
}

// UpdateSettings configure rolling updates.
type UpdateSettings struct {
	MaxParallel           int
	MinHealthyTime, Drain time.Duration
}

// A job stores its image, so only new jobs use DefaultTraefikImage. Existing Terraform state may have
// formerTraefikImage.
const (
	DefaultTraefikImage = "traefik:v3.7.13"
	formerTraefikImage  = "traefik:v3.7.1"
)

// Drivers are the supported task drivers.
var Drivers = []string{"docker", "podman", "exec", "raw_exec"}

// LogLevels are the log levels that both Traefik 2 and 3 support.
var LogLevels = []string{"DEBUG", "INFO", "WARN", "ERROR", "FATAL", "PANIC"}

// DefaultSidecarDriver returns the driver that Nomad selects for Envoy, or traefikDriver for the built-in proxy.
func DefaultSidecarDriver(proxy, traefikDriver string) string {
	if proxy == Builtin || traefikDriver == "podman" {
		return traefikDriver
	}
	return "docker"
}

// DefaultSettings returns the settings of a new job. Traefik's memory is sized for 1,000 active connections and its CPU
// for 100, because a task can burst above its CPU reservation but is killed at its memory limit.
func DefaultSettings() Settings {
	return Settings{
		Datacenters: []string{"*"},
		NodePool:    api.NodePoolDefault,
		Traefik: TraefikSettings{
			Driver: "docker", Image: DefaultTraefikImage, Command: "traefik", CPU: 100, Memory: 128, LogLevel: "INFO",
		},
		Sidecar:   SidecarSettings{Proxy: Envoy, Driver: "docker", CPU: 100, Memory: 128},
		PortRange: PortRange{10000, 18999},
		Update:    UpdateSettings{MaxParallel: 1, MinHealthyTime: 5 * time.Second, Drain: 10 * time.Second},
	}
}

// A Model holds all inputs for building a new group of a job.
type Model struct {
	Settings
	JobName string
	// UnmanagedTraefik is the Traefik of an imported job, or nil.
	UnmanagedTraefik *detect.UnmanagedTraefik
	// sidecarPrototype is the Consul service of an imported job whose sidecar new sidecars copy, or nil.
	sidecarPrototype *api.Service
	// IsImported is true if the provider did not create the job.
	IsImported bool
	// Unreadable lists the sorted keys of stored settings that failed to parse. Those settings have their default
	// values.
	Unreadable []string
}

// ReadModel reads the settings of job from its base group, falling back to those of the unmanaged Traefik.
func ReadModel(job *jobspec.Job) Model {
	m := Model{Settings: DefaultSettings(), JobName: jobspec.Deref(job.ID), IsImported: GetJobInstanceID(job) == ""}
	m.Datacenters = job.Datacenters
	m.NodePool = cmp.Or(jobspec.Deref(job.NodePool), m.NodePool)
	m.Priority = jobspec.Deref(job.Priority)
	m.WithoutConsul = IsWithoutConsul(job)
	if m.IsImported {
		m.inheritSettings(job)
	} else {
		m.Constraints = jobspec.FromNomadConstraints(job.Constraints)
	}
	if base := jobspec.FindFirst(job.TaskGroups, IsBase); base != nil {
		m.readBaseGroup(base)
		m.stripSidecarDriverConfig()
	}
	return m
}

// readBaseGroup prefers the actual spec of base to its meta, so that manual edits appear as drift.
func (m *Model) readBaseGroup(base *api.TaskGroup) {
	for key, field := range m.getMetaFields() {
		if text, ok := FindAdminService(base).Meta[key]; ok && field.parse(text) != nil {
			m.Unreadable = append(m.Unreadable, key)
		}
	}
	if task := FindTraefikTask(base); task != nil {
		m.Traefik.readTask(base, task)
		if m.readPrivateSettings(task) != nil {
			m.Unreadable = append(m.Unreadable, privateFile)
		}
		if m.IsImported {
			m.Constraints = jobspec.FromNomadConstraints(task.Constraints)
		}
	}
	slices.Sort(m.Unreadable)
	if u := base.Update; u != nil {
		m.Update.MaxParallel, m.Update.MinHealthyTime = jobspec.Deref(u.MaxParallel), jobspec.Deref(u.MinHealthyTime)
	}
	m.DashboardPort = jobspec.Deref(jobspec.FindStaticPort(base, editor.DashboardEntryPoint)).Value
	m.MetricsPort = jobspec.Deref(jobspec.FindStaticPort(base, editor.MetricsEntryPoint)).Value
}

func (t *TraefikSettings) readTask(g *api.TaskGroup, task *api.Task) {
	t.Driver = task.Driver
	t.setProgram(detect.ResolveProgram(g, task))
	t.CPU, t.Memory = jobspec.GetResources(task.Resources, t.CPU, t.Memory)
}

// program returns the image or command of the Traefik task, depending on its driver.
func (t TraefikSettings) program() string {
	if jobspec.IsContainerDriver(t.Driver) {
		return qualifyImage(t.Driver, t.Image)
	}
	return t.Command
}

func (t *TraefikSettings) setProgram(program string) {
	switch {
	case program == "" || program == t.program():
	case jobspec.IsContainerDriver(t.Driver):
		t.Image = program
	default:
		t.Command = program
	}
}

// qualifyImage adds the registry to a default image under Podman, which does not default to Docker Hub.
func qualifyImage(driver, image string) string {
	switch {
	case driver == "podman" && (image == DefaultTraefikImage || image == formerTraefikImage):
		return "docker.io/library/" + image
	case driver == "podman" && image == DefaultConsulImage:
		return "docker.io/" + image
	}
	return image
}

// A metaField is a setting encoded as a meta value. If parse fails, the setting keeps its default.
type metaField struct {
	text  string
	parse func(string) error
}

// Store writes to base the settings that cannot be derived from the group's spec.
func (s Settings) Store(base *api.TaskGroup) {
	for key, field := range s.getMetaFields() {
		FindAdminService(base).Meta[key] = field.text
	}
	s.storeServiceProvider(base)
	s.writePrivateSettings(base)
}

// getMetaFields returns, by meta key, the settings that cannot be derived from the base group's spec.
func (s *Settings) getMetaFields() map[string]metaField {
	parseString := func(text string) (string, error) { return text, nil }
	stringField := func(v *string) metaField { return newMetaField(v, *v, parseString) }
	intField := func(v *int) metaField { return newMetaField(v, strconv.Itoa(*v), strconv.Atoi) }
	return map[string]metaField{
		"ingress_traefik_image":   stringField(&s.Traefik.Image),
		"ingress_traefik_command": stringField(&s.Traefik.Command),
		"ingress_log_level":       stringField(&s.Traefik.LogLevel),
		"ingress_access_log":      newMetaField(&s.Traefik.AccessLog, strconv.FormatBool(s.Traefik.AccessLog), strconv.ParseBool),
		"ingress_sidecar_proxy":   stringField(&s.Sidecar.Proxy),
		"ingress_sidecar_driver":  stringField(&s.Sidecar.Driver),
		"ingress_sidecar_image":   stringField(&s.Sidecar.Image),
		"ingress_sidecar_command": stringField(&s.Sidecar.Command),
		"ingress_sidecar_cpu":     intField(&s.Sidecar.CPU),
		"ingress_sidecar_memory":  intField(&s.Sidecar.Memory),
		"ingress_port_from":       intField(&s.PortRange.From),
		"ingress_port_to":         intField(&s.PortRange.To),
		"ingress_drain":           newMetaField(&s.Update.Drain, s.Update.Drain.String(), time.ParseDuration),
	}
}

func newMetaField[T any](v *T, text string, parse func(string) (T, error)) metaField {
	return metaField{text, func(text string) error {
		parsed, err := parse(text)
		if err == nil {
			*v = parsed
		}
		return err
	}}
}

// ApplyToJob returns a shallow copy of the managed job with the job-level settings of s.
func (s Settings) ApplyToJob(job *jobspec.Job) *jobspec.Job {
	edited := *job
	edited.Datacenters = s.Datacenters
	edited.NodePool = new(s.NodePool)
	edited.Constraints = jobspec.ToNomadConstraints(s.Constraints)
	if s.Priority != 0 {
		edited.Priority = new(s.Priority)
	}
	edited.Update = &api.UpdateStrategy{MaxParallel: new(s.Update.MaxParallel), Stagger: new(Stagger)}
	return &edited
}
