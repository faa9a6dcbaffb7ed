package editor

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

var protocols = []Protocol{TCP, HTTP}

// Table names under each protocol in the dynamic configuration.
const (
	routersTable     = "routers"
	servicesTable    = "services"
	middlewaresTable = "middlewares"
)

// An element is a router, service or middleware. The zero value represents an absent element.
type element struct {
	*document.Node
	source   *source
	protocol Protocol
}

func (c *config) listElements(protocol Protocol, table string) []element {
	var elements []element
	for _, s := range c.dynamic {
		for _, n := range s.Root().Entries(string(protocol), table) {
			elements = append(elements, element{n, s, protocol})
		}
	}
	return elements
}

// findElement resolves reference, which may end in "@file". It returns the zero element if there is no match.
func (c *config) findElement(protocol Protocol, table, reference string) element {
	return c.getIndex().elements[elementKey{protocol, table, trimFileProvider(reference)}]
}

func refersTo(reference, name string) bool { return trimFileProvider(reference) == name }

func (c *config) listRouters() []element {
	return append(c.listElements(TCP, routersTable), c.listElements(HTTP, routersTable)...)
}

func (c *config) listAttachedRouters(entryPoint string) []element {
	return slices.Clone(c.getIndex().routersByEntryPoint[entryPoint])
}

func (e element) entryPoints() []string { return e.Find("entryPoints").Texts() }

func (c *config) findService(router element) element {
	return c.findElement(router.protocol, servicesTable, router.Find("service").Text())
}

// getServerField returns the key of a server's address for the protocol p.
func getServerField(p Protocol) string {
	if p == HTTP {
		return "url"
	}
	return "address"
}

// upstreamPort returns the port of the only server of the service e. If e does not have exactly one server on loopback,
// it returns 0 and the reason.
func (e element) upstreamPort() (port int, missing string) {
	servers := e.Entries("loadBalancer", "servers")
	switch {
	case e.Node == nil:
		return 0, "its router's service is not in the job's files"
	case len(servers) == 0:
		return 0, "its router's service has no server"
	case len(servers) > 1:
		return 0, "its router's service has several servers"
	}
	a := parseAddress(servers[0].Find(getServerField(e.protocol)).Text())
	switch {
	case a.port == 0 || !document.IsKnown(a.host):
		return 0, "the address of its server cannot be read from the job"
	case !a.isLoopback():
		return 0, "its server is not on loopback, where a sidecar listens"
	}
	return a.port, ""
}

// usesH2C reports whether the first server of the service e uses HTTP/2 without TLS.
func (e element) usesH2C() bool {
	servers := e.Entries("loadBalancer", "servers")
	return e.protocol == HTTP && len(servers) > 0 && parseAddress(servers[0].Find("url").Text()).isH2C()
}

// listAllowLists returns the ipAllowList and ipWhiteList middlewares of router.
func (c *config) listAllowLists(router element) []element {
	var lists []element
	for _, reference := range router.Find(middlewaresTable).Texts() {
		if m := c.findElement(router.protocol, middlewaresTable, reference); m.allowList() != nil {
			lists = append(lists, m)
		}
	}
	return lists
}

func (e element) allowList() *document.Node {
	if list := e.Find("ipAllowList"); list != nil {
		return list
	}
	return e.Find("ipWhiteList")
}

// countReferences returns the number of references to the service or middleware e from routers, other services, chains
// and entrypoints.
func (c *config) countReferences(e element, table string) int {
	return c.getIndex().referenceCounts[elementKey{e.protocol, table, e.Key}]
}

// canReadAllRouters reports whether every router is in a readable file. If not, other routers, such as those in Consul
// tags, may reference elements of the files.
func (c *config) canReadAllRouters() bool {
	return c.dynamicErr == nil && !slices.ContainsFunc(c.static.Root().Entries("providers"), func(n *document.Node) bool {
		return !strings.EqualFold(n.Key, "file") && !strings.EqualFold(n.Key, "providersThrottleDuration")
	})
}
