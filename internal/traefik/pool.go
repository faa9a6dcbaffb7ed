package traefik

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// The entrypoints of a pool, in addition to one for each of its Ports. Service names have no underscore, so they cannot
// collide.
const (
	AdminEntryPoint     = "ingress_admin"
	HTTPEntryPoint      = "ingress_http"
	HTTPSEntryPoint     = "ingress_https"
	HealthEntryPoint    = "ingress_health"
	DashboardEntryPoint = protocol.DashboardEntryPoint
)

// Pool has the settings that a pool's Traefik reads at startup. The ports are listening ports, and 0 disables one.
type Pool struct {
	// Direct is true if Traefik connects to instances itself, and false if it has a sidecar.
	Direct bool
	// LogLevel is a Traefik log level, in any case. Empty means ERROR.
	LogLevel  string
	AccessLog bool
	// AdminPort serves /ping, /metrics and [protocol.AlivePath].
	AdminPort int
	// Ports are the dedicated ports, by the numbers that clients connect to. Each serves one route without hosts.
	Ports []int
	// MappedPorts maps an element of Ports to Traefik's listening port, if the network maps it to another number.
	MappedPorts map[int]int
	// UDPPorts maps each UDP port of a direct pool to the label of the Nomad port that reserves its number.
	UDPPorts map[int]string
	// BindAddress, if set, replaces the address that Nomad gives the ports of a direct pool.
	BindAddress string
	// Static is the pool's static_config. EntryPointNames must have each of its entrypoints.
	Static PoolStatic
	// HTTPPort and HTTPSPort are shared by the routes with hosts.
	HTTPPort, HTTPSPort int
	// HealthPort serves only /ping. DashboardPort serves the dashboard and its API.
	HealthPort, DashboardPort int
	// PublicHTTPSPort is the port by which clients reach HTTPSPort. Redirects to HTTPS use it.
	PublicHTTPSPort int
	// TrustedCIDRs may send a PROXY protocol header, and ForwardedCIDRs may send X-Forwarded-* headers.
	TrustedCIDRs, ForwardedCIDRs []string
	// ReadTimeout limits the time to read a request, including its body. 0 is unlimited.
	ReadTimeout time.Duration
	// ShutdownDelay is how long the ports accept connections after the stop signal. Drain is the subsequent timeout for
	// open connections.
	Drain, ShutdownDelay time.Duration

	// ConsulTags and NomadTags are copied from [TagSettings]. EntryPointNames maps an entrypoint's label to its name in
	// [TagSettings.EntryPoints].
	ConsulTags, NomadTags *Catalog
	EntryPointNames       map[string]string
	// ACMEThumbprint and DynamicConfig are rendered with the routes, so changing them needs no restart.
	ACMEThumbprint string
	DynamicConfig  protocol.Variable
	// HasDefaultTLSOptions is true if DynamicConfig defines the default TLS options.
	HasDefaultTLSOptions bool
}

// EntryPoint returns the entrypoint label for an element of [Pool.Ports].
func EntryPoint(port int) string { return "port_" + strconv.Itoa(port) }

type staticConfig struct {
	Global struct {
		CheckNewVersion    bool `yaml:"checkNewVersion"`
		SendAnonymousUsage bool `yaml:"sendAnonymousUsage"`
	} `yaml:"global"`
	Log struct {
		Level string `yaml:"level"`
	} `yaml:"log"`
	AccessLog *struct{} `yaml:"accessLog,omitempty"`
	API       *struct{} `yaml:"api,omitempty"`
	Providers struct {
		Throttle string                     `yaml:"providersThrottleDuration"`
		File     *fileProvider              `yaml:"file,omitempty"`
		Consul   *catalogProvider           `yaml:"consulCatalog,omitempty"`
		Nomad    *catalogProvider           `yaml:"nomad,omitempty"`
		Plugin   map[string]protocol.Config `yaml:"plugin,omitempty"`
	} `yaml:"providers"`
	Experimental *experimental `yaml:"experimental,omitempty"`
	Ping         struct {
		ManualRouting bool `yaml:"manualRouting"`
	} `yaml:"ping"`
	Metrics struct {
		Prometheus struct {
			EntryPoint string `yaml:"entryPoint"`
		} `yaml:"prometheus"`
	} `yaml:"metrics"`
	EntryPoints map[string]entryPoint `yaml:"entryPoints"`
}

