package overlap

import (
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// describeDuplicates returns a sentence for each router that has the rule, priority and entrypoint of another app's router.
// Traefik's choice between the two can differ on each node and at each reload. names has the name of each of apps.
func describeDuplicates(names []string, apps []rules.App) (descriptions []string) {
	type key struct {
		protocol, rule, entryPoint string
		priority                   int
		hasTLS                     bool
	}
	type holder struct{ app, router string }
	holders := map[key]holder{}
	for index, app := range apps {
		for _, r := range app.Routers {
			for _, entryPoint := range r.EntryPoints {
				k := key{r.Protocol, r.Rule, entryPoint, r.Priority, r.HasTLS}
				if first, exists := holders[k]; !exists {
					holders[k] = holder{names[index], r.QualifiedName()}
				} else if r.Rule != "" && first.app != names[index] && first.router != r.QualifiedName() {
					descriptions = append(descriptions, fmt.Sprintf("%s: the router %s has the rule and priority of %s, of the app %s, "+
						"so Traefik uses either one. Give one a higher priority", names[index], r.Name, first.router, first.app))
				}
			}
		}
	}
	return sets.Sorted(descriptions)
}
