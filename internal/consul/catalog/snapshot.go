package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

// sidecarSuffix is the suffix that Consul and Nomad append to a service name for its sidecar.
const sidecarSuffix = "-sidecar-proxy"

// A nameSet is a set of service names. Like Consul, it is case-insensitive.
type nameSet map[string]bool

func (s nameSet) add(name string) { s[strings.ToLower(name)] = true }

func (s nameSet) has(name string) bool { return s[strings.ToLower(name)] }

// A snapshot holds the catalog's service names and the mesh configuration of one scope. Map keys are lowercase names.
type snapshot struct {
	scope scope
	// names holds every service. unmanaged holds the services with an instance that no ingress_service registered.
	names, unmanaged nameSet
	// native holds the Connect-native services. meshEnabled also holds the services with a sidecar of the default name.
	native, meshEnabled nameSet
	// disabled is true if the service mesh is disabled, so that only the catalog is available.
	disabled atomic.Bool
	// hasCustomProxyNames is true if a proxy's name lacks sidecarSuffix, so that its destination could be any service.
	hasCustomProxyNames bool
	// failing holds the services with a critical check, and "" if a node has a critical check.
	failing nameSet
	// zeroWarningWeight holds the services with an instance that a check in the warning state would make unhealthy.
	zeroWarningWeight nameSet
	// partial is true if ACLs may have filtered a response, so that a missing name may still exist.
	partial   bool
	endpoints client.MemoMap[endpointsKey, endpoints]

	intentions []*consulapi.Intention
	resolvers  map[string]*consulapi.ServiceResolverConfigEntry
	routers    map[string]*consulapi.ServiceRouterConfigEntry
	// splitters holds the services with a service-splitter. gatewayServices holds the services linked to a terminating
	// gateway, possibly "*".
	splitters, gatewayServices nameSet
	// protocols holds the protocol from each service-defaults entry, and under "" the protocol from proxy-defaults.
	protocols map[string]string
}

var entryKinds = []string{
	consulapi.ServiceResolver, consulapi.ServiceSplitter, consulapi.ServiceRouter, consulapi.TerminatingGateway,
	consulapi.ServiceDefaults, consulapi.ProxyDefaults,
}

// A query sends one request and stores the response in a snapshot.
type query func(*consulapi.QueryOptions) (*consulapi.QueryMeta, error)

func readSnapshot(ctx context.Context, client *consulapi.Client, target scope, anonymous bool) (*snapshot, error) {
	s := newSnapshot(target)
	proxies := nameSet{}
	queries := []query{
		func(options *consulapi.QueryOptions) (*consulapi.QueryMeta, error) {
			_, meta, err := client.Connect().CARoots(options)
			return meta, err
		},
		func(options *consulapi.QueryOptions) (meta *consulapi.QueryMeta, err error) {
			s.intentions, meta, err = client.Connect().Intentions(options)
			return meta, err
		},
		func(options *consulapi.QueryOptions) (*consulapi.QueryMeta, error) {
			checks, meta, err := client.Health().State(consulapi.HealthCritical, options)
			for _, check := range checks {
				s.failing.add(check.ServiceName)
			}
			return meta, err
		},
		newNamesQuery(client, "", s.names),
		newNamesQuery(client, filterExcludeManagedServices, s.unmanaged),
		newNamesQuery(client, `ServiceKind == "connect-proxy"`, proxies),
		newNamesQuery(client, "ServiceConnect.Native == true", s.native),
		newNamesQuery(client, "ServiceWeights.Warning == 0", s.zeroWarningWeight),
	}
	entries := make([][]consulapi.ConfigEntry, len(entryKinds))
	for i, kind := range entryKinds {
		queries = append(queries, func(options *consulapi.QueryOptions) (meta *consulapi.QueryMeta, err error) {
			entries[i], meta, err = client.ConfigEntries().List(kind, options)
			return meta, err
		})
	}

	var wg sync.WaitGroup
	metas, errs := make([]*consulapi.QueryMeta, len(queries)), make([]error, len(queries))
	for i, query := range queries {
		wg.Go(func() {
			metas[i], errs[i] = query(target.newQueryOptions(ctx))
			if errs[i] != nil && strings.Contains(errs[i].Error(), "Connect must be enabled") {
				s.disabled.Store(true)
				metas[i], errs[i] = &consulapi.QueryMeta{}, nil
			}
		})
	}
	wg.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	// Consul does not report ACL filtering to the anonymous token, but an unfiltered catalog always lists the servers
	// in the default namespace and partition.
	s.partial = slices.ContainsFunc(metas, func(m *consulapi.QueryMeta) bool { return m.ResultsFilteredByACLs }) ||
		anonymous && (len(s.names) == 0 || !s.names.has("consul") && isDefault(target.namespace) && isDefault(target.partition))
	maps.Copy(s.meshEnabled, s.native)
	for proxy := range proxies {
		if name, hasSuffix := strings.CutSuffix(proxy, sidecarSuffix); hasSuffix {
			s.meshEnabled.add(name)
		} else {
			s.hasCustomProxyNames = true
		}
	}
	s.setConfiguration(s.intentions, slices.Concat(entries...))
	return s, nil
}

