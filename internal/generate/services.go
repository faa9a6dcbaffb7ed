package generate

import (
	"errors"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// convertServices returns an ingress_service for each tagged router that one can replace with no change to its responses.
func (c *converter) convertServices() (services []resource) {
	routes := c.collectRoutes()
	routerCounts := map[*taggedApp]int{}
	for _, r := range c.routers {
		routerCounts[r.app]++
	}
	names := nameSet{}
	for _, rt := range routes {
		name := rt.app.Name
		if routerCounts[rt.app] > 1 {
			name = rt.Name
		}
		name = names.reserve(toResourceName(name), "-")
		services = append(services, resource{"ingress_service", toIdentifier(name), c.buildService(name, rt, routes)})

		if slices.ContainsFunc(rt.Middlewares, func(name string) bool { return !strings.HasSuffix(name, "@"+rules.FileProvider) }) {
			c.warn(rt.getSubject(), "its service names middlewares from tags. Move them to dynamic_config before you remove those tags")
		}
		if len(rt.Middlewares) > 0 && rt.pathPrefix != "/" {
			c.warn(rt.getSubject(), "its service also applies the middlewares to variants of path_prefix, as in another letter case")
		}
	}
	return services
}

func (r router) getSubject() string { return r.app.getSubject() + ", router " + r.Name }

// collectRoutes reports each tagged router that it does not return.
func (c *converter) collectRoutes() (routes []route) {
	for _, r := range c.routers {
		if r.app == nil {
			continue
		}
		rt, err := c.newRoute(r)
		if err == nil && slices.ContainsFunc(routes, func(other route) bool {
			return rt.sharesHostWith(other) && (rt.entryPoint != other.entryPoint || rt.pathPrefix == other.pathPrefix)
		}) {
			err = errors.New("another service claims its host")
		}
		if err != nil {
			c.warn(r.getSubject(), "it stays in tags: %v", err)
		} else {
			routes = append(routes, rt)
		}
	}
	return routes
}

// buildService returns the attributes of the service for rt, which is one of routes.
func (c *converter) buildService(name string, rt route, routes []route) *node {
	service := c.newJobMember(name).set("pool", newReference("ingress_pool."+poolName+".name"))
	if name != rt.app.Name {
		service.set("destination", newString(rt.app.Name))
	}
	service.children = append(service.children, rt.backend.children...)
	service.set("hosts", newStringList(rt.hosts))
	if rt.pathPrefix != "/" {
		service.set("path_prefix", newString(rt.pathPrefix))
	}
	service.set("excluded_path_prefixes", newStringList(rt.exclusions))
	switch {
	case rt.Passthrough:
		service.set("tls", newString("passthrough"))
	case rt.Protocol == rules.TCP:
		service.set("protocol", newString("tcp"))
	case rt.entryPoint == c.http:
		service.set("tls", newString("none"))
	}
	if options := rt.getTLSOptions(rt.entryPoint); options != rules.DefaultTLSOptions {
		service.set("tls_options", newString(options))
	}
	service.set("middlewares", newStringList(rt.Middlewares))

	// A host with both access control and a path prefix would otherwise reject "%2F", which the tags let through.
	var hasMiddlewares, hasPrefix bool
	for _, other := range routes {
		if rt.sharesHostWith(other) {
			hasMiddlewares = hasMiddlewares || len(other.Middlewares) > 0
			hasPrefix = hasPrefix || other.pathPrefix != "/" || len(other.exclusions) > 0
		}
	}
	if hasMiddlewares && hasPrefix {
		service.set("allow_encoded_slash", newLiteral("true"))
	}
	return service
}
