package rollout

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fake"
)

// newPoolRollout returns the rollout of generation 7 of the service "shop".
func (s *fixture) newPoolRollout() *rollout {
	s.job = jobspec.WithAttachment(s.job, "db", &jobspec.Attachment{})
	target := &pool.ReadinessTarget{Generation: 7, Service: "shop"}
	return newRollout(s.job, []ingress.Condition{{Group: "db", ChecksSuffice: true, Routes: target}})
}

func TestEvaluate_StatusConfirmsInPlaceUpdate(t *testing.T) {
	newRead := func(status protocol.Status) statusRead { return statusRead{status: &status} }
	loaded := newRead(protocol.Status{Generation: 7})
	invalid := newRead(protocol.Status{Generation: 6, RoutesError: &protocol.RoutesError{Code: protocol.RoutesInvalid}})
	rejected := newRead(protocol.Status{Generation: 7, RouterErrors: []protocol.RouterError{{Router: "shop"}}})
	for name, c := range map[string]struct {
		read                  statusRead
		checkStatus           string
		initial, afterTimeout state
	}{
		"loaded":              {loaded, passing, stateReady, stateReady},
		"no visible checks":   {loaded, "", stateReady, stateReady},
		"previous generation": {newRead(protocol.Status{Generation: 6}), passing, stateInProgress, stateRoutesRejected},
		"sidecar down":        {loaded, consulapi.HealthWarning, stateInProgress, stateInProgress},
		"plugin rejects":      {invalid, passing, stateInProgress, stateRoutesRejected},
		"Traefik rejects":     {rejected, passing, stateRoutesRejected, stateRoutesRejected},
		"no status file":      {statusRead{}, passing, stateInProgress, stateRoutesRejected},
		"read error":          {statusRead{err: errNoResponse}, passing, stateInProgress, stateInProgress},
	} {
		s := newFixture()
		s.alloc.CreateIndex = 11
		if s.check.Status = c.checkStatus; c.checkStatus != "" {
			s.checks[pool.AdminService] = consulapi.HealthChecks{s.check}
		}
		r := s.newPoolRollout()
		r.statuses[s.alloc.ID] = c.read
		start := time.Now()
		for i, expected := range []state{c.initial, c.afterTimeout} {
			p := r.evaluate(s.snapshot, start.Add(time.Duration(i)*routeRejectionTimeout))
			if got := p.state(); got != expected {
				t.Errorf("%s, evaluation %d: got %s, expected %s: %q", name, i, got, expected, formatBlockers(p.blockers))
			}
			if expectRead := c.read != loaded; slices.Contains(p.unconfirmedIDs, s.alloc.ID) != expectRead {
				t.Errorf("%s, evaluation %d: got unconfirmedIDs %q, expected another read: %t", name, i, p.unconfirmedIDs, expectRead)
			}
		}
	}
}

func TestEvaluate_SecondNodeOfPool(t *testing.T) {
	const eligible, ineligible = api.NodeSchedulingEligible, api.NodeSchedulingIneligible
	for name, c := range map[string]struct {
		eligibility string
		// generation is 0 if the node has no allocation.
		generation, jobVersion uint64
		isJobUnchanged         bool
		expected               state
		expectedExemptions     int
	}{
		"ineligible and pending":          {ineligible, 6, 2, true, stateInProgress, 0},
		"ineligible and loaded":           {ineligible, 7, 2, true, stateReady, 0},
		"ineligible during a job write":   {ineligible, 6, 1, false, stateReady, 0},
		"stale before the change":         {eligible, 5, 2, true, stateReady, 1},
		"unplaced after a variable write": {eligible, 0, 0, true, stateReady, 0},
		"unplaced after a job write":      {eligible, 0, 0, false, stateUnplaced, 0},
	} {
		s := newFixture()
		s.alloc.CreateIndex = 11
		s.addNode("two").SchedulingEligibility = c.eligibility
		r := s.newPoolRollout()
		r.isJobUnchanged = c.isJobUnchanged
		r.statuses[s.alloc.ID] = statusRead{status: &protocol.Status{Generation: 7}}
		if c.generation > 0 {
			second := s.addOutdatedAllocation("two")
			second.JobVersion = c.jobVersion
			r.statuses[second.ID] = statusRead{status: &protocol.Status{Generation: c.generation}}
		}
		if p := r.evaluate(s.snapshot, time.Now()); p.state() != c.expected || len(p.exemptions) != c.expectedExemptions {
			t.Errorf("%s: got %s with %d exemptions, expected %s with %d",
				name, p.state(), len(p.exemptions), c.expected, c.expectedExemptions)
		}
	}
}

