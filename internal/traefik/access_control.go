package traefik

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A pathVariant is the set of requests whose path is a variant of protected's prefix, such as /Admin for /admin, and
// which therefore match another route, target. target still serves them, after they pass the additional access
// controls.
type pathVariant struct {
	protected, target Route
	// accessControlRoutes are the routes whose access controls are added: those to whose prefixes a backend may resolve
	// the path.
	accessControlRoutes []Route
	// precedingPrefixes are the prefixes of the routes that take precedence over target.
	precedingPrefixes []string
}

// findPathVariants returns the path variants of one host's routes, which must be in order of precedence. If mayYield is
// true for a route, an external router can take its requests, so it gets a pathVariant even if it lacks no access
// control.
//
// A variant is served by the route that matches it literally, but must also pass the access controls of every route to
// whose prefix a backend may resolve it. TestPathVariants_DocumentedRequests runs this example:
//
//	Route    Host        Prefix           Access control
//	app      app.test    /
//	admin    app.test    /admin           password
//	secret   app.test    /admin/secret    allow list
//	style    app.test    /admin.css
//	reports  app.test    /reports-old     password
//	recent   app.test    /reports-recent  rate limit
//	staff    staff.test  /                password
//	api      staff.test  /api             rate limit
//
//	Request                  Served by  Access controls of  Reason
//	app.test/admin           admin      admin               literal match
//	app.test/Admin/x?q=1     app        admin               Express and IIS ignore case
//	app.test/admin;x         app        admin               Tomcat drops path parameters
//	app.test/admin.json      app        admin               Spring drops the extension
//	app.test/admin.css       style      none                a literal match takes precedence over a variant
//	app.test/admin/Secret    admin      admin, secret       variant of the longer prefix
//	app.test/ADMIN/secret;x  app        admin, secret       variant of both prefixes
//	app.test/REPORT~1        app        reports, recent     Windows short name of either prefix
//	app.test/x/..;/admin     none       rejected with 403   path traversal; see [builder.addRejections]
//	staff.test/api           api        api                 literal match
//	staff.test/API           staff      staff, api          variant of /api
func findPathVariants(routes []Route, mayYield func(Route) bool) (variants []pathVariant) {
	paths, shortPaths := make([]canonicalPath, len(routes)), make([]canonicalPath, len(routes))
	for i, r := range routes {
		paths[i], shortPaths[i] = newCanonicalPath(r.PathPrefix), newShortNamePath(r.PathPrefix)
	}
	for protectedIndex, protected := range routes {
		if !protected.HasAccessControl() || paths[protectedIndex] == "" {
			continue
		}
		var covering []Route
		for i, r := range routes {
			if paths[i].covers(paths[protectedIndex]) || shortPaths[i].covers(shortPaths[protectedIndex]) {
				covering = append(covering, r)
			}
		}
		var precedingPrefixes []string
		for i, r := range routes {
			isCovering, isBelow := paths[i].covers(paths[protectedIndex]), paths[protectedIndex].covers(paths[i])
			if isCovering && !isBelow {
				accessControlRoutes := slices.DeleteFunc(slices.Clone(covering), func(other Route) bool {
					return IsUnderPrefix(r.PathPrefix, other.PathPrefix) || len(listLostAccessControls(other, r)) == 0
				})
				if len(accessControlRoutes) > 0 || mayYield(r) && !mayYield(protected) {
					variants = append(variants, pathVariant{protected, r, accessControlRoutes, slices.Clone(precedingPrefixes)})
				}
			}
			if isCovering || isBelow && !IsUnderPrefix(r.PathPrefix, protected.PathPrefix) {
				precedingPrefixes = append(precedingPrefixes, r.PathPrefix)
			}
		}
	}
	return variants
}

