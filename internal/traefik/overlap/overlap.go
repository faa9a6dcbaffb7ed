package overlap

import (
	"cmp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// A Kind is the outcome of an [Overlap].
type Kind int

// The kinds of overlap.
const (
	// Shadowed means that the service gets requests that the router matches.
	Shadowed Kind = iota
	// Yielded means that the router gets them, because the service excludes the path or is a wildcard.
	Yielded
	// TLSConflict means that the two have different TLS options for a host, so the router's do not apply.
	TLSConflict
)

// An Overlap is between a service and an external router, on one host of the service.
type Overlap struct {
	Kind          Kind
	Service, Host string
	// PathPrefix is the longer of the two prefixes.
	PathPrefix string
	Router     Router
	// Dropped names the router's access controls that its requests no longer pass: middlewares, and TLS options.
	Dropped []string
	// Lacking names the router's other middlewares that the service does not have.
	Lacking []string
	// IsRouterNarrower is true if the router selects a longer path, or some of a wildcard's hosts.
	IsRouterNarrower bool
	// IsRelated is false for a router that matches every host and leads to another app.
	IsRelated bool
}

// A candidate is one alternative of a router that covers a host of a route.
type candidate struct {
	route  traefik.Route
	host   string
	router Router
	match  Match
}

// listCandidates returns those of the routers that share an entrypoint with route, which must be in normal form.
func (v Inventory) listCandidates(route traefik.Route) (candidates []candidate) {
	for _, router := range v.Routers {
		usesHTTP := router.Protocol == rules.HTTP && slices.Contains(router.EntryPoints, v.entryPoints.HTTP)
		// A route that terminates TLS also has the redirect on the HTTP port.
		sharesEntryPoint := usesHTTP && !route.IsTCP() || v.usesHTTPS(router) && route.TLS != traefik.NoTLS
		if !sharesEntryPoint {
			continue
		}
		for _, host := range route.Hosts {
			for _, match := range router.Matches {
				if match.overlapsHost(host) {
					candidates = append(candidates, candidate{route, host, router, match})
				}
			}
		}
	}
	return candidates
}

func (v Inventory) usesHTTPS(r Router) bool {
	return slices.Contains(r.EntryPoints, v.entryPoints.HTTPS)
}

// yieldsHost reports whether the route's host is a wildcard that leaves the match's hosts to the router.
func (c candidate) yieldsHost() bool {
	return c.host == traefik.AnyHost || strings.HasPrefix(c.host, "*") && c.match.Host != ""
}

// isRelated reports whether the router is meant for the route's host or backend. One that matches every host and leads to another
// app, such as a catch-all for error pages, is not. Otherwise a single tag could block every new service.
func (c candidate) isRelated() bool {
	leadsToApp := func(s protocol.Share) bool { return s.Name == c.router.App }
	return !c.match.matchesEveryHost() || slices.ContainsFunc(c.route.Backend.ListShares(c.route.Destination.Name), leadsToApp) ||
		c.router.App == "" && c.match.isBelow(c.route.PathPrefix)
}

// ComputeExclusions returns the default of excluded_path_prefixes for the hosts of route: the longer prefixes of the routers that
// name one of them. If keepAllProtected is true, it includes the routers that have access control and name no host.
func (v Inventory) ComputeExclusions(route traefik.Route, keepAllProtected bool) []string {
	route = route.Normalize()
	var prefixes []string
	for _, c := range v.listCandidates(route) {
		if route.IsTCP() || c.router.Protocol != rules.HTTP || c.yieldsHost() || !c.match.isBelow(route.PathPrefix) {
			continue
		}
		isProtected := len(v.expand(c.router).AccessControls) > 0
		isNamed := !c.match.matchesEveryHost() || isProtected && (keepAllProtected || c.isRelated())
		// The rest of a partly matched prefix would go to any other router, without the route's access control.
		wouldExposeRest := c.match.IsPartial && (route.HasAccessControl() || route.TLSOptions != "")
		if isNamed && !wouldExposeRest && traefik.CheckExcludedPathPrefix(c.match.PathPrefix, route.PathPrefix) == nil {
			prefixes = append(prefixes, c.match.PathPrefix)
		}
	}
	var shortest []string
	for _, prefix := range sets.Sorted(prefixes) {
		if len(shortest) == 0 || !strings.HasPrefix(prefix, shortest[len(shortest)-1]) {
			shortest = append(shortest, prefix)
		}
	}
	return shortest[:min(len(shortest), traefik.MaxExcludedPathPrefixes)]
}

func (v Inventory) expand(r Router) rules.Expansion {
	return rules.Expand(r.Protocol, r.Middlewares, v.middlewares)
}

// FindOverlaps returns the distinct overlaps of route. The argument siblings has the pool's other routes, in normal form.
func (v Inventory) FindOverlaps(route traefik.Route, siblings []traefik.Route) (overlaps []Overlap) {
	route = traefik.InheritTLSOptions(route.Normalize(), v.entryPoints)
	type key struct {
		kind                 Kind
		router, host, prefix string
		isRouterNarrower     bool
	}
	seen := map[key]bool{}
	for _, c := range v.listCandidates(route) {
		for _, o := range slices.Concat(v.compareRequests(c, siblings), v.compareTLSOptions(c)) {
			o.Service, o.Host, o.Router, o.IsRelated = route.Name, c.host, c.router, c.isRelated()
			if k := (key{o.Kind, o.Router.Name, o.Host, o.PathPrefix, o.IsRouterNarrower}); !seen[k] {
				seen[k] = true
				overlaps = append(overlaps, o)
			}
		}
	}
	return overlaps
}

// compareRequests returns at most one overlap.
func (v Inventory) compareRequests(c candidate, siblings []traefik.Route) []Overlap {
	o := Overlap{Kind: Shadowed, PathPrefix: c.route.PathPrefix}
	isBelow := c.match.isBelow(c.route.PathPrefix)
	if isBelow {
		o.PathPrefix = c.match.PathPrefix
	}
	ownsPath := func(s traefik.Route) bool {
		isNarrower := len(s.PathPrefix) > len(c.route.PathPrefix) || strings.HasPrefix(c.host, "*") && c.match.Host != ""
		return isNarrower && slices.Contains(s.Hosts, cmp.Or(c.match.Host, c.host)) && traefik.IsUnderPrefix(o.PathPrefix, s.PathPrefix)
	}
	isExcluded := func(prefix string) bool { return strings.HasPrefix(c.match.PathPrefix, prefix) }
	switch {
	case !c.match.overlapsPath(c.route.PathPrefix) || slices.ContainsFunc(siblings, ownsPath):
		return nil
	case c.yieldsHost() || slices.ContainsFunc(c.route.ExcludedPathPrefixes, isExcluded):
		o.Kind = Yielded
		return []Overlap{o}
	}
	selectsHosts := strings.HasPrefix(c.host, "*") && !c.match.matchesHost(sampleLabel+c.host[1:])
	o.IsRouterNarrower = isBelow || selectsHosts || c.match.HasPathPattern && c.route.PathPrefix == "/" ||
		c.route.IsTCP() && c.router.Protocol == rules.HTTP && c.match.Host != ""
	if c.isRelated() {
		o.Dropped, o.Lacking = v.listMissing(c)
	}
	return []Overlap{o}
}

// listMissing returns the router's access controls that the route lacks, and its other middlewares that the route lacks.
func (v Inventory) listMissing(c candidate) (accessControls, others []string) {
	ofRoute, ofRouter := v.listEntryPointMiddlewares(c)
	present := rules.Expand(rules.HTTP, slices.Concat(ofRoute, c.route.Middlewares), v.middlewares).Names
	required := rules.Expand(c.router.Protocol, slices.Concat(ofRouter, c.router.Middlewares), v.middlewares)
	for _, name := range required.Names {
		// A TCP service cannot name middlewares, so its own allow list replaces the router's.
		isAllowList := strings.HasPrefix(v.middlewares[rules.MiddlewareKey(c.router.Protocol, name)].Type, "ip")
		switch {
		case slices.Contains(present, name), c.route.IsTCP() && isAllowList && len(c.route.AllowedCIDRs) > 0:
		case slices.Contains(required.AccessControls, name):
			accessControls = append(accessControls, name)
		case c.route.TLS == traefik.NoTLS || v.usesHTTPS(c.router):
			others = append(others, name)
		}
	}
	if v.dropsClientCertificate(c) {
		accessControls = append(accessControls, describeTLSOptions(c.router))
	}
	return accessControls, others
}

// listEntryPointMiddlewares returns the middlewares that the route and the router get from their entrypoints. For a router on
// both shared ports, it uses the route's port.
func (v Inventory) listEntryPointMiddlewares(c candidate) (ofRoute, ofRouter []string) {
	name := v.entryPoints.HTTPS
	if c.route.TLS == traefik.NoTLS {
		name = v.entryPoints.HTTP
	}
	if !c.route.IsTCP() {
		ofRoute = v.entryPoints.FindDeclared(name).Middlewares
	}
	if !slices.Contains(c.router.EntryPoints, name) {
		name = v.entryPoints.HTTP
	}
	if c.router.Protocol == rules.HTTP {
		ofRouter = v.entryPoints.FindDeclared(name).Middlewares
	}
	return ofRoute, ofRouter
}

func describeTLSOptions(r Router) string { return "the TLS options " + r.TLSOptions }

// terminatesTLS reports whether the router terminates TLS on the HTTPS port.
func (v Inventory) terminatesTLS(r Router) bool {
	return v.usesHTTPS(r) && (r.Protocol == rules.HTTP && v.entryPoints.GetTLSOptions(v.entryPoints.HTTPS) != "" || r.TerminatesTLS)
}

// dropsClientCertificate reports whether the router requires a certificate that the route does not. Undefined TLS options count
// as requiring one. Only an HTTP route gets the default options.
func (v Inventory) dropsClientCertificate(c candidate) bool {
	routeOptions := c.route.TLSOptions
	if routeOptions == "" && !c.route.IsTCP() {
		routeOptions = rules.DefaultTLSOptions
	}
	isRequired, isDefined := v.requiresCertificate[c.router.TLSOptions]
	isRequired = isRequired || !isDefined && c.router.TLSOptions != rules.DefaultTLSOptions
	return isRequired && routeOptions != c.router.TLSOptions && c.route.TLS != traefik.NoTLS && v.terminatesTLS(c.router)
}

// compareTLSOptions returns an overlap if an HTTP route and an HTTP router name one host with different options, on any paths.
func (v Inventory) compareTLSOptions(c candidate) []Overlap {
	if c.route.IsTCP() || c.route.TLS != traefik.Terminate || c.router.Protocol != rules.HTTP || !v.terminatesTLS(c.router) ||
		c.match.Host != c.host || c.router.TLSOptions == cmp.Or(c.route.TLSOptions, rules.DefaultTLSOptions) {
		return nil
	}
	o := Overlap{Kind: TLSConflict, PathPrefix: "/"}
	if v.dropsClientCertificate(c) {
		o.Dropped = []string{describeTLSOptions(c.router)}
	}
	return []Overlap{o}
}

// ListNewDrops returns the overlaps in after that drop some access control which no overlap in before drops for those requests.
func ListNewDrops(before, after []Overlap) (added []Overlap) {
	for _, o := range after {
		isNew := func(name string) bool {
			return !slices.ContainsFunc(before, func(old Overlap) bool {
				return old.Kind == o.Kind && old.Router.Name == o.Router.Name && old.Host == o.Host &&
					traefik.IsUnderPrefix(o.PathPrefix, old.PathPrefix) && slices.Contains(old.Dropped, name)
			})
		}
		if slices.ContainsFunc(o.Dropped, isNew) {
			added = append(added, o)
		}
	}
	return added
}
