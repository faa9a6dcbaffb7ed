package generate

import (
	"slices"
	"strings"
)

var routerProtocols = []string{"http", "tcp", "udp"}

// buildDynamicConfig returns the file provider's configuration, without the parts for which a pool would reject all of it.
func (c *converter) buildDynamicConfig() *node {
	for _, protocol := range routerProtocols {
		routers := c.dynamic.find(protocol, "routers")
		for _, r := range routers.listChildren() {
			if reason := c.adaptRouter(r); reason != "" {
				routers.remove(r)
				c.warn(r.path, "it is omitted: %s", reason)
			}
		}
	}
	for _, middleware := range c.dynamic.find("http", "middlewares").listChildren() {
		for _, options := range []*node{middleware.find("basicAuth"), middleware.find("digestAuth")} {
			c.convertUsersFile(options)
		}
	}
	for _, section := range c.dynamic.listChildren() {
		for _, table := range section.listChildren() {
			c.reportUnusableEntries(table)
			c.dynamic.removeIfEmpty(section.key, table.key)
		}
		c.dynamic.removeIfEmpty(section.key)
	}
	return c.extractVariables(c.dynamic).toYAML()
}

// adaptRouter removes the omitted entrypoints from r. It returns why r cannot be carried over, or "".
func (c *converter) adaptRouter(r *node) string {
	if service := r.find("service").getText(); strings.HasSuffix(service, "@internal") && service != "noop@internal" {
		return "a pool does not route to " + service + ". See dashboard_port and health_port"
	}
	names := r.find("entryPoints")
	if len(names.listChildren()) == 0 {
		return ""
	}
	names.children = slices.DeleteFunc(names.children, func(name *node) bool {
		e := c.findEntryPoint(name.text)
		isMissing := e != nil && e.isOmitted || e == nil && !hasPlaceholder(name.text)
		if isMissing {
			c.warn(name.path, "the pool does not have the entrypoint %s", name.text)
		}
		return isMissing
	})
	if len(names.children) == 0 {
		return "the pool has none of its entrypoints"
	}
	return ""
}

// convertUsersFile replaces usersFile with users, which then becomes a variable.
func (c *converter) convertUsersFile(options *node) {
	if file := options.take("usersFile"); file != nil {
		options.take("users")
		users := &node{kind: listKind, path: options.path + ".users"}
		options.set("users", users)
		c.warn(file.path, "a pool does not have this file. Add its lines to the variable for %s", users.path)
	}
}

// reportUnusableEntries reports a table of routers, middlewares or similar objects that dynamic_config rejects.
func (c *converter) reportUnusableEntries(table *node) {
	if table.kind == stringKind {
		c.flagAccessControl(table.path, "it is not a table that can be read. Correct it in dynamic_config")
	}
	for _, entry := range table.children {
		if strings.Contains(entry.key, "@") || strings.HasPrefix(entry.key, "ingress_") {
			c.addFinding(accessControlPattern.MatchString(entry.path), entry.path, "a pool rejects this name. Rename it in dynamic_config")
		}
	}
}
