package group

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// The proxies that a sidecar can run.
const (
	Envoy   = "envoy"
	Builtin = "builtin"
)

// DefaultConsulImage runs the built-in proxy in a container.
const DefaultConsulImage = "hashicorp/consul:1.14.11"

// tokenWrapperScript executes its arguments with the sidecar's Consul token from Nomad. Without ACLs the token file
// does not exist, and Consul fails to start if CONSUL_HTTP_TOKEN_FILE names a missing file.
const tokenWrapperScript = `[ ! -s "$NOMAD_SECRETS_DIR/si_token" ] || ` +
	`export CONSUL_HTTP_TOKEN_FILE="$NOMAD_SECRETS_DIR/si_token"; exec "$0" "$@"`

// SidecarPrefix is the name prefix of the sidecar task and port that Nomad generates for a Consul service.
const SidecarPrefix = "connect-proxy-"

// SidecarKind is the prefix of the kind of a sidecar task that Nomad generates. The Consul service name follows it.
const SidecarKind = "connect-proxy:"

// ServiceIDPrefix is the prefix of the ID under which Nomad registers each Consul service of an allocation.
const ServiceIDPrefix = "_nomad-task-${NOMAD_ALLOC_ID}-"

var serviceIDPattern = regexp.MustCompile(regexp.QuoteMeta(ServiceIDPrefix) + `[^\s"';]*`)

// NewConnect returns a connect block for g with a sidecar and no upstreams. It copies the job's unmanaged sidecar
// unless ingress_job overrides its settings. In an unmanaged group it copies the group's existing sidecar.
func (m Model) NewConnect(g *api.TaskGroup) *api.ConsulConnect {
	if existing := FindUnmanagedSidecar(g); existing != nil && !IsManaged(g) {
		return copyConnect(existing, g)
	}
	connect := &api.ConsulConnect{
		// The built-in proxy binds its public listener to the node's address, which a bridge network lacks.
		SidecarService: &api.ConsulSidecarService{DisableDefaultTCPCheck: m.Sidecar.Proxy == Builtin},
		SidecarTask:    m.buildSidecarTask(),
	}
	unpatched := m.Sidecar
	if unpatched.DriverConfig = ""; m.sidecarPrototype != nil && unpatched == m.getInheritedSidecar() {
		connect = copyConnect(m.sidecarPrototype, g)
	}
	if m.Sidecar.DriverConfig != "" {
		connect.SidecarTask = cmp.Or(connect.SidecarTask, &api.SidecarTask{})
		connect.SidecarTask.Config = patch.Merge(connect.SidecarTask.Config, m.Sidecar.DriverConfig.Object())
	}
	return connect
}

// copyConnect copies the sidecar of s for use in g, omitting mounts of volumes that g does not declare.
func copyConnect(s *api.Service, g *api.TaskGroup) *api.ConsulConnect {
	task := jobspec.Clone(s.Connect.SidecarTask)
	if task != nil {
		task.Name = ""
		task.VolumeMounts = slices.DeleteFunc(task.VolumeMounts, func(mount *api.VolumeMount) bool {
			return g.Volumes[jobspec.Deref(mount.Volume)] == nil
		})
		if IsManaged(g) {
			task.LogConfig = newLogConfig()
		}
	}
	return &api.ConsulConnect{
		SidecarService: &api.ConsulSidecarService{DisableDefaultTCPCheck: s.Connect.SidecarService.DisableDefaultTCPCheck},
		SidecarTask:    task,
	}
}

// IsTransparent reports whether a Consul service has a transparent proxy.
func IsTransparent(s *api.Service) bool {
	return jobspec.HasSidecar(s) && jobspec.Deref(s.Connect.SidecarService.Proxy).TransparentProxy != nil
}

// FindUnmanagedSidecar returns the first unmanaged Consul service of g that has a sidecar, or nil.
func FindUnmanagedSidecar(g *api.TaskGroup) *api.Service {
	return jobspec.FindFirst(g.Services, func(s *api.Service) bool { return jobspec.HasSidecar(s) && s.Meta[jobspec.MetaService] == "" })
}

