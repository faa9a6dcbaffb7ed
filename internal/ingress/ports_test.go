package ingress

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestNamespacePorts_FallBackOnCollision(t *testing.T) {
	t.Parallel()
	type namespacePorts struct{ Port, EntryPoint, Upstream int }
	for name, expected := range map[string][]namespacePorts{
		"adjacent, ascending":       {{3000, 3000, 3001}, {3001, 61000, 3002}},
		"adjacent, descending":      {{3001, 3001, 3002}, {3000, 3000, 61000}},
		"the highest port":          {{65535, 65535, 61000}},
		"Traefik's own port":        {{8080, 61000, 8081}, {8079, 8079, 61001}},
		"Envoy's admin ports":       {{19001, 61000, 61001}, {18999, 18999, 61002}},
		"the provider's admin port": {{group.AdminPort, 61000, 61001}},
		"a privileged port":         {{80, 80, 61000}},
		"a fallback port in use":    {{80, 80, 61000}, {61000, 61001, 61002}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job, names := newTestJob(t, group.DefaultSettings()), []string{"a", "b"}
			for i, w := range expected {
				job = mustAddServices(t, job, newTCPService(names[i], w.Port).withGroup("shared"))
			}
			for i, w := range expected {
				s := mustLookup(t, job, names[i])
				assertEqual(t, s.Name,
					namespacePorts{s.Port, jobspec.FindStaticPort(jobspec.FindGroup(job, "shared"), s.Name).To, s.UpstreamPort}, w)
			}
		})
	}
}

func TestPortConflict_NamesHolder(t *testing.T) {
	t.Parallel()
	settings := group.DefaultSettings()
	settings.DashboardPort = 8081
	job := editGroupManually(newTestJob(t, settings, newTCPService("grafana", 3000), newTCPService("web", 80)), "grafana",
		func(g *api.TaskGroup) {
			g.Tasks[0].Resources.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "old", Value: 9000}}}}
		})
	port := func(n int) claim.Claim { return claim.Claim{Kind: claim.Port, Port: n} }
	for _, expected := range []claim.ConflictError{
		{Claim: port(3000), Holder: `service "grafana"`, Service: "grafana"},
		{Claim: port(8081), Holder: `port "ingress_dashboard" of group "traefik"`},
		{Claim: port(9000), Holder: `port "old" of group "grafana"`},
	} {
		_, _, err := AddService(job, newTCPService("new", expected.Port))
		assertEqual(t, "an addition", *requireErrorAs[*claim.ConflictError](t, err), expected)
		_, err = tryEditService(t, job, "web", func(s *Service) { s.Port = expected.Port })
		assertEqual(t, "a change", *requireErrorAs[*claim.ConflictError](t, err), expected)
	}

	settings.MetricsPort = 3000
	_, err := ConfigureJob(job, settings)
	assertEqual(t, "the holder of the metrics port", requireErrorAs[*claim.ConflictError](t, err).Service, "grafana")
}

func TestUpstreamPort_RejectsPortInUse(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("db", 3000))
	for _, port := range []int{3000, 3001, 19001, group.AdminPort} {
		s := newTCPService("web", 80).withGroup("db")
		s.UpstreamPort = port
		_, _, err := AddService(job, s)
		assertEqual(t, "the error", requireErrorAs[*claim.ConflictError](t, err).Claim, claim.Claim{
			Kind: claim.UpstreamPort, Port: port, Scope: "db",
		})
	}
}

func TestUpstreamPort_ReallocatedOnlyOnPortOrGroupChange(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("b", 3001).withGroup("shared"),
		newTCPService("a", 3000).withGroup("shared"))
	for expected, edit := range map[int]func(*Service){
		61000: func(s *Service) { s.Name, s.Protocol = "a", traefik.HTTP },
		4001:  func(s *Service) { s.Port = 4000 },
		3001:  func(s *Service) { s.Group = "alone" },
	} {
		edited := mustEditService(t, mustRemoveService(t, job, "b"), "a", func(s *Service) { s.UpstreamPort = 0; edit(s) })
		assertEqual(t, "the upstream port", mustLookup(t, edited, "a").UpstreamPort, expected)
	}
}

func TestFindFreePort_DependsOnlyOnName(t *testing.T) {
	t.Parallel()
	job := newTestJob(t, group.DefaultSettings(), newTCPService("a", 0))
	alone := mustLookup(t, newTestJob(t, group.DefaultSettings(), newTCPService("b", 0)), "b").Port
	assertEqual(t, "the port with another service in the job", mustLookup(t, mustAddServices(t, job, newTCPService("b", 0)), "b").Port,
		alone)
	if freed := mustLookup(t, job, "a").Port; freed == alone {
		t.Errorf("got port %d for both services, expected different ports", freed)
	}
}

func TestFindFreePort_SkipsExcludedPorts(t *testing.T) {
	t.Parallel()
	settings := group.DefaultSettings()
	settings.PortRange = group.PortRange{From: 4000, To: 4002}
	job, s, err := AddService(newTestJob(t, settings, newTCPService("a", 4001)), newTCPService("b", 0), 4002)
	requireNoError(t, err)
	assertEqual(t, "the port", s.Port, 4000)

	_, _, err = AddService(job, newTCPService("c", 0), 4002)
	assertEqual(t, "the range", requireErrorAs[*PortRangeError](t, err).Range, settings.PortRange)
}
