package traefik

import (
	"encoding/json"
	"fmt"
	"strings"

	middlewareplugin "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
)

// dynamicConfig is the subset of Traefik's dynamic configuration that a pool uses.
type dynamicConfig struct {
	HTTP section    `json:"http"`
	TCP  section    `json:"tcp,omitzero"`
	UDP  section    `json:"udp,omitzero"`
	TLS  tlsSection `json:"tls,omitzero"`
}

type tlsSection struct {
	Options map[string]tlsOptions `json:"options"`
}

// IsZero makes the encoder omit a section without options.
func (s tlsSection) IsZero() bool { return len(s.Options) == 0 }

type tlsOptions struct {
	MinVersion    string   `json:"minVersion"`
	ALPNProtocols []string `json:"alpnProtocols"`
}

type section struct {
	Routers     map[string]router     `json:"routers,omitempty"`
	Middlewares map[string]middleware `json:"middlewares,omitempty"`
	Services    map[string]service    `json:"services,omitempty"`
	Transports  map[string]transport  `json:"serversTransports,omitempty"`
}

// IsZero makes the encoder omit a section without routers.
func (s section) IsZero() bool { return len(s.Routers) == 0 }

func newSection() section {
	return section{map[string]router{}, map[string]middleware{}, map[string]service{}, map[string]transport{}}
}

// addMiddleware declares m under name, and returns name.
func (s section) addMiddleware(name string, m middleware) string {
	s.Middlewares[name] = m
	return name
}

type router struct {
	EntryPoints []string   `json:"entryPoints"`
	Rule        string     `json:"rule,omitempty"`
	RuleSyntax  string     `json:"ruleSyntax,omitempty"`
	Priority    int        `json:"priority,omitempty"`
	Middlewares []string   `json:"middlewares,omitempty"`
	Service     string     `json:"service"`
	TLS         *routerTLS `json:"tls,omitempty"`
}

type routerTLS struct {
	Passthrough bool   `json:"passthrough,omitempty"`
	Options     string `json:"options,omitempty"`
}

type service struct {
	LoadBalancer loadBalancer `json:"loadBalancer"`
}

type loadBalancer struct {
	Transport   string       `json:"serversTransport,omitempty"`
	HealthCheck *healthCheck `json:"healthCheck,omitempty"`
	Sticky      *sticky      `json:"sticky,omitempty"`
	// ProxyProtocol must also be set on the transport. Traefik 3.0 reads only this one, and 3.7 only that one.
	ProxyProtocol *sentProxyProtocol `json:"proxyProtocol,omitempty"`
}

// A middleware has exactly one field set. The plugin rejects routes with a middleware of any other type.
type middleware struct {
	IPAllowList      *ipAllowList    `json:"ipAllowList,omitempty"`
	BasicAuth        *basicAuth      `json:"basicAuth,omitempty"`
	Headers          *headers        `json:"headers,omitempty"`
	StripPrefix      *stripPrefix    `json:"stripPrefix,omitempty"`
	RedirectScheme   *redirectScheme `json:"redirectScheme,omitempty"`
	RedirectRegex    *redirectRegex  `json:"redirectRegex,omitempty"`
	ReplacePathRegex *redirectRegex  `json:"replacePathRegex,omitempty"`
	Retry            *retry          `json:"retry,omitempty"`
	// Plugin is indexed by the plugin's name.
	Plugin map[string]middlewareplugin.Config `json:"plugin,omitempty"`
}

func newPluginMiddleware(config middlewareplugin.Config) middleware {
	return middleware{Plugin: map[string]middlewareplugin.Config{middlewareplugin.Name: config}}
}

type ipAllowList struct {
	SourceRange      []string    `json:"sourceRange"`
	IPStrategy       *ipStrategy `json:"ipStrategy,omitempty"`
	RejectStatusCode int         `json:"rejectStatusCode,omitempty"`
}

// An ipStrategy selects as the client IP the last address in X-Forwarded-For that is not in ExcludedIPs.
type ipStrategy struct {
	ExcludedIPs []string `json:"excludedIPs"`
}

type basicAuth struct {
	// UsersFile is a file name. The plugin prepends the task directory.
	UsersFile string `json:"usersFile"`
}

type headers struct {
	Request  map[string]string `json:"customRequestHeaders,omitempty"`
	Response map[string]string `json:"customResponseHeaders,omitempty"`
}

type stripPrefix struct {
	Prefixes []string `json:"prefixes"`
}

type redirectScheme struct {
	Scheme    string `json:"scheme"`
	Port      string `json:"port"`
	Permanent bool   `json:"permanent"`
}

type redirectRegex struct {
	Regex       string `json:"regex"`
	Replacement string `json:"replacement"`
	Permanent   bool   `json:"permanent,omitempty"`
}

// EncodeForYAML encodes value as one line of JSON that is also equivalent YAML, since Traefik parses it as YAML.
func EncodeForYAML[T any](value T) string {
	var encoded, out strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic("traefik: cannot encode a dynamic configuration: " + err.Error())
	}
	for _, r := range strings.TrimSpace(encoded.String()) {
		// YAML rejects or folds some characters that JSON does not escape. It has no surrogate pairs, so characters
		// above U+FFFF stay unescaped.
		if r >= 0x7f && r <= 0xffff {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