// newNamesQuery returns a query that adds to result the services with an instance that matches filter.
func newNamesQuery(client *consulapi.Client, filter string, result nameSet) query {
	return func(options *consulapi.QueryOptions) (*consulapi.QueryMeta, error) {
		options.Filter = filter
		services, meta, err := client.Catalog().Services(options)
		for name := range services {
			result.add(name)
		}
		return meta, err
	}
}

func newSnapshot(target scope) *snapshot {
	return &snapshot{
		scope: target, names: nameSet{}, unmanaged: nameSet{}, native: nameSet{}, meshEnabled: nameSet{}, failing: nameSet{},
		splitters: nameSet{}, gatewayServices: nameSet{}, zeroWarningWeight: nameSet{},
		resolvers: map[string]*consulapi.ServiceResolverConfigEntry{}, routers: map[string]*consulapi.ServiceRouterConfigEntry{},
		protocols: map[string]string{},
	}
}

func (s *snapshot) setConfiguration(intentions []*consulapi.Intention, entries []consulapi.ConfigEntry) {
	byPrecedence := func(a, b *consulapi.Intention) int { return b.Precedence - a.Precedence }
	s.intentions = slices.SortedStableFunc(slices.Values(intentions), byPrecedence)
	for _, entry := range entries {
		switch name := strings.ToLower(entry.GetName()); entry := entry.(type) {
		case *consulapi.ServiceResolverConfigEntry:
			s.resolvers[name] = entry
		case *consulapi.ServiceRouterConfigEntry:
			s.routers[name] = entry
		case *consulapi.ServiceSplitterConfigEntry:
			s.splitters.add(name)
		case *consulapi.TerminatingGatewayConfigEntry:
			for _, service := range entry.Services {
				s.gatewayServices.add(service.Name)
			}
		case *consulapi.ServiceConfigEntry:
			s.protocols[name] = entry.Protocol
		case *consulapi.ProxyConfigEntry:
			s.protocols[""], _ = entry.Config["protocol"].(string)
		}
	}
}

func isDefault(name string) bool { return name == "" || name == "default" }

// getCandidateNames returns the service names that c can reach, based on names only.
func (s *snapshot) getCandidateNames(c Connection) nameSet {
	if c.OutsideMesh {
		return s.names
	}
	return s.meshEnabled
}

// isKnownHealthy reports whether the destination of c is listed and no failing check can affect it.
func (s *snapshot) isKnownHealthy(c Connection) bool {
	name := c.To.Name
	return s.getCandidateNames(c).has(name) && c.Tag == "" && !s.partial &&
		!s.failing.has(name) && !s.failing.has(name+sidecarSuffix) && !s.failing.has("") &&
		!s.zeroWarningWeight.has(name) && !s.zeroWarningWeight.has(name+sidecarSuffix)
}

// mayHaveEndpoints reports whether a request for the endpoints of c could return any.
func (s *snapshot) mayHaveEndpoints(c Connection) bool {
	return s.getCandidateNames(c).has(c.To.Name) || !c.OutsideMesh && (s.hasCustomProxyNames || s.isBehindGateway(c.To.Name))
}

func (s *snapshot) isBehindGateway(name string) bool {
	return s.gatewayServices.has(name) || s.gatewayServices.has("*") && s.names.has(name)
}
