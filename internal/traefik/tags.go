package traefik

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// DefaultTagPrefix is Traefik's default prefix for tags.
const DefaultTagPrefix = "traefik"

// TagSettings configures how a direct pool serves the apps that have Traefik tags.
type TagSettings struct {
	// ConsulTags and NomadTags are nil for a catalog whose tags the pool does not serve.
	ConsulTags *Catalog `json:"consul_tags,omitempty"`
	NomadTags  *Catalog `json:"nomad_tags,omitempty"`
	// EntryPoints maps the entrypoint names that tags and dynamic_config use to ports of the pool.
	EntryPoints map[string]int `json:"entrypoints,omitempty"`
}

// A Catalog selects the apps in Consul or Nomad that a pool serves by their tags.
type Catalog struct {
	// An empty Prefix means [DefaultTagPrefix], and an empty DefaultRule means Traefik's default.
	Prefix           string `json:"prefix,omitempty"`
	DefaultRule      string `json:"default_rule,omitempty"`
	Constraints      string `json:"constraints,omitempty"`
	ExposedByDefault bool   `json:"exposed_by_default,omitempty"`
	// ConnectByDefault applies only to Consul.
	ConnectByDefault bool `json:"connect_by_default,omitempty"`
	// Namespaces applies only to Nomad, and is sorted. If it is empty, the pool reads the job's namespace.
	Namespaces []string `json:"namespaces,omitempty"`
}

// ListNamespaces returns the Nomad namespaces that c reads, in which "" is the job's. It returns nil if c is nil.
func (c *Catalog) ListNamespaces() []string {
	switch {
	case c == nil:
		return nil
	case len(c.Namespaces) == 0:
		return []string{""}
	}
	return c.Namespaces
}

// HasNomadProvider reports whether c, a pool's nomad_tags, gives Traefik a provider with this name.
func (c *Catalog) HasNomadProvider(provider string) bool {
	return slices.ContainsFunc(c.ListNamespaces(), func(namespace string) bool { return rules.FormatNomadProvider(namespace) == provider })
}

// TagPrefix returns the effective tag prefix, or "" if c is nil.
func (c *Catalog) TagPrefix() string {
	if c == nil {
		return ""
	}
	return cmp.Or(c.Prefix, DefaultTagPrefix)
}

// Normalize returns t in normal form, so that equivalent settings compare equal.
func (t TagSettings) Normalize() TagSettings {
	if len(t.EntryPoints) == 0 {
		t.EntryPoints = nil
	}
	return t
}

// FindEntryPointName returns the name of port in t.EntryPoints, or "" if it has none.
func (t TagSettings) FindEntryPointName(port int) string {
	for name, namedPort := range t.EntryPoints {
		if namedPort == port {
			return name
		}
	}
	return ""
}

// ParseConstraints converts a catalog's constraints to disjunctive normal form.
func ParseConstraints(expression string) ([]rules.Conjunction, error) {
	terms, err := ParseRule(expression, "")
	if err != nil {
		return nil, fmt.Errorf("%w. An example is Tag(`public`) && !TagRegex(`^canary`)", err)
	}
	var conjunctions []rules.Conjunction
	for _, term := range terms {
		var conjunction rules.Conjunction
		for _, call := range term {
			pattern := call.Args[0]
			switch name := expression[call.Start : call.Start+len(call.Name)]; {
			case name != "Tag" && name != "TagRegex":
				return nil, fmt.Errorf("it has %s, and Traefik accepts only Tag and TagRegex, in that letter case", name)
			case len(call.Args) != 1:
				return nil, errors.New("each Tag and TagRegex takes one argument")
			case name == "Tag":
				pattern = "^" + regexp.QuoteMeta(pattern) + "$"
			}
			if _, err := regexp.Compile(pattern); err != nil {
				return nil, err
			}
			conjunction.Conditions = append(conjunction.Conditions, rules.TagCondition{Pattern: pattern, Negated: call.Negated})
		}
		conjunctions = append(conjunctions, conjunction)
	}
	return conjunctions, nil
}

// UnsharedEntryPoint is the only entrypoint name that Traefik never assigns to a router by default.
const UnsharedEntryPoint = "traefik"

