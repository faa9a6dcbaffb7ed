package generate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A router is a router of the old Traefik, from tags or from the file provider.
type router struct {
	rules.Router
	// app is nil for a router of the file provider.
	app *taggedApp
	// entryPoints are those that it names, or else the defaults.
	entryPoints      []*entryPoint
	namesEntryPoints bool
	// terms are the alternatives of the rule. They are nil if it cannot be analyzed.
	terms    []traefik.Term
	resolver string
	domains  []string
}

// getPriority returns the priority by which Traefik orders the router.
func (r router) getPriority() int { return cmp.Or(r.Priority, len(r.Rule)) }

func (r router) usesEntryPoint(e *entryPoint) bool {
	return e != nil && slices.Contains(r.entryPoints, e)
}

// listHosts returns the exact names in the rule's Host and HostSNI matchers.
func (r router) listHosts() (hosts []string) {
	for _, term := range r.terms {
		for _, call := range term {
			if isHostCall(call) && call.Args[0] != traefik.AnyHost {
				hosts = append(hosts, rules.NormalizeHost(call.Args[0]))
			}
		}
	}
	return hosts
}

func isHostCall(call rules.Call) bool {
	return !call.Negated && (call.Name == "host" || call.Name == "hostsni")
}

// collectRouters reads c.routers and c.middlewareTypes. It must precede the steps that modify c.dynamic.
func (c *converter) collectRouters() {
	c.middlewareTypes = rules.Middlewares{}
	for _, protocol := range routerProtocols {
		for _, n := range c.dynamic.find(protocol, "middlewares").listChildren() {
			for _, options := range n.children {
				rules.AddMiddlewares(c.middlewareTypes, rules.Middlewares{rules.MiddlewareKey(protocol, qualifyFileName(n.key)): {
					Type: strings.ToLower(options.key), Chain: qualifyFileNames(options.find("middlewares").getTexts()),
				}})
			}
		}
		for _, n := range c.dynamic.find(protocol, "routers").listChildren() {
			c.addFileRouter(protocol, n)
		}
	}
	for _, sentence := range c.CatalogErrors {
		c.addFinding(c.WithServices, "tags", "%s", sentence)
	}
	for _, app := range c.listExposedApps() {
		c.addApp(app)
	}
}

func (c *converter) addFileRouter(protocol string, n *node) {
	tls := n.find("tls")
	priority, _ := strconv.Atoi(n.find("priority").getText())
	r := router{
		Router: rules.Router{
			Protocol: protocol, Name: n.key, Provider: rules.FileProvider, Rule: n.find("rule").getText(),
			Syntax: n.find("ruleSyntax").getText(), Middlewares: qualifyFileNames(n.find("middlewares").getTexts()), Priority: priority,
			HasTLS: tls.isTable() || tls.getBool(false), Passthrough: tls.find("passthrough").getBool(false),
			TLSOptions: qualifyTLSOptions(tls.find("options").getText()),
		},
		resolver: tls.find("certResolver").getText(), domains: listDomains(tls),
	}
	c.addRouter(r, n.find("entryPoints").getTexts())
}

// addRouter parses the rule of r, and resolves its entrypoints as Traefik does.
func (c *converter) addRouter(r router, entryPointNames []string) {
	syntax := cmp.Or(r.Syntax, c.static.find("core", "defaultRuleSyntax").getText())
	if c.isTraefik2() {
		syntax = "v2"
	}
	r.terms, _ = traefik.ParseRule(r.Rule, syntax)
	r.namesEntryPoints = len(entryPointNames) > 0
	hasDefaults := slices.ContainsFunc(c.entryPoints, (*entryPoint).isDefault)
	for _, e := range c.entryPoints {
		isDefault := e.isDefault() || !hasDefaults && e.name != traefik.UnsharedEntryPoint
		if e.isUDP == (r.Protocol == rules.UDP) && (slices.Contains(entryPointNames, e.name) || !r.namesEntryPoints && isDefault) {
			r.entryPoints = append(r.entryPoints, e)
		}
	}
	c.routers = append(c.routers, r)
}

func qualifyFileName(name string) string {
	if strings.Contains(name, "@") {
		return name
	}
	return name + "@" + rules.FileProvider
}

func qualifyFileNames(names []string) (qualified []string) {
	for _, name := range names {
		qualified = append(qualified, qualifyFileName(name))
	}
	return qualified
}

func qualifyTLSOptions(name string) string {
	if name == "" || name == rules.DefaultTLSOptions {
		return rules.DefaultTLSOptions
	}
	return qualifyFileName(name)
}

// getTLSOptions returns the options that apply to r on the entrypoint e. A router's own tls section replaces the entrypoint's.
func (r router) getTLSOptions(e *entryPoint) string {
	if r.HasTLS || r.Protocol != rules.HTTP {
		return cmp.Or(r.TLSOptions, rules.DefaultTLSOptions)
	}
	return qualifyTLSOptions(e.getTLS().find("options").getText())
}

// usesTLS reports whether r serves TLS connections on the entrypoint e.
func (r router) usesTLS(e *entryPoint) bool {
	return r.HasTLS || r.Protocol == rules.HTTP && e.getTLS() != nil
}
