package store

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

// ListServices returns the services in Nomad's registry for ref's namespace, each with the tags of its instances.
func (s *Store) ListServices(ctx context.Context, ref jobclient.Ref) (map[string][]string, error) {
	j, err := s.Job(ref)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.RequestTimeout)
	defer cancel()
	namespaces, _, err := j.API.Services().List(j.QueryOptions(ctx))
	tags := map[string][]string{}
	for _, namespace := range namespaces {
		for _, service := range namespace.Services {
			tags[service.ServiceName] = service.Tags
		}
	}
	return tags, j.WrapCapabilityForbidden("read-job", err)
}

// CountInstances returns how many instances of the Nomad service name have tag. An empty tag matches every instance.
func (s *Store) CountInstances(ctx context.Context, ref jobclient.Ref, name, tag string) (int, error) {
	j, err := s.Job(ref)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, jobclient.RequestTimeout)
	defer cancel()
	instances, _, err := j.API.Services().Get(name, j.QueryOptions(ctx))
	instances = slices.DeleteFunc(instances, func(i *api.ServiceRegistration) bool { return tag != "" && !slices.Contains(i.Tags, tag) })
	return len(instances), j.WrapCapabilityForbidden("read-job", err)
}