// entryPointName returns the name of the entrypoint with the given label.
func (p Pool) entryPointName(label string) string {
	if label == AdminEntryPoint && p.HTTPPort == 0 && p.HTTPSPort == 0 {
		// If no entrypoint has asDefault, all are defaults. So the admin entrypoint gets asDefault, under the name that
		// Traefik excludes from the defaults.
		return UnsharedEntryPoint
	}
	return cmp.Or(p.EntryPointNames[label], label)
}

// Catalogs returns the catalogs whose tags the pool serves.
func (p Pool) Catalogs() (catalogs []rules.Catalog) {
	add := func(provider string, c *Catalog) {
		if c == nil {
			return
		}
		catalog := rules.Catalog{
			Provider: provider, Prefix: c.TagPrefix(), DefaultRule: c.DefaultRule, ExposedByDefault: c.ExposedByDefault,
		}
		catalog.Constraints, _ = ParseConstraints(c.Constraints) // It fails for "", and validation has rejected other errors.
		catalogs = append(catalogs, catalog)
	}
	add(rules.ConsulProvider, p.ConsulTags)
	for _, namespace := range p.NomadTags.ListNamespaces() {
		add(rules.FormatNomadProvider(namespace), p.NomadTags)
	}
	return catalogs
}

// catalogProvider is Traefik's static configuration for Consul's catalog or Nomad's.
type catalogProvider struct {
	Prefix           string   `yaml:"prefix"`
	DefaultRule      string   `yaml:"defaultRule,omitempty"`
	Constraints      string   `yaml:"constraints,omitempty"`
	ExposedByDefault bool     `yaml:"exposedByDefault"`
	Refresh          string   `yaml:"refreshInterval,omitempty"`
	Watch            bool     `yaml:"watch,omitempty"`
	ConnectAware     bool     `yaml:"connectAware,omitempty"`
	ConnectByDefault bool     `yaml:"connectByDefault,omitempty"`
	ServiceName      string   `yaml:"serviceName,omitempty"`
	Namespaces       []string `yaml:"namespaces,omitempty"`
	Endpoint         struct {
		Address string            `yaml:"address"`
		Scheme  string            `yaml:"scheme,omitempty"`
		Token   string            `yaml:"token"`
		TLS     map[string]string `yaml:"tls,omitempty"`
	} `yaml:"endpoint"`
}

// newProvider returns a provider that reads the catalog through the plugin's Unix socket in the directory secrets.
func (c *Catalog) newProvider(name, secrets string) *catalogProvider {
	p := &catalogProvider{
		Prefix: c.TagPrefix(), DefaultRule: escapeTemplate(c.DefaultRule), Constraints: escapeTemplate(c.Constraints),
		ExposedByDefault: c.ExposedByDefault,
	}
	p.Endpoint.Address = "unix://" + secrets + "/" + protocol.SocketName(name)
	p.Endpoint.Token = "none" // Otherwise Traefik reads the task's token from the environment, and 3.0 logs it at DEBUG.
	return p
}

func (c *Catalog) newConsulProvider(secrets, identity string) *catalogProvider {
	if c == nil {
		return nil
	}
	p := c.newProvider(rules.ConsulProvider, secrets)
	dummy := secrets + "/" + protocol.PlaceholderKeyPairFile
	p.Watch = true
	p.ConnectAware = true
	p.ConnectByDefault = c.ConnectByDefault
	p.ServiceName = identity
	p.Endpoint.Scheme = "http"
	p.Endpoint.TLS = map[string]string{"ca": dummy, "cert": dummy, "key": dummy}
	return p
}

func (c *Catalog) newNomadProvider(secrets string) *catalogProvider {
	if c == nil {
		return nil
	}
	p := c.newProvider(rules.NomadProvider, secrets)
	p.Namespaces = c.Namespaces
	p.Refresh = "100ms" // The plugin blocks each poll until the catalog changes.
	return p
}

// escapeTemplate escapes Nomad template actions in text. The characters that it inserts need no escaping in YAML.
func escapeTemplate(text string) string { return strings.ReplaceAll(text, "{{", "{{`{{`}}") }
