package traefik

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// NormalizeMiddleware trims a reference of the form name@provider and lowercases the provider. Traefik treats the name
// as case-sensitive.
func NormalizeMiddleware(name string) string {
	if baseName, provider, ok := strings.Cut(strings.TrimSpace(name), "@"); ok {
		if kind, namespace, _ := strings.Cut(provider, "-"); strings.EqualFold(kind, rules.NomadProvider) {
			return baseName + "@" + rules.FormatNomadProvider(namespace) // A namespace is case-sensitive.
		}
		return baseName + "@" + strings.ToLower(provider)
	}
	return strings.TrimSpace(name)
}

// listExternalMiddlewares returns the middlewares that routes reference, in order and without duplicates.
func listExternalMiddlewares(routes []Route) (names []string) {
	for _, r := range routes {
		for _, name := range r.Middlewares {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

const failClosedService = "ingress_closed"

// addRouter adds one router of spec. Traefik drops a router whose middleware is missing or invalid, and its requests
// would go to the next matching router. So a router with external middlewares gets a fail-closed router at the next
// lower priority, which has no servers and returns 503. That router also covers the "_forwarded" router, whose priority
// is one higher.
func (b builder) addRouter(spec routerSpec, name string, rendered router) {
	b.HTTP.Routers[name] = rendered
	if rendered.Priority == spec.priority && listExternalMiddlewares(append([]Route{spec.route}, spec.accessControlRoutes...)) != nil {
		rendered.Priority = spec.priority - 1
		rendered.Middlewares = nil
		rendered.Service = failClosedService
		b.HTTP.Routers[name+"_closed"] = rendered
		b.HTTP.Services[failClosedService] = service{}
	}
}
