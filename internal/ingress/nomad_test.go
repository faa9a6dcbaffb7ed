package ingress

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

var controlPlane fixture.SharedCluster

// TestMain sets rapid's seed to 1, unless -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	defer controlPlane.Close()
	m.Run()
}

// registerJob plans and registers job in a real Nomad, and returns the stored job with Nomad's defaults.
func registerJob(t *testing.T, job *jobspec.Job) *jobspec.Job {
	t.Helper()
	c := controlPlane.Get(t)
	if job.Version == nil {
		job = new(*job)
		job.ID = new(fixture.UniqueName("ingress"))
	}
	plan, _, err := c.Nomad.Jobs().Plan(&job.Job, false, nil)
	requireNoError(t, err)
	if group.GetJobInstanceID(job) != "" && plan.Warnings != "" {
		t.Errorf("got Nomad warnings %s, expected none", plan.Warnings)
	}
	_, _, err = c.Nomad.Jobs().Register(&job.Job, nil)
	requireNoError(t, err)
	return storeAttachments(t, &jobspec.Job{Job: *c.GetJob(*job.ID), Attachments: job.Attachments})
}

func TestNomad_AcceptsServiceLifecycle(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*group.Settings){
		"Docker and Envoy":    func(*group.Settings) {},
		"an image for Envoy":  func(s *group.Settings) { s.Sidecar.Image = "envoy:1" },
		"Podman":              func(s *group.Settings) { s.Traefik.Driver, s.Sidecar.Driver = "podman", "podman" },
		"Envoy as a command":  func(s *group.Settings) { s.Traefik.Driver, s.Sidecar.Driver = "exec", "exec" },
		"builtin in Docker":   func(s *group.Settings) { s.Sidecar.Proxy = group.Builtin },
		"builtin on the host": func(s *group.Settings) { *s = newBuiltinProxySettings() },
		"everything optional": setAllOptions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := group.DefaultSettings()
			edit(&settings)
			empty := registerJob(t, newTestJob(t, settings))
			read, err := ReadSettings(empty)
			requireNoError(t, err)
			settings.Priority = 50 // Nomad's default.
			assertEqual(t, "settings", read, settings)

			job := registerJob(t, mustAddServices(t, empty, newTCPService("db", 5432), newTCPService("123", 0).withGroup("db"),
				newServiceWithAllOptions("web").withGroup("traefik")))
			job = registerJob(t, mustEditService(t, job, "db", func(s *Service) { s.Name, s.Port = "sql", 5433 }))
			job = registerJob(t, mustEditService(t, job, "web", func(s *Service) { s.Group = "db" }))
			assertEqualJSON(t, "the base group after its service was moved", job.TaskGroups[0], empty.TaskGroups[0])
			assertEqual(t, "tasks", listTaskNames(jobspec.FindGroup(job, "db")),
				[]string{"connect-proxy-traefik-123", "connect-proxy-traefik-sql", "connect-proxy-traefik-web", "traefik"})

			for _, name := range listServiceNames(t, job) {
				job = registerJob(t, mustRemoveService(t, job, name))
			}
			assertEqualJSON(t, "the groups after all services were removed", job.TaskGroups, empty.TaskGroups)
		})
	}
}

func TestNomad_RebuildsSidecarsFromNewSettings(t *testing.T) {
	t.Parallel()
	services := []Service{newTCPService("db", 5432), newTCPService("cache", 6379).withGroup("db")}
	job := registerJob(t, newTestJob(t, group.DefaultSettings(), services...))
	for _, settings := range []group.Settings{newBuiltinProxySettings(), group.DefaultSettings()} {
		job = registerJob(t, mustReconfigure(t, job, func(s *group.Settings) { *s = settings }))
		fresh := registerJob(t, newTestJob(t, settings, services...))
		for i, g := range job.TaskGroups {
			assertEqualJSON(t, "tasks", g.Tasks, fresh.TaskGroups[i].Tasks)
			assertEqualJSON(t, "Consul services", g.Services, fresh.TaskGroups[i].Services)
		}
	}
}

func listTaskNames(g *api.TaskGroup) (names []string) {
	for _, task := range g.Tasks {
		names = append(names, task.Name)
	}
	return slices.Sorted(slices.Values(names))
}

func setAllOptions(s *group.Settings) {
	s.Datacenters = []string{"east", "west"}
	s.Constraints = []jobspec.Constraint{{Attribute: "${node.class}", Operator: "=", Value: "edge"}}
	s.Traefik.Image, s.Traefik.CPU, s.Traefik.Memory, s.Traefik.LogLevel, s.Traefik.AccessLog = "traefik:v2.11", 200, 300, "DEBUG", true
	s.Sidecar.CPU, s.Sidecar.Memory = 50, 60
	s.DashboardPort, s.MetricsPort, s.PortRange = 8081, 8082, group.PortRange{From: 4000, To: 4099}
	s.Update = group.UpdateSettings{MaxParallel: 3, MinHealthyTime: time.Second, Drain: 20 * time.Second}
}

// newServiceWithAllOptions returns a service with every optional setting.
func newServiceWithAllOptions(name string) Service {
	return Service{
		Name: name, InstanceID: "id-of-" + name,
		Listener: Listener{Port: 8443, HostNetwork: "public", ReadTimeout: 90 * time.Second, TrustedCIDRs: []string{"10.0.0.0/8"}},
		Route: Route{
			Destination: jobspec.Destination{Name: "shop", Datacenter: "west"}, Protocol: traefik.HTTP, UpstreamPort: 9443,
			AllowedCIDRs: []string{"192.0.2.0/24", "2001:db8::/32"},
		},
	}
}
