package acceptance

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccService_ConcurrentWorkspacesLoseNoWrite(t *testing.T) {
	// The range has exactly one port per service, so a lost update would also cause a duplicate port.
	s := newTestJob(t, controlPlane.Get(t)).register(func(s *group.Settings) { s.PortRange = group.PortRange{From: 10000, To: 10039} })
	var workspaces []*fixture.Workspace
	for team := range 8 {
		workspaces = append(workspaces,
			s.NewWorkspace().Write(s.formatLabeledService("five", "count = 5\nname = \"team%d-${count.index}\"", team)+
				`output "ports" { value = { for s in ingress_service.five : s.name => s.port } }`))
	}
	runInAllWorkspaces := func(args ...string) {
		var running sync.WaitGroup
		for _, w := range workspaces {
			running.Go(func() {
				if result := w.TryRun(args...); result.Err != nil {
					t.Errorf("terraform %s: %v", args[0], result.Err)
				}
			})
		}
		running.Wait()
	}

	runInAllWorkspaces("apply")
	expected, distinct := map[string]int{}, map[int]bool{}
	for _, w := range workspaces {
		for name, port := range fixture.GetOutput[map[string]int](w, "ports") {
			expected[name], distinct[port] = port, true
		}
	}
	if len(distinct) != 40 {
		t.Errorf("got %d distinct ports, expected 40", len(distinct))
	}
	s.requireServices(expected)
	runInAllWorkspaces("plan", "-detailed-exitcode")
	s.expectLockReleased()
}

func TestAccService_StaleWorkspaceKeepsNewerService(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	stale, remover := s.NewWorkspace().Write(s.formatService("db", 5432)), s.NewWorkspace().Write(s.formatService("db", 5432))
	stale.Apply()
	remover.Import("ingress_service.db", s.job+"/db")
	remover.Apply()
	remover.Destroy()
	s.NewWorkspace().Write(s.formatService("db", 5432)).Apply()

	s.requireNoJobWrite(func() {
		stale.Write(s.formatService("db", 5433)).RequireError("Service was replaced", "apply", "-refresh=false")
		stale.RequireError("Service was replaced", "destroy", "-refresh=false")
		s.requireDiagnostic(stale.Plan().Warnings, "Service already exists", fmt.Sprintf(`id = "%s/db@default"`, s.job))
		stale.Destroy()
	})
	s.requireServices(map[string]int{"db": 5432})
}

func TestAccService_ConflictsRejectedWithoutWrite(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register(func(s *group.Settings) { s.PortRange = group.PortRange{From: 3000, To: 3000} })
	existing := s.NewWorkspace().Write(s.formatService("a", 3000, `group = "g"`) + s.formatService("b", 4000))
	existing.Apply()

	existing.Write(s.formatService("a", 4000, `group = "g"`) + s.formatService("b", 3000))
	s.requireApplyRejected(existing, "Ports cannot be swapped", "port", "two steps")

	// Test all conflicts in one apply, because each waits ten seconds for its claim to be released.
	other := s.NewWorkspace().Write(s.formatService("taken", 3000) + s.formatService("b", 5000) +
		s.formatLabeledService("free", `name = "free"`) +
		s.formatService("upstream", 6000, `group = "g"`, "upstream_port = 3001"))
	s.requireDiagnostic(other.Plan().Warnings, "Port already in use", `service "a"`)
	s.requireNoJobWrite(func() {
		errors := other.TryRun("apply").Errors
		for summary, expected := range map[string][2]string{
			"Port already in use":          {"port", `service "a"`},
			"Service already exists":       {"name", "import {"},
			"Upstream port already in use": {"upstream_port", "3001"},
			"No free port":                 {"", "port_range"},
		} {
			if d := s.requireDiagnostic(errors, summary, expected[1]); d.Attribute() != expected[0] {
				t.Errorf("expected the error on attribute %q, got:\n%s", expected[0], d)
			}
		}
	})
}

func TestAccService_PortOfOtherJobRejectedOrSkipped(t *testing.T) {
	t.Parallel()
	from, to := fixture.AllocatePortRange(2)
	c := startDedicatedNode(t)
	setPortRange := func(s *group.Settings) { s.PortRange = group.PortRange{From: from, To: to} }
	firstJob, secondJob := newTestJob(t, c).register(setPortRange), newTestJob(t, c).register(setPortRange)
	db := c.AddBackend(fixture.UniqueName("db"))

	// With the same service name, both jobs start their search for a free port at the same number.
	formatConfig := func(s *testJob) string {
		return s.formatLabeledService("db", "name = %q", db) + `output "port" { value = ingress_service.db.port }`
	}
	firstWorkspace := c.NewWorkspace().Write(formatConfig(firstJob))
	firstWorkspace.Apply()
	usedPort := fixture.GetOutput[int](firstWorkspace, "port")
	connections := c.OpenConnections(5, usedPort)

	w := c.NewWorkspace().Write(secondJob.formatService(db, usedPort))
	secondJob.requireApplyRejected(w, "Port already in use", "port", firstJob.job, c.Nodes()[0].Name)
	w.Write(formatConfig(secondJob)).Apply()
	if got := fixture.GetOutput[int](w, "port"); got != from+to-usedPort {
		t.Errorf("got port %d, expected the port in %d-%d that is not %d", got, from, to, usedPort)
	}
	if openCount := connections.CountAlive(); openCount != 5 {
		t.Errorf("got %d open connections to the other job, expected 5", openCount)
	}
}

func TestAccService_RejectedEditDoesNotFailBatch(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	config, expected := "", map[string]int{}
	for i, name := range []string{"a", "b", "c", "d"} {
		config, expected[name] = config+s.formatService(name, 3000+2*i), 3000+2*i
	}
	w, proxy := s.newProxiedWorkspace(config + s.formatService("forbidden", 4000))
	proxy.InjectFault(rejectJobsContaining("traefik-forbidden", 500, "Sentinel policy failed"))

	result := w.TryRun("apply")
	d := s.requireDiagnostic(result.Errors, "Nomad rejected the change", "Sentinel")
	if len(result.Errors) != 1 || !strings.HasSuffix(d.Address, "forbidden") {
		t.Errorf("expected only the admission error, got:\n%s", result)
	}
	s.requireServices(expected)
}
