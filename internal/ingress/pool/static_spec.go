package pool

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// The names that identify the components of every managed group.
const (
	// AdminService is the Consul service of Traefik's ping and metrics port.
	AdminService = "ingress-metrics"
	TraefikTask  = "traefik"
)

const (
	staticFile     = "traefik.yml"
	changeModeNoop = "noop"
	// killMargin is added to kill_timeout so that Traefik closes its remaining connections before Nomad kills it.
	killMargin = 5 * time.Second
)

// A dataPlane implements the behavior that differs between direct and sidecar pools.
type dataPlane interface {
	// build adds the kind-specific parts to a group that already has the common ports and task.
	build(p Pool, found components)
	// syncDestinations adds the destinations of the services to the pool state, and removes unused ones.
	syncDestinations(p *Pool) error
}

func (s Spec) dataPlane() dataPlane {
	if s.Direct {
		return directDataPlane{}
	}
	return sidecarDataPlane{}
}

// Runtime holds the job-level settings that apply to a pool.
type Runtime struct {
	// Job is the name of the job, whose certificates the pool presents.
	Job       string
	LogLevel  string
	AccessLog bool
	// Static is merged over Traefik's static configuration.
	Static patch.Patch
	// AdminPort is the target port of AdminService in a group with its own network namespace.
	AdminPort int
	Drain     time.Duration
	// CanAbortOnPluginFailure is true if the task is known to run Traefik 3.3 or later, which has that option.
	CanAbortOnPluginFailure bool
}

// components holds pointers into a group. A pointer is nil if a manual edit has removed the component.
type components struct {
	group *api.TaskGroup
	task  *api.Task
	admin *api.Service
	// identity is the Consul service that identifies the pool in the mesh. Without Consul, it is in Nomad's registry.
	identity *api.Service
}

func findComponents(g *api.TaskGroup) components {
	isIdentity := func(s *api.Service) bool {
		return jobspec.HasSidecar(s) || jobspec.Deref(s.Connect).Native || s.Provider == jobspec.NomadProvider && s.Name != AdminService
	}
	return components{
		group:    g,
		task:     jobspec.FindFirst(g.Tasks, func(task *api.Task) bool { return task.Name == TraefikTask }),
		admin:    jobspec.FindFirst(jobspec.ListServices(g), func(s *api.Service) bool { return s.Name == AdminService }),
		identity: jobspec.FindFirst(g.Services, isIdentity),
	}
}

// BuildStaticSpec adds the pool's ports and Traefik's static configuration to the new group g. The group must have one
// network, the task TraefikTask, the Consul service AdminService, and a second service with the connect block for the
// pool's kind. Any later change to the static spec is drift.
func (p Pool) BuildStaticSpec(g *api.TaskGroup, r Runtime) {
	network := g.Networks[0]
	found := findComponents(g)
	for _, l := range p.Listeners() {
		network.ReservedPorts = append(network.ReservedPorts, api.Port{
			Label: l.label, Value: l.Port, To: l.innerPort, HostNetwork: jobspec.NormalizeHostNetwork(p.HostNetwork),
		})
	}
	g.Constraints = append(g.Constraints, jobspec.ToNomadConstraints(p.Constraints)...)
	jobspec.SetAttachmentLocation(g, LocateVariable(r.Job, *g.Name, p.Name))
	p.configureTask(found, r)
	p.dataPlane().build(p, found)
	if !p.Direct {
		found.setUpstreams(p, false)
	}
	found.setWatchdog()
	found.storeSpec(p, found.hashStaticSpec())
}

// RepairServices returns a copy of g without [Drift.Services]. g must have no [Drift.StaticSpec].
func (p Pool) RepairServices(g *api.TaskGroup) *api.TaskGroup {
	found := findComponents(jobspec.Clone(g))
	found.setWatchdog()
	if !p.Direct {
		found.setUpstreams(p, false)
	}
	return found.group
}

func (s Spec) buildResources() *api.Resources {
	return &api.Resources{CPU: new(s.CPU), MemoryMB: new(s.Memory)}
}

