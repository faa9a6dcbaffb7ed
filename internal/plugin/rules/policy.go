package rules

import (
	"fmt"
	"strings"
)

// TCPService is the value in [Settings.ReservedHosts] for a host whose connections go to a TCP service.
const TCPService = "tcp"

// Settings are the parts of a pool that constrain its external routers.
type Settings struct {
	EntryPoints EntryPoints `json:"entryPoints"`
	Catalogs    []Catalog   `json:"catalogs,omitempty"`
	// ReservedHosts maps each host whose TLS handshake a service determines to its TLS options, or to [TCPService]. For a host
	// with the default options it has the parent wildcard instead, so that most new services do not change it.
	ReservedHosts map[string]string `json:"reservedHosts,omitempty"`
	// HasDynamicConfig is true if the default TLS options may require a client certificate.
	HasDynamicConfig bool `json:"hasDynamicConfig,omitempty"`
}

// A Policy is all that the adjustment of one external router depends on.
type Policy struct {
	Settings    Settings
	Middlewares Middlewares
	// protectedRules and protectedHosts are those of the routers that serve only HTTPS and have access control.
	protectedRules, protectedHosts map[string]bool
}

// NewPolicy returns the policy for a pool with the given dynamic_config and tagged apps.
func NewPolicy(settings Settings, file File, apps []App) Policy {
	p := Policy{Settings: settings, Middlewares: Middlewares{}, protectedRules: map[string]bool{}, protectedHosts: map[string]bool{}}
	AddMiddlewares(p.Middlewares, file.Middlewares)
	routers := append([]Router{}, file.Routers...)
	for _, app := range apps {
		AddMiddlewares(p.Middlewares, app.Middlewares)
		routers = append(routers, app.Routers...)
	}
	for _, r := range routers {
		if r.Protocol == HTTP && r.Uses(settings.EntryPoints.HTTPS) && !p.hasImpliedTLS(r) && p.HasAccessControl(r) {
			p.protectedRules[removeSpaces(r.Rule)] = true
			for _, host := range r.NamedHosts() {
				p.protectedHosts[host] = true
			}
		}
	}
	return p
}

func removeSpaces(rule string) string { return strings.Join(strings.Fields(rule), "") }

// HasAccessControl reports whether a router has its own TLS options, or a middleware that may deny a client.
func (p Policy) HasAccessControl(r Router) bool {
	return r.TLSOptions != DefaultTLSOptions || len(Expand(r.Protocol, r.Middlewares, p.Middlewares).AccessControls) > 0
}

// hasImpliedTLS reports whether a router serves both shared ports, and has TLS only because the pool adds it to the HTTPS port.
func (p Policy) hasImpliedTLS(r Router) bool {
	entryPoints := p.Settings.EntryPoints
	return !r.HasTLS && r.Uses(entryPoints.HTTP) && r.Uses(entryPoints.HTTPS) && entryPoints.impliesTLS()
}

// isPlaintextCounterpart reports whether a router is meant for the HTTP port, beside a protected router for HTTPS. If it kept
// its priority on the HTTPS port, it could take that router's requests and skip its access control.
func (p Policy) isPlaintextCounterpart(r Router, middlewares Expansion) bool {
	if len(p.protectedRules) == 0 || !p.hasImpliedTLS(r) {
		return false
	}
	if p.protectedRules[removeSpaces(r.Rule)] {
		return true
	}
	if !middlewares.OnlyRedirects {
		return false
	}
	hosts := r.NamedHosts()
	for _, host := range hosts {
		if p.protectedHosts[host] {
			return true
		}
	}
	return len(hosts) == 0
}

// isReserved reports whether a Host argument would change the TLS handshake of a service's host.
func (p Policy) isReserved(argument, tlsOptions string) bool {
	if !strings.HasPrefix(argument, "*") {
		reservedFor, ok := p.Settings.ReservedHosts[NormalizeHost(argument)]
		return ok && reservedFor != tlsOptions
	}
	for host, reservedFor := range p.Settings.ReservedHosts {
		if reservedFor != tlsOptions && coversHost(argument, host) {
			return true
		}
	}
	return false
}

// TLSCheckName returns the qualified name of the middleware that checks a request's client certificate against the named
// TLS options of the dynamic_config. See [Policy.RenderFile].
func TLSCheckName(tlsOptions string) string {
	return localTLSCheckName(tlsOptions) + "@" + FileProvider
}

func localTLSCheckName(tlsOptions string) string {
	return "ingress_tls_" + strings.TrimSuffix(tlsOptions, "@"+FileProvider)
}

// fallbackSuffix ends the name of a router's low-priority copy on the HTTPS port.
const fallbackSuffix = "-ingress-https"

// An adjustment is an external router as Traefik gets it.
type adjustment struct {
	// routers has the adjusted router, and its copies for single entrypoints.
	routers []Router
	// aliasFilter names the middleware that must be defined to remove the aliases of trustedHeaders. It may be empty.
	aliasFilter    string
	trustedHeaders HeaderSet
}

