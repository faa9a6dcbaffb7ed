package rules

import (
	"regexp"
	"strconv"
	"strings"
)

var hostName = regexp.MustCompile(`^[a-z0-9_.-]{1,253}$`)

// NormalizeHost returns host in lower case without a trailing dot.
func NormalizeHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// ParentWildcard returns the single-label wildcard that covers host: "*.example.com" for "a.example.com".
func ParentWildcard(host string) string {
	_, domain, _ := strings.Cut(host, ".")
	return "*." + domain
}

// HostPattern returns a regular expression that matches the same hosts as the argument of a Host matcher. From Traefik 3.7
// "*.example.com" matches one label and "*" every host. From 3.8 "**.example.com" matches one or more labels.
func HostPattern(argument string) string {
	host := NormalizeHost(argument)
	switch {
	case host == "*":
		return ".*"
	case strings.HasPrefix(host, "**."):
		return `^.+` + regexp.QuoteMeta(host[2:]) + `\.?$`
	case strings.HasPrefix(host, "*."):
		return `^[^.]+` + regexp.QuoteMeta(host[1:]) + `\.?$`
	}
	return "^" + regexp.QuoteMeta(host) + `\.?$`
}

// coversHost reports whether the argument of a Host matcher matches host, which may itself be a single-label wildcard.
func coversHost(argument, host string) bool {
	pattern := NormalizeHost(argument)
	if strings.HasPrefix(pattern, "**.") {
		return strings.HasSuffix(host, pattern[2:])
	}
	return pattern == "*" || pattern == host || pattern == ParentWildcard(host)
}

func (c Call) isHost() bool { return c.Name == "host" || c.Name == "hostheader" }

// NamedHosts returns the exact host names in the router's Host matchers that are not negated.
func (r Router) NamedHosts() []string {
	hosts := []string{}
	for _, call := range r.calls {
		if !call.isHost() || call.Negated {
			continue
		}
		for _, argument := range call.Args {
			if host := NormalizeHost(argument); hostName.MatchString(host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// formatHostRegexp returns a HostRegexp call that matches the same requests as Host(argument) in the given rule syntax.
func formatHostRegexp(argument, syntax string) string {
	pattern := HostPattern(argument)
	if syntax == "v2" {
		pattern = "{host:" + strings.TrimSuffix(strings.TrimPrefix(pattern, "^"), "$") + "}"
	}
	return "HostRegexp(" + strconv.Quote(pattern) + ")"
}

// releaseHosts returns the router's rule with each Host argument for which isReserved is true replaced by an equivalent
// HostRegexp. The rule matches the same requests, but Traefik derives TLS termination and TLS options only from Host
// arguments, negated or not, so the router no longer affects the handshakes of those hosts.
func (r Router) releaseHosts(isReserved func(argument string) bool) string {
	rule := ""
	copiedUntil := 0
	for _, call := range r.calls {
		if !call.isHost() {
			continue
		}
		alternatives := []string{}
		changed := false
		for _, argument := range call.Args {
			if isReserved(argument) {
				changed = true
				alternatives = append(alternatives, formatHostRegexp(argument, r.Syntax))
			} else {
				alternatives = append(alternatives, "Host("+strconv.Quote(argument)+")")
			}
		}
		if changed {
			rule += r.Rule[copiedUntil:call.Start] + "(" + strings.Join(alternatives, " || ") + ")"
			copiedUntil = call.End
		}
	}
	return rule + r.Rule[copiedUntil:]
}

// ListNamedHosts returns the hosts that the HTTP routers on the shared ports name, and the subset of those with access control.
// It stops at the hosts that [MaxCost] allows for one app's tags, beyond which routers are rejected.
func (p Policy) ListNamedHosts(routers []Router) ([]string, []string) {
	all := []string{}
	protected := []string{}
	cost := 0
	for _, r := range routers {
		usesWebPort := r.Uses(p.Settings.EntryPoints.HTTP) || r.Uses(p.Settings.EntryPoints.HTTPS)
		if r.Protocol != HTTP || !usesWebPort {
			continue
		}
		hosts := r.NamedHosts()
		routerCost := hostByteCost * len(strings.Join(hosts, ""))
		if r.Provider != FileProvider && cost+routerCost > MaxCost {
			continue
		}
		cost += routerCost
		all = append(all, hosts...)
		if p.HasAccessControl(r) {
			protected = append(protected, hosts...)
		}
	}
	return sortedUnion(all, nil), sortedUnion(protected, nil)
}
