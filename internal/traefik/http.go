package traefik

import (
	"maps"
	"slices"
	"strconv"
)

// A routerSpec describes a set of requests that one route serves. It is rendered as one router for each combination of
// entrypoint and source of the client IP.
type routerSpec struct {
	name     string
	route    Route
	rule     string
	priority int
	// accessControlRoutes are other routes whose access controls also apply to the requests.
	accessControlRoutes []Route
	// isStrict is true if the path determines which access controls apply.
	isStrict bool
	// isRoot is true if rule matches only the path "/".
	isRoot bool
}

// addHTTPRouters adds the routers of r, with one routerSpec for each group of hosts that have the same rank and
// strictness.
func (b builder) addHTTPRouters(r Route) {
	if len(r.Hosts) == 0 {
		b.addRouters(routerSpec{
			name: r.Name, route: r, rule: renderPathRule(r.PathPrefix),
			priority: computePriority(exactRank, r.PathPrefix, plainRole), isStrict: r.hasProtectedPrefix(),
		})
	}
	type group struct {
		rank   rank
		strict bool
	}
	groups := map[group][]string{}
	addHost := func(key group, host string) { groups[key] = append(groups[key], b.hostIndex.renderRule(host, byHost)) }
	for _, host := range r.Hosts {
		addHost(group{getHostRank(host), b.isPathProtected[host]}, host)
		for _, narrower := range b.hostIndex.listCoveredHosts(host) {
			if !b.isPathProtected[host] && b.isPathProtected[narrower] && slices.Contains(b.hostIndex.listLayers(narrower), host) {
				addHost(group{getHostRank(host), true}, narrower)
			}
		}
	}
	for key, hosts := range groups {
		spec := routerSpec{
			name: r.Name + key.rank.suffix(), route: r, rule: anyOf(hosts...),
			priority: computePriority(key.rank, r.PathPrefix, plainRole),
		}
		if r.PathPrefix != "/" {
			spec.rule = allOf(spec.rule, renderPathRule(r.PathPrefix))
		}
		if key.strict {
			spec.name += "_clean"
			spec.priority = computePriority(key.rank, r.PathPrefix, strictRole)
			spec.isStrict = true
		}
		if r.TLS == Terminate {
			b.addRedirectRule(spec.rule, r, key.rank)
		}
		b.addRouters(spec)
		if (key.strict || len(r.ExcludedPathPrefixes) > 0) && r.PathPrefix == "/" {
			spec.name += "_root"
			spec.rule = allOf(spec.rule, renderMatcher("Path", "/"))
			spec.priority = computePriority(key.rank, "/", rootRole)
			spec.isRoot = true
			b.addRouters(spec)
		}
	}
}

// addRouters adds the routers of spec. Traefik reads the client IP from either the connection or X-Forwarded-For, with
// no fallback between them. So if a middleware uses the client IP, requests from a load balancer get a second router.
func (b builder) addRouters(spec routerSpec) {
	spec.rule = b.withoutExclusions(spec.rule, spec.route)
	rendered := router{EntryPoints: []string{HTTPEntryPoint}, Rule: spec.rule, Priority: spec.priority, Service: spec.route.serviceName()}
	switch {
	case len(spec.route.Hosts) == 0:
		rendered.EntryPoints = []string{EntryPoint(spec.route.Port)}
	case spec.route.TLS == Terminate:
		rendered.EntryPoints = []string{HTTPSEntryPoint}
		rendered.TLS = &routerTLS{Options: spec.route.TLSOptions}
		b.addLoadBalancerRouters(spec)
	}
	tlsCheck := b.listTLSChecks(spec.route, rendered.TLS != nil)
	rendered.Middlewares = slices.Concat(tlsCheck, b.addMiddlewares(spec, nil))
	b.addRouter(spec, spec.name, rendered)
	if len(b.ForwardedCIDRs) > 0 && (spec.route.usesClientIP() || slices.ContainsFunc(spec.accessControlRoutes, Route.usesClientIP)) {
		rendered.Rule = allOf(rendered.Rule, renderClientIPRule(b.ForwardedCIDRs))
		rendered.Priority++
		rendered.Middlewares = slices.Concat(tlsCheck, b.addMiddlewares(spec, &ipStrategy{ExcludedIPs: b.ForwardedCIDRs}))
		b.addRouter(spec, spec.name+"_forwarded", rendered)
	}
}

