package editor

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// routerPriority ranks a managed router above the routers of any provider that specify no entrypoint. Their default
// priority is the length of their rule.
const routerPriority = 100_000

// unlimitedTerminationDelay lets one side of a half-closed TCP connection keep sending, which Traefik limits to 100 ms
// by default. -1 is the only portable value: Traefik 2 reads the number as milliseconds and Traefik 3 as nanoseconds.
// It is set on the service because Traefik 2 has no TCP serversTransport.
const unlimitedTerminationDelay = -1

// catchAllRules match all traffic. With the TCP rule, Traefik routes a non-TLS connection without waiting for the
// client's first bytes, which server-first protocols require.
var catchAllRules = map[Protocol]string{TCP: "HostSNI(`*`)", HTTP: "PathPrefix(`/`)"}

func formatAllowListName(entryPoint string) string { return entryPoint + "_allowed" }

// putRouter updates the dynamic configuration from current to r. If reuseOrphans is true, a new router reuses the
// orphaned service and allow list of the entrypoint.
func (c *config) putRouter(current, r Route, reuseOrphans bool) {
	unchanged := current.Protocol == r.Protocol && current.UpstreamPort == r.UpstreamPort && current.H2C == r.H2C &&
		slices.Equal(current.AllowedCIDRs, r.AllowedCIDRs)
	if unchanged || c.err != nil {
		return
	}
	switch attached := c.listAttachedRouters(r.EntryPoint); {
	case len(attached) == 0:
		c.addRouter(c.selectRouterFile(r.Protocol), r, reuseOrphans)
	case len(attached) > 1:
		c.recordError(newUneditableError("several routers share entrypoint %q", r.EntryPoint))
	case len(attached[0].entryPoints()) > 1:
		c.recordError(newUneditableError("the router of entrypoint %q serves other entrypoints too", r.EntryPoint))
	case current.Protocol != r.Protocol:
		router := attached[0]
		if features := c.listUnmodeledAccessControls(router); features != nil {
			c.recordError(newUneditableError("the router of entrypoint %q has %s, which another protocol would lose",
				r.EntryPoint, strings.Join(features, " and ")))
		}
		c.removeRouter(router, r.EntryPoint)
		c.addRouter(router.source, r, false)
	}
	for _, put := range []func(element, Route){c.putService, c.putAllowList} {
		if attached := c.listAttachedRouters(r.EntryPoint); c.err == nil && len(attached) == 1 {
			put(attached[0], r)
		}
	}
}

func (c *config) addRouter(file *source, r Route, reuseOrphans bool) {
	if c.err != nil {
		return
	}
	name := r.EntryPoint
	router := document.NewTable().
		WithEntry("entryPoints", document.NewStringList(name)).
		WithEntry("rule", document.NewString(catchAllRules[r.Protocol]))
	if r.Protocol == HTTP || !c.process.LegacyVersion {
		router.WithEntry("priority", document.NewInt(routerPriority))
	}
	service, allowList := c.findOrphans(r.Protocol, name)
	if reuseOrphans && service.Node != nil {
		router.WithEntry("service", document.NewString(service.Key))
	} else {
		router.WithEntry("service", document.NewString(c.findUnusedName(r.Protocol, servicesTable, name)))
	}
	if reuseOrphans && allowList.Node != nil {
		router.WithEntry(middlewaresTable, document.NewStringList(allowList.Key))
	}
	c.addElement(file, r.Protocol, routersTable, c.findUnusedName(r.Protocol, routersTable, name), router)
}

func (c *config) putService(router element, r Route) {
	service := c.findService(router)
	port, _ := service.upstreamPort()
	if port == r.UpstreamPort && service.usesH2C() == r.H2C {
		return
	}
	field := getServerField(r.Protocol)
	target := address{host: "127.0.0.1", port: r.UpstreamPort}
	if r.H2C {
		target.scheme = h2cScheme
	} else if r.Protocol == HTTP {
		target.scheme = "http://"
	}
	servers := document.NewList(document.NewTable().WithEntry(field, document.NewString(target.String())))

	switch existing := service.Entries("loadBalancer", "servers"); {
	case service.Find("loadBalancer") == nil || c.countReferences(service, servicesTable) > 1:
		// The current service is missing, has no loadBalancer or is shared, so create a new one.
		c.recordError(c.dynamicErr)
		name := c.findUnusedName(r.Protocol, servicesTable, r.EntryPoint)
		loadBalancer := document.NewTable().WithEntry("servers", servers)
		if r.Protocol == TCP {
			loadBalancer.WithEntry("terminationDelay", document.NewInt(unlimitedTerminationDelay))
		}
		c.addElement(router.source, r.Protocol, servicesTable, name, document.NewTable().WithEntry("loadBalancer", loadBalancer))
		if router.Find("service").Text() != name {
			c.setValue(router.source, router.PathTo("service"), document.NewString(name))
		}
	case len(existing) == 1:
		if port != 0 {
			currentAddress := parseAddress(existing[0].Find(field).Text())
			target.host, target.suffix = currentAddress.host, currentAddress.suffix
			if currentAddress.isH2C() == r.H2C {
				target.scheme = currentAddress.scheme
			}
		}
		c.setValue(service.source, existing[0].PathTo(field), document.NewString(target.String()))
	default:
		c.deleteNode(service.source, service.Find("loadBalancer", "servers"))
		c.setValue(service.source, service.PathTo("loadBalancer", "servers"), servers)
	}
}

func (c *config) putAllowList(router element, r Route) {
	lists := c.listAllowLists(router)
	var currentCIDRs []string
	if len(lists) > 0 {
		currentCIDRs = filterKnown(lists[0].allowList().Find("sourceRange").Texts())
	}
	if slices.Equal(currentCIDRs, r.AllowedCIDRs) {
		return
	}
	if len(lists) > 1 {
		c.recordError(newUneditableError("the router of entrypoint %q has several IP allow lists", r.EntryPoint))
	}

	references := router.Find(middlewaresTable).Texts()
	if len(lists) > 0 {
		allowList := lists[0]
		c.checkLiteral(allowList.source, allowList.allowList().Find("sourceRange"))
		exclusive := c.isExclusiveAllowList(r.EntryPoint, allowList)
		if exclusive && len(r.AllowedCIDRs) > 0 {
			c.setList(allowList.source, allowList.allowList(), []string{"sourceRange"}, r.AllowedCIDRs)
			return
		}
		if len(r.AllowedCIDRs) > 0 && allowList.hasIPStrategy() {
			c.recordError(newUneditableError(
				"the allow list of entrypoint %q has an ipStrategy, which a dedicated allow list would not have",
				r.EntryPoint))
		}
		if exclusive {
			c.removeElement(allowList, middlewaresTable)
		}
		references = slices.DeleteFunc(references, func(reference string) bool { return refersTo(reference, allowList.Key) })
	}
	if len(r.AllowedCIDRs) > 0 {
		if c.process.LegacyVersion {
			c.recordError(newUneditableError("an IP allow list needs Traefik 2.11 or later"))
		}
		name := c.findUnusedName(r.Protocol, middlewaresTable, formatAllowListName(r.EntryPoint))
		c.addElement(router.source, r.Protocol, middlewaresTable, name, document.NewTable().
			WithEntry("ipAllowList", document.NewTable().WithEntry("sourceRange", document.NewStringList(r.AllowedCIDRs...))))
		if !slices.Contains(references, name) {
			references = append(references, name)
		}
	}
	c.setList(router.source, router.Node, []string{middlewaresTable}, references)
}
