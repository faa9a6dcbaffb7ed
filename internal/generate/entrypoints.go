package generate

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// An entryPoint is an entrypoint of the old job.
type entryPoint struct {
	listener
	name     string
	settings *node
	// isOmitted is true if the pool does not have the entrypoint. Otherwise portValue is its port: a number, or a variable.
	isOmitted bool
	portValue node
}

func (e *entryPoint) isDefault() bool { return e.settings.find("asDefault").getBool(false) }

func (e *entryPoint) getTLS() *node { return e.settings.find("http", "tls") }

func (e *entryPoint) getRedirect() *node {
	return e.settings.find("http", "redirections", "entryPoint")
}

// convertEntryPoints reads c.entryPoints, and sets the pool's ports and addresses.
func (c *converter) convertEntryPoints(pool *node) {
	c.readEntryPoints()
	hostNetwork := c.selectHostNetwork()
	admin := c.findEntryPoint(traefik.UnsharedEntryPoint)
	for _, e := range c.entryPoints {
		if e != admin {
			c.publishEntryPoint(e, hostNetwork)
		}
	}
	c.https = c.selectEntryPoint(443, "websecure", "https")
	c.http = c.selectEntryPoint(80, "web", "http")
	if c.http != nil {
		pool.set("http_port", new(c.http.portValue))
	}
	if c.https != nil {
		pool.set("https_port", new(c.https.portValue))
	}
	c.convertAdminEntryPoint(pool, admin, hostNetwork)
	if hostNetwork != jobspec.DefaultHostNetwork {
		pool.set("host_network", newString(hostNetwork))
	}
	c.convertBindAddress(pool)
}

// readEntryPoints adds the entrypoints that Traefik creates by default.
func (c *converter) readEntryPoints() {
	table := c.static.take("entryPoints")
	addDefault := func(name, address string) {
		table = cmp.Or(table, newTable())
		table.set(name, (&node{path: "entryPoints." + name}).set("address", newString(address)))
	}
	if table != nil && !table.isTable() {
		c.flagAccessControl(table.path, "it is not a table that can be read")
		table = nil
	} else if len(table.listChildren()) == 0 {
		addDefault("http", ":80")
	}
	if table.find(traefik.UnsharedEntryPoint) == nil && (c.static.find("api", "insecure").getBool(false) || c.pingsOnAdminEntryPoint()) {
		addDefault(traefik.UnsharedEntryPoint, ":8080")
	}
	for _, settings := range table.listChildren() {
		c.entryPoints = append(c.entryPoints,
			&entryPoint{listener: c.resolveAddress(settings.find("address").getText()), name: settings.key, settings: settings})
	}
}

func (c *converter) findEntryPoint(name string) *entryPoint {
	return jobspec.FindFirst(c.entryPoints, func(e *entryPoint) bool { return e.name == name })
}

// selectHostNetwork returns the host network with the most static ports. A pool has only one.
func (c *converter) selectHostNetwork() string {
	selected := jobspec.DefaultHostNetwork
	counts := map[string]int{}
	for _, e := range c.entryPoints {
		if e.port != 0 && e.name != traefik.UnsharedEntryPoint {
			if counts[e.hostNetwork]++; counts[e.hostNetwork] > counts[selected] {
				selected = e.hostNetwork
			}
		}
	}
	return selected
}

// publishEntryPoint gives e its address in the pool, or omits it.
func (c *converter) publishEntryPoint(e *entryPoint, hostNetwork string) {
	e.portValue = *newInteger(e.port)
	switch {
	case !e.settings.isTable():
		e.isOmitted = true
		c.flagAccessControl(e.settings.path, "it is not a table that can be read")
	case validation.CheckEntryPointName(e.name) != nil:
		c.omitEntryPoint(e, "a pool does not allow its name")
	case e.port != 0 && e.hostNetwork != hostNetwork && e.exposure != onAllAddresses:
		c.omitEntryPoint(e, "it is on the host network "+e.hostNetwork+", and the pool is on "+hostNetwork+". Give it a pool of its own")
	case e.port == 0 && e.name == c.static.find("metrics", "prometheus", "entryPoint").getText():
		c.omitEntryPoint(e, "it has no static port, and a pool has a dynamic port for metrics")
	case e.port == 0:
		c.declarePort(e)
	case e.exposure == onOtherAddress:
		c.flagAccessControl(e.settings.path+".address", "it names one address of the host, and the pool listens on the address that "+
			"Nomad gives its ports. Set host_network to the network of that address")
	}
	if !e.isOmitted {
		address := ":" + e.portValue.text
		if e.isUDP {
			address += "/udp"
		}
		e.settings.take("address")
		e.settings.children = slices.Insert(e.settings.children, 0, &node{kind: stringKind, key: "address", text: address})
	}
}

