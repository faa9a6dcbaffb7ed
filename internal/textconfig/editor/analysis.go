package editor

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// IsUpstreamShared reports whether anything other than a router exclusive to entryPoint forwards to the loopback port.
func IsUpstreamShared(p Process, entryPoint string, port int) bool {
	c, err := loadConfig(p)
	if err != nil {
		return true // An unreadable configuration may forward to any port.
	}
	ownReferenceCounts := map[element]int{}
	for _, router := range c.listAttachedRouters(entryPoint) {
		if len(router.entryPoints()) == 1 {
			ownReferenceCounts[c.findService(router)]++
		}
	}
	for _, protocol := range protocols {
		for _, service := range c.listElements(protocol, servicesTable) {
			targetsPort := slices.ContainsFunc(service.Entries("loadBalancer", "servers"), func(server *document.Node) bool {
				a := parseAddress(server.Find(getServerField(protocol)).Text())
				return a.port == port && a.isLoopback()
			})
			if targetsPort && c.countReferences(service, servicesTable) > ownReferenceCounts[service] {
				return true
			}
		}
	}
	return false
}

// ListUnmodeledFeatures returns a noun phrase for each setting that affects the traffic of entryPoint and that [Route]
// cannot represent.
func ListUnmodeledFeatures(p Process, entryPoint string) (features []string) {
	c, err := loadConfig(p)
	if err != nil {
		return []string{"a configuration that cannot be read"}
	}
	addIf := func(condition bool, feature string) {
		if condition && !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	n := c.findEntryPoint(entryPoint)
	addIf(n.Find("http", "tls").IsEnabled(), "TLS")
	addIf(len(n.Find("http", middlewaresTable).Texts()) > 0, "a middleware")
	addIf(n.Find("http", "redirections").IsEnabled(), "a redirection")
	addIf(n.Find("proxyProtocol", "insecure").IsEnabled(), "the PROXY protocol from any client")
	addIf(!isLiteral(n.Find(proxyProtocolIPsField...)) || !isLiteral(n.Find(forwardedHeadersIPsField...)),
		"trusted addresses that a template computes")
	addIf(c.static.IsPartial(), "settings that come from outside the job")
	for _, router := range c.listAttachedRouters(entryPoint) {
		rule := strings.NewReplacer(" ", "", `"`, "`").Replace(router.Find("rule").Text())
		loadBalancer := c.findService(router).Find("loadBalancer")
		addIf(!strings.EqualFold(rule, catchAllRules[router.protocol]), "a custom rule")
		for _, feature := range c.listUnmodeledAccessControls(router) {
			addIf(true, feature)
		}
		addIf(loadBalancer.Find("proxyProtocol").IsEnabled() || loadBalancer.Find("serversTransport").IsEnabled(), "a custom transport")
		for _, server := range loadBalancer.Entries("servers") {
			scheme := parseAddress(server.Find("url").Text()).scheme
			addIf(!slices.Contains([]string{"", "http://", h2cScheme}, scheme), "a custom transport")
		}
	}
	return features
}

// listUnmodeledAccessControls returns the access controls of router that [Route] cannot represent: everything except
// the addresses of one allow list.
func (c *config) listUnmodeledAccessControls(router element) (features []string) {
	lists := c.listAllowLists(router)
	if router.Find("tls").IsEnabled() {
		features = append(features, "TLS")
	}
	if len(router.Find(middlewaresTable).Texts()) > min(1, len(lists)) {
		features = append(features, "a middleware")
	}
	if slices.ContainsFunc(lists, element.hasIPStrategy) {
		features = append(features, "an allow list with an ipStrategy")
	}
	mayBeComputed := func(list element) bool { return list.source.IsPartial() || !isLiteral(list.Node) }
	if router.source.IsPartial() || !isLiteral(router.Find(middlewaresTable)) || slices.ContainsFunc(lists, mayBeComputed) {
		features = append(features, "access controls that a template may compute")
	}
	return features
}

// hasIPStrategy reports whether the allow list e reads the client address from a header.
func (e element) hasIPStrategy() bool { return e.allowList().Find("ipStrategy") != nil }

// isLiteral reports whether n is absent or contains no computed or conditional part. Otherwise a template may add
// values that are not in the tree.
func isLiteral(n *document.Node) bool {
	return n == nil || !n.HasConditionalPart() && document.IsKnown(n.Key+n.Value) &&
		!slices.ContainsFunc(n.Children, func(child *document.Node) bool { return !isLiteral(child) })
}

// ListRemovedElements returns, as NAME@file, the services and middlewares that are in before but not in after. It
// returns nil unless routers that cannot be read, such as those in Consul tags, may reference them.
func ListRemovedElements(before, after Process) (names []string, err error) {
	previous, err := loadConfig(before)
	if err != nil || previous.canReadAllRouters() {
		return nil, err
	}
	current, err := loadConfig(after)
	if err != nil {
		return nil, err
	}
	for key := range previous.getIndex().elements {
		if key.table != routersTable && current.getIndex().elements[key].Node == nil {
			names = append(names, key.name+"@file")
		}
	}
	return sets.Sorted(names), nil
}
