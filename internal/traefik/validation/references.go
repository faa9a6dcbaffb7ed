package validation

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// maxMiddlewares is the limit for one route.
const maxMiddlewares = 50

var middlewareNamePattern = regexp.MustCompile(`^[^@\s,;"\pC]{1,200}(@[a-zA-Z0-9-]{1,134})?$`)

// CheckMiddlewares validates references to middlewares that other Traefik providers declare.
func CheckMiddlewares(names []string) error {
	if len(names) > maxMiddlewares {
		return fmt.Errorf("there are %d middlewares, and the limit is %d: name a chain of them", len(names), maxMiddlewares)
	}
	var seen []string
	for _, name := range names {
		name = traefik.NormalizeMiddleware(name)
		switch _, provider, _ := strings.Cut(name, "@"); {
		case !middlewareNamePattern.MatchString(name):
			return fmt.Errorf("%.60q is not one middleware's name: give each as an element of its own, such as \"sso@file\"", name)
		case provider == "":
			return fmt.Errorf("%q has no provider suffix: write %[2]s@file for one of the pool's dynamic_config, or "+
				"%[2]s@consulcatalog or %[2]s@nomad for one from tags", name, name)
		case provider == "plugin-"+protocol.Name:
			return fmt.Errorf("%q is an internal middleware of the pool, whose name may change: "+
				"declare one in the pool's dynamic_config", name)
		case slices.Contains(seen, name):
			return fmt.Errorf("%q is listed twice: keep one", name)
		}
		seen = append(seen, name)
	}
	return nil
}

// CheckTLSOptions validates a value of [traefik.Web.TLSOptions].
func CheckTLSOptions(value string) error {
	name, provider, _ := strings.Cut(traefik.NormalizeMiddleware(value), "@")
	switch {
	case !middlewareNamePattern.MatchString(traefik.NormalizeMiddleware(value)):
		return fmt.Errorf("%.60q is not a name: write it as \"mtls@file\"", value)
	case name == rules.DefaultTLSOptions:
		return fmt.Errorf("%q names the default options, which apply anyway: remove tls_options", value)
	case provider != rules.FileProvider:
		return fmt.Errorf("only the pool's dynamic_config can define TLS options: write %q", name+"@"+rules.FileProvider)
	}
	return nil
}
