package acceptance

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccPool_StalledUpstreamDoesNotBlockRemoval(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 1})
	toDestroy := s.newTeamWorkspace().Write(s.formatPooledService("main", s.green, formatPort(5433), `timeouts = { delete = "1m" }`))
	toDestroy.Apply()
	fixture.NoError(t, s.Nomad.Allocations().Signal(s.getOnlyAllocation(), nil, "connect-proxy-"+s.formatPoolIdentity("main"), "SIGSTOP"))
	s.newTeamWorkspace().Write(s.formatPooledService("main", s.blue, "wait = false")).Apply()

	if _, warned := toDestroy.Destroy().Warnings.Find("Job is not ready yet"); warned {
		t.Error("the removal has not taken effect")
	}
	fixture.NoError(t, s.Nomad.Allocations().Signal(s.getOnlyAllocation(), nil, "connect-proxy-"+s.formatPoolIdentity("main"), "SIGCONT"))
	if backend, _ := testenv.ReadGreeting(t.Context(), s.Nodes()[0].Address(5433)); backend != "" {
		t.Errorf("the port of the removed service reaches %q", backend)
	}
	s.WaitUntilReachable(s.readService(s.blue).Port, s.blue)
}

func TestAccPool_FailingSidecarCheckRespectsTimeout(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	o, names := unmanagedJob{edits: []string{"disable_default_tcp_check = true", ""}}.startWithBackends(t, startDedicatedNode(t), "grafana")
	s := &testJob{Cluster: o.c, t: t, job: o.name}
	const timeouts, suggestedSetting = `timeouts = { create = "20s" }`, "disable_default_tcp_check"
	added := s.NewWorkspace().Write(s.formatPool("main", "https_port = 443", timeouts)).Apply()

	start := time.Now()
	result := s.NewWorkspace().Write(s.formatPooledService("main", "added", formatDestination(names[0]), timeouts) +
		s.formatCertificate("a", testCA.Issue("a.test"), timeouts)).TryRun("apply")
	// A rollback that waited for the sidecar would add two minutes.
	if elapsed := time.Since(start); elapsed > 2*time.Minute || len(result.Errors) != 2 {
		t.Errorf("got a duration of %s, expected at most 2m and 2 errors:\n%s", elapsed, result)
	}
	for _, d := range result.Errors {
		if !strings.Contains(d.Detail, suggestedSetting) || !strings.Contains(d.Detail, "was rolled back") ||
			strings.Contains(d.Detail, "ACL") {
			t.Errorf("expected a diagnostic that names %s and the rollback, but not ACLs, got:\n%s", suggestedSetting, d)
		}
	}
	s.requireDiagnostic(added.Warnings, "Job is not ready yet", suggestedSetting)
}

func TestAccPool_ConcurrentWorkspacesWithoutWarnings(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 2})
	var teams sync.WaitGroup
	for team := range 5 {
		w := s.newTeamWorkspace()
		teams.Go(func() {
			for round := range 5 {
				backend := []string{s.blue, s.green}[round%2]
				config := s.formatPooledService("main", fmt.Sprint("team", team), formatDestination(backend), threeMinuteTimeouts)
				if err := w.Workspace.Write(config); err != nil {
					t.Error(err)
				}
				if result := w.TryRun("apply"); result.Err != nil || len(result.Warnings) > 0 {
					t.Errorf("apply %d of team %d:\n%s", round, team, result)
				}
				time.Sleep(time.Duration(team) * 300 * time.Millisecond) // Overlap one team's refresh with another's write.
			}
		})
	}
	teams.Wait()
}
