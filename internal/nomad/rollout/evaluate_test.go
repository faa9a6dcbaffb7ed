package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// A fixture is a system job with one group, whose written version runs on one node.
type fixture struct {
	snapshot
	job       *jobspec.Job
	node      *api.NodeListStub
	alloc     *scheduler.Allocation
	check     *consulapi.HealthCheck
	unmanaged bool
}

func newFixture() *fixture {
	s := &fixture{
		job: &jobspec.Job{Job: api.Job{
			Type: new(api.JobTypeSystem), Datacenters: []string{"*"},
			Version: new(uint64(2)), CreateIndex: new(uint64(10)), JobModifyIndex: new(uint64(20)),
			TaskGroups: []*api.TaskGroup{{
				Name: new("db"), Count: new(1), Tasks: []*api.Task{{Name: "traefik"}},
				Services: []*api.Service{{Name: "ping", Checks: []api.ServiceCheck{{}}}},
				Update:   &api.UpdateStrategy{MinHealthyTime: new(5 * time.Second)},
			}},
		}},
		alloc: &scheduler.Allocation{
			ID: "current", NodeID: "one", TaskGroup: "db", JobVersion: 2, CreateIndex: 21,
			DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusRunning,
			TaskStates: map[string]*api.TaskState{"traefik": {State: "running"}, "sidecar": {State: "running"}},
		},
		check: &consulapi.HealthCheck{Name: "ping", ServiceID: "_nomad-task-current-ping", Status: consulapi.HealthPassing},
	}
	s.snapshot = snapshot{
		allocations: []*scheduler.Allocation{s.alloc},
		nodes:       map[string]*api.NodeListStub{},
		checks:      map[string]consulapi.HealthChecks{"ping": {s.check}},
	}
	s.node = s.addNode("one")
	return s
}

func (s *fixture) newRollout() *rollout {
	return newRollout(s.job, []ingress.Condition{{Group: "db", ChecksSuffice: !s.unmanaged}})
}

func (s *fixture) addNode(id string) *api.NodeListStub {
	s.nodes[id] = &api.NodeListStub{
		ID: id, Datacenter: "dc1", NodePool: api.NodePoolDefault,
		Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible,
	}
	return s.nodes[id]
}

// addOutdatedAllocation adds an allocation of the previous job version on node.
func (s *fixture) addOutdatedAllocation(node string) *scheduler.Allocation {
	outdated := *s.alloc
	outdated.ID, outdated.NodeID, outdated.JobVersion, outdated.CreateIndex = "older", node, 1, 11
	s.allocations = append(s.allocations, &outdated)
	return &outdated
}

// evaluateState returns the state of r at time now.
func (s *fixture) evaluateState(r *rollout, now time.Time) state {
	p := r.evaluate(s.snapshot, now)
	return p.state()
}

