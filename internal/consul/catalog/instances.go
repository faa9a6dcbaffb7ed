package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// An Instance is one registration of a service.
type Instance struct {
	Node, ID string
	Meta     map[string]string
}

// Consul filter expressions that exclude the instances of an ingress_service and of an ingress_pool.
const (
	filterExcludeManagedServices = `"` + jobspec.MetaService + `" not in ServiceMeta`
	filterExcludePools           = `"` + jobspec.MetaPool + `" not in ServiceMeta`
)

// ListInstances returns the instances registered under name, case-insensitively, and the sidecars whose destination is
// name. Instances of an ingress_service are included only if includeManagedServices is true. With [ErrFilteredByACLs],
// it also returns the instances that the token can read.
func (r *Reader) ListInstances(ctx context.Context, name string, includeManagedServices bool) ([]Instance, error) {
	now := r.getCacheCutoff(0)
	found, err := r.listInstances(ctx, r.getCacheCutoff(applySnapshotTTL), name, includeManagedServices)
	if len(found) > 0 && !now.IsZero() {
		return r.listInstances(ctx, now, name, includeManagedServices)
	}
	return found, err
}

func (r *Reader) listInstances(ctx context.Context, notBefore time.Time, name string, includeManagedServices bool) ([]Instance, error) {
	s, err := r.getSnapshot(ctx, notBefore, scope{})
	if err != nil {
		return nil, err
	}
	names, filter := s.unmanaged, filterExcludeManagedServices
	if includeManagedServices {
		names, filter = s.names, ""
	}
	return doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) (found []Instance, err error) {
		type listFunc = func(string, string, *consulapi.QueryOptions) ([]*consulapi.CatalogService, *consulapi.QueryMeta, error)
		filtered := s.partial
		appendInstances := func(list listFunc, filter string) error {
			options := s.scope.newQueryOptions(ctx)
			options.Filter = filter
			entries, meta, err := list(name, "", options)
			for _, e := range entries {
				found = append(found, Instance{e.Node, e.ServiceID, e.ServiceMeta})
			}
			filtered = filtered || err == nil && meta.ResultsFilteredByACLs
			return err
		}
		if names.has(name) {
			err = appendInstances(client.Catalog().Service, filter)
		}
		// Exclude managed sidecars: each has its service registered too, and would add all its upstreams to the
		// response.
		if err == nil && (s.unmanaged.has(name+sidecarSuffix) || s.hasCustomProxyNames) {
			err = appendInstances(client.Catalog().Connect, `ServiceKind == "connect-proxy" and `+
				filterExcludeManagedServices+" and "+filterExcludePools)
		}
		if err == nil && filtered {
			err = ErrFilteredByACLs
		}
		return found, err
	})
}

// endpoints are the instances that accept a destination's connections. In the mesh, they are sidecars, Connect-native
// instances and terminating gateways.
type endpoints struct {
	all []endpoint
	// partial is true if ACLs filtered the list.
	partial bool
}

type endpoint struct {
	tags      []string
	unhealthy bool
}

// An endpointsKey identifies the endpoints of one service name, inside or outside the mesh.
type endpointsKey struct {
	name    string
	outside bool
}

// countByTag returns the number of endpoints that have tag, and how many of those are healthy. An empty tag matches
// all.
func (e endpoints) countByTag(tag string) (taggedCount, healthyCount int) {
	for _, instance := range e.all {
		if tag == "" || slices.Contains(instance.tags, tag) {
			taggedCount++
			if !instance.unhealthy {
				healthyCount++
			}
		}
	}
	return taggedCount, healthyCount
}

func (r *Reader) listEndpoints(ctx context.Context, s *snapshot, c Connection) (endpoints, error) {
	if !s.mayHaveEndpoints(c) {
		return endpoints{}, nil
	}
	return s.endpoints.Get(endpointsKey{strings.ToLower(c.To.Name), c.OutsideMesh}).GetSince(time.Time{}, func() (endpoints, error) {
		return doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) (found endpoints, err error) {
			list := client.Health().Connect
			if c.OutsideMesh {
				list = client.Health().Service
			}
			entries, meta, err := list(c.To.Name, "", false, s.scope.newQueryOptions(ctx))
			if err != nil {
				return found, err
			}
			// If a listed service has no instances, they are on nodes that the token cannot read.
			found.partial = meta.ResultsFilteredByACLs || len(entries) == 0 && s.getCandidateNames(c).has(c.To.Name)
			for _, e := range entries {
				unhealthy := slices.ContainsFunc(e.Checks, func(c *consulapi.HealthCheck) bool {
					return protocol.IsCheckFailing(c.Status, e.Service.Weights.Passing, e.Service.Weights.Warning)
				})
				found.all = append(found.all, endpoint{e.Service.Tags, unhealthy})
			}
			return found, nil
		})
	})
}

// ListTags returns the instance tags of each service in the provider's datacenter. With [ErrFilteredByACLs], it also
// returns the services that the token can read.
func (r *Reader) ListTags(ctx context.Context) (map[string][]string, error) {
	return doSharedRequest(ctx, r.consul, func(ctx context.Context, client *consulapi.Client) (map[string][]string, error) {
		tags, meta, err := client.Catalog().Services(scope{}.newQueryOptions(ctx))
		// Consul does not report ACL filtering to the anonymous token, but an unfiltered catalog always lists the
		// servers.
		if _, hasServers := tags["consul"]; err == nil && (meta.ResultsFilteredByACLs || r.consul.IsAnonymous() && !hasServers) {
			err = ErrFilteredByACLs
		}
		return tags, err
	})
}