func (s Settings) buildSidecarTask() *api.SidecarTask {
	c := s.Sidecar
	task := &api.SidecarTask{
		Driver:    c.Driver,
		Resources: &api.Resources{CPU: new(c.CPU), MemoryMB: new(c.Memory)},
		LogConfig: newLogConfig(),
		// Nomad's default delay drains inbound mesh connections, and this sidecar receives none.
		ShutdownDelay: new(time.Duration(0)),
	}
	envoyArgs := getDefaultEnvoyArgs()
	builtinArgs := []string{
		"-c", tokenWrapperScript, cmp.Or(c.Command, "consul"), "connect", "proxy",
		"-http-addr", "${attr.unique.network.ip-address}:8500", "-sidecar-for", ServiceIDPrefix,
	}
	switch {
	case c.Proxy == Builtin && jobspec.IsContainerDriver(c.Driver):
		task.Config = map[string]any{
			"image": qualifyImage(c.Driver, cmp.Or(c.Image, DefaultConsulImage)), "entrypoint": []string{"/bin/sh"}, "args": builtinArgs,
		}
	case c.Proxy == Builtin:
		task.Config = map[string]any{"command": "/bin/sh", "args": builtinArgs}
	case !jobspec.IsContainerDriver(c.Driver):
		task.Config = map[string]any{"command": cmp.Or(c.Command, "envoy"), "args": envoyArgs}
	case c.Driver != DefaultSidecarDriver(Envoy, s.Traefik.Driver):
		// Nomad applies its default task config only if the driver is its default driver.
		task.Config = map[string]any{"image": cmp.Or(c.Image, "${meta.connect.sidecar_image}"), "args": envoyArgs}
	case c.Image != "":
		task.Config = map[string]any{"image": c.Image}
	}
	if c.Proxy == Envoy && c.Driver == "docker" {
		// Docker 29 limits a container to 1,024 open files, and Envoy before 1.35 does not raise the limit.
		task.Config = patch.Merge(task.Config, patch.Object{"ulimit": []any{patch.Object{"nofile": "65536:65536"}}})
	}
	return task
}

// getDefaultEnvoyArgs returns the arguments that Nomad passes to Envoy by default.
func getDefaultEnvoyArgs() []string {
	return []string{
		"-c", "${NOMAD_SECRETS_DIR}/envoy_bootstrap.json", "-l", "${meta.connect.log_level}",
		"--concurrency", "${meta.connect.proxy_concurrency}", "--disable-hot-restart",
	}
}

// ConfigureBuiltinProxy sets the Consul service ID in the arguments of the sidecar of s, if it runs the built-in proxy.
// For Envoy, Nomad does this.
func ConfigureBuiltinProxy(g *api.TaskGroup, s *api.Service) {
	task := s.Connect.SidecarTask
	if _, ok := detect.FindBuiltinProxyCommand(task); !ok {
		return
	}
	args := jobspec.GetStrings(task.Config, "args")
	for i, arg := range args {
		if flag, _, found := strings.Cut(arg, ServiceIDPrefix); found && !hasEmbeddedServiceID(arg) {
			args[i] = flag + formatServiceID(g, s)
		} else {
			args[i] = serviceIDPattern.ReplaceAllLiteralString(arg, formatServiceID(g, s))
		}
	}
	task.Config["args"] = args

	// The built-in proxy never closes or modifies a listener, so the upstreams go in its environment to force a restart
	// when they change. A pool has no upstreams at this point, and never reuses a local port for another destination.
	var upstreams []string
	for _, u := range jobspec.ListUpstreams(s) {
		upstreams = append(upstreams, fmt.Sprint(u.LocalBindPort, jobspec.GetDestination(u)))
	}
	if task.Env == nil {
		task.Env = map[string]string{}
	}
	task.Env["INGRESS_UPSTREAMS"] = strings.Join(upstreams, ", ")
	RemoveSidecarTask(g, s)
}

// formatServiceID returns the ID under which Nomad registers the Consul service s of g.
func formatServiceID(g *api.TaskGroup, s *api.Service) string {
	return fmt.Sprintf("%sgroup-%s-%s-%s", ServiceIDPrefix, *g.Name, s.Name, s.PortLabel)
}

// hasEmbeddedServiceID reports whether arg contains a service ID inside a script, rather than as a complete flag value.
func hasEmbeddedServiceID(arg string) bool {
	before, _, found := strings.Cut(arg, ServiceIDPrefix)
	return found && before != "" && strings.TrimLeft(before, "-") != "sidecar-for="
}

var shellSafePattern = regexp.MustCompile(`^[\pL\pN_.,:/@%+-]*$`)

