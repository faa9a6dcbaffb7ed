package protocol

import (
	"encoding/json"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// Routes is one generation of a pool's routes. The plugin loads it whole or not at all, and rejects an unknown field.
type Routes struct {
	Generation uint64 `json:"generation"`
	// SpecID identifies the static spec for which the routes were rendered. During a rolling update, an allocation that has
	// routes for its own [Config.SpecID] ignores those for another.
	SpecID string `json:"specID"`
	// Traefik is Traefik's dynamic configuration, without the services of Backends and without certificates.
	Traefik  json.RawMessage `json:"traefik"`
	Backends []Backend       `json:"backends,omitempty"`
	// UsersFiles maps the usersFile of each basicAuth middleware to its text. Files keep password hashes out of the dashboard
	// and the log.
	UsersFiles map[string]string `json:"usersFiles,omitempty"`
	// ACME is zero if the pool has no HTTPS port.
	ACME ACMESpec `json:"acme,omitzero"`
	// External is nil if the pool has neither tags nor a dynamic_config.
	External *ExternalSpec `json:"external,omitempty"`
	// DynamicConfig has the user's own configuration, which goes to Traefik's file provider.
	DynamicConfig Variable `json:"dynamicConfig,omitzero"`
	// HasDefaultTLSOptions is true if DynamicConfig defines them. No HTTPS host is then served without it.
	HasDefaultTLSOptions bool `json:"hasDefaultTLSOptions,omitempty"`
}

// An ACMESpec has what a pool needs to get certificates from issuers.
type ACMESpec struct {
	// Hosts are those for which a service terminates TLS. OtherHosts are the exact hosts of the other services, whose backends
	// may answer challenges themselves. Both are sorted.
	Hosts      []string `json:"hosts,omitempty"`
	OtherHosts []string `json:"otherHosts,omitempty"`
	// EntryPoint is that of the HTTP port, or empty. Priority is above that of every other router on it.
	EntryPoint string `json:"entryPoint,omitempty"`
	Priority   int    `json:"priority,omitempty"`
}

// DynamicConfigItem is the item of a Nomad variable that has a pool's dynamic_config, as a JSON object.
const DynamicConfigItem = "dynamic_config"

// A Variable is one version of a Nomad variable. The zero value means none.
type Variable struct {
	Path string `json:"path"`
	// Index is its ModifyIndex when it was applied. The plugin reads the variable only when Index changes.
	Index uint64 `json:"index"`
}

// An ExternalSpec describes how a pool's services coexist with external routers.
type ExternalSpec struct {
	Settings rules.Settings `json:"settings"`
	// Wildcards are the wildcard hosts of HTTP services, and WildcardRouters their routers. AnyHostRouters are those of "*".
	Wildcards       []string `json:"wildcards,omitempty"`
	WildcardRouters []string `json:"wildcardRouters,omitempty"`
	AnyHostRouters  []string `json:"anyHostRouters,omitempty"`
	// AliasFilters are middlewares that the plugin defines. Each removes the aliases of the request headers that the listed
	// external middlewares set.
	AliasFilters map[string][]string `json:"aliasFilters,omitempty"`
}

// PluginService is the Traefik service whose server is the plugin's listener.
const PluginService = "ingress_plugin"

// A Backend is a Traefik service whose servers the plugin fills in. It has one of Shares, Addresses and UpstreamPort.
type Backend struct {
	// Service is the name that routers use. The plugin's own names add a suffix that starts with an underscore.
	Service string `json:"service"`
	// Scheme is the instances' protocol: http, https, h2c, [TCP], [TLS] or [UDP]. In the mesh, the plugin wraps it in mutual TLS.
	Scheme string `json:"scheme"`
	// LoadBalancer is Traefik's loadBalancer without its servers. Its sticky cookie also keeps a client in one share.
	// The plugin runs its healthCheck, with a fixed interval and timeout.
	LoadBalancer json.RawMessage `json:"loadBalancer,omitempty"`
	Shares       []Share         `json:"shares,omitempty"`
	// Addresses are fixed host:port pairs.
	Addresses []string `json:"addresses,omitempty"`
	// UpstreamPort is the port on 127.0.0.1 at which the pool's sidecar listens for the destination.
	UpstreamPort int `json:"upstreamPort,omitempty"`
}

// The schemes of a [Backend] that belongs in the tcp section of Traefik's configuration.
const (
	TCP = "tcp"
	TLS = "tls"
)

// UDP is the scheme of a [Backend] that belongs in the udp section.
const UDP = "udp"

// A Share is one destination of a [Backend].
type Share struct {
	// Discovery is [Mesh], [Consul] or [Nomad].
	Discovery string `json:"discovery"`
	Name      string `json:"name"`
	// Namespace applies only to [Nomad]. It is empty for the job's.
	Namespace string `json:"namespace,omitempty"`
	// Port, if set, replaces the registered port of every instance.
	Port int `json:"port,omitempty"`
	// Tag, if set, excludes the instances that lack it.
	Tag string `json:"tag,omitempty"`
	// Weight applies only if the backend has several shares.
	Weight int `json:"weight,omitempty"`
}

// The registries in which a destination is looked up.
const (
	Mesh   = "mesh"
	Consul = "consul"
	Nomad  = "nomad"
)

// The defaults of every serversTransport in a pool, whether the plugin or the provider renders it.
const (
	// MaxIdleConnections is the limit of idle connections to one instance, and equals Traefik's default. A transport
	// that omits it gets Go's default of 2, with which most requests open a new connection.
	MaxIdleConnections = 200
	// HTTPDialTimeout allows six attempts within three seconds, since a retry can select the same instance again.
	HTTPDialTimeout = "500ms"
	// HTTPIdleTimeout is how long an idle connection to an instance stays open.
	HTTPIdleTimeout = "90s"
	// TCPDialTimeout is longer than HTTPDialTimeout, since Traefik does not retry a TCP connection on another instance.
	TCPDialTimeout = "5s"
	// TCPTerminationDelay is negative, which means unlimited. By default, Traefik closes a connection 100 ms after the
	// client half-closes it, which can truncate the response.
	TCPTerminationDelay = "-1s"
)
