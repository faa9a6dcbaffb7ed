package editor

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// checkNoGeneratedEntryPoints records an error if a template generates entrypoints, whose names are then unknown.
func (c *config) checkNoGeneratedEntryPoints() {
	if slices.ContainsFunc(c.listEntryPoints(), func(n *document.Node) bool { return !document.IsKnown(n.Key) }) {
		c.recordError(newUneditableError("%s generates entrypoints in a template loop or action, so their names and ports are unknown",
			c.static.name))
	}
}

// checkLiteral records an error if list contains computed items, which [ListRoutes] omits and an edit would overwrite.
func (c *config) checkLiteral(s *source, list *document.Node) {
	if len(filterKnown(list.Texts())) != len(list.Texts()) {
		c.recordError(newUneditableError("%s %v", s.name, document.ErrComputed))
	}
}

// checkUnreferenced records an error if ping, metrics, a redirection or an ACME challenge references the entrypoint
// name, which then cannot be renamed or removed.
func (c *config) checkUnreferenced(name string) {
	_, implicit := c.listImplicitListeners()[name]
	if implicit || slices.Contains(c.static.Root().CollectValues("entryPoint", "to"), name) {
		c.recordError(newUneditableError("other settings of %s reference entrypoint %q", c.static.name, name))
	}
}

// checkUnconditional records an error if the entrypoint name, its router or its service is defined inside a template
// loop or condition. An added setting would be orphaned when that branch is not taken.
func (c *config) checkUnconditional(name string) {
	conditional := c.findEntryPoint(name).IsConditional()
	for _, router := range c.listAttachedRouters(name) {
		conditional = conditional || router.IsConditional() || c.findService(router).IsConditional()
	}
	if conditional {
		c.recordError(newUneditableError("entrypoint %q or its route is inside a template loop or condition", name))
	}
}

// checkLoadable records an error if a dynamic file has an empty table, which makes Traefik discard every route of the
// file provider, including managed routes.
func (c *config) checkLoadable() {
	for _, s := range c.dynamic {
		if table := s.findEmptyTable(); table != "" {
			c.recordError(newUneditableError("%s has an empty table %s, which makes Traefik discard all routes", s.name, table))
		}
	}
}

// findEmptyTable returns the dotted path of the first empty table that Traefik would reject, or "".
func (s *source) findEmptyTable() string {
	for _, section := range []string{"http", "tcp", "udp"} {
		for _, fields := range [][]string{{section}, {section, routersTable}, {section, servicesTable}, {section, middlewaresTable}} {
			if n := s.Root().Find(fields...); n.IsEnabled() && len(s.Root().Entries(fields...)) == 0 && n.Text() == "" {
				return strings.Join(fields, ".")
			}
		}
	}
	return ""
}

// IsTraefik1Config reports whether the static configuration of p is readable and uses the Traefik 1 schema.
func IsTraefik1Config(p Process) bool {
	c := &config{process: p, env: map[string]string{}}
	return c.loadStatic() == nil && hasTraefik1Providers(c.static.Root())
}

// hasTraefik1Providers reports whether root declares providers at the top level, as Traefik 1 does.
func hasTraefik1Providers(root *document.Node) bool {
	return root.Find("providers") == nil && slices.ContainsFunc(
		[]string{"consulCatalog", "consul", "docker", "file", "frontends"},
		func(provider string) bool { return root.Find(provider) != nil })
}
