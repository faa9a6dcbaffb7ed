package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fake"
)

const passing, critical = consulapi.HealthPassing, consulapi.HealthCritical

// A testCluster has a pool on the nodes "one" and "two", which serve generation 2 while its variable has generation 3.
type testCluster struct {
	*testing.T
	*fake.Server
	watcher *Watcher
	handle  *store.Job
	job     *jobspec.Job
}

var thirdGeneration = ingress.Condition{Group: "db", ChecksSuffice: true, Routes: &pool.ReadinessTarget{Generation: 3}}

func newTestCluster(t *testing.T) testCluster {
	t.Parallel()
	fixture := newFixture()
	var state fake.State
	fixture.job.TaskGroups[0].Services[0].Name = pool.AdminService
	for _, node := range []string{"one", "two"} {
		a := api.AllocationListStub(*fixture.alloc)
		a.ID, a.NodeID, a.NodeName, a.CreateIndex = "on-"+node, node, node, 11
		state.Allocations = append(state.Allocations, &a)
		state.Nodes = append(state.Nodes, fixture.addNode(node))
	}
	s := testCluster{T: t, Server: fake.Start(t, state), job: fixture.job}
	connection := client.Connection{Address: s.URL}
	s.watcher = New(client.NewConsul(client.ConsulConfig{Connection: connection}))
	jobStore := store.New(client.NewNomad(client.NomadConfig{Connection: connection}))
	var err error
	if s.handle, err = jobStore.Job(jobclient.Ref{Name: "ingress"}); err != nil {
		t.Fatal(err)
	}
	s.setNode("one", newHealthyNode(2))
	s.setNode("two", newHealthyNode(2))
	return s
}

// A nodeState is what one node reports.
type nodeState struct {
	// checks maps a check's name to its status.
	checks map[string]string
	// statusFile is Nomad's response to a read of the status file.
	statusFile string
}

func newHealthyNode(generation uint64) nodeState {
	return nodeState{map[string]string{"Traefik ping": passing}, string(jobspec.Encode(protocol.Status{Generation: generation}))}
}

// newHungNode returns a node whose Traefik hung while it served generation 1.
func newHungNode() nodeState {
	node := newHealthyNode(1)
	node.checks["Traefik ping"] = critical
	return node
}

// newDiskFullNode returns a node that serves generation, and cannot load a later one.
func newDiskFullNode(generation uint64) nodeState {
	return newNodeWithStatus(protocol.Status{
		Generation: generation, RoutesError: &protocol.RoutesError{Code: protocol.RoutesUnwritable, Message: "No space left on device"},
	})
}

func newNodeWithStatus(status protocol.Status) nodeState {
	node := newHealthyNode(0)
	node.statusFile = string(jobspec.Encode(status))
	return node
}

// setNode replaces the checks and the status file of node.
func (s testCluster) setNode(node string, reported nodeState) {
	s.UpdateState(func(state *fake.State) {
		state.Files["on-"+node+"/"+formatTaskPath(protocol.StatusFile)] = reported.statusFile
		state.Checks = slices.DeleteFunc(state.Checks, func(c *consulapi.HealthCheck) bool { return c.Node == node })
		for name, status := range reported.checks {
			check := &consulapi.HealthCheck{Node: node, CheckID: name, Name: name, Status: status}
			if check.CheckID != "serfHealth" {
				check.ServiceID = "_nomad-task-on-" + node
			}
			state.Checks = append(state.Checks, check)
		}
	})
}

func (s testCluster) readBaseline() Baseline {
	s.Helper()
	before, err := s.watcher.ReadBaseline(s.Context())
	if err != nil {
		s.Fatal(err)
	}
	return before
}

func (s testCluster) awaitRoutes(timeout time.Duration, w WaitRequest) (Result, error) {
	ctx, cancel := context.WithTimeout(s.Context(), timeout)
	defer cancel()
	w.Job, w.Conditions = s.job, []ingress.Condition{thirdGeneration}
	return s.watcher.Await(ctx, s.handle, w)
}

// waitForBlockedQueries waits until the number of open blocking queries equals expected.
func (s testCluster) waitForBlockedQueries(expected int) {
	s.Helper()
	for startedAt := time.Now(); s.State().BlockedQueries != expected; time.Sleep(5 * time.Millisecond) {
		if time.Since(startedAt) > 20*time.Second {
			s.Fatalf("got %d open queries, expected %d", s.State().BlockedQueries, expected)
		}
	}
}