// addPathVariantRouters adds the routers for all path variants. Hosts with an identical variant share one router.
func (b builder) addPathVariantRouters() {
	type sharedVariant struct {
		pathVariant
		rank  rank
		hosts []string
	}
	byKey := map[string]*sharedVariant{}
	for _, host := range b.hostIndex.listHosts() {
		mayYield := func(r Route) bool { return b.AllowsExternalRouters() && !slices.Contains(r.Hosts, host) }
		variants := findPathVariants(b.hostIndex.listServingRoutes(host), mayYield)
		// If only routes inherited from a wildcard are involved, the wildcard's routers already cover host.
		if !slices.ContainsFunc(variants, func(v pathVariant) bool {
			return slices.Contains(slices.Concat(v.protected.Hosts, v.target.Hosts), host)
		}) {
			continue
		}
		for _, v := range variants {
			key := fmt.Sprint(v.protected.Name, " ", v.target.Name, " ", getHostRank(host),
				v.precedingPrefixes, listRouteNames(v.accessControlRoutes))
			byKey[key] = cmp.Or(byKey[key], &sharedVariant{pathVariant: v, rank: getHostRank(host)})
			byKey[key].hosts = append(byKey[key].hosts, b.hostIndex.renderRule(host, byHost))
		}
	}
	routerCounts := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		v := byKey[key]
		routerCounts[v.protected.Name]++
		b.addRouters(routerSpec{
			name: fmt.Sprint(v.protected.Name, "_variant", routerCounts[v.protected.Name]), route: v.target,
			accessControlRoutes: v.accessControlRoutes, isStrict: true,
			rule: allOf(anyOf(v.hosts...), renderPathRuleExcept(v.target.PathPrefix, v.precedingPrefixes),
				renderPathRegexp(buildPathVariantPattern(v.protected.PathPrefix))),
			priority: computePriority(v.rank, v.protected.PathPrefix, pathVariantRole),
		})
	}
}

func listRouteNames(routes []Route) (names []string) {
	for _, r := range routes {
		names = append(names, r.Name)
	}
	return names
}

// A rejectionScope identifies one rejection router, which denies ambiguous paths for some hosts of an entrypoint.
type rejectionScope struct {
	entryPoint string
	rank       rank
	tls        bool
	tlsOptions string
}

// rejectionRules has the rules that match the hosts of a rejectionScope, and those that match the requests in which an
// encoded slash is allowed.
type rejectionRules struct{ hosts, encodedSlashes []string }

const rejectionName = "ingress_reject"

// addRejections adds the routers that deny path traversal and encoded slashes. They cover every path-protected host,
// and every dedicated port whose route has a protected prefix.
func (b builder) addRejections(routes []Route) {
	rulesByScope := map[rejectionScope]rejectionRules{}
	addHost := func(scope rejectionScope, hostRule, externalPaths string, routes []Route) {
		rules := rulesByScope[scope]
		rules.hosts = append(rules.hosts, hostRule)
		if externalPaths != "" {
			rules.encodedSlashes = append(rules.encodedSlashes, allOf(hostRule, externalPaths))
		}
		var precedingPrefixes []string
		for _, r := range routes {
			if r.AllowEncodedSlash {
				longerPrefixes := slices.DeleteFunc(slices.Clone(precedingPrefixes), func(prefix string) bool {
					return !IsUnderPrefix(prefix, r.PathPrefix)
				})
				rules.encodedSlashes = append(rules.encodedSlashes, allOf(hostRule, renderPathRuleExcept(r.PathPrefix, longerPrefixes)))
			}
			precedingPrefixes = append(precedingPrefixes, r.PathPrefix)
		}
		rulesByScope[scope] = rules
	}
	for _, r := range routes {
		if len(r.Hosts) == 0 && r.hasProtectedPrefix() {
			addHost(rejectionScope{EntryPoint(r.Port), exactRank, false, ""}, byHost.renderRule(AnyHost), "", []Route{r})
		}
	}
	for _, host := range b.hostIndex.listHosts() {
		routes := b.hostIndex.listServingRoutes(host)
		rule := b.hostIndex.renderRule(host, byHost)
		external := b.renderExternalPaths(b.hostIndex[host])
		if !b.isPathProtected[host] {
			if external == "" || !slices.ContainsFunc(routes, Route.HasAccessControl) {
				continue
			}
			rule = allOf(rule, external) // A path could traverse out of an excluded prefix into the protected route.
		}
		if routes[0].TLS == Terminate {
			addHost(rejectionScope{HTTPSEntryPoint, getHostRank(host), true, routes[0].TLSOptions}, rule, external, routes)
		} else {
			addHost(rejectionScope{HTTPEntryPoint, getHostRank(host), false, ""}, rule, external, routes)
		}
		if routes[0].TLS == Terminate && b.trustsLoadBalancers() {
			addHost(rejectionScope{HTTPEntryPoint, getHostRank(host), false, ""}, rule, external, routes)
		}
	}
	for scope, rules := range rulesByScope {
		b.addRejectionRouter(scope, rules)
	}
}