func TestAwait_RetriesFailedStatusRead(t *testing.T) {
	s := newTestCluster(t)
	s.setNode("one", newHealthyNode(3))
	s.setNode("two", nodeState{statusFile: "no path to node"})
	if _, err := s.awaitRoutes(time.Second, WaitRequest{}); err == nil || !strings.Contains(err.Error(), "no path to node") {
		t.Errorf("got %v, expected a timeout with the read error", err)
	}
	result := make(chan error)
	go func() {
		_, err := s.awaitRoutes(time.Minute, WaitRequest{})
		result <- err
	}()
	time.Sleep(2 * evaluationInterval)
	s.setNode("two", newHealthyNode(3))
	if err := <-result; err != nil {
		t.Errorf("got %v after the node recovered, expected no error", err)
	}
}

func TestAwait_FailsWithoutReadFS(t *testing.T) {
	s := newTestCluster(t)
	s.setNode("two", nodeState{statusFile: "Permission denied"})
	_, err := s.awaitRoutes(time.Minute, WaitRequest{})
	if !jobclient.IsPermissionError(err) || !errors.Is(err, scheduler.ErrFilesForbidden) || !strings.Contains(err.Error(), "read-fs") {
		t.Errorf("got %v, expected a PermissionError that names read-fs", err)
	}
}

func TestCheckPools_RejectsOnlyOutdatedVariableAndMissingPermission(t *testing.T) {
	t.Parallel()
	outdated := newNodeWithStatus(protocol.Status{Generation: 9, RoutesError: &protocol.RoutesError{Code: protocol.RoutesOutdated}})
	for name, c := range map[string]struct {
		node     nodeState
		expected string
	}{
		"healthy":           {newHealthyNode(2), ""},
		"other error":       {newDiskFullNode(2), ""},
		"unreachable":       {nodeState{statusFile: "no path to node"}, ""},
		"outdated variable": {outdated, "pool/variable is older"},
		"no read-fs":        {nodeState{statusFile: "Permission denied"}, "read-fs"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestCluster(t)
			jobspec.SetAttachmentLocation(s.job.TaskGroups[0], jobspec.AttachmentLocation{Path: "pool/variable"})
			s.setNode("one", c.node)
			err := s.watcher.CheckPools(t.Context(), s.handle, s.job, []ingress.Condition{thirdGeneration})
			if (err == nil) != (c.expected == "") || err != nil && !strings.Contains(err.Error(), c.expected) {
				t.Errorf("got %v, expected %q", err, c.expected)
			}
		})
	}
}

func TestReadSavedTexts_FailsOnlyWithoutAnyCopy(t *testing.T) {
	s := newTestCluster(t)
	const missing, unreachable = "no such file or directory", "no path to node"
	for _, c := range []struct {
		files    [2]string
		expected []string
		isError  bool
	}{
		{files: [2]string{`{"text":"a"}`, `{"text":"b"}`}, expected: []string{"a", "b"}},
		{files: [2]string{`{"text":"a"}`, `{"text":"a"}`}, expected: []string{"a"}},
		{files: [2]string{unreachable, `{"text":"b"}`}, expected: []string{"b"}},
		{files: [2]string{missing, missing}},
		{files: [2]string{unreachable, missing}, isError: true},
	} {
		s.UpdateState(func(state *fake.State) {
			path := formatTaskPath(protocol.SavedVariableFile)
			state.Files["on-one/"+path], state.Files["on-two/"+path] = c.files[0], c.files[1]
		})
		if got, err := ReadSavedTexts(t.Context(), s.handle, "db"); !slices.Equal(got, c.expected) || (err != nil) != c.isError {
			t.Errorf("files %q: got %q and error %v, expected %q and an error: %t", c.files, got, err, c.expected, c.isError)
		}
	}
}
