package traefik

import (
	"slices"
	"strconv"
	"strings"

	middlewareplugin "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

type experimental struct {
	LocalPlugins         map[string]localPlugin `yaml:"localPlugins"`
	AbortOnPluginFailure bool                   `yaml:"abortOnPluginFailure,omitempty"`
}

type localPlugin struct {
	Module string `yaml:"moduleName"`
}

// A Task has the properties of a pool's task that its static configuration depends on.
type Task struct {
	// Variable and DynamicConfig are the paths of those names in [protocol.Config].
	Variable, DynamicConfig string
	// SpecID is the value of [protocol.Config.SpecID]. It is not escaped, so it may be a Nomad template action.
	SpecID string
	// Identity is the name of a direct pool's Consul service.
	Identity string
	// Certificates is the value of [protocol.Config.Certificates].
	Certificates string
	// Pool and Requests are the values of [protocol.Config.Pool] and [protocol.Config.Requests].
	Pool, Requests string
	// Secrets is the absolute path of the task's secrets directory. It must be short, since the path of a Unix socket
	// is limited to about 100 bytes.
	Secrets string
	// AbortOnPluginFailure makes Traefik exit if a plugin fails to load. Traefik supports it from version 3.3.
	AbortOnPluginFailure bool
}

// RenderStatic returns a Nomad template for Traefik's static configuration, in YAML. It disables version checks and usage
// reports. The caller applies [PatchStatic], and then [PoolStatic.Apply].
func (p Pool) RenderStatic(task Task) string {
	s := p.newStaticConfig()
	byLabel := s.EntryPoints
	s.EntryPoints = map[string]entryPoint{}
	defaults := p.ExternalEntryPoints().ListDefaults()
	for label, e := range byLabel {
		name := p.entryPointName(label)
		if p.Direct {
			e.Address = p.renderAddress(label)
		}
		// Traefik 2 fails to start on this unknown key. That is intended, since a pool needs Traefik 3.
		e.AsDefault = new(slices.Contains(defaults, name) || name == UnsharedEntryPoint)
		if label == HTTPSEntryPoint && p.findDeclared(label).Name == "" {
			e.HTTP.TLS = &struct{}{}
		}
		s.EntryPoints[name] = e
	}
	for port, portLabel := range p.UDPPorts {
		e := p.newEntryPoint(port)
		e.Address = p.renderAddress(portLabel) + "/udp"
		s.EntryPoints[p.entryPointName(UDPEntryPoint(port))] = e
	}
	admin := p.entryPointName(AdminEntryPoint)
	s.Metrics.Prometheus.EntryPoint = admin
	s.Providers.Consul = p.ConsulTags.newConsulProvider(task.Secrets, task.Identity)
	s.Providers.Nomad = p.NomadTags.newNomadProvider(task.Secrets)

	config := protocol.Config{
		Variable: task.Variable, DynamicConfig: task.DynamicConfig, Namespace: renderNomadEnv("NOMAD_NAMESPACE"), SpecID: task.SpecID,
		AdminEntryPoint: admin, AdminAddress: "127.0.0.1:" + strconv.Itoa(p.AdminPort), Certificates: task.Certificates,
		ConsulTags: p.ConsulTags.TagPrefix(), NomadTags: p.NomadTags.TagPrefix(),
		NomadNamespaces: strings.Join(p.NomadTags.ListNamespaces(), ","),
		Pool:            task.Pool, Requests: task.Requests,
	}
	if p.Direct {
		config.Service, config.AdminAddress = task.Identity, s.EntryPoints[admin].Address
	}
	s.Providers.File = &fileProvider{Filename: renderNomadEnv("NOMAD_SECRETS_DIR") + "/" + protocol.DynamicConfigFile, Watch: true}
	s.Providers.Plugin = map[string]protocol.Config{protocol.Name: config}
	s.Experimental = &experimental{AbortOnPluginFailure: task.AbortOnPluginFailure, LocalPlugins: map[string]localPlugin{
		protocol.Name:         {protocol.Module},
		middlewareplugin.Name: {middlewareplugin.Module},
	}}
	return s.encode()
}

// renderNomadEnv returns the Nomad template action that reads the task's environment variable name. It queries no
// server.
func renderNomadEnv(name string) string { return `{{ env "` + name + `" }}` }
