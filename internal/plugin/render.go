package plugin

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// configuration is Traefik's dynamic configuration. The elements that the provider has rendered stay encoded.
type configuration struct {
	HTTP section    `json:"http"`
	TCP  section    `json:"tcp"`
	UDP  section    `json:"udp"`
	TLS  tlsSection `json:"tls"`
}

type section struct {
	Routers     map[string]json.RawMessage `json:"routers,omitempty"`
	Middlewares map[string]json.RawMessage `json:"middlewares,omitempty"`
	Services    map[string]json.RawMessage `json:"services,omitempty"`
	Transports  map[string]json.RawMessage `json:"serversTransports,omitempty"`
}

type tlsSection struct {
	Certificates []keyPair                  `json:"certificates,omitempty"`
	Options      map[string]json.RawMessage `json:"options,omitempty"`
	Stores       map[string]tlsStore        `json:"stores,omitempty"`
}

type tlsStore struct {
	Default keyPair `json:"defaultCertificate"`
}

type router struct {
	EntryPoints   []string        `json:"entryPoints"`
	Rule          string          `json:"rule"`
	RuleSyntax    string          `json:"ruleSyntax"`
	Priority      int             `json:"priority,omitempty"`
	Middlewares   []string        `json:"middlewares,omitempty"`
	Service       string          `json:"service"`
	Observability json.RawMessage `json:"observability,omitempty"`
}

const (
	pingService = "ping@internal"
	// plainTransport is the serversTransport, for HTTP and for TCP, of a backend outside the mesh that names no other.
	plainTransport = "ingress_plain"
)

func newSection() section {
	return section{
		Routers: map[string]json.RawMessage{}, Middlewares: map[string]json.RawMessage{},
		Services: map[string]json.RawMessage{}, Transports: map[string]json.RawMessage{},
	}
}

func newConfiguration() configuration {
	return configuration{HTTP: newSection(), TCP: newSection(), UDP: newSection()}
}

func copyElements(target, source map[string]json.RawMessage) {
	for name, text := range source {
		target[name] = text
	}
}

func copySection(target, source section) {
	copyElements(target.Routers, source.Routers)
	copyElements(target.Middlewares, source.Middlewares)
	copyElements(target.Services, source.Services)
	copyElements(target.Transports, source.Transports)
}

// renderConfiguration returns the message for Traefik.
func renderConfiguration(content revisionContent, revision int, backends *backendSet, s *settings) json.RawMessage {
	c := newConfiguration()
	copySection(c.HTTP, content.routes.traefik.HTTP)
	copySection(c.TCP, content.routes.traefik.TCP)
	copyElements(c.UDP.Routers, content.routes.traefik.UDP.Routers)
	copyElements(c.UDP.Services, content.routes.traefik.UDP.Services)
	copySection(c.HTTP, content.overrides)
	copySection(c.HTTP, content.challenges)
	if content.isIncomplete {
		removePingRouters(c.HTTP)
	}
	c.HTTP.Transports[plainTransport] = encode(transport{IdleConnections: protocol.MaxIdleConnections,
		Timeouts: json.RawMessage(httpTimeouts)})
	c.TCP.Transports[plainTransport] = renderTCPTransport(nil)
	for _, backend := range backends.backends {
		target := &c.HTTP
		if backend.isTCP {
			target = &c.TCP
		} else if backend.isUDP {
			target = &c.UDP
		}
		copyElements(target.Services, backend.services)
		copyElements(target.Transports, backend.transports)
	}

	c.HTTP.Services[protocol.PluginService] = encodeObject("loadBalancer", encodeObject("servers", encode([]server{{URL: s.listenerURL}})))
	c.HTTP.Routers["ingress_alive"] = renderAdminRouter(s, "Path(`"+protocol.AlivePath+"`)", protocol.PluginService, nil)
	apiRule := fmt.Sprintf("PathPrefix(`/api/`) && HeaderRegexp(`%s`, `^(%d|%s)$`)", revisionHeader, revision, anyRevision)
	c.HTTP.Routers["ingress_api"] = renderAdminRouter(s, apiRule, "api@internal", []string{"ingress_api"})
	c.HTTP.Middlewares["ingress_api"] = encodeObject("basicAuth", encodeObject("users", encode([]string{s.apiUser})))

	c.TLS.Options = content.routes.traefik.TLS.Options
	for _, stored := range content.certificates {
		if stored.Pair.Chain != "" {
			c.TLS.Certificates = append(c.TLS.Certificates, stored.Pair)
		}
	}
	if !content.hasExternalDefaultStore {
		c.TLS.Stores = map[string]tlsStore{"default": {Default: selectDefault(content.certificates, s.fallbackCertificate)}}
	}
	return encode(c)
}

// selectDefault returns the first default certificate. There are several only if variables were edited by hand.
func selectDefault(certificates []certificate, fallback keyPair) keyPair {
	for _, c := range certificates {
		if c.Default {
			return c.Pair
		}
	}
	return fallback
}

// renderAdminRouter returns a router on the admin port. Its requests are frequent, so they are not logged.
func renderAdminRouter(s *settings, rule, service string, middlewares []string) json.RawMessage {
	return encode(router{
		EntryPoints: []string{s.config.AdminEntryPoint}, Rule: rule, RuleSyntax: rules.CurrentSyntax,
		Service: service, Middlewares: middlewares,
		Observability: json.RawMessage(`{"accessLogs":false,"metrics":false,"tracing":false}`),
	})
}

func removePingRouters(s section) {
	for name, text := range s.Routers {
		if bytes.Contains(text, []byte(pingService)) && decodeString(decodeFields(text)["service"]) == pingService {
			delete(s.Routers, name)
		}
	}
}
