package diagnostics

import (
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// describeOverlaps returns one list item for each distinct overlap.
func describeOverlaps(overlaps []overlap.Overlap) string {
	var items []string
	for _, o := range overlaps {
		router := fmt.Sprintf("%s on %s%s", o.Router.Name, o.Host, o.PathPrefix)
		var item string
		switch o.Kind {
		case overlap.Yielded:
			item = fmt.Sprintf("Service %q leaves requests to %s", o.Service, router)
		case overlap.TLSConflict:
			item = fmt.Sprintf("Service %q has other TLS options than %s", o.Service, router)
		case overlap.Shadowed:
			item = fmt.Sprintf("Service %q takes requests from %s", o.Service, router)
		}
		if missing := slices.Concat(o.Dropped, o.Lacking); len(missing) > 0 {
			item += ", and lacks " + JoinNames(missing)
		}
		items = append(items, item)
	}
	return joinLines(formatBullets(slices.Compact(items)))
}

func filterOverlaps(overlaps []overlap.Overlap, keep func(overlap.Overlap) bool) []overlap.Overlap {
	return slices.DeleteFunc(slices.Clone(overlaps), func(o overlap.Overlap) bool { return !keep(o) })
}

func lacksSettings(o overlap.Overlap) bool {
	return o.Kind == overlap.TLSConflict || len(o.Dropped)+len(o.Lacking) > 0
}

const keepSettingsAdvice = "Name each middleware in the service's middlewares and the TLS options in its tls_options, add the router's " +
	"path to excluded_path_prefixes, or remove the router first. A middleware that tags define disappears with them, so copy it to " +
	"dynamic_config."

// RejectAccessControlDrop returns the error for a service that would serve an external router's requests without its
// access control.
func RejectAccessControlDrop(drops []overlap.Overlap) diag.Diagnostic {
	return New("Service would drop access control", "hosts", "These routers from tags or dynamic_config have access control that "+
		"would no longer apply:\n\n%s\n\n%s", describeOverlaps(drops), keepSettingsAdvice).AsError()
}

// RejectRouterConflicts returns the error for a dynamic_config whose access control a service would bypass. It has no
// attribute path, because Terraform would print the attribute's source, which may hold secrets.
func RejectRouterConflicts(drops []overlap.Overlap) diag.Diagnostic {
	return New("Router conflicts with a service", "", "A service owns its hosts and paths, so the access control of these routers in "+
		"dynamic_config would not apply:\n\n%s\n\nFirst apply the middlewares and TLS options without the router. Then name them on the "+
		"service, or add the router's path to its excluded_path_prefixes.", describeOverlaps(drops)).AsError()
}

// WarnOverlaps returns warnings about requests that match both a service and an external router.
func WarnOverlaps(attribute string, overlaps []overlap.Overlap) (diags diag.Diagnostics) {
	if lacking := filterOverlaps(overlaps, lacksSettings); len(lacking) > 0 {
		diags.Append(New("Service lacks a router's settings", attribute, "These requests are served without settings that a router from "+
			"tags or dynamic_config has:\n\n%s\n\n%s", describeOverlaps(lacking), keepSettingsAdvice).AsWarning())
	}
	if others := filterOverlaps(overlaps, func(o overlap.Overlap) bool { return !lacksSettings(o) }); len(others) > 0 {
		diags.Append(New("Service shares a host with other routers", attribute, "A service gets every request for its hosts and "+
			"path_prefix, except its excluded_path_prefixes. A wildcard serves no host that a router names.\n\n%s\n\nThe service's access "+
			"control does not apply to the requests that it leaves. To change them, set excluded_path_prefixes.",
			describeOverlaps(others)).AsWarning())
	}
	return diags
}

// WarnShadowedRouters returns a warning about external routers whose requests or TLS options a service overrides.
func WarnShadowedRouters(overlaps []overlap.Overlap) diag.Diagnostics {
	// A router for any host, such as a catch-all, is expected to lose the requests of services.
	shadowed := filterOverlaps(overlaps, func(o overlap.Overlap) bool {
		return o.Kind != overlap.Yielded && (o.IsRelated || o.IsRouterNarrower)
	})
	if len(shadowed) == 0 {
		return nil
	}
	return diag.Diagnostics{New("Service shadows other routers", "", "These routers from tags or dynamic_config do not serve as "+
		"written:\n\n%s\n\nRemove a router that the service has replaced. To leave a path to one, add it to the service's "+
		"excluded_path_prefixes.", describeOverlaps(shadowed)).AsWarning()}
}

// RejectUnknownExclusions returns the error for a service that claims a host while the pool's external routers cannot
// be read.
func RejectUnknownExclusions(causes []string) diag.Diagnostic {
	return New("Cannot compute excluded_path_prefixes", "hosts", "The service could take a protected path from a router that the "+
		"provider cannot read:\n\n%s\n\nFix that and plan again. Or look up the service's hosts on the pool's dashboard, and set "+
		"excluded_path_prefixes, to [] if no router has them.", joinLines(formatBullets(causes))).AsError()
}

// RejectUnreadableMigrationSources returns the error for migrating a pool whose external routers cannot be read.
func RejectUnreadableMigrationSources(pool string, causes []string) diag.Diagnostic {
	return New("Cannot read the pool's other routers", "", "The migration of pool %q must read its routers from tags and dynamic_config, "+
		"so that they keep their paths:\n\n%s\n\nApply the workspace of the ingress_pool first, with tokens that may read these.",
		pool, joinLines(formatBullets(causes))).AsError()
}

// DescribeMigratedOwnership describes how a migration divides requests between routes and external routers. It returns
// an error if a router with access control would lose requests.
func DescribeMigratedOwnership(pool string, routes []traefik.Route, overlaps []overlap.Overlap) (diags diag.Diagnostics) {
	taken := filterOverlaps(overlaps, func(o overlap.Overlap) bool { return o.IsRouterNarrower })
	if drops := filterOverlaps(taken, func(o overlap.Overlap) bool { return len(o.Dropped) > 0 }); len(drops) > 0 {
		return diag.Diagnostics{New("Migration would drop access control", "", "After the migration of pool %q, a service gets every "+
			"request for its hosts except for path prefixes. These routers select their requests in another way:\n\n%s\n\nWith the "+
			"provider version that you used before, name the middlewares on the service, or give each router a plain PathPrefix.",
			pool, describeOverlaps(drops)).AsError()}
	}
	var items []string
	for _, r := range routes {
		if len(r.ExcludedPathPrefixes) > 0 {
			items = append(items, fmt.Sprintf("Service %q gets excluded_path_prefixes = %q", r.Name, r.ExcludedPathPrefixes))
		}
	}
	yielded := filterOverlaps(overlaps, func(o overlap.Overlap) bool { return o.Kind == overlap.Yielded && o.Host[0] == '*' })
	if changed := slices.Concat(taken, yielded); len(items)+len(changed) > 0 {
		diags.Append(New("Migration assigns paths to owners", "", "In pool %q, a service will get every request for its hosts, except its "+
			"excluded_path_prefixes, which apply on all of them. A wildcard will serve no host that a router names.\n\n%s\n%s",
			pool, joinLines(formatBullets(items)), describeOverlaps(changed)).AsWarning())
	}
	return diags
}

// WarnRejectedTags returns a warning about the tags that a pool ignores.
func WarnRejectedTags(rejections []string) diag.Diagnostics {
	if len(rejections) == 0 {
		return nil
	}
	return diag.Diagnostics{New("Some tags would have no effect", "", "The pool would serve these apps in part, or not at all:\n\n%s\n\n"+
		"Add each missing name to the pool's entrypoints, and each missing middleware to its dynamic_config. Move a router that exceeds "+
		"a limit to dynamic_config. For Traefik's dashboard, set dashboard_port.", joinLines(formatBullets(rejections))).AsWarning()}
}

// WarnRoutersUnchecked returns a warning about the external routers that a plan could not compare with services.
func WarnRoutersUnchecked(causes []string) diag.Diagnostics {
	if len(causes) == 0 {
		return nil
	}
	return diag.Diagnostics{New("Other routers were not checked", "", "The plan cannot determine all the routers from tags or "+
		"dynamic_config that a service would take requests from, nor whether they have access control:\n\n%s\n\nFix that and plan "+
		"again, or look up the service's hosts on the pool's dashboard.", joinLines(formatBullets(causes))).AsWarning()}
}

func formatBullets(items []string) []string {
	bulleted := make([]string, len(items))
	for index, item := range items {
		bulleted[index] = "  - " + item
	}
	return bulleted
}