func TestEvaluate_StateAndReason(t *testing.T) {
	const failed, stop = api.AllocClientStatusFailed, api.AllocDesiredStatusStop
	removeGroup := func(s *fixture) { s.job.TaskGroups = nil }
	for _, c := range []struct {
		name           string
		expectedState  state
		expectedReason reason
		mutate         func(*fixture)
	}{
		{"every node serves", stateReady, reasonNone, func(*fixture) {}},
		{"later job version", stateReady, reasonNone, func(s *fixture) { s.alloc.JobVersion = 3 }},
		{"no allocations", stateAwaitingScheduler, reasonTooFewAllocations, func(s *fixture) { s.allocations = nil }},
		{"no nodes", stateAwaitingScheduler, reasonTooFewAllocations, func(s *fixture) { s.allocations, s.nodes = nil, nil }},
		{"allocation of a purged job with the same name", stateAwaitingScheduler, reasonOutdated, func(s *fixture) {
			s.alloc.JobVersion, s.alloc.CreateIndex = 7, 5
		}},
		{"pending sidecar", stateInProgress, reasonStarting, func(s *fixture) { s.alloc.TaskStates["sidecar"].State = "pending" }},
		{"task without a state", stateInProgress, reasonStarting, func(s *fixture) { delete(s.alloc.TaskStates, "traefik") }},
		{"failing check", stateInProgress, reasonCheckFailing, func(s *fixture) { s.check.Status = consulapi.HealthCritical }},
		{"stale Consul response", stateInProgress, reasonChecksUnreliable, func(s *fixture) {
			s.checkErrors = map[string]error{"ping": errNoResponse}
		}},
		{"only another allocation's check passes", stateInProgress, reasonUptimeTooShort, func(s *fixture) {
			s.check.ServiceID = "_nomad-task-older-ping"
		}},
		{"second check not registered", stateInProgress, reasonChecksIncomplete, func(s *fixture) {
			s.job.TaskGroups[0].Services[0].Checks = make([]api.ServiceCheck, 2)
		}},
		{"crash loop", stateFailed, reasonCrashLoop, func(s *fixture) { s.alloc.TaskStates["sidecar"].Restarts = maxRestarts }},
		{"failed allocation", stateFailed, reasonAllocationFailed, func(s *fixture) { s.alloc.ClientStatus = failed }},
		{"failed outdated allocation", stateReady, reasonNone, func(s *fixture) { s.addOutdatedAllocation("one").ClientStatus = failed }},
		{"outdated allocation holds the port", stateInProgress, reasonStopping, func(s *fixture) {
			s.addOutdatedAllocation("one").DesiredStatus = stop
		}},
		{"completed prestart task", stateReady, reasonNone, func(s *fixture) {
			g := s.job.TaskGroups[0]
			g.Tasks = append(g.Tasks, &api.Task{Name: "init", Lifecycle: &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}})
			s.alloc.TaskStates["init"] = &api.TaskState{State: "dead"}
		}},
		{"second node outdated", stateAwaitingScheduler, reasonOutdated, func(s *fixture) { s.addOutdatedAllocation(s.addNode("two").ID) }},
		{"second node without an allocation", stateUnplaced, reasonNone, func(s *fixture) { s.addNode("two") }},
		{"second node down", stateReady, reasonNone, func(s *fixture) {
			s.addNode("two").Status = api.NodeStatusDown
			s.addOutdatedAllocation("two")
		}},
		{"second node draining", stateReady, reasonNone, func(s *fixture) {
			s.addNode("two").Drain = true
			s.addOutdatedAllocation("two")
		}},
		{"second node in another node pool", stateReady, reasonNone, func(s *fixture) { s.addNode("two").NodePool = "gpu" }},
		{"second node in another datacenter", stateReady, reasonNone, func(s *fixture) {
			s.job.Datacenters = []string{"dc*"}
			s.addNode("two").Datacenter = "edge"
		}},
		{"service job with an empty node", stateReady, reasonNone, func(s *fixture) {
			s.job.Type = new(api.JobTypeService)
			s.addNode("two")
		}},
		{"service job below its count", stateAwaitingScheduler, reasonTooFewAllocations, func(s *fixture) {
			s.job.Type = new(api.JobTypeService)
			s.job.TaskGroups[0].Count = new(2)
		}},
		{"removed group still running", stateInProgress, reasonNotStopped, removeGroup},
		{"removed group terminated", stateReady, reasonNone, func(s *fixture) {
			removeGroup(s)
			s.alloc.ClientStatus = api.AllocClientStatusComplete
		}},
		{"removed group's node down", stateReady, reasonNone, func(s *fixture) { removeGroup(s); s.node.Status = api.NodeStatusDown }},
		{"removed group recreated", stateReady, reasonNone, func(s *fixture) { removeGroup(s); s.alloc.JobVersion = 3 }},
		{"purged job still running", stateInProgress, reasonNotStopped, func(s *fixture) { s.job = nil }},
	} {
		s := newFixture()
		c.mutate(s)
		p := s.newRollout().evaluate(s.snapshot, time.Now())
		gotReason := reasonNone
		if len(p.blockers) > 0 {
			gotReason = p.blockers[0].reason
		}
		if report := formatBlockers(p.blockers); p.state() != c.expectedState || gotReason != c.expectedReason {
			t.Errorf("%s: got %s with reason %d, expected %s with reason %d: %q",
				c.name, p.state(), gotReason, c.expectedState, c.expectedReason, report)
		}
	}
}

func TestEvaluate_DeregisteredChecks(t *testing.T) {
	s := newFixture()
	r := s.newRollout()
	start := time.Now()
	r.evaluate(s.snapshot, start)
	s.checks = nil
	if p := r.evaluate(s.snapshot, start.Add(time.Hour)); !p.hasReason(reasonChecksLost) {
		t.Errorf("got blockers %q, expected reasonChecksLost", formatBlockers(p.blockers))
	}
}

func TestProgress_HasSameBlockers(t *testing.T) {
	s := newFixture()
	s.check.Status = consulapi.HealthCritical
	r := s.newRollout()
	previous := r.evaluate(s.snapshot, time.Now())

	s.allocations = []*scheduler.Allocation{new(*s.alloc)} // Each Nomad response is decoded into new values.
	if p := r.evaluate(s.snapshot, time.Now()); !p.hasSameBlockers(previous) {
		t.Error("identical response: got different blockers, expected the same")
	}
	s.check.Name = "other"
	if p := r.evaluate(s.snapshot, time.Now()); p.hasSameBlockers(previous) {
		t.Error("different failing check: got the same blockers, expected different ones")
	}
}

