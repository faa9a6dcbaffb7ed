package ingress

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// newJobWithCredentials returns an unmanaged job whose Traefik task pulls image with credentials.
func newJobWithCredentials(image string, credentials map[string]any) *jobspec.Job {
	task := &api.Task{Name: "traefik", Driver: "docker", Config: map[string]any{"image": image, "auth": []any{credentials}}}
	return &jobspec.Job{Job: api.Job{
		ID: new("edge"), Type: new(api.JobTypeSystem), TaskGroups: []*api.TaskGroup{{Name: new("proxy"), Tasks: []*api.Task{task}}},
	}}
}

func TestRegistryCredentials_CopiedOnlyForSameRegistry(t *testing.T) {
	for _, c := range []struct {
		unmanagedImage, server, managedImage string
		expected                             bool
	}{
		{"registry.test/edge/traefik:v3.1", "", "registry.test/edge/traefik:v3.2", true},
		{"registry.test/edge/traefik:v3.1", "", "Registry.Test/other/traefik:v3.2", true},
		{"acme/traefik:v3.1", "", "docker.io/library/traefik:v3.2", true},
		{"traefik:v3.1", "https://mirror.test/v2/", "mirror.test/traefik:v3.2", true},
		{"registry.test/edge/traefik:v3.1", "", "other.test/edge/traefik:v3.2", false},
		{"registry.test/edge/traefik:v3.1", "", "registry.test:5000/edge/traefik:v3.2", false},
		{"registry.test/edge/traefik:v3.1", "", "traefik:v3.2", false},
		{"localhost/traefik:v3.1", "", "acme/traefik:v3.2", false},
		{"${meta.registry}/traefik:v3.1", "", "acme/traefik:v3.2", false},
		{"${FROM_A_TEMPLATE}", "", "acme/traefik:v3.2", false},
	} {
		unmanaged := newJobWithCredentials(c.unmanagedImage, map[string]any{"password": "hunter2", "server_address": c.server})
		setManagedImage := func(s *group.Settings) { s.Traefik.Image = c.managedImage }
		for scenario, job := range map[string]*jobspec.Job{
			"after":  mustAddServices(t, mustReconfigure(t, unmanaged, setManagedImage), newTCPService("db", 0)),
			"before": mustReconfigure(t, mustAddServices(t, unmanaged, newTCPService("db", 0)), setManagedImage),
		} {
			if got := group.FindTraefikTask(jobspec.FindGroup(job, "db")).Config["auth"] != nil; got != c.expected {
				t.Errorf("unmanaged image %s, group added %s the change to %s: got credentials = %t, expected the opposite",
					c.unmanagedImage, scenario, c.managedImage, got)
			}
		}
	}
}
