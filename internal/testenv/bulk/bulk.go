// Package bulk builds large jobs without Terraform. The jobs are intended for scheduling only, and are never run.
package bulk

import (
	"fmt"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func newEmptyJob(name string) (*jobspec.Job, error) {
	settings := group.DefaultSettings()
	// Test environment nodes run Docker only if Options.Docker is set.
	settings.Traefik.Driver, settings.Sidecar.Driver = "raw_exec", "raw_exec"
	return ingress.NewJob(name, nomad.DefaultNamespace, name, settings)
}

func newService(index int) ingress.Service {
	name := fmt.Sprint("service-", index)
	return ingress.Service{
		Name: name, InstanceID: name, Listener: ingress.Listener{Port: group.DefaultSettings().PortRange.From + index},
		Route: ingress.Route{Protocol: traefik.TCP, Destination: jobspec.Destination{Name: name}},
	}
}

// NewJob returns the job that the provider would generate for serviceCount services, ignoring ingress.MaxServices. The
// services are named service-0, service-1 and so on, and use the first ports of the default range.
func NewJob(name string, serviceCount int) (*jobspec.Job, error) {
	baseJob, err := newEmptyJob(name)
	if err != nil {
		return nil, err
	}
	job := *baseJob
	for i := range serviceCount {
		singleServiceJob, _, err := ingress.AddService(baseJob, newService(i))
		if err != nil {
			return nil, err
		}
		job.TaskGroups = append(job.TaskGroups, singleServiceJob.LookupTaskGroup(newService(i).Name))
	}
	return &job, nil
}