func (b builder) addRejectionRouter(scope rejectionScope, rules rejectionRules) {
	slashRule := renderPathRegexp(encodedSlashPattern)
	if len(rules.encodedSlashes) > 0 {
		slashRule = allOf(slashRule, noneOf(rules.encodedSlashes...))
	}
	pathRule := anyOf(renderPathRegexp(pathTraversalPattern), slashRule, noneOf(renderPathRule("/")))
	rendered := router{
		EntryPoints: []string{scope.entryPoint}, Priority: computePriority(scope.rank, "", rejectionRole),
		Rule:        allOf(anyOf(rules.hosts...), pathRule),
		Middlewares: []string{b.HTTP.addMiddleware(rejectionName, middleware{IPAllowList: &ipAllowList{SourceRange: denyAllRanges}})},
		Service:     noopService,
	}
	if scope.tls {
		rendered.TLS = &routerTLS{Options: scope.tlsOptions}
	}
	name := rejectionName + "_" + strings.TrimPrefix(scope.entryPoint, "ingress_") + scope.rank.suffix()
	if scope.tlsOptions != "" {
		name += "_options_" + strings.TrimSuffix(scope.tlsOptions, fileSuffix)
	}
	b.HTTP.Routers[name] = rendered
}

// denyAllRanges is an allow list that matches no client, since no connection has the broadcast address as its source.
var denyAllRanges = []string{"255.255.255.255"}

// rejectEncodedSlashes declares a middleware that rejects encoded slashes for r, and returns its name. It substitutes
// for the rejection router in Traefik before 3.4.1, which decodes the path before matching rules.
func (b builder) rejectEncodedSlashes(r Route) string {
	name, leadingPattern := "ingress_slash", `/[^?]*`
	if r.AllowEncodedSlash { // Still reject one within the prefix or after path parameters, where it would affect routing.
		depth := strings.Count(strings.TrimSuffix(r.PathPrefix, "/"), "/")
		name, leadingPattern = fmt.Sprint(name, depth), `/[^?]*(?:;|%3[bB])[^/?]*`
		if depth > 0 {
			leadingPattern = fmt.Sprintf(`(?:%s|(?:/[^/?]*){1,%d})`, leadingPattern, depth)
		}
	}
	return b.HTTP.addMiddleware(name, newURLRejection(originPattern+leadingPattern+`%2[fF]`))
}

// rejectOpaqueTargets declares a middleware for requests that Traefik routes by the path "/", and returns its name. Go
// parses no path from an opaque target such as "x:http://host/admin". Traefik routes it as "/", but sends the backend
// everything after the first colon.
func (b builder) rejectOpaqueTargets() string {
	return b.HTTP.addMiddleware("ingress_root", newURLRejection(`^https?://[\w.:\[\]-]*(?:[^\w.:\[\]/-]|/[^?]|$)`))
}

// newURLRejection returns a middleware that rejects requests whose raw URL starts with a match of expression. Only
// redirectRegex has access to the raw URL. The replacement is not a valid URL, so the client gets 502 and no redirect.
func newURLRejection(expression string) middleware {
	return middleware{RedirectRegex: &redirectRegex{Regex: expression + ".*", Replacement: "%"}}
}
