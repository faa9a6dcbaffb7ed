// Package rules reads external routers, which come from catalog tags or from a pool's dynamic_config, and adjusts them so
// that they cannot take a service's hosts or bypass access control. It does no I/O.
//
// The plugin applies the result inside Traefik, and the provider runs the same code to predict it at plan. Traefik
// interprets this package with Yaegi, so the restrictions in the documentation of package plugin apply.
package rules

// Traefik's names for the providers of external routers.
const (
	ConsulProvider = "consulcatalog"
	NomadProvider  = "nomad"
	FileProvider   = "file"
)

// MiddlewarePlugin is the name of the middleware plugin in Traefik's static configuration.
const MiddlewarePlugin = "ingress-middleware"

func containsString(list []string, value string) bool {
	for _, element := range list {
		if element == value {
			return true
		}
	}
	return false
}
