package catalog

import (
	"cmp"
	"slices"
	"strings"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A Fault is the reason that a destination cannot accept connections.
type Fault int

// The faults that Consul can report to a token that reads the destination.
const (
	FaultNone          Fault = iota // No fault is visible to the token.
	FaultNotRegistered              // No service is registered under the name.
	FaultNoSidecar                  // The service is registered, but not in the mesh.
	FaultUnhealthy                  // No instance is healthy.
	FaultTagNotFound                // No instance has the tag.
)

// A Result predicts how Consul handles a connection. A nil field is unknown.
type Result struct {
	// Target is the destination after redirects. The other fields describe it.
	Target jobspec.Destination
	Fault  Fault
	// SimilarName is, for FaultNotRegistered, a registered service within edit distance 1 of the name.
	SimilarName string
	// HealthyCount is the number of healthy instances that accept the connection.
	HealthyCount *int
	// Allowed is also true for an intention with HTTP permissions, because those may allow every request.
	Allowed *bool
	// Sources lists the source names of the intentions whose destination is Target.
	Sources []string
	// Protocol is the destination's protocol in Consul: tcp, http, http2 or grpc. It is empty if unknown.
	Protocol string
	// Native is true if the destination is Connect-native, and therefore terminates mesh TLS itself.
	Native bool
	// Routing lists the configuration that makes Envoy reroute the connection: "service-router", "service-splitter", or
	// a service-resolver's "failover" or "default subset". A direct connection ignores all of these, and also lists
	// "redirect".
	Routing []string
	// HasRequestTimeout is true if a config entry overrides Envoy's request timeout.
	HasRequestTimeout bool
	// Err is the reason that a field is nil. It is nil if the field does not apply to the destination, as for a peer's
	// service.
	Err error
}

// IsDenied reports whether intentions are known to deny the connection.
func (v Result) IsDenied() bool { return v.Allowed != nil && !*v.Allowed }

func (v Result) hasFault() bool { return v.Fault != FaultNone || v.IsDenied() }

// applyRedirect returns the target of the service-resolver redirect for d, or d if there is none.
func (s *snapshot) applyRedirect(d jobspec.Destination) jobspec.Destination {
	resolver := s.resolvers[strings.ToLower(d.Name)]
	if resolver == nil || resolver.Redirect == nil {
		return d
	}
	to := resolver.Redirect
	return jobspec.Destination{
		Name: cmp.Or(to.Service, d.Name), Datacenter: cmp.Or(to.Datacenter, d.Datacenter), Namespace: cmp.Or(to.Namespace, d.Namespace),
		Partition: cmp.Or(to.Partition, d.Partition), Peer: to.Peer,
	}
}

// addRouting updates v from the config entries of v.Target, which may be the source of a redirect.
func (s *snapshot) addRouting(v *Result) {
	name := strings.ToLower(v.Target.Name)
	v.Protocol = strings.ToLower(cmp.Or(s.protocols[name], s.protocols[""], "tcp"))
	v.Native = s.native[name]
	if router := s.routers[name]; router != nil {
		v.Routing = append(v.Routing, consulapi.ServiceRouter)
		v.HasRequestTimeout = v.HasRequestTimeout || slices.ContainsFunc(router.Routes, func(r consulapi.ServiceRoute) bool {
			return r.Destination != nil && r.Destination.RequestTimeout != 0
		})
	}
	if s.splitters[name] {
		v.Routing = append(v.Routing, consulapi.ServiceSplitter)
	}
	if resolver := s.resolvers[name]; resolver != nil {
		v.HasRequestTimeout = v.HasRequestTimeout || resolver.RequestTimeout != 0
		if len(resolver.Failover) > 0 {
			v.Routing = append(v.Routing, "failover")
		}
		if resolver.DefaultSubset != "" {
			v.Routing = append(v.Routing, defaultSubset)
		}
	}
}

// defaultSubset is the only kind of routing that never selects an instance of another service.
const defaultSubset = "default subset"

// evaluateIntentions sets v.Sources and v.Allowed. If no intention matches, it leaves v.Allowed nil and returns true,
// because the default policy applies.
func (s *snapshot) evaluateIntentions(v *Result, source string) (usesDefault bool) {
	target := v.Target
	var match *consulapi.Intention
	for _, i := range s.intentions {
		if strings.EqualFold(i.DestinationName, target.Name) {
			v.Sources = append(v.Sources, i.SourceName)
		}
		if match == nil && matchesIntention(i, source, target) {
			match = i
		}
	}
	slices.Sort(v.Sources)
	switch {
	case s.partial && v.Sources == nil && !s.names.has(target.Name) && !s.meshEnabled.has(target.Name):
		// ACLs that filter the service may also filter its intentions.
		v.Err = ErrFilteredByACLs
	case match == nil:
		return true
	default:
		v.Allowed = new(match.Action == consulapi.IntentionActionAllow || len(match.Permissions) > 0)
	}
	return false
}

func matchesIntention(i *consulapi.Intention, source string, target jobspec.Destination) bool {
	matchesPattern := func(pattern, name string) bool { return pattern == "*" || strings.EqualFold(pattern, name) }
	return i.SourcePeer == "" && matchesPattern(i.SourceName, source) && matchesPattern(i.DestinationName, target.Name) &&
		(target.Namespace == "" || matchesPattern(cmp.Or(i.DestinationNS, "default"), target.Namespace)) &&
		(i.SourceNS == "*" || isDefault(i.SourceNS) || target.Namespace == "" && i.SourceNS == i.DestinationNS)
}

func (s *snapshot) evaluateHealth(v *Result, c Connection, found endpoints) {
	name := strings.ToLower(v.Target.Name)
	taggedCount, healthyCount := found.countByTag(c.Tag)
	switch {
	case healthyCount > 0:
	case !c.Direct && slices.ContainsFunc(v.Routing, func(kind string) bool { return kind != defaultSubset }):
		return
	case s.partial || found.partial:
		v.Err = ErrFilteredByACLs
		return
	case taggedCount == 0 && len(found.all) > 0:
		v.Fault = FaultTagNotFound
	case taggedCount > 0 || !c.OutsideMesh && s.isBehindGateway(name):
		v.Fault = FaultUnhealthy
	case s.names[name]:
		v.Fault = FaultNoSidecar
	default:
		v.Fault = FaultNotRegistered
		v.SimilarName = s.getCandidateNames(c).findSimilar(name)
	}
	v.HealthyCount = &healthyCount
}

// findSimilar returns the alphabetically first element of s within edit distance 1 of name, or "".
func (s nameSet) findSimilar(name string) (first string) {
	for other := range s {
		if isWithinEditDistanceOne(name, other) && (first == "" || other < first) {
			first = other
		}
	}
	return first
}

// isWithinEditDistanceOne reports whether at most one insertion, deletion, substitution or adjacent transposition
// converts a to b.
func isWithinEditDistanceOne(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
