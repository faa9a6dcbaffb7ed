package traefik

import (
	"net/http"
	"slices"
)

const tcpTLSOptionsName = "ingress_tcp"

// tcpALPNProtocols are the ALPN protocols that a TCP route accepts: the IANA-registered names of TCP protocols in
// current use. Traefik fails the handshake of a client that offers only other names, and by default accepts only HTTP.
// h2 is omitted, since a browser would select it and the backend may not support it.
var tcpALPNProtocols = []string{
	"postgresql", "http/1.1", "http/1.0", "mqtt", "imap", "pop3", "managesieve", "ftp", "irc", "nntp", "dot", "coap", "sip/2",
	"xmpp-client", "xmpp-server", "stun.turn", "tds/8.0", "sunrpc", "ntske/1",
}

func (b builder) addTCPRouters(r Route) {
	rendered := router{Service: r.Name}
	if len(r.AllowedCIDRs) > 0 {
		allowList := middleware{IPAllowList: &ipAllowList{SourceRange: r.AllowedCIDRs}}
		rendered.Middlewares = []string{b.TCP.addMiddleware(r.Name+"_allow", allowList)}
	}
	if len(r.Hosts) == 0 {
		rendered.EntryPoints = []string{EntryPoint(r.Port)}
		rendered.Rule = renderMatcher(string(bySNI), "*")
		if b.AllowsExternalRouters() {
			rendered.Priority = computePriority(exactRank, "/", plainRole)
		}
		b.TCP.Routers[r.Name] = rendered
	}
	byRank := map[rank][]string{}
	for _, host := range r.Hosts {
		byRank[getHostRank(host)] = append(byRank[getHostRank(host)], b.hostIndex.renderRule(host, bySNI))
	}
	for rank, hosts := range byRank {
		rendered.EntryPoints = []string{HTTPSEntryPoint}
		rendered.Rule = anyOf(hosts...)
		rendered.Priority = computePriority(rank, "/", plainRole)
		if r.TLS == Passthrough {
			rendered.TLS = &routerTLS{Passthrough: true}
		} else if rendered.TLS = (&routerTLS{Options: r.TLSOptions}); r.TLSOptions == "" {
			rendered.TLS = b.addTCPTLSOptions()
		}
		b.TCP.Routers[r.Name+rank.suffix()] = rendered
	}
}

// addTCPTLSOptions declares the TLS options of TCP routes, and returns a routerTLS that references them.
func (b builder) addTCPTLSOptions() *routerTLS {
	b.TLS.Options[tcpTLSOptionsName] = tlsOptions{MinVersion: "VersionTLS12", ALPNProtocols: tcpALPNProtocols}
	return &routerTLS{Options: tcpTLSOptionsName}
}

const misdirectedName = "ingress_misdirected"

// addMisdirectedRouters responds with 421 to an HTTP request for the host of a TCP route. A browser sends such a
// request when it reuses a connection to another host of the same certificate. On 421 it opens a new connection, which
// reaches the TCP route.
func (b builder) addMisdirectedRouters() {
	rulesByRank := map[rank][]string{}
	for _, host := range b.hostIndex.listHosts() {
		if !b.hostIndex[host][0].IsTCP() {
			continue
		}
		hostRank := anyHostRank
		if b.AllowsExternalRouters() && getHostRank(host) == exactRank { // No external router may get the request instead.
			hostRank = exactRank
		}
		conditions := slices.Insert(b.hostIndex.renderExceptions(host, byHost), 0, byHost.renderRegexpRule(host))
		rulesByRank[hostRank] = append(rulesByRank[hostRank], allOf(conditions...))
	}
	for hostRank, rules := range rulesByRank {
		b.HTTP.Routers[misdirectedName+hostRank.suffix()] = b.newMisdirectedRouter(HTTPSEntryPoint, hostRank, anyOf(rules...))
	}
}

// newMisdirectedRouter returns a router that responds with 421 to requests over TLS, below the other routers of hostRank.
func (b builder) newMisdirectedRouter(entryPoint string, hostRank rank, rule string) router {
	rendered := router{EntryPoints: []string{entryPoint}, Rule: rule, Service: noopService, TLS: &routerTLS{}}
	rendered.Priority = computePriority(hostRank, "", pathVariantRole) + lowestPriority
	denyAll := &ipAllowList{SourceRange: denyAllRanges, RejectStatusCode: http.StatusMisdirectedRequest}
	rendered.Middlewares = []string{b.HTTP.addMiddleware(misdirectedName, middleware{IPAllowList: denyAll})}
	return rendered
}
