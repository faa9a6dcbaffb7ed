// Package overlap finds the requests that a pool's services and its external routers both match, and the access control that
// a service would drop by taking them. It does no I/O.
package overlap

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A Router summarizes an external router. Its JSON has hosts, path prefixes and names, and no other part of the rule.
type Router struct {
	// Name, Middlewares and TLSOptions are qualified as in [rules.Router].
	Name        string   `json:"name"`
	Protocol    string   `json:"protocol"`
	EntryPoints []string `json:"entrypoints,omitempty"`
	Middlewares []string `json:"middlewares,omitempty"`
	TLSOptions  string   `json:"tls_options"`
	// TerminatesTLS is true if the router itself asks for that.
	TerminatesTLS bool `json:"terminates_tls,omitempty"`
	// Matches has the alternatives of the rule.
	Matches []Match `json:"matches,omitempty"`
	// RuleError is set if the rule could not be analyzed. Matches then covers all of each host that it names.
	RuleError string `json:"rule_error,omitempty"`

	// App is set only for a router from tags.
	App string `json:"-"`
}

func summarizeRouter(r rules.Router) Router {
	summary := Router{
		Name: r.QualifiedName(), Protocol: r.Protocol, EntryPoints: r.EntryPoints, Middlewares: r.Middlewares,
		TLSOptions: r.TLSOptions, TerminatesTLS: r.HasTLS && !r.Passthrough,
	}
	terms, err := traefik.ParseRule(r.Rule, r.Syntax)
	if err != nil {
		summary.RuleError = err.Error()
		for _, host := range r.NamedHosts() {
			summary.Matches = append(summary.Matches, Match{Host: host, IsPartial: true})
		}
	}
	summary.Matches = append(summary.Matches, parseMatches(terms)...)
	return summary
}

// A ConfigSummary is the part of a dynamic_config that the pool's state keeps. It has no secrets, so a token that cannot read
// the dynamic_config can still check its services against it.
type ConfigSummary struct {
	Routers     []Router          `json:"routers,omitempty"`
	Middlewares rules.Middlewares `json:"middlewares,omitempty"`
	// RequiresCertificate has an entry for each set of TLS options, by qualified name.
	RequiresCertificate map[string]bool `json:"requires_certificate,omitempty"`
	// RuleSyntax is the default syntax with which the rules were read.
	RuleSyntax string `json:"rule_syntax,omitempty"`
}

// HasDefaultTLSOptions reports whether the dynamic_config replaces Traefik's default TLS options.
func (s ConfigSummary) HasDefaultTLSOptions() bool {
	_, isDefined := s.RequiresCertificate[rules.DefaultTLSOptions]
	return isDefined
}

// Summarize reads a dynamic_config in its stored form. A router that names no entrypoint has none in the result.
// ruleSyntax is [traefik.PoolStatic.RuleSyntax].
func Summarize(storedConfig, ruleSyntax string) (ConfigSummary, error) {
	file, err := rules.ParseFile(storedConfig, rules.EntryPoints{RuleSyntax: ruleSyntax})
	summary := ConfigSummary{Middlewares: file.Middlewares, RequiresCertificate: map[string]bool{}, RuleSyntax: ruleSyntax}
	for _, r := range file.Routers {
		summary.Routers = append(summary.Routers, summarizeRouter(r))
	}
	for name, auth := range file.ClientAuth {
		summary.RequiresCertificate[name] = auth.RequiresCertificate()
	}
	return summary, err
}

// An Inventory has all external routers of a pool.
type Inventory struct {
	Routers []Router
	// Rejections describe the tags that have no effect, and Unanalyzed the routers whose requests are not fully known.
	Rejections, Unanalyzed []string

	entryPoints         rules.EntryPoints
	middlewares         rules.Middlewares
	requiresCertificate map[string]bool
}

// CatalogTags has the tags of each app, by the name of Traefik's provider and then of the app.
type CatalogTags map[string]map[string][]string

