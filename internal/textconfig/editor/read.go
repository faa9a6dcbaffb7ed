package editor

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// Entrypoints that Traefik creates implicitly.
const (
	defaultEntryPoint  = "http"    // if no entrypoint is declared
	internalEntryPoint = "traefik" // for the API, ping and metrics, unless they specify another entrypoint
)

// Paths of the [Route] settings, relative to an entrypoint.
var (
	readTimeoutField         = []string{"transport", "respondingTimeouts", "readTimeout"}
	drainField               = []string{"transport", "lifeCycle", "graceTimeOut"}
	proxyProtocolIPsField    = []string{"proxyProtocol", "trustedIPs"}
	forwardedHeadersIPsField = []string{"forwardedHeaders", "trustedIPs"}
)

// ListRoutes returns a [Route] for every entrypoint that is declared or referenced by a router, sorted by name. It
// omits entrypoints whose names a template generates. It returns an [*UneditableError] only if the static configuration
// is entirely unreadable.
func ListRoutes(p Process) ([]Route, error) {
	c, err := loadConfig(p)
	if err != nil {
		return nil, err
	}
	idx := c.getIndex()
	names := slices.AppendSeq(slices.Collect(maps.Keys(idx.entryPoints)), maps.Keys(idx.routersByEntryPoint))
	readRoute := c.newRouteReader()
	var routes []Route
	for _, name := range filterKnown(sets.Sorted(names)) {
		routes = append(routes, readRoute(name))
	}
	return routes, nil
}

// ListCatchAllRouters returns the routers in the job's files that specify no entrypoint and will therefore attach to a
// new one.
func ListCatchAllRouters(p Process) []string {
	c, err := loadConfig(p)
	if err != nil || slices.ContainsFunc(c.listEntryPoints(), func(n *document.Node) bool { return n.Find("asDefault").IsEnabled() }) {
		return nil
	}
	var names []string
	for _, router := range c.listRouters() {
		switch {
		case len(router.entryPoints()) > 0:
		case document.IsKnown(router.Key):
			names = append(names, router.Key)
		default:
			names = append(names, "(generated in "+router.source.name+")")
		}
	}
	return sets.Sorted(names)
}

// ListRoutersByEntryPoint maps each entrypoint to the sorted names of the routers in the job's files that reference it.
func ListRoutersByEntryPoint(p Process) map[string][]string {
	c, err := loadConfig(p)
	if err != nil {
		return nil
	}
	names := map[string][]string{}
	for entryPoint, attached := range c.getIndex().routersByEntryPoint {
		for _, router := range attached {
			names[entryPoint] = append(names[entryPoint], router.Key)
		}
		names[entryPoint] = filterKnown(names[entryPoint])
		slices.Sort(names[entryPoint])
	}
	return names
}

// ListListenPorts returns the sorted ports on which Traefik is known to listen, including the implicit 80 and 8080.
func ListListenPorts(p Process) []int {
	c, err := loadConfig(p)
	if err != nil {
		return nil
	}
	var ports []int
	for _, a := range c.listListeners() {
		if a.port != 0 {
			ports = append(ports, a.port)
		}
	}
	return sets.Sorted(ports)
}

// AreAllPortsKnown reports whether Traefik listens only on the ports from [ListListenPorts]. It ignores a declared
// entrypoint with a computed port, because Nomad usually allocates that port.
func AreAllPortsKnown(p Process) bool {
	c, err := loadConfig(p)
	return err == nil && !c.static.IsPartial() &&
		!slices.ContainsFunc(c.listEntryPoints(), func(n *document.Node) bool { return !document.IsKnown(n.Key) })
}

func (c *config) listEntryPoints() []*document.Node { return c.static.Root().Entries("entryPoints") }

func (c *config) findEntryPoint(name string) *document.Node { return c.getIndex().entryPoints[name] }

// listListeners maps each declared or implicit entrypoint to its address.
func (c *config) listListeners() map[string]address {
	listeners := c.listImplicitListeners()
	for _, n := range c.listEntryPoints() {
		listeners[n.Key] = parseAddress(n.Find("address").Text())
	}
	return listeners
}