type fileProvider struct {
	Filename string `yaml:"filename,omitempty"`
	Watch    bool   `yaml:"watch"`
}

type entryPoint struct {
	Address   string `yaml:"address"`
	AsDefault *bool  `yaml:"asDefault,omitempty"`
	Transport struct {
		LifeCycle struct {
			AcceptGrace string `yaml:"requestAcceptGraceTimeout"`
			Grace       string `yaml:"graceTimeOut"`
		} `yaml:"lifeCycle"`
		Timeouts struct {
			Read string `yaml:"readTimeout"`
		} `yaml:"respondingTimeouts,omitempty"`
	} `yaml:"transport,flow"`
	HTTP struct {
		TLS *struct{} `yaml:"tls"`
	} `yaml:"http,omitempty,flow"`
	ProxyProtocol    trustedSources `yaml:"proxyProtocol,omitempty,flow"`
	ForwardedHeaders trustedSources `yaml:"forwardedHeaders,omitempty,flow"`
}

type trustedSources struct {
	TrustedIPs []string `yaml:"trustedIPs"`
}

// newStaticConfig returns the settings that do not depend on the task. Its entrypoints are indexed by label.
func (p Pool) newStaticConfig() (s staticConfig) {
	s.Log.Level = cmp.Or(strings.ToUpper(p.LogLevel), "ERROR")
	if p.AccessLog {
		s.AccessLog = &struct{}{}
	}
	s.API = &struct{}{} // The plugin reads router errors from the API, which is reachable only through a router.
	s.Providers.Throttle = "20ms"
	s.Ping.ManualRouting = true // The plugin adds the router for /ping once the pool can serve.

	s.EntryPoints = map[string]entryPoint{
		AdminEntryPoint:     p.newEntryPoint(p.AdminPort),
		DashboardEntryPoint: p.newEntryPoint(p.DashboardPort),
		HealthEntryPoint:    p.newEntryPoint(p.HealthPort),
		HTTPEntryPoint:      p.newPublicEntryPoint(p.HTTPPort),
		HTTPSEntryPoint:     p.newPublicEntryPoint(p.HTTPSPort),
	}
	for _, port := range p.Ports {
		s.EntryPoints[EntryPoint(port)] = p.newPublicEntryPoint(cmp.Or(p.MappedPorts[port], port))
	}
	for name, e := range s.EntryPoints {
		switch {
		case e.Address == ":0":
			delete(s.EntryPoints, name)
		case name == HealthEntryPoint: // A load balancer also sends the PROXY header with its health checks.
			e.ProxyProtocol.TrustedIPs = p.TrustedCIDRs
			s.EntryPoints[name] = e
		}
	}
	return s
}

func (s staticConfig) encode() string {
	text, err := yaml.Marshal(s)
	if err != nil {
		panic("traefik: cannot encode the static configuration: " + err.Error())
	}
	return string(text)
}

func (p Pool) newEntryPoint(port int) entryPoint {
	e := entryPoint{Address: ":" + strconv.Itoa(port)}
	e.Transport.LifeCycle.AcceptGrace = p.ShutdownDelay.String()
	e.Transport.LifeCycle.Grace = p.Drain.String()
	return e
}

// newPublicEntryPoint returns an entrypoint for the traffic of services.
func (p Pool) newPublicEntryPoint(port int) entryPoint {
	e := p.newEntryPoint(port)
	e.Transport.Timeouts.Read = p.ReadTimeout.String()
	e.ProxyProtocol.TrustedIPs, e.ForwardedHeaders.TrustedIPs = p.TrustedCIDRs, p.ForwardedCIDRs
	return e
}
