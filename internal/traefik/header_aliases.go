package traefik

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	middlewareplugin "github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
)

// CGI, WSGI and PHP map the headers Remote-User and Remote_User to one variable. So wherever a route sets or removes a
// request header, it must also remove the client's aliases of that header.

// addAliasFilters declares the middlewares that remove aliases for a router, and returns their names.
func (b builder) addAliasFilters(spec routerSpec) (names []string) {
	headerNames := slices.DeleteFunc(slices.Sorted(maps.Keys(spec.route.RequestHeaders)), func(name string) bool {
		return !strings.ContainsAny(name, "-_.")
	})
	if len(headerNames) > 0 {
		filter := newPluginMiddleware(middlewareplugin.Config{HeaderAliases: &middlewareplugin.HeaderAliases{Names: headerNames}})
		names = append(names, b.HTTP.addMiddleware(spec.route.Name+"_aliases", filter))
	}
	// Only the plugin can see which headers an external middleware sets.
	external := listExternalMiddlewares(append(slices.Clone(spec.accessControlRoutes), spec.route))
	external = append(external, b.findDeclared(spec.route.EntryPoint()).Middlewares...)
	if b.AllowsExternalRouters() && len(external) > 0 {
		name := fmt.Sprintf("ingress_aliases_%.8x", sha256.Sum256([]byte(strings.Join(external, ","))))
		b.aliasFilters[name] = external
		names = append(names, name)
	}
	return names
}
