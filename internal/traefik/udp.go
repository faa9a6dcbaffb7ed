package traefik

import "strconv"

// UDPEntryPoint returns the entrypoint label for a key of [Pool.UDPPorts].
func UDPEntryPoint(port int) string { return "ingress_udp_" + strconv.Itoa(port) }

// IsUDP reports whether the route forwards datagrams. Such a route has a port of its own, and no middlewares.
func (r Route) IsUDP() bool { return r.Protocol == UDP }

// addUDPRouters gives every UDP entrypoint a router, because Traefik keeps forwarding to the last servers of one that loses its
// router. A port without a service gets a router with no servers. Of an entrypoint's routers Traefik uses the one whose name
// sorts last, so the "!" leaves the port to any external router.
func (b builder) addUDPRouters(routes []Route) {
	serviceNames := map[int]string{}
	for _, r := range routes {
		if r.IsUDP() {
			serviceNames[r.Port] = r.Name
		}
	}
	for port := range b.UDPPorts {
		entryPoints := []string{UDPEntryPoint(port)}
		if name, exists := serviceNames[port]; exists {
			b.UDP.Routers[name] = router{EntryPoints: entryPoints, Service: name}
		} else {
			b.UDP.Routers["!"+UDPEntryPoint(port)] = router{EntryPoints: entryPoints, Service: failClosedService}
			b.UDP.Services[failClosedService] = service{}
		}
	}
}
