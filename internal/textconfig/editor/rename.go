package editor

import "github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"

// renameRoute renames an entrypoint, and its router, service and allow list if their names derive from the entrypoint
// name.
func (c *config) renameRoute(from, to string) {
	c.checkUnreferenced(from)
	if n := c.findEntryPoint(from); n != nil {
		c.renameNode(c.static, n, to)
	}
	attached := c.listAttachedRouters(from)
	if len(attached) == 0 {
		c.removeOrphans(from)
	}
	for _, router := range attached {
		c.setList(router.source, router.Node, []string{"entryPoints"}, replaceReferences(router.entryPoints(), from, to))
		if len(router.entryPoints()) > 1 {
			continue
		}
		protocol := router.protocol
		if service := c.findService(router); service.Node != nil && service.Key == from && c.countReferences(service, servicesTable) == 1 {
			name := c.findUnusedName(protocol, servicesTable, to)
			c.renameNode(service.source, service.Node, name)
			c.setValue(router.source, router.PathTo("service"), document.NewString(name))
		}
		for _, allowList := range c.listAllowLists(router) {
			if allowList.Key == formatAllowListName(from) && c.countReferences(allowList, middlewaresTable) == 1 {
				name := c.findUnusedName(protocol, middlewaresTable, formatAllowListName(to))
				c.renameNode(allowList.source, allowList.Node, name)
				references := replaceReferences(router.Find(middlewaresTable).Texts(), allowList.Key, name)
				c.setList(router.source, router.Node, []string{middlewaresTable}, references)
			}
		}
		if router.Key == from {
			c.renameNode(router.source, router.Node, c.findUnusedName(protocol, routersTable, to))
		}
	}
}

func replaceReferences(references []string, from, to string) []string {
	for i, reference := range references {
		if refersTo(reference, from) {
			references[i] = to
		}
	}
	return references
}
