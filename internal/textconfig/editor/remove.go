package editor

import (
	"slices"
	"strings"
)

// RemoveRoute removes entryPoint and its routers, services and allow lists, skipping elements that are missing or
// shared. It returns an [*UneditableError] if the configuration cannot be edited safely.
func RemoveRoute(p Process, entryPoint string) (Process, error) {
	c, err := loadConfig(p)
	if err != nil {
		return Process{}, err
	}
	attached := c.listAttachedRouters(entryPoint)
	if len(attached) == 0 && (c.findEntryPoint(entryPoint) != nil || c.canReadAllRouters()) {
		c.removeOrphans(entryPoint)
	}
	for _, router := range attached {
		c.removeRouter(router, entryPoint)
	}

	if n := c.findEntryPoint(entryPoint); n != nil {
		c.checkUnreferenced(entryPoint)
		c.deleteNode(c.static, n)
		if remaining := c.listEntryPoints(); len(remaining) == 1 && remaining[0].Key == defaultEntryPoint &&
			len(remaining[0].Children) == 1 && remaining[0].Find("address").Text() == implicitDefaultAddress {
			c.deleteNode(c.static, remaining[0])
		}
		c.removeIfAllNull(c.static, "entryPoints")
	} else {
		c.checkNoGeneratedEntryPoints()
	}
	c.removeManagedFileIfEmpty()
	if len(c.static.Root().Children) == 0 {
		c.recordError(newUneditableError("%s would be left empty, and Traefik would not start with it", c.static.name))
	}
	return c.result()
}

func (c *config) removeRouter(router element, entryPoint string) {
	if others := slices.DeleteFunc(router.entryPoints(), func(name string) bool { return name == entryPoint }); len(others) > 0 {
		c.setList(router.source, router.Node, []string{"entryPoints"}, others)
		return
	}
	for _, allowList := range c.listAllowLists(router) {
		if c.isExclusiveAllowList(entryPoint, allowList) {
			c.removeElement(allowList, middlewaresTable)
		}
	}
	if service := c.findService(router); service.Node != nil && c.countReferences(service, servicesTable) == 1 {
		c.removeElement(service, servicesTable)
	}
	c.removeElement(router, routersTable)
}

func (c *config) removeElement(e element, table string) {
	if e.Node == nil {
		return
	}
	c.deleteNode(e.source, e.Node)
	c.removeIfAllNull(e.source, string(e.protocol), table)
	// The routers table remains only if it was empty in the original file. In that case preserve its parent too.
	if e.source.Root().Find(string(e.protocol), routersTable) == nil {
		c.removeIfAllNull(e.source, string(e.protocol))
	}
}

// removeIfAllNull removes the YAML table at fields if all of its values are null, which Traefik treats as an empty
// table.
func (c *config) removeIfAllNull(s *source, fields ...string) {
	if n := s.Root().Find(fields...); n != nil && len(n.Children) > 0 && len(n.Entries()) == 0 {
		c.deleteNode(s, n)
	}
}

// isExclusiveAllowList reports whether the router of entryPoint is known to be the only element that references
// allowList.
func (c *config) isExclusiveAllowList(entryPoint string, allowList element) bool {
	return c.countReferences(allowList, middlewaresTable) == 1 &&
		(strings.HasPrefix(allowList.Key, formatAllowListName(entryPoint)) || c.canReadAllRouters())
}

// findOrphans returns the unreferenced service and allow list that have the managed names for entryPoint. Either may be
// the zero element.
func (c *config) findOrphans(protocol Protocol, entryPoint string) (service, allowList element) {
	service = c.findElement(protocol, servicesTable, entryPoint)
	if port, _ := service.upstreamPort(); port == 0 || c.countReferences(service, servicesTable) > 0 {
		service = element{}
	}
	allowList = c.findElement(protocol, middlewaresTable, formatAllowListName(entryPoint))
	if allowList.allowList() == nil || c.countReferences(allowList, middlewaresTable) > 0 {
		allowList = element{}
	}
	return service, allowList
}

func (c *config) removeOrphans(entryPoint string) {
	for _, protocol := range protocols {
		service, allowList := c.findOrphans(protocol, entryPoint)
		c.removeElement(service, servicesTable)
		c.removeElement(allowList, middlewaresTable)
	}
}