// Traefik returns the pool-level settings in the form that package traefik renders.
func (p Pool) Traefik() traefik.Pool {
	t := traefik.Pool{
		Direct: p.Direct, PublicHTTPSPort: cmp.Or(p.PublicHTTPSPort, p.HTTPSPort),
		TrustedCIDRs: p.TrustedCIDRs, ForwardedCIDRs: p.ForwardedCIDRs,
		ReadTimeout: p.ReadTimeout, ShutdownDelay: p.ShutdownDelay, MappedPorts: map[int]int{},
		ACMEThumbprint: p.ACMEThumbprint, DynamicConfig: p.DynamicConfig.Variable,
		HasDefaultTLSOptions: p.DynamicConfig.Summary.HasDefaultTLSOptions(),
		ConsulTags:           p.ConsulTags, NomadTags: p.NomadTags, EntryPointNames: p.mapEntryPointNames(),
		Static: p.Static, BindAddress: p.BindAddress, UDPPorts: map[int]string{},
	}
	udpPorts := p.listUDPPorts()
	for _, l := range p.Listeners() {
		if slices.Contains(udpPorts, l.Port) {
			t.UDPPorts[l.Port] = l.label
		}
		if l.isUDPOnly {
			continue
		}
		switch l.innerPort {
		case httpPort:
			t.HTTPPort = l.innerPort
		case httpsPort:
			t.HTTPSPort = l.innerPort
		case healthPort:
			t.HealthPort = l.innerPort
		case dashboardPort:
			t.DashboardPort = l.innerPort
		default:
			t.Ports = append(t.Ports, l.Port)
			t.MappedPorts[l.Port] = l.innerPort
		}
	}
	return t
}

// hashStaticSpec returns a digest of the static spec, for comparison with the stored digest. It covers only fields that
// Nomad stores verbatim, so upgrading Nomad or the provider causes no false drift.
func (found components) hashStaticSpec() string {
	location := jobspec.GetAttachmentLocation(found.group)
	lines := []string{location.Path, location.ChunkPrefix}
	for _, network := range found.group.Networks {
		lines = append(lines, network.Mode)
		for _, port := range network.ReservedPorts {
			lines = append(lines, fmt.Sprintln(port.Label, port.Value, port.To, port.HostNetwork))
		}
	}
	for _, task := range found.group.Tasks {
		if task.Kind != "" && task != found.task { // Nomad generates the sidecar task from its Consul service.
			continue
		}
		lines = append(lines, ListTaskFields(task)...)
	}
	for _, s := range found.group.Services {
		lines = append(lines, s.Name, s.PortLabel)
		if s.Provider == jobspec.NomadProvider { // Nomad fills in the default.
			lines = append(lines, s.Provider)
		}
		if task := jobspec.Deref(s.Connect).SidecarTask; task != nil {
			lines = append(lines, describeTask(task.Driver, task.User, task.Config, task.Env, task.Resources))
		}
	}
	return hashStrings(lines)
}

// ListTaskFields returns the fields of task that the provider sets and Nomad stores verbatim, for comparison.
func ListTaskFields(task *api.Task) []string {
	fields := []string{
		describeTask(task.Driver, task.User, task.Config, task.Env, task.Resources), task.Name, jobspec.Deref(task.KillTimeout).String(),
	}
	for _, t := range task.Templates {
		fields = append(fields, jobspec.Deref(t.DestPath), jobspec.Deref(t.EmbeddedTmpl))
	}
	return fields
}

func describeTask(driver, user string, config map[string]any, env map[string]string, r *api.Resources) string {
	var encoded []byte
	if len(config) > 0 {
		encoded = jobspec.Encode(config)
	}
	return fmt.Sprintln(driver, user, string(encoded), env, jobspec.Deref(jobspec.Deref(r).CPU), jobspec.Deref(jobspec.Deref(r).MemoryMB))
}

func hashStrings(texts []string) string {
	h := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(h, "%d:%s", len(text), text)
	}
	return fmt.Sprintf("%.8x", h.Sum(nil))
}