// declarePort leaves the decision to publish e to the user, who must supply its port.
func (c *converter) declarePort(e *entryPoint) {
	name := c.replaceWithVariable(&e.portValue,
		variable{name: e.name + "_port", description: "The static port of the entrypoint " + e.name + ".", valueType: numberType})
	if e.exposure == unpublished {
		c.flagAccessControl(e.settings.path+".address", "only loopback or the mesh could reach it, and a pool publishes it on every "+
			"node. Set var.%s, and restrict its clients, or remove it", name)
	} else {
		c.warn(e.settings.path+".address", "it has no static port on the host. Set var.%s", name)
	}
}

// omitEntryPoint reports access control if e has some, or if routers that name no entrypoint may now get other ones.
func (c *converter) omitEntryPoint(e *entryPoint, reason string) {
	e.isOmitted = true
	isAccessControl := e.isDefault() || e.settings.find("http", "middlewares") != nil || e.getTLS().find("options") != nil
	c.addFinding(isAccessControl, e.settings.path, "it is omitted with all its settings: %s", reason)
}

// selectEntryPoint returns the entrypoint for services to share: that on port, or else one with a conventional name or, for
// port 443, with TLS.
func (c *converter) selectEntryPoint(port int, names ...string) *entryPoint {
	candidates := slices.DeleteFunc(slices.Clone(c.entryPoints), func(e *entryPoint) bool {
		return e.isOmitted || e.isUDP || e == c.https || e.name == traefik.UnsharedEntryPoint || port == 80 && e.getTLS() != nil
	})
	return cmp.Or(
		jobspec.FindFirst(candidates, func(e *entryPoint) bool { return e.port == port }),
		jobspec.FindFirst(candidates, func(e *entryPoint) bool { return containsFold(names, e.name) }),
		jobspec.FindFirst(candidates, func(e *entryPoint) bool { return e.listenPort == port || e.getTLS() != nil }),
	)
}

func (c *converter) pingsOnAdminEntryPoint() bool {
	ping := c.static.find("ping")
	return ping != nil && !ping.find("manualRouting").getBool(false) &&
		cmp.Or(ping.find("entryPoint").getText(), traefik.UnsharedEntryPoint) == traefik.UnsharedEntryPoint
}

// convertAdminEntryPoint converts the entrypoint named "traefik", which a pool reserves, to dashboard_port or health_port.
func (c *converter) convertAdminEntryPoint(pool *node, admin *entryPoint, hostNetwork string) {
	if admin == nil {
		return
	}
	admin.isOmitted = true
	isPublic := admin.exposure == onAllAddresses || admin.exposure == onNomadAddress && admin.hostNetwork == hostNetwork
	switch {
	case !isPublic || len(admin.settings.children) > 1:
		c.warn(admin.settings.path, "it is omitted with all its settings: a pool reserves this name")
	case c.static.find("api", "insecure").getBool(false):
		pool.set("dashboard_port", newInteger(admin.port))
		c.static.take("api", "insecure")
		c.static.take("api", "dashboard")
		c.static.removeIfEmpty("api")
	case c.pingsOnAdminEntryPoint():
		pool.set("health_port", newInteger(admin.port))
		c.static.take("ping", "entryPoint")
		c.static.removeIfEmpty("ping")
	default:
		c.warn(admin.settings.path, "it is omitted: a pool reserves this name")
	}
}

// convertBindAddress sets bind_address only if that exposes no entrypoint on more addresses than before.
func (c *converter) convertBindAddress(pool *node) {
	var wildcards []*entryPoint
	hasNarrower := false
	for _, e := range c.entryPoints {
		if !e.isOmitted && e.exposure == onAllAddresses {
			wildcards = append(wildcards, e)
		}
		hasNarrower = hasNarrower || !e.isOmitted && e.exposure != onAllAddresses && e.exposure != onDynamicPort
	}
	if len(wildcards) > 0 && !hasNarrower {
		pool.set("bind_address", newString("0.0.0.0"))
		return
	}
	for _, e := range wildcards {
		c.warn(e.settings.path+".address", "it listened on every address, and now only on the address that Nomad gives the ports, "+
			"because bind_address would apply to the other entrypoints too")
	}
}

// buildPoolStaticConfig returns the entrypoints and the rule syntax.
func (c *converter) buildPoolStaticConfig() *node {
	entryPoints := newTable()
	for _, e := range c.entryPoints {
		if e.isOmitted {
			continue
		}
		if target := c.findEntryPoint(e.getRedirect().find("to").getText()); target != nil && target.isOmitted {
			e.getRedirect().find("to").text = ":" + strconv.Itoa(cmp.Or(target.port, target.listenPort, 443))
		}
		entryPoints.set(e.name, c.extractVariables(e.settings))
	}
	core := c.extractVariables(c.static.take("core"))
	if c.isTraefik2() {
		core = newTable().set("defaultRuleSyntax", newString("v2"))
	}
	return newTable().set("entryPoints", entryPoints.omitIfEmpty()).set("core", core.omitIfEmpty()).toYAML()
}