func (c *config) listImplicitListeners() map[string]address {
	root := c.static.Root()
	implicit := map[string]address{}
	if len(c.listEntryPoints()) == 0 {
		implicit[defaultEntryPoint] = address{port: 80}
	}
	usesInternal := root.Find("api", "insecure").IsEnabled() || root.Find("providers", "rest", "insecure").IsEnabled()
	for _, n := range []*document.Node{root.Find("ping"), root.Find("metrics", "prometheus")} {
		usesInternal = usesInternal || n.IsEnabled() && !n.Find("manualRouting").IsEnabled() &&
			cmp.Or(n.Find("entryPoint").Text(), internalEntryPoint) == internalEntryPoint
	}
	if usesInternal {
		implicit[internalEntryPoint] = address{port: 8080}
	}
	return implicit
}

func (c *config) readRoute(name string) Route { return c.newRouteReader()(name) }

// newRouteReader returns a function that reads the route of an entrypoint. It caches the routers, services and allow
// lists that several entrypoints share.
func (c *config) newRouteReader() func(name string) Route {
	readService := memoize(func(service element) (r Route) {
		r.UpstreamPort, r.IncompleteReason = service.upstreamPort()
		r.H2C = r.UpstreamPort != 0 && service.usesH2C()
		return r
	})
	readAllowList := memoize(func(list element) []string {
		return slices.Clip(filterKnown(list.allowList().Find("sourceRange").Texts()))
	})
	readRouter := memoize(func(router element) Route {
		r := readService(c.findService(router))
		r.Protocol = router.protocol
		if lists := c.listAllowLists(router); len(lists) > 0 {
			r.AllowedCIDRs = readAllowList(lists[0])
		}
		return r
	})
	return func(name string) (r Route) {
		switch attached := c.getIndex().routersByEntryPoint[name]; {
		case len(attached) == 1:
			r = readRouter(attached[0])
		case len(attached) > 1:
			r.Protocol = attached[0].protocol
			r.IncompleteReason = "several routers share it"
		case c.dynamicErr != nil:
			r.IncompleteReason = "no router that can be read names it, and " + c.dynamicErr.Error()
		default:
			r.IncompleteReason = "no router in the job's files names it"
		}
		return c.withEntryPoint(r, name)
	}
}

// withEntryPoint returns r with the static configuration of the entrypoint name filled in.
func (c *config) withEntryPoint(r Route, name string) Route {
	entryPoint := c.findEntryPoint(name)
	r.EntryPoint = name
	r.ReadTimeout = parseDurationOrZero(entryPoint.Find(readTimeoutField...).Text())
	r.NoReadTimeout = r.Protocol == HTTP && isZeroDuration(entryPoint.Find(readTimeoutField...).Text())
	r.DrainTimeout = parseDurationOrZero(entryPoint.Find(drainField...).Text())
	r.TrustedCIDRs = filterKnown(entryPoint.Find(proxyProtocolIPsField...).Texts())
	r.ForwardedCIDRs = filterKnown(entryPoint.Find(forwardedHeadersIPsField...).Texts())

	a := parseAddress(entryPoint.Find("address").Text())
	if entryPoint == nil {
		a = c.getIndex().implicit[name]
	}
	switch {
	case a.isUDP():
		r.IncompleteReason = "it listens on UDP, which the mesh does not carry"
	case a.port != 0:
		r.Port = a.port
	case entryPoint == nil:
		r.IncompleteReason = "it is not declared in Traefik's static configuration"
	default:
		r.IncompleteReason = "its port cannot be read from the job"
	}
	return r
}

// parseDuration parses text as a number of seconds or a Go duration, as Traefik does.
func parseDuration(text string) (d time.Duration, ok bool) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || !document.IsKnown(text) {
		return 0, false
	}
	return d, true
}

func parseDurationOrZero(text string) time.Duration {
	d, _ := parseDuration(text)
	return d
}

// isZeroDuration reports whether text is a valid duration equal to 0. It returns false for "".
func isZeroDuration(text string) bool {
	d, ok := parseDuration(text)
	return ok && d == 0
}

func filterKnown(texts []string) []string {
	if texts = slices.DeleteFunc(texts, func(text string) bool { return !document.IsKnown(text) }); len(texts) == 0 {
		return nil
	}
	return texts
}