// adjust applies the policy to one router. The argument middlewares is the expansion of its middlewares.
func (p Policy) adjust(original Router, middlewares Expansion) adjustment {
	r := original
	if r.Protocol != HTTP {
		return adjustment{routers: []Router{r}}
	}
	a := adjustment{trustedHeaders: middlewares.TrustedHeaders}
	if inherited := p.Settings.EntryPoints.ListMiddlewares(r.EntryPoints); len(inherited) > 0 {
		a.trustedHeaders = a.trustedHeaders.union(Expand(HTTP, inherited, p.Middlewares).TrustedHeaders)
	}
	if !a.trustedHeaders.IsEmpty() {
		a.aliasFilter = "ingress_aliases_" +
			hashStrings(append(append([]string{}, a.trustedHeaders.Names...), a.trustedHeaders.Patterns...))
		r.Middlewares = append([]string{qualify(a.aliasFilter, r.Provider)}, r.Middlewares...)
	}
	for _, part := range p.Settings.EntryPoints.splitByTLSOptions(r) {
		a.routers = append(a.routers, p.adjustTLS(part, middlewares)...)
	}
	return a
}

// adjustTLS returns an HTTP router with its check of client certificates, and for a plaintext counterpart also its copy on the
// HTTPS port.
func (p Policy) adjustTLS(original Router, middlewares Expansion) []Router {
	r := original
	https := p.Settings.EntryPoints.HTTPS
	// Traefik falls back to the default TLS options if the routers of a host disagree, so each request is checked.
	usesDefaultOptions := r.TLSOptions == DefaultTLSOptions && (r.HasTLS || p.Settings.EntryPoints.HasTLS(r.EntryPoints))
	if strings.HasSuffix(r.TLSOptions, "@"+FileProvider) || (usesDefaultOptions && p.Settings.HasDynamicConfig) {
		r.Middlewares = append([]string{TLSCheckName(r.TLSOptions)}, r.Middlewares...)
	}
	if r.Uses(https) && len(p.Settings.ReservedHosts) > 0 {
		r.Rule = original.releaseHosts(func(argument string) bool { return p.isReserved(argument, original.TLSOptions) })
	}
	if r.Rule != original.Rule {
		r.Priority = original.effectivePriority()
	}
	if !p.isPlaintextCounterpart(original, middlewares) {
		return []Router{r}
	}

	fallback := r
	fallback.Name = r.Name + fallbackSuffix
	fallback.EntryPoints = []string{https}
	// The range keeps the order of ordinary priorities. It is below other external routers, and above services on "*".
	fallback.Priority = original.effectivePriority()%(MaxPriority/4) - MaxPriority - MaxPriority/4
	r.EntryPoints = []string{}
	for _, name := range original.EntryPoints {
		if name != https {
			r.EntryPoints = append(r.EntryPoints, name)
		}
	}
	return []Router{r, fallback}
}

// ApplyLimits returns the app with the routers that exceed [MaxCost] rejected, and with every rejection described. If a
// rejected router has access control, the app's other routers are rejected too, because they could serve its requests.
func (p Policy) ApplyLimits(app App) App {
	limited := app
	limited.Routers = append([]Router{}, app.Routers...)
	limited.Rejections = append([]string{}, app.Rejections...)
	budget := MaxCost
	serviceCost := Expand(HTTP, app.serviceMiddlewares, app.Middlewares, p.Middlewares).Cost
	protectedRouter := ""
	for index, r := range app.Routers {
		middlewares := Expand(r.Protocol, r.Middlewares, app.Middlewares, p.Middlewares)
		cost := serviceCost + middlewares.Cost
		cost += estimateRuleCost(r, budget-cost)
		if r.rejection == "" && cost > budget {
			r.rejection = fmt.Sprintf("with it, the app's hosts, regular expressions and middlewares exceed the cost limit of %d", MaxCost)
			r.exceedsLimit = true
			cost = budget / 2 // The estimate took time too, so repeated attempts get a shrinking budget.
		}
		if r.rejection == "" || cost < budget {
			budget -= cost
		}
		if r.exceedsLimit && (len(middlewares.AccessControls) > 0 || r.TLSOptions != DefaultTLSOptions) {
			protectedRouter = r.Name
		}
		limited.Routers[index] = r
	}
	for index, r := range limited.Routers {
		if r.rejection == "" && protectedRouter != "" {
			r.rejection = "it could serve the requests of the rejected router " + protectedRouter + " without its access control"
		}
		if r.rejection != "" {
			limited.Rejections = append(limited.Rejections, "the router "+r.Name+" is rejected: "+r.rejection)
			// The router stays, since Traefik would give an app without routers a default one, with no middlewares.
			limited.Routers[index] = Router{
				Protocol: r.Protocol, Name: r.Name, Provider: r.Provider, TLSOptions: DefaultTLSOptions, rejection: r.rejection,
				EntryPoints: []string{rejectedPrefix + "router"},
			}
		}
	}
	return limited
}
