package traefik

import (
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// ownRuleSyntax selects Traefik 3's syntax whatever core.defaultRuleSyntax is. Unlike "v3", it logs no deprecation warning.
const ownRuleSyntax = rules.CurrentSyntax

// findDeclared returns the entrypoint of static_config that has the given label, or the zero value.
func (p Pool) findDeclared(label string) DeclaredEntryPoint {
	return p.Static.findEntryPoint(func(e DeclaredEntryPoint) bool { return e.Name == p.EntryPointNames[label] })
}

// ExternalEntryPoints returns the entrypoints that external routers may use.
func (p Pool) ExternalEntryPoints() rules.EntryPoints {
	names := rules.EntryPoints{RuleSyntax: p.Static.RuleSyntax}
	if p.HTTPPort != 0 {
		names.HTTP = p.entryPointName(HTTPEntryPoint)
	}
	if p.HTTPSPort != 0 {
		names.HTTPS = p.entryPointName(HTTPSEntryPoint)
	}
	for _, e := range p.Static.EntryPoints {
		if e.IsUDP {
			names.UDP = append(names.UDP, e.Name)
		} else {
			names.Declared = append(names.Declared,
				rules.EntryPoint{Name: e.Name, IsDefault: e.IsDefault, Middlewares: e.Middlewares, TLSOptions: e.TLSOptions})
		}
	}
	names.External = slices.DeleteFunc(slices.Sorted(maps.Values(p.EntryPointNames)), func(name string) bool {
		return name == names.HTTP || name == names.HTTPS || slices.Contains(names.UDP, name)
	})
	return names
}

// renderAddress returns the Nomad template for the listening address of a direct pool's port. The admin port and the dashboard
// have no authentication, so BindAddress does not apply to them.
func (p Pool) renderAddress(portLabel string) string {
	if p.BindAddress == "" || portLabel == AdminEntryPoint || portLabel == DashboardEntryPoint {
		return renderNomadEnv("NOMAD_ADDR_" + portLabel)
	}
	return net.JoinHostPort(p.BindAddress, renderNomadEnv("NOMAD_PORT_"+portLabel))
}

// RedirectsServices reports whether the entrypoint's redirection ranks above a service's routers for host.
func (e DeclaredEntryPoint) RedirectsServices(host string) bool {
	return e.RedirectTo != "" && (e.hasTopRedirect() || host == AnyHost)
}

// hasTopRedirect reports whether the entrypoint has a redirection that ranks above every external router.
func (e DeclaredEntryPoint) hasTopRedirect() bool {
	return e.RedirectTo != "" && (e.RedirectPriority == 0 || e.RedirectPriority > rules.MaxPriority)
}

// computeRedirectPriority lowers a redirection, which Traefik ranks above all routers, to just below the router for ACME
// challenges.
func (e DeclaredEntryPoint) computeRedirectPriority() int {
	if e.hasTopRedirect() {
		return externalPriorityOffset + computePriority(exactRank+1, "", pathVariantRole)
	}
	return int(max(e.RedirectPriority, -rules.MaxPriority-1))
}

var nonAlphanumericPattern = regexp.MustCompile(`[^A-Za-z0-9]+`)

// addEntryPointRedirects repeats Traefik's own routers for the redirections, with the syntax of their rule. Traefik 3.0.0 reads
// that rule in the default syntax, so with "v2" it would redirect nothing, and serve the entrypoint's other routers instead. It
// does not support allowACMEByPass.
func (b builder) addEntryPointRedirects() {
	for _, e := range b.Static.EntryPoints {
		if b.Static.RuleSyntax == "" || e.RedirectTo == "" || e.AllowsACMEBypass {
			continue
		}
		name := strings.Trim(nonAlphanumericPattern.ReplaceAllString(e.Name+"-to-"+e.RedirectTo, "-"), "-")
		b.HTTP.Routers["ingress_entrypoint_"+e.Name] = router{
			EntryPoints: []string{e.Name}, Rule: renderMatcher("HostRegexp", "^.+$"), Priority: e.computeRedirectPriority(),
			Middlewares: []string{"redirect-" + name + "@internal"}, Service: noopService,
		}
	}
}

// renderPatch returns the patch without the settings that [Pool.RenderStatic] renders, and with the priority of each redirection.
func (s PoolStatic) renderPatch() patch.Patch {
	root := s.Patch.Object()
	key, _ := patch.FindKey(root, entryPointsKey)
	declared, _ := root[key].(patch.Object)
	if delete(root, key); len(s.EntryPoints) == 0 {
		return encodePatch(root)
	}
	for _, e := range s.EntryPoints {
		overrides := patch.Object{"address": nil, "asDefault": nil}
		if e.RedirectTo != "" {
			priority := e.computeRedirectPriority()
			overrides["http"] = patch.Object{"redirections": patch.Object{"entryPoint": patch.Object{"priority": priority}}}
		}
		settings, _ := declared[e.Name].(patch.Object)
		declared[e.Name] = patch.Merge(settings, overrides)
	}
	root[entryPointsKey] = declared
	return encodePatch(root)
}

func encodePatch(o patch.Object) patch.Patch {
	if len(o) == 0 {
		return ""
	}
	return patch.Patch(jobspec.Encode(o))
}

// Apply merges s over text, which is a result of [Pool.RenderStatic] or [PatchStatic].
func (s PoolStatic) Apply(text string) string { return PatchStatic(text, s.renderPatch()) }

// InheritTLSOptions returns r with the TLS options of the HTTPS entrypoint, if it terminates TLS for HTTP and names none.
// Traefik would not apply them to a router that has a tls section, as all of the pool's own do.
func InheritTLSOptions(r Route, entryPoints rules.EntryPoints) Route {
	options := entryPoints.GetTLSOptions(entryPoints.HTTPS)
	if len(r.Hosts) > 0 && r.Web.Normalize().TLS == Terminate && !r.IsTCP() && r.TLSOptions == "" && options != rules.DefaultTLSOptions {
		r.TLSOptions = options
	}
	return r
}

func (p Pool) inheritTLSOptions(routes []Route) []Route {
	entryPoints := p.ExternalEntryPoints()
	inherited := make([]Route, len(routes))
	for index, r := range routes {
		inherited[index] = InheritTLSOptions(r, entryPoints)
	}
	return inherited
}

// listRedirectEntryPoints returns the labels of the shared entrypoints that accept plain HTTP.
func (p Pool) listRedirectEntryPoints() (labels []string) {
	if p.HTTPPort != 0 {
		labels = append(labels, HTTPEntryPoint)
	}
	if https := p.findDeclared(HTTPSEntryPoint); https.Name != "" && https.TLSOptions == "" {
		labels = append(labels, HTTPSEntryPoint)
	}
	return labels
}