func TestAwait_ConcurrentWaitsShareQueries(t *testing.T) {
	s := newTestCluster(t)
	const waitCount = 40
	results := make(chan error, waitCount)
	for range waitCount {
		go func() {
			_, err := s.awaitRoutes(time.Minute, WaitRequest{Baseline: s.readBaseline()})
			results <- err
		}()
	}
	s.waitForBlockedQueries(3)
	s.setNode("one", newHealthyNode(3))
	if time.Sleep(3 * evaluationInterval); len(results) > 0 {
		t.Fatalf("got result %v, expected Await to block until the second node has the routes", <-results)
	}
	s.setNode("two", newHealthyNode(4))
	for range waitCount {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
	s.waitForBlockedQueries(0)
}

func TestAwait_ExemptsOnlyPreviouslyUnhealthyNodes(t *testing.T) {
	t.Parallel()
	healthy, updated, hung, agentDown := newHealthyNode(2), newHealthyNode(3), newHungNode(), newHealthyNode(2)
	agentDown.checks["serfHealth"] = critical
	hungAfter, unreachable := newHealthyNode(2), newHealthyNode(2)
	hungAfter.checks, unreachable.statusFile = hung.checks, "no path to node"
	rejecting := newNodeWithStatus(protocol.Status{
		Generation: 3, RouterErrors: []protocol.RouterError{{Router: "ingress_ping", Message: "invalid rule"}},
	})
	type nodes = [2]nodeState
	for name, c := range map[string]struct {
		before, after nodes
		expected      string
	}{
		"hung before":        {nodes{healthy, hung}, nodes{updated, hung}, "two is down"},
		"agent down before":  {nodes{healthy, agentDown}, nodes{updated, agentDown}, "two is down"},
		"disk full before":   {nodes{healthy, newDiskFullNode(1)}, nodes{updated, newDiskFullNode(1)}, "two is serving"},
		"recovered":          {nodes{healthy, hung}, nodes{updated, updated}, "ready"},
		"hung after":         {nodes{healthy, healthy}, nodes{updated, hungAfter}, "timeout"},
		"all hung before":    {nodes{hung, hung}, nodes{hung, hung}, "timeout"},
		"all stale before":   {nodes{newDiskFullNode(1), newDiskFullNode(1)}, nodes{newDiskFullNode(1), newDiskFullNode(1)}, "timeout"},
		"other node rejects": {nodes{healthy, hung}, nodes{rejecting, hung}, "rejected"},
		"disk full after":    {nodes{healthy, healthy}, nodes{updated, newDiskFullNode(2)}, "timeout"},
		"status unreadable":  {nodes{healthy, healthy}, nodes{updated, unreachable}, "timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestCluster(t)
			s.setNode("one", c.before[0])
			s.setNode("two", c.before[1])
			before := s.readBaseline()
			s.setNode("one", c.after[0])
			s.setNode("two", c.after[1])
			result, err := s.awaitRoutes(2*time.Second, WaitRequest{Baseline: before})
			got := "ready"
			switch {
			case errors.Is(err, context.DeadlineExceeded):
				got = "timeout"
			case errors.Is(err, ErrRoutesRejected) && strings.Contains(err.Error(), "invalid rule"):
				got = "rejected"
			case err != nil:
				got = err.Error()
			case len(result.Unhealthy) == 1 && result.Unhealthy[0].Serving:
				got = result.Unhealthy[0].Node + " is serving"
			case len(result.Unhealthy) == 1:
				got = result.Unhealthy[0].Node + " is down"
			}
			if got != c.expected {
				t.Errorf("got %q, expected %q: %+v, %v", got, c.expected, result, err)
			}
		})
	}
}

func TestAwait_RollbackSkipsGroupThatWasDown(t *testing.T) {
	s := newTestCluster(t)
	servingBaseline := s.readBaseline()
	rollback := WaitRequest{Baseline: servingBaseline, IsRollback: true}
	if _, err := s.awaitRoutes(time.Second, rollback); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("rollback of a pool that was serving: got %v, expected a timeout", err)
	}
	s.setNode("one", newHungNode())
	s.setNode("two", newHungNode())
	if _, err := s.awaitRoutes(time.Minute, WaitRequest{Baseline: s.readBaseline(), IsRollback: true}); err != nil {
		t.Errorf("rollback of a pool that was down: got %v, expected no error", err)
	}
}

func TestGetStatus_WaitsForPropagationAndReportsFailure(t *testing.T) {
	s := newTestCluster(t)
	refreshConcurrently := func() (reports []string) {
		reports = make([]string, 10)
		var refreshes sync.WaitGroup
		for i := range reports {
			refreshes.Go(func() {
				status, err := s.watcher.GetStatus(t.Context(), s.handle, s.job, thirdGeneration)
				if reports[i] = status.Report; err != nil {
					t.Error(err)
				}
			})
		}
		refreshes.Wait()
		return slices.Compact(reports)
	}

	reports := make(chan []string)
	go func() { reports <- refreshConcurrently() }()
	s.waitForBlockedQueries(3)
	s.setNode("one", newHealthyNode(3))
	s.setNode("two", newHealthyNode(3))
	if got := <-reports; !slices.Equal(got, []string{""}) {
		t.Errorf("propagating change: got reports %q, expected an empty report", got)
	}

	s.waitForBlockedQueries(0)
	*s.job.JobModifyIndex++
	s.setNode("two", newDiskFullNode(2))
	if got := refreshConcurrently(); len(got) != 1 || !strings.Contains(got[0], "node two") || !strings.Contains(got[0], "No space left") {
		t.Errorf("full disk: got reports %q, expected one that names the node and the cause", got)
	}
}
