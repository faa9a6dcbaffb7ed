package traefik

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// Claims returns a claim in pool for each host of r, with r's path prefix.
func (r Route) Claims(pool string) []claim.Claim {
	r = r.Normalize()
	claims := make([]claim.Claim, len(r.Hosts))
	for i, host := range r.Hosts {
		claims[i] = claim.Claim{Kind: claim.Host, Scope: pool, Name: host, Path: strings.TrimSuffix(r.PathPrefix, "/")}
	}
	return claims
}

// CheckClaims returns a [claim.ConflictError] if r conflicts on one of its hosts with a route in others.
func CheckClaims(pool string, r Route, others []Route) error {
	r = r.Normalize()
	s := newHostIndex(others)
	for _, c := range r.Claims(pool) {
		for _, other := range s[c.Name] {
			conflict := c.NewConflict(other.Name)
			switch {
			case other.IsTCP():
				conflict.Holder += ", which is a TCP route and uses the entire host"
			case r.IsTCP():
				conflict.Holder += fmt.Sprintf(", which serves %s there, while a TCP route needs the entire host", other.PathPrefix)
			case r.PathPrefix == other.PathPrefix:
			case r.TLS != other.TLS:
				conflict.Holder += fmt.Sprintf(", which has tls = %q, as every service of that host must", other.TLS)
			case r.TLSOptions != other.TLSOptions:
				conflict.Holder += fmt.Sprintf(", which has tls_options = %q, as every service of that host must", other.TLSOptions)
			default:
				continue
			}
			return conflict
		}
	}
	return nil
}

// matchRoute returns the normalized route that serves host and the cleaned path. An exact host takes precedence over a
// wildcard, and a wildcard over [AnyHost]. Among the routes of one host, the longest prefix matches.
func (s hostIndex) matchRoute(host, path string) (Route, bool) {
	for _, name := range s.listLayers(host) {
		if i := slices.IndexFunc(s[name], func(r Route) bool { return IsUnderPrefix(path, r.PathPrefix) }); i >= 0 {
			return s[name][i], true
		}
	}
	return Route{}, false
}

// A TrafficShift is a set of requests that one route serves before a change, and another route after it.
type TrafficShift struct {
	// Host and PathPrefix identify one example of the shifted requests.
	Host, PathPrefix string
	// To.Name is empty if no route serves the requests after the change.
	From, To Route
}

// ListTrafficShifts compares a pool's routes before and after a change. It returns one TrafficShift for each pair of
// routes between which requests move.
func ListTrafficShifts(before, after []Route) []TrafficShift {
	previous, desired := newHostIndex(before), newHostIndex(after)
	hosts := sets.Sorted(slices.Concat(previous.listHosts(), desired.listHosts()))
	var shifts []TrafficShift
	for _, host := range hosts {
		// The matching route changes only at some route's prefix, so testing these prefixes covers every path.
		var prefixes []string
		for _, r := range slices.Concat(previous.listServingRoutes(host), desired.listServingRoutes(host)) {
			prefixes = append(prefixes, r.PathPrefix)
		}
		for _, prefix := range sets.Sorted(prefixes) {
			from, isServed := previous.matchRoute(host, prefix)
			to, _ := desired.matchRoute(host, prefix)
			isListed := slices.ContainsFunc(shifts, func(shift TrafficShift) bool {
				return shift.From.Name == from.Name && shift.To.Name == to.Name
			})
			if isServed && from.Name != to.Name && !isListed {
				shifts = append(shifts, TrafficShift{host, prefix, from, to})
			}
		}
	}
	slices.SortFunc(shifts, func(a, b TrafficShift) int {
		return cmp.Or(strings.Compare(a.From.Name, b.From.Name), strings.Compare(a.To.Name, b.To.Name))
	})
	return shifts
}

// ListLostAccessControls returns the attributes of s.From whose restrictions s.To lacks or relaxes.
func (s TrafficShift) ListLostAccessControls() []string {
	from, to := s.From, s.To
	if to.Name == "" {
		return nil
	}
	lost := listLostAccessControls(from, to)
	if from.TLS != NoTLS && to.TLS == NoTLS {
		lost = append(lost, "tls")
	}
	if from.TLSOptions != "" && from.TLSOptions != to.TLSOptions {
		lost = append(lost, "tls_options")
	}
	return lost
}