// ValidateSidecarScript rejects a group name with shell metacharacters if an unmanaged shell script starts the sidecar
// of s. The name is part of the service ID, so the shell would interpret it.
func ValidateSidecarScript(g *api.TaskGroup, s *api.Service) error {
	args := jobspec.GetStrings(jobspec.Deref(s.Connect.SidecarTask).Config, "args")
	if slices.ContainsFunc(args, hasEmbeddedServiceID) && !shellSafePattern.MatchString(*g.Name) {
		return errors.New("its sidecar is started by a shell script, and the group name contains whitespace or shell metacharacters")
	}
	return nil
}

// IsManagedBuiltinProxy reports whether the named task of g runs the built-in proxy through the provider's wrapper
// script.
func IsManagedBuiltinProxy(g *api.TaskGroup, task string) bool {
	return slices.ContainsFunc(g.Services, func(s *api.Service) bool {
		config := jobspec.Deref(jobspec.Deref(s.Connect).SidecarTask).Config
		return task == SidecarPrefix+s.Name && slices.Contains(jobspec.GetStrings(config, "args"), tokenWrapperScript)
	})
}

// RemoveSidecarTask removes the sidecar task that Nomad generated for s, so that Nomad regenerates it.
func RemoveSidecarTask(g *api.TaskGroup, s *api.Service) {
	g.Tasks = slices.DeleteFunc(g.Tasks, func(task *api.Task) bool { return task.Kind == SidecarKind+s.Name })
}

// RemoveSidecar removes the sidecar task and port that Nomad generated for s.
func RemoveSidecar(g *api.TaskGroup, s *api.Service) {
	RemoveSidecarTask(g, s)
	jobspec.RemovePort(g, SidecarPrefix+s.Name)
}

// sidecarCheckPrefix, followed by the Consul service name, is the name of a sidecar's port check.
const sidecarCheckPrefix = "Sidecar of "

// IsSidecarCheck reports whether name identifies a sidecar port check of a managed group.
func IsSidecarCheck(name string) bool { return strings.HasPrefix(name, sidecarCheckPrefix) }

// SyncSidecarChecks sets one TCP check per Envoy sidecar if g is managed, so that the group's health depends on them.
// Consul's default sidecar check runs only every ten seconds.
func SyncSidecarChecks(g *api.TaskGroup) {
	admin := FindAdminService(g)
	if admin == nil {
		return
	}
	admin.Checks = slices.DeleteFunc(admin.Checks, func(c api.ServiceCheck) bool { return strings.HasPrefix(c.PortLabel, SidecarPrefix) })
	for _, s := range g.Services {
		if jobspec.HasSidecar(s) && !s.Connect.SidecarService.DisableDefaultTCPCheck && s.Connect.SidecarService.Port == "" {
			admin.Checks = append(admin.Checks, api.ServiceCheck{
				Name: sidecarCheckPrefix + s.Name, Type: "tcp", PortLabel: SidecarPrefix + s.Name,
				Interval: checkInterval, Timeout: checkTimeout,
			})
		}
	}
}

// AddPoolSidecar adds a sidecar without upstreams to identity, the Consul service that identifies a pool in the mesh.
func (m Model) AddPoolSidecar(g *api.TaskGroup, identity *api.Service) {
	identity.Connect = m.NewConnect(g)
	if identity.Connect.SidecarTask == nil {
		identity.Connect.SidecarTask = &api.SidecarTask{LogConfig: newLogConfig()}
	}
	ConfigureBuiltinProxy(g, identity)
	extendEnvoyDrainTime(identity.Connect.SidecarTask)
	SyncSidecarChecks(g)
}

const (
	envoyDrainFlag = "--drain-time-s"
	envoyDrainTime = "604800" // a week
)

// extendEnvoyDrainTime prevents Envoy from closing a listener's connections ten minutes after Consul removes the
// listener, which Consul may do briefly while adding another. Arguments that are not recognizable as Envoy's are left
// unchanged.
func extendEnvoyDrainTime(task *api.SidecarTask) {
	if _, builtin := detect.FindBuiltinProxyCommand(task); builtin {
		return
	}
	args := jobspec.GetStrings(task.Config, "args")
	if len(args) == 0 && task.Config["command"] == nil && task.Config["entrypoint"] == nil {
		args = getDefaultEnvoyArgs()
	}
	if !slices.Contains(args, "--disable-hot-restart") || slices.Contains(args, envoyDrainFlag) {
		return
	}
	if task.Config == nil {
		task.Config = map[string]any{}
	}
	task.Config["args"] = append(args, envoyDrainFlag, envoyDrainTime)
}
