package generate

import (
	"cmp"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// catalogSettings are the settings of one of the old job's catalog providers.
type catalogSettings struct {
	rules.Catalog
	// namespaces has one empty element for Consul.
	namespaces                       []string
	isConnectAware, connectByDefault bool
	// isKnown is false if the routers of the catalog's apps cannot be predicted.
	isKnown bool
}

// convertCatalogs sets consul_tags and nomad_tags, and reads c.catalogs.
func (c *converter) convertCatalogs(pool *node) {
	if provider := c.static.find("providers", "consulCatalog"); provider.isTable() {
		settings, attributes := c.convertCatalog(rules.ConsulProvider, provider)
		settings.namespaces = []string{""}
		settings.isConnectAware = c.takeBool(provider, "connectAware", false)
		if settings.connectByDefault = c.takeBool(provider, "connectByDefault", false); settings.connectByDefault {
			attributes.set("connect_by_default", newLiteral("true"))
		}
		provider.take("serviceName")
		if settings.isConnectAware {
			c.warn(provider.path+".serviceName",
				"the pool's identity in the mesh is ingress-pool-%s. Add it to the old name's intentions", poolName)
		} else if settings.connectByDefault {
			c.flagAccessControl(provider.path+".connectAware", "it is false, so Traefik skipped the apps in the mesh. A pool serves them")
		}
		c.catalogs = append(c.catalogs, settings)
		pool.set("consul_tags", attributes)
		c.static.removeIfEmpty("providers", "consulCatalog")
	}
	if provider := c.static.find("providers", "nomad"); provider.isTable() {
		settings, attributes := c.convertCatalog(rules.NomadProvider, provider)
		list := provider.take("namespaces") // It also changes the provider's name, which references depend on.
		namespaces := cmp.Or(list, provider.take("namespace"))
		settings.namespaces = namespaces.getTexts()
		if len(settings.namespaces) == 0 {
			settings.namespaces = []string{c.getNamespace()}
		} else if list != nil || !slices.Equal(settings.namespaces, []string{c.getNamespace()}) {
			attributes.set("namespaces", c.extractVariables(toStringList(namespaces)))
		}
		settings.namespaces = slices.DeleteFunc(settings.namespaces, func(name string) bool { return !document.IsKnown(name) })
		c.catalogs = append(c.catalogs, settings)
		pool.set("nomad_tags", attributes)
		c.static.removeIfEmpty("providers", "nomad")
	}
}

// convertCatalog converts the options that both providers have.
func (c *converter) convertCatalog(name string, provider *node) (catalogSettings, *node) {
	prefix, defaultRule, constraints := provider.take("prefix"), provider.take("defaultRule"), provider.take("constraints")
	settings := catalogSettings{Catalog: rules.Catalog{
		Provider: name, Prefix: cmp.Or(prefix.getText(), traefik.DefaultTagPrefix), DefaultRule: defaultRule.getText(),
		ExposedByDefault: c.takeBool(provider, "exposedByDefault", true),
	}}
	settings.isKnown = document.IsKnown(settings.Prefix + constraints.getText())
	attributes := newTable()
	if settings.Prefix != traefik.DefaultTagPrefix {
		attributes.set("prefix", c.extractVariables(prefix))
	}
	if settings.ExposedByDefault {
		attributes.set("exposed_by_default", newLiteral("true"))
	}
	if defaultRule.getText() != "" {
		attributes.set("default_rule", c.extractVariables(defaultRule))
	}
	if constraints.getText() != "" {
		var err error
		if settings.Constraints, err = traefik.ParseConstraints(constraints.text); err != nil && settings.isKnown {
			settings.isKnown = false
			c.flagAccessControl(constraints.path, "a pool rejects this expression. Rewrite it with Tag and TagRegex")
		}
		attributes.set("constraints", c.extractVariables(constraints))
	}
	return settings, attributes
}

// takeBool removes a boolean option. It returns false for one that a template computes.
func (c *converter) takeBool(table *node, key string, fallback bool) bool {
	option := table.take(key)
	if !document.IsKnown(option.getText()) {
		c.flagAccessControl(option.path, "a template computes it. The output assumes false")
	}
	return option.getBool(fallback)
}

func (c *converter) findCatalog(provider string) *catalogSettings {
	if index := slices.IndexFunc(c.catalogs, func(s catalogSettings) bool { return s.Provider == provider }); index >= 0 {
		return &c.catalogs[index]
	}
	return nil
}