// trustsLoadBalancers reports whether a trusted load balancer may terminate TLS and forward requests to the HTTP port.
func (p Pool) trustsLoadBalancers() bool { return p.HTTPPort != 0 && len(p.ForwardedCIDRs) > 0 }

// addLoadBalancerRouters serves spec, which is on the HTTPS port, also on the HTTP port, for requests whose TLS a
// trusted load balancer has terminated.
func (b builder) addLoadBalancerRouters(spec routerSpec) {
	if !b.trustsLoadBalancers() {
		return
	}
	const httpsRule = "HeaderRegexp(`X-Forwarded-Proto`,`^(?i:https|wss)$`)"
	middlewares := slices.Concat(b.listTLSChecks(spec.route, false), b.addMiddlewares(spec, &ipStrategy{ExcludedIPs: b.ForwardedCIDRs}))
	b.addRouter(spec, spec.name+"_balanced", router{
		EntryPoints: []string{HTTPEntryPoint}, Rule: allOf(spec.rule, renderClientIPRule(b.ForwardedCIDRs), httpsRule),
		Priority: spec.priority, Middlewares: middlewares, Service: spec.route.serviceName(),
	})
}

// addMiddlewares declares the middlewares of one router of spec, and returns their names in execution order. client is
// nil if the client IP is the connection's source address.
func (b builder) addMiddlewares(spec routerSpec, client *ipStrategy) (names []string) {
	switch {
	case spec.isRoot:
		names = append(names, b.rejectOpaqueTargets())
	case spec.isStrict:
		names = append(names, b.rejectEncodedSlashes(spec.route))
	}
	names = append(names, b.addAliasFilters(spec)...)
	for _, s := range middlewareSettings {
		routes := []Route{spec.route}
		if s.allowsMore != nil {
			routes = slices.Concat(spec.accessControlRoutes, routes)
		}
		if s.listNames != nil {
			names = append(names, s.listNames(routes)...)
			continue
		}
		for _, r := range routes {
			if !s.isSet(r) {
				continue
			}
			name := r.Name
			if s.usesClientIP && client != nil {
				name += "_forwarded"
			}
			names = append(names, b.HTTP.addMiddleware(name+"_"+s.suffix, s.render(r, renderContext{client, b.usersFiles})))
		}
	}
	if b.Direct && !spec.route.IsRedirect() {
		names = append(names, b.addRetry())
	}
	return names
}

const redirectName = "ingress_redirect"

func (b builder) addHTTPSRedirect() string {
	toHTTPS := &redirectScheme{Scheme: "https", Port: strconv.Itoa(b.PublicHTTPSPort), Permanent: true}
	return b.HTTP.addMiddleware(redirectName, middleware{RedirectScheme: toHTTPS})
}

// addRedirectRule redirects the plain HTTP requests that match rule, which belongs to a router of r, to HTTPS. The excluded paths
// are redirected only if no external router serves them on the HTTP port.
func (b builder) addRedirectRule(rule string, r Route, hostRank rank) {
	ownedRule := b.withoutExclusions(rule, r)
	b.redirectRanks[rule] = max(b.redirectRanks[rule], anyHostRank)
	b.redirectRanks[ownedRule] = max(b.redirectRanks[ownedRule], hostRank)
}

// addRedirectRouter adds a single HTTPS redirect router for all routes, since Traefik's load time grows with the number
// of routers.
func (b builder) addRedirectRouter() {
	if len(b.listRedirectEntryPoints()) == 0 || len(b.redirectRanks) == 0 {
		return
	}
	b.HTTP.Routers[redirectName] = router{
		EntryPoints: []string{HTTPEntryPoint}, Rule: anyOf(slices.Sorted(maps.Keys(b.redirectRanks))...), Priority: lowestPriority,
		Middlewares: []string{b.addHTTPSRedirect()}, Service: noopService,
	}
}
