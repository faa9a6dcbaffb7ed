package acceptance

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

func TestAccRollout_InterruptedCreateIsRolledBack(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register(useLongMinHealthyTime)
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()

	consul, err := s.NewProxy(s.ConsulServer.URL())
	fixture.NoError(t, err)
	t.Cleanup(consul.Close)
	consul.InjectFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "Permission denied", http.StatusForbidden)
	})
	w := s.NewWorkspace("CONSUL_HTTP_ADDR=" + consul.URL).Write(s.formatService(db, port))
	run := w.Start("apply")
	s.WaitUntilReachable(port, db)
	run.Interrupt()
	if result := run.Wait(); result.Err == nil {
		t.Fatalf("the interrupted apply succeeded:\n%s", result)
	}
	s.requireServices(nil)
	if state := w.State(); len(state) > 0 {
		t.Errorf("got state %v, expected it to be empty", state)
	}

	consul.InjectFault(nil)
	w.Apply()
	s.requireServices(map[string]int{db: port})
	s.RequireReachable(port, db)
}

func TestAccRollout_CompletesAfterFailedDeployment(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, threeNodes.Get(t)).register(useLongMinHealthyTime)
	db := s.AddBackend(fixture.UniqueName("db"))
	port, newPort := fixture.AllocatePort(), fixture.AllocatePort()
	w, proxy := s.newProxiedWorkspace(s.formatService(db, port))
	w.Apply()

	deployment, _, err := s.Nomad.Jobs().LatestDeployment(s.job, nil)
	if err == nil && deployment == nil {
		err = fmt.Errorf("deployments of system jobs are %w: they need Nomad 1.11", program.ErrUnavailable)
	}
	fixture.NoError(t, err)
	_, _, err = s.Nomad.Deployments().Fail(deployment.ID, nil)
	fixture.NoError(t, err)

	// After a failed deployment, the provider itself waits min_healthy_time between nodes.
	job := s.readJob()
	settings, err := ingress.ReadSettings(job)
	fixture.NoError(t, err)
	settings.Update.MinHealthyTime = time.Second
	job, err = ingress.ConfigureJob(job, settings)
	fixture.NoError(t, err)
	_, _, err = s.Nomad.Jobs().Register(&job.Job, nil)
	fixture.NoError(t, err)

	w.Write(s.formatService(db, newPort, `timeouts = { update = "3m" }`)).Apply()
	s.RequireReachable(newPort, db)
	s.requireServices(map[string]int{db: newPort})
	if n, _ := proxy.CountRequests(func(r testenv.Request) bool { return strings.HasSuffix(r.Path, "/evaluate") }); n == 0 {
		t.Error("got no forced evaluation, expected the failed deployment to block the rolling update")
	}
}

// drainBlockerJobspec keeps node-2 in the draining state, because a drain waits for batch jobs to finish.
const drainBlockerJobspec = `job "lingerer" {
  type = "batch"
  constraint {
    attribute = "${node.unique.name}"
    value     = "node-2"
  }
  group "sleep" {
    task "sleep" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["3600"]
      }
    }
  }
}`

func TestAccRollout_IneligibleDrainingAndReplacedNodes(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2})).register()
	healthyNode, faultyNode := s.Nodes()[0], s.Nodes()[1]
	db := s.AddBackend("db")
	w, proxy := s.newProxiedWorkspace("")

	var config string
	ports := map[string]int{}
	addService := func(name string) *fixture.Workspace {
		ports[name] = fixture.AllocatePort()
		config += s.formatService(name, ports[name], `destination = "db"`)
		return w.Write(config)
	}
	requireHealthyNodeServes := func(name string) {
		t.Helper()
		_, err := testenv.ReadGreeting(t.Context(), healthyNode.Address(ports[name]))
		fixture.NoError(t, err)
	}
	s.RunJob(drainBlockerJobspec)
	s.waitForAllocationOnNode(faultyNode, "lingerer")
	s.waitForAllocationOnNode(faultyNode, s.job)

	_, err := s.Nomad.Nodes().ToggleEligibility(faultyNode.ID, false, nil)
	fixture.NoError(t, err)
	s.requireDiagnostic(addService("ineligible").Apply().Warnings, "Node is ineligible", faultyNode.Name)
	requireHealthyNodeServes("ineligible")
	_, err = s.Nomad.Nodes().ToggleEligibility(faultyNode.ID, true, nil)
	fixture.NoError(t, err)
	s.WaitUntilReachable(ports["ineligible"], db)

	_, err = s.Nomad.Nodes().UpdateDrain(faultyNode.ID, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
	fixture.NoError(t, err)
	addService("draining").Apply()
	requireHealthyNodeServes("draining")
	if node, _, err := s.Nomad.Nodes().Info(faultyNode.ID, nil); err != nil || !node.Drain {
		t.Fatalf("the drain ended before the apply did: %v", err)
	}
	_, err = s.Nomad.Nodes().UpdateDrain(faultyNode.ID, nil, true, nil)
	fixture.NoError(t, err)
	s.WaitUntilReachable(ports["draining"], db)

	// Nomad still places allocations on a node that has just stopped. A new node joins while the apply waits for the
	// stopped one.
	faultyNode.Stop()
	var written atomic.Bool
	wait := s.interceptRequest(proxy, func(r *http.Request) bool {
		if isJobRegistration(r) {
			written.Store(true)
		}
		return written.Load() && strings.HasSuffix(r.URL.Path, "/allocations")
	})
	run := addService("replaced").Start("apply")
	wait.waitForRequest(run)
	_, err = s.AddNode(t.Context())
	fixture.NoError(t, err)
	wait.release()
	fixture.NoError(t, run.Wait().Err)
	s.RequireReachable(ports["replaced"], db)

	s.requireServices(ports)
	w.RequireEmptyPlan()
	w.Destroy()
	s.requireServices(nil)
}

// waitForAllocationOnNode waits until job has a running allocation on node.
func (s *testJob) waitForAllocationOnNode(node *testenv.Node, job string) {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		allocs, _, err := s.Nomad.Jobs().Allocations(job, false, nil)
		if slices.ContainsFunc(allocs, func(a *nomad.AllocationListStub) bool {
			return a.NodeID == node.ID && a.ClientStatus == nomad.AllocClientStatusRunning
		}) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("job %q does not run on %s", job, node.Name))
	})
}

// Only Nomad's dry run shows that a constraint excludes a node, and its node counts differ between Nomad versions.
func TestAccRollout_SkipsNodesExcludedByConstraint(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, threeNodes.Get(t)).register(func(settings *group.Settings) {
		settings.Constraints = []jobspec.Constraint{{Attribute: "${node.unique.name}", Operator: "=", Value: "node-1"}}
	})
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	s.NewWorkspace().Write(s.formatService(db, port, `timeouts = { create = "2m" }`)).Apply()
	for _, node := range s.Nodes() {
		if _, err := testenv.ReadGreeting(t.Context(), node.Address(port)); (err == nil) != (node.Name == "node-1") {
			t.Errorf("connecting to %s: got error %v, expected only node-1 to serve", node.Name, err)
		}
	}
}
