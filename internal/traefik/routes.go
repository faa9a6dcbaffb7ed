package traefik

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// RenderRoutes returns what the plugin needs to serve routes. The result does not depend on their order. The caller sets
// Generation and SpecID.
func (p Pool) RenderRoutes(routes []Route) protocol.Routes {
	routes = p.inheritTLSOptions(routes)
	b := newBuilder(p, routes)
	b.addInternalRouters()
	b.addACMEChallengeRouter()
	var backends []protocol.Backend
	var web []Route
	for _, r := range routes {
		if r = r.Normalize(); !r.IsRedirect() {
			backends = append(backends, b.newBackend(r))
		}
		if r.IsTCP() {
			b.addTCPRouters(r)
		} else if !r.IsUDP() {
			b.addHTTPRouters(r)
			web = append(web, r)
		}
	}
	b.addUDPRouters(routes)
	b.addPathVariantRouters()
	b.addRejections(web)
	b.addRedirectRouter()
	b.addMisdirectedRouters()
	external := b.separateFromExternal()
	b.addEntryPointRedirects()
	b.finalizeRouters()
	slices.SortFunc(backends, func(a, b protocol.Backend) int { return strings.Compare(a.Service, b.Service) })
	return protocol.Routes{
		Traefik: jobspec.Encode(b.dynamicConfig), Backends: backends, UsersFiles: b.usersFiles, External: external,
		DynamicConfig: p.DynamicConfig, HasDefaultTLSOptions: p.HasDefaultTLSOptions, ACME: p.renderACMESpec(routes),
	}
}

// A builder accumulates a pool's dynamic configuration. It names each element after its route, with a suffix that
// starts with an underscore.
type builder struct {
	Pool
	dynamicConfig
	hostIndex       hostIndex
	isPathProtected map[string]bool   // By host.
	usersFiles      map[string]string // The text of each htpasswd file, by name.
	redirectRanks   map[string]rank   // By the rule of each router on the HTTPS port.
	// exclusions has, by route name, the rules for the requests that the route leaves to external routers.
	exclusions map[string][]string
	// aliasFilters is [protocol.ExternalSpec.AliasFilters].
	aliasFilters map[string][]string
}

func newBuilder(p Pool, routes []Route) builder {
	b := builder{Pool: p}
	b.dynamicConfig = dynamicConfig{newSection(), newSection(), newSection(), tlsSection{Options: map[string]tlsOptions{}}}
	b.hostIndex = newHostIndex(routes)
	b.usersFiles = map[string]string{}
	b.redirectRanks = map[string]rank{}
	b.isPathProtected = b.hostIndex.findPathProtectedHosts()
	b.exclusions = b.renderExclusions(routes)
	b.aliasFilters = map[string][]string{}
	return b
}

// noopService is the service of a router whose middlewares respond to every request.
const noopService = "noop@internal"

func (b builder) addInternalRouters() {
	add := func(name, entryPoint, rule, service string) {
		b.HTTP.Routers[name] = router{EntryPoints: []string{entryPoint}, Rule: rule, Service: service}
	}
	add(AdminEntryPoint, AdminEntryPoint, renderMatcher("Path", "/ping"), "ping@internal")
	if b.HealthPort != 0 {
		add(HealthEntryPoint, HealthEntryPoint, renderMatcher("Path", "/ping"), "ping@internal")
	}
	if b.DashboardPort != 0 {
		add(DashboardEntryPoint, DashboardEntryPoint, renderPathRule("/"), "api@internal")
	}
}

// addACMEChallengeRouter routes HTTP-01 challenges for every host to the plugin, ahead of access controls and the HTTPS
// redirect. Other paths, including those with a malformed token, are routed normally.
func (b builder) addACMEChallengeRouter() {
	if b.ACMEThumbprint == "" {
		return
	}
	const name, path = "ingress_acme", protocol.ChallengePattern
	rewrite := &redirectRegex{Regex: path, Replacement: protocol.ChallengePath + "${1}." + b.ACMEThumbprint}
	b.HTTP.Routers[name] = router{
		EntryPoints: []string{HTTPEntryPoint}, Rule: allOf(renderMatcher("Method", "GET"), renderMatcher("PathRegexp", path)),
		Priority:    computePriority(exactRank+1, "", plainRole),
		Middlewares: []string{b.HTTP.addMiddleware(name, middleware{ReplacePathRegex: rewrite})}, Service: protocol.PluginService,
	}
}