func TestFormatBlockers_OrdersByState(t *testing.T) {
	s := newFixture()
	g := s.job.TaskGroups[0]
	s.alloc.NodeName = "one"
	s.alloc.TaskStates["traefik"].Events = []*api.TaskEvent{{Type: "Terminated", DisplayMessage: "Exit Code: 1"}}
	got := formatBlockers([]blocker{
		{reason: reasonTooFewAllocations, group: g, currentCount: 1, desiredCount: 2},
		{reason: reasonNotStopped, allocation: s.alloc},
		{reason: reasonCrashLoop, group: g, allocation: s.alloc},
	})
	expected := []string{
		`Allocation current of group "db" on node one keeps restarting.` + "\n  traefik: Terminated: Exit Code: 1",
		`Allocation current of group "db" on node one has not stopped.`,
		`Group "db" has 1 allocations of the new version, and needs 2.`,
	}
	if !slices.Equal(got, expected) {
		t.Errorf("got %q, expected %q", got, expected)
	}
}

func TestEvaluate_FallsBackToUptime(t *testing.T) {
	for name, mutate := range map[string]func(*fixture){
		"without Consul":           func(s *fixture) { s.checks = nil },
		"unmanaged group":          func(s *fixture) { s.unmanaged = true },
		"between two crashes":      func(s *fixture) { s.alloc.TaskStates["sidecar"].Restarts = 1 },
		"after an in-place update": func(s *fixture) { s.alloc.CreateIndex, s.alloc.TaskStates["traefik"].Restarts = 11, 50 },
	} {
		s := newFixture()
		mutate(s)
		r := s.newRollout()
		start := time.Now()
		for _, step := range []struct {
			elapsedSeconds int
			restarts       uint64
			expected       state
		}{{0, 0, stateInProgress}, {4, 1, stateInProgress}, {8, 0, stateInProgress}, {9, 0, stateReady}} {
			s.alloc.TaskStates["traefik"].Restarts += step.restarts
			if got := s.evaluateState(r, start.Add(time.Duration(step.elapsedSeconds)*time.Second)); got != step.expected {
				t.Errorf("%s, at second %d: got %s, expected %s", name, step.elapsedSeconds, got, step.expected)
			}
		}
	}
}

func TestEvaluate_MinStartupTimeOverridesShortMinHealthyTime(t *testing.T) {
	for _, c := range []struct {
		name    string
		readyAt time.Duration
		mutate  func(*fixture)
	}{
		{"unmanaged group", minStartupTime, func(s *fixture) { s.unmanaged = true }},
		{"without Consul", minStartupTime, func(s *fixture) { s.checks = nil }},
		{"after a crash", minStartupTime, func(s *fixture) { s.checks, s.alloc.TaskStates["traefik"].Restarts = nil, 1 }},
		{"after an in-place update", time.Second, func(s *fixture) { s.alloc.CreateIndex = 11 }},
	} {
		s := newFixture()
		s.job.TaskGroups[0].Update.MinHealthyTime = new(time.Second)
		c.mutate(s)
		r := s.newRollout()
		start := time.Now()
		for _, elapsed := range []time.Duration{0, c.readyAt - time.Millisecond, c.readyAt} {
			if got := s.evaluateState(r, start.Add(elapsed)); (got == stateReady) != (elapsed == c.readyAt) {
				t.Errorf("%s, after %s: got %s, expected ready after %s", c.name, elapsed, got, c.readyAt)
			}
		}
	}
}

func TestEvaluate_CountsRestartsPerTask(t *testing.T) {
	s := newFixture()
	s.alloc.CreateIndex, s.alloc.TaskStates["traefik"].Restarts = 11, 50
	r := s.newRollout()
	start := time.Now()
	for restarts, expected := range []state{stateInProgress, stateInProgress, stateInProgress, stateFailed} {
		s.alloc.TaskStates["sidecar"].Restarts = uint64(restarts)
		if got := s.evaluateState(r, start.Add(time.Duration(restarts)*time.Minute)); got != expected {
			t.Errorf("after %d restarts: got %s, expected %s", restarts, got, expected)
		}
	}
}

func TestReport_TruncatesEntriesAndEvents(t *testing.T) {
	a := newFixture().alloc
	for message := range strings.FieldsSeq("first 2 3 4 5 6 last") {
		a.TaskStates["traefik"].Events = append(a.TaskStates["traefik"].Events,
			&api.TaskEvent{Type: "Terminated", DisplayMessage: message})
	}
	got := formatEvents(&api.TaskGroup{}, a)
	if strings.Contains(got, "first") || !strings.HasSuffix(got, "\n  traefik: Terminated: last") {
		t.Errorf("got events %q, expected only the most recent ones", got)
	}
	if got, expected := joinReport(strings.Fields("a b c d e")), "a\nb\nc\nAnd 2 more."; got != expected {
		t.Errorf("got %q, expected %q", got, expected)
	}
}
