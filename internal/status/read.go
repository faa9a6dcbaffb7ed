package status

import (
	"context"
	"errors"
	"fmt"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Read describes the pools of a job. If service is not empty, the report has only that service and its pool. It queries only
// Nomad, and needs the capabilities read-job and read-fs, and read access to the pools' variables.
func Read(ctx context.Context, watcher *rollout.Watcher, handle *store.Job, service string) (Report, error) {
	report := Report{Job: handle.Name, Namespace: handle.Namespace, Pools: []Pool{}}
	job, err := handle.Read(ctx)
	if err != nil {
		return report, err
	}
	pools, err := selectPools(job, service)
	if err != nil {
		return report, err
	}
	for _, p := range pools {
		statuses, err := watcher.ReadNodeStatuses(ctx, handle, p.Group)
		if err != nil {
			return report, err
		}
		report.Pools = append(report.Pools, NewPool(p, statuses))
	}
	return report, nil
}

func selectPools(job *jobspec.Job, service string) (selected []ingress.Pool, err error) {
	pools, err := ingress.ListPools(job)
	if err != nil || service == "" {
		return pools, err
	}
	var readErr error
	for _, p := range pools {
		readErr = errors.Join(readErr, p.Unreadable)
		if route, exists := p.Service(service); exists {
			p.Services = []traefik.Route{route}
			selected = append(selected, p)
		}
	}
	switch {
	case selected != nil:
		return selected, nil
	case readErr != nil:
		return nil, fmt.Errorf("no readable pool has a service %q: %w", service, readErr)
	}
	return nil, fmt.Errorf("no pool has a service %q. Omit the name to list them. A service outside a pool has no status file", service)
}