// NewInventory predicts the external routers that a pool gets from its dynamic_config and from the catalogs.
func NewInventory(pool traefik.Pool, config ConfigSummary, tags CatalogTags) Inventory {
	settings := pool.ExternalSettings(nil)
	inventory := Inventory{entryPoints: settings.EntryPoints, requiresCertificate: config.RequiresCertificate}
	names, apps := parseApps(settings, tags)
	policy := rules.NewPolicy(settings, rules.File{Middlewares: config.Middlewares}, apps)
	inventory.middlewares = policy.Middlewares
	for index, app := range apps {
		inventory.addApp(names[index], policy.ApplyLimits(app))
	}
	inventory.Rejections = append(inventory.Rejections, describeDuplicates(names, apps)...)
	for _, r := range config.Routers {
		if len(r.EntryPoints) == 0 {
			r.EntryPoints = settings.EntryPoints.ListDefaults()
		}
		inventory.Routers = append(inventory.Routers, r)
	}
	for index, r := range inventory.Routers {
		options := settings.EntryPoints.GetTLSOptions(settings.EntryPoints.HTTPS)
		if r.Protocol == rules.HTTP && !r.TerminatesTLS && inventory.usesHTTPS(r) && options != "" {
			inventory.Routers[index].TLSOptions = options
		}
		if r.RuleError != "" {
			inventory.Unanalyzed = append(inventory.Unanalyzed, fmt.Sprintf("%s: its rule cannot be analyzed: %s", r.Name, r.RuleError))
		}
	}
	return inventory
}

// parseApps returns the exposed apps with their names.
func parseApps(settings rules.Settings, tags CatalogTags) (names []string, apps []rules.App) {
	for _, catalog := range settings.Catalogs {
		tagsByApp := tags[catalog.Provider]
		for _, name := range slices.Sorted(maps.Keys(tagsByApp)) {
			parent, isSidecar := strings.CutSuffix(name, sidecarSuffix)
			parentTags, hasParent := tagsByApp[parent]
			if catalog.Exposes(tagsByApp[name]) && (!isSidecar || !hasParent || !catalog.Exposes(parentTags)) {
				names = append(names, name)
				apps = append(apps, catalog.ParseApp(name, tagsByApp[name], settings.EntryPoints))
			}
		}
	}
	return names, apps
}

// sidecarSuffix ends the name of an app's sidecar, to which Nomad copies the app's tags.
const sidecarSuffix = "-sidecar-proxy"

func (v *Inventory) addApp(name string, app rules.App) {
	for _, rejection := range app.Rejections {
		v.Rejections = append(v.Rejections, name+": "+rejection)
	}
	if app.DefaultRuleError != "" {
		v.Unanalyzed = append(v.Unanalyzed, fmt.Sprintf("%s: default_rule cannot be evaluated: %s", name, app.DefaultRuleError))
	}
	for _, r := range app.Routers {
		if r.Rule == "" {
			continue
		}
		summary := summarizeRouter(r)
		summary.App = strings.TrimSuffix(name, sidecarSuffix)
		v.Routers = append(v.Routers, summary)
		for _, middleware := range r.Middlewares {
			_, isDefined := v.middlewares[rules.MiddlewareKey(r.Protocol, middleware)]
			if !isDefined && strings.HasSuffix(middleware, "@"+rules.FileProvider) {
				v.Rejections = append(v.Rejections, fmt.Sprintf("%s: it names %s, which dynamic_config lacks", summary.Name, middleware))
			}
		}
	}
}

// ListTLSHosts returns the hosts for which a router needs a certificate. For an alternative that names no host, it returns those
// of candidates that the alternative matches.
func (v Inventory) ListTLSHosts(r Router, candidates []string) (hosts []string) {
	if !r.TerminatesTLS && (r.Protocol != rules.HTTP || !v.entryPoints.HasTLS(r.EntryPoints)) {
		return nil
	}
	for _, m := range r.Matches {
		if m.Host != "" {
			hosts = append(hosts, m.Host)
		} else {
			hosts = append(hosts, slices.DeleteFunc(slices.Clone(candidates), func(host string) bool { return !m.overlapsHost(host) })...)
		}
	}
	return hosts
}
