// Package protocol defines what the provider and the plugin exchange. It does no I/O.
//
//	provider --- Config, in the static configuration --> plugin
//	provider --- Routes, in a Nomad variable ----------> plugin
//	provider <-- Status, in the task's directory ------- plugin
//
// A change to any of these types needs a new render version of the pool, which replaces the running plugin. Traefik
// interprets this package with Yaegi, so the restrictions in the documentation of package plugin apply.
package protocol

import "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"

// Traefik's static configuration has experimental.localPlugins.<Name>.moduleName set to Module.
const (
	Name   = "ingress"
	Module = "ingress/plugin"
)

// Config is the block providers.plugin.<Name> of Traefik's static configuration.
type Config struct {
	// Variable is the path of the Nomad variable that has the pool's routes, and Namespace is the job's namespace.
	Variable  string `json:"variable" yaml:"variable"`
	Namespace string `json:"namespace" yaml:"namespace"`
	// DynamicConfig is the only path that [Routes.DynamicConfig] may have.
	DynamicConfig string `json:"dynamicConfig,omitempty" yaml:"dynamicConfig,omitempty"`
	// SpecID identifies the static spec that the allocation runs. See [Routes.SpecID].
	SpecID string `json:"specID" yaml:"specID"`
	// Service is the Consul service that identifies a direct pool in the mesh. If it is empty, the plugin does not use Consul.
	Service string `json:"service,omitempty" yaml:"service,omitempty"`
	// AdminEntryPoint names the entrypoint of the admin port, and AdminAddress is a host:port that reaches it.
	AdminEntryPoint string `json:"adminEntryPoint" yaml:"adminEntryPoint"`
	AdminAddress    string `json:"adminAddress" yaml:"adminAddress"`
	// Certificates is the path prefix of the certificate variables. It is empty if the pool presents none.
	Certificates string `json:"certificates,omitempty" yaml:"certificates,omitempty"`
	// Pool is the pool's name, and Requests is the path of the variable in which it requests certificates from issuers.
	Pool     string `json:"pool,omitempty" yaml:"pool,omitempty"`
	Requests string `json:"requests,omitempty" yaml:"requests,omitempty"`
	// ConsulTags and NomadTags are the prefixes of the tags that the pool serves. Each is empty if its catalog is not read.
	ConsulTags string `json:"consulTags,omitempty" yaml:"consulTags,omitempty"`
	NomadTags  string `json:"nomadTags,omitempty" yaml:"nomadTags,omitempty"`
	// NomadNamespaces is providers.nomad.namespaces, separated by commas.
	NomadNamespaces string `json:"nomadNamespaces,omitempty" yaml:"nomadNamespaces,omitempty"`
	// Issuer is set only in an issuer's task, in which the plugin serves no pool and uses no other field but Namespace.
	Issuer acme.Config `json:"issuer,omitzero" yaml:"issuer,omitempty"`
}

// DashboardEntryPoint is the only entrypoint on which routes may expose Traefik's API, which shows the dynamic_config.
const DashboardEntryPoint = "ingress_dashboard"

// AlivePath responds with 200 on the admin port as soon as the plugin runs, with or without routes.
const AlivePath = "/alive"

// Files in NOMAD_SECRETS_DIR that the static configuration refers to.
const (
	// DynamicConfigFile is the only file of Traefik's file provider.
	DynamicConfigFile = "dynamic.yml"
	// PlaceholderKeyPairFile has a certificate and a key that nothing trusts. Unless Traefik's Consul client is given TLS
	// files, it opens those that the environment names, and under raw_exec they do not exist.
	PlaceholderKeyPairFile = "placeholder.pem"
)

// SocketName returns the name of the socket in NOMAD_SECRETS_DIR through which a catalog provider of Traefik reads.
func SocketName(provider string) string { return provider + ".sock" }

const (
	// TokenPattern matches the token of an ACME challenge: base64url, of at least 128 bits (RFC 8555, 8.3).
	TokenPattern = `[A-Za-z0-9_-]{22,128}`
	// ChallengePattern matches the path of an HTTP-01 challenge, and captures its token.
	ChallengePattern = `^/\.well-known/acme-challenge/(` + TokenPattern + `)$`
	// ChallengePath is the prefix of the paths at which [PluginService] answers a challenge. The key authorization follows: the
	// token, a dot, and the account's thumbprint, which a middleware adds. The plugin therefore needs no state for it.
	ChallengePath = "/acme/"
)

// IsCheckFailing reports whether a Consul check with status makes an instance with these weights unhealthy. As in
// Consul's endpoints for Envoy, a warning counts as passing unless warningWeight is 0. Two zero weights mean unset.
func IsCheckFailing(status string, passingWeight, warningWeight int) bool {
	return status == "critical" || (status == "warning" && passingWeight > 0 && warningWeight == 0)
}
