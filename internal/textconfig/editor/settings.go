package editor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// Entrypoints of a Process created by [New]. They cannot collide with service names, which contain no underscore.
const (
	AdminEntryPoint     = "ingress_admin"
	MetricsEntryPoint   = "ingress_metrics"
	DashboardEntryPoint = "ingress_dashboard"
)

// Settings configure a managed Traefik. The ports are its listen ports.
type Settings struct {
	// LogLevel is a case-insensitive Traefik log level. The empty string means ERROR, Traefik's default.
	LogLevel  string
	AccessLog bool
	// AdminPort serves /ping and /metrics.
	AdminPort int
	// MetricsPort also serves /metrics, and DashboardPort serves the dashboard and its API. 0 disables the port.
	MetricsPort, DashboardPort int
	// Static is merged over the static configuration. Only [UpdateStaticPatch] applies it.
	Static patch.Patch
}

const staticConfigTemplate = `[global]
checkNewVersion = false
sendAnonymousUsage = false

[log]
level = "%s"

[providers.file]
filename = "{{ env "NOMAD_TASK_DIR" }}/routes.toml"
# Nomad restarts Traefik when a file changes, and a node has few inotify instances to share among all its Traefiks.
watch = false

[ping]
manualRouting = true

[metrics.prometheus]
entryPoint = "` + AdminEntryPoint + `"

[entryPoints.` + AdminEntryPoint + `]
address = ":%d"
`

// initialDynamicConfig defines the /ping router, so that /ping succeeds only after this file has loaded. Traefik's
// built-in ping router can load earlier, and a connection accepted between the two loads hangs.
const initialDynamicConfig = `# Routes of ingress_service resources.

[http.routers.` + AdminEntryPoint + `]
entryPoints = ["` + AdminEntryPoint + `"]
rule = "Path(` + "`/ping`" + `)"
service = "ping@internal"
`

var logLevels = []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "PANIC"}

func (s Settings) logLevel() string { return cmp.Or(strings.ToUpper(s.LogLevel), "ERROR") }

// An internalRoute is an optional entrypoint with a router to one of Traefik's internal services.
type internalRoute struct {
	entryPoint, rule, service string
	port                      int
}

func (s Settings) listInternalRoutes() []internalRoute {
	return []internalRoute{
		{MetricsEntryPoint, "Path(`/metrics`)", "prometheus@internal", s.MetricsPort},
		{DashboardEntryPoint, catchAllRules[HTTP], "api@internal", s.DashboardPort},
	}
}

// New returns a Traefik with no services and with version checks and usage reporting disabled. An invalid s.LogLevel is
// replaced by ERROR.
func New(s Settings) Process {
	if !slices.Contains(logLevels, s.logLevel()) {
		s.LogLevel = ""
	}
	c, err := loadConfig(Process{
		Args: []string{"--configFile=${" + taskDirVariable + "}/traefik.toml"},
		Files: []File{
			{Paths: []string{taskDir + "/traefik.toml"}, Text: fmt.Sprintf(staticConfigTemplate, s.logLevel(), s.AdminPort)},
			{Paths: []string{taskDir + "/routes.toml"}, Text: initialDynamicConfig},
		},
	})
	if err == nil {
		c.applySettings(s)
		err = c.err
	}
	if err != nil {
		panic("editor: cannot edit the built-in configuration: " + err.Error())
	}
	return c.process
}

// ApplySettings applies s to a Process created by [New]. It edits only the settings that differ, and preserves routes
// and manual edits.
func ApplySettings(p Process, s Settings) (Process, error) {
	if !slices.Contains(logLevels, s.logLevel()) {
		return Process{}, fmt.Errorf("log level %q is not one of %s", s.LogLevel, strings.Join(logLevels, ", "))
	}
	c, err := loadConfig(p)
	if err != nil {
		return Process{}, err
	}
	c.applySettings(s)
	listeners := c.listListeners()
	for _, managedName := range []string{AdminEntryPoint, MetricsEntryPoint, DashboardEntryPoint} {
		for name, a := range listeners {
			if name != managedName && a.port != 0 && !a.isUDP() && a.port == listeners[managedName].port {
				return Process{}, fmt.Errorf("entrypoint %q already listens on port %d", name, a.port)
			}
		}
	}
	return c.result()
}

func (c *config) applySettings(s Settings) {
	if root := c.static.Root(); !strings.EqualFold(root.Find("log", "level").Text(), s.logLevel()) {
		c.setValue(c.static, root.PathTo("log", "level"), document.NewString(s.logLevel()))
	}
	_, hasAccessLog := patch.FindKey(s.buildSections(), "accessLog")
	c.setSectionEnabled("accessLog", hasAccessLog)
	c.setEntryPointPort(AdminEntryPoint, s.AdminPort)
	if s.DashboardPort != 0 || c.findEntryPoint(DashboardEntryPoint) != nil {
		c.setSectionEnabled("api", s.DashboardPort != 0)
	}
	for _, route := range s.listInternalRoutes() {
		c.setEntryPointPort(route.entryPoint, route.port)
		attached := c.listAttachedRouters(route.entryPoint)
		if route.port == 0 {
			for _, router := range attached {
				c.removeRouter(router, route.entryPoint)
			}
		} else if len(attached) == 0 {
			c.addInternalRouter(route)
		}
	}
}

func (c *config) addInternalRouter(route internalRoute) {
	if file := c.selectRouterFile(HTTP); file != nil {
		c.addElement(file, HTTP, routersTable, c.findUnusedName(HTTP, routersTable, route.entryPoint), document.NewTable().
			WithEntry("entryPoints", document.NewStringList(route.entryPoint)).
			WithEntry("rule", document.NewString(route.rule)).
			WithEntry("service", document.NewString(route.service)))
	}
}

// setSectionEnabled adds or removes a top-level section whose presence enables a feature.
func (c *config) setSectionEnabled(section string, enabled bool) {
	n := c.static.Root().Find(section)
	if n.IsEnabled() != enabled {
		c.deleteNode(c.static, n)
		if enabled {
			c.setValue(c.static, []string{section}, document.NewTable())
		}
	}
}

// setEntryPointPort sets the port of the entrypoint name and declares it if needed. Port 0 removes the entrypoint.
func (c *config) setEntryPointPort(name string, port int) {
	n := c.findEntryPoint(name)
	switch a := parseAddress(n.Find("address").Text()); {
	case a.port == port:
	case port == 0:
		c.deleteNode(c.static, n)
	case n == nil:
		c.declareEntryPoint(name, address{port: port}.String())
	default:
		a.port = port
		c.setValue(c.static, n.PathTo("address"), document.NewString(a.String()))
	}
}
