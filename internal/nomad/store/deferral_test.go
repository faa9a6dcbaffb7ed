package store

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// An allocationFixture holds the allocations of the group db. A node that is missing from nodes is treated as eligible.
type allocationFixture struct {
	allocations []*scheduler.Allocation
	nodes       []*api.NodeListStub
}

func (s *allocationFixture) addAllocation(node string, version uint64) *scheduler.Allocation {
	a := &scheduler.Allocation{
		ID: fmt.Sprint(node, version), NodeID: node, TaskGroup: "db", JobVersion: version,
		DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusRunning,
	}
	s.allocations = append(s.allocations, a)
	return a
}

func TestPreflight_DefersWriteThatRestartsUnchangedGroups(t *testing.T) {
	const restart = `{"Annotations": {"DesiredTGUpdates": {"db": {"DestructiveUpdate": 1}}}}`
	var (
		stable   = func(*allocationFixture) {}
		draining = func(s *allocationFixture) { s.addAllocation("one", 1).DesiredStatus = api.AllocDesiredStatusStop }
		rolling  = func(s *allocationFixture) { s.addAllocation("two", 1) }
		timedOut = deferral{waitedForRollout: true, firstDeferredAt: time.Now().Add(-2 * deferralTimeout)}
	)
	for _, c := range []struct {
		name, plan, changedGroup string
		setUp                    func(*allocationFixture)
		state                    deferral
		reason, restarted        string
	}{
		{name: "stable", setUp: stable},
		{name: "overlap after the timeout", setUp: draining, state: timedOut, reason: "still stopping"},
		{name: "a removed group drains", setUp: func(s *allocationFixture) { s.allocations[0].DesiredStatus = api.AllocDesiredStatusStop }},
		{name: "rolling update", setUp: rolling, reason: "still rolling"},
		{name: "between rolling update steps", setUp: rolling, state: deferral{waitedForRollout: true}, plan: restart},
		{name: "outdated allocation on an ineligible node", setUp: func(s *allocationFixture) {
			s.addAllocation("two", 1)
			s.nodes = []*api.NodeListStub{{ID: "two", Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingIneligible}}
		}},
		{name: "the changed group restarts", setUp: stable, plan: restart, changedGroup: "db"},
		{name: "unchanged group restarts", setUp: stable, plan: restart, reason: "no longer fit", restarted: "db"},
		{name: "unchanged group restarts after the timeout", setUp: stable, plan: restart, state: timedOut, restarted: "db"},
		{
			name: "new group blocked by another job's overlap", setUp: stable, changedGroup: "web", reason: "same port",
			plan: `{"FailedTGAllocs": {"web": {"DimensionExhausted": {"network: port collision": 1}}}}`,
		},
	} {
		s := &allocationFixture{}
		s.addAllocation("one", 2)
		c.setUp(s)
		plan := decodeJSON[scheduler.Plan](t, []byte(cmp.Or(c.plan, "{}")))
		p := preflight{current: &jobspec.Job{Job: api.Job{Version: new(uint64(2))}}, allocations: s.allocations, plan: plan}
		edits := []appliedEdit{{editRequest: &editRequest{deferral: c.state}}}
		err := cmp.Or(p.checkRolloutInProgress(s.nodes, edits), p.checkUnchangedGroups([]string{c.changedGroup}, edits))
		restarted := strings.Join(p.restartedGroups, " ")
		if (err == nil) != (c.reason == "") || !strings.Contains(fmt.Sprint(err), c.reason) || restarted != c.restarted {
			t.Errorf("%s: got error %v and restarted groups %q, expected %q and %q", c.name, err, restarted, c.reason, c.restarted)
		}
	}
}
