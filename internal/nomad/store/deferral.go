package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// On each write, Nomad verifies that every allocation of the job still fits its node, and restarts those that do not.
// During an allocation overlap, when a stopping allocation and its replacement hold the same static port, no allocation
// on that node fits. A write is therefore deferred until the overlap ends.
const (
	// rolloutWaitTimeout limits the wait for a rolling update's next overlap, whose end is the safest time to write.
	rolloutWaitTimeout = 10 * time.Second
	// deferralTimeout exceeds an overlap of another job, which Nomad's default max_kill_timeout limits to 30 seconds.
	deferralTimeout = 45 * time.Second
	// deferralRetryInterval is the interval between dry runs during another job's overlap. Polling is required because
	// the token may lack permission to watch that job.
	deferralRetryInterval = 2 * time.Second
)

// WriteDeferredError reports that a write was deferred because it would restart groups that it does not modify.
type WriteDeferredError struct {
	Reason string // a lowercase clause that can be embedded in a sentence

	hasOverlap bool
	// outdatedVersions maps the ID of each allocation that the scheduler may replace at any time to its job version.
	outdatedVersions map[string]uint64
}

func (e *WriteDeferredError) Error() string { return e.Reason }

// deferral records how a request has been deferred so far.
type deferral struct {
	// waitedForRollout is true once the request has waited for an interval between the steps of a rolling update.
	waitedForRollout bool
	// firstDeferredAt is when a dry run first deferred the request.
	firstDeferredAt time.Time
}

func (s deferral) hasTimedOut() bool {
	return !s.firstDeferredAt.IsZero() && time.Since(s.firstDeferredAt) > deferralTimeout
}

// findOverlappingAllocation returns a stopping allocation whose replacement is active on the same node, or nil.
func findOverlappingAllocation(allocations []*scheduler.Allocation) *scheduler.Allocation {
	type nodeGroup struct{ node, group string }
	hasReplacement := map[nodeGroup]bool{}
	for _, a := range allocations {
		if a.IsActive() {
			hasReplacement[nodeGroup{a.NodeID, a.TaskGroup}] = true
		}
	}
	for _, a := range allocations {
		if !a.IsTerminal() && a.IsStopping() && hasReplacement[nodeGroup{a.NodeID, a.TaskGroup}] {
			return a
		}
	}
	return nil
}

// checkRolloutInProgress defers a write while the job's allocations overlap or are being updated. A node that is
// missing from nodes is treated as eligible.
func (p *preflight) checkRolloutInProgress(nodes []*api.NodeListStub, edits []appliedEdit) error {
	if a := findOverlappingAllocation(p.allocations); a != nil {
		return &WriteDeferredError{hasOverlap: true, Reason: fmt.Sprintf("allocation %.8s of group %q on node %s is still stopping",
			a.ID, a.TaskGroup, a.NodeName)}
	}
	outdatedVersions := map[string]uint64{}
	for _, a := range p.allocations {
		isIneligibleHost := func(n *api.NodeListStub) bool { return n.ID == a.NodeID && !scheduler.IsEligible(n) }
		if p.isOutdated(a) && !slices.ContainsFunc(nodes, isIneligibleHost) {
			outdatedVersions[a.ID] = a.JobVersion
		}
	}
	if len(outdatedVersions) > 0 && !slices.ContainsFunc(edits, func(edit appliedEdit) bool { return edit.waitedForRollout }) {
		return &WriteDeferredError{outdatedVersions: outdatedVersions, Reason: "an earlier change is still rolling out"}
	}
	return nil
}

func (p *preflight) isOutdated(a *scheduler.Allocation) bool {
	return !a.IsStopping() && a.JobVersion < jobspec.Deref(jobspec.Deref(p.current).Version)
}

// checkUnchangedGroups defers a write for causes that only the dry run reveals, such as another job's overlap. A
// persistent cause, such as an unhealthy driver on a node, must not block every write, so after deferralTimeout it only
// records the groups that will restart.
func (p *preflight) checkUnchangedGroups(changedGroups []string, edits []appliedEdit) error {
	outdatedCounts := map[string]scheduler.SignedCount{}
	for _, a := range p.allocations {
		if p.isOutdated(a) {
			outdatedCounts[a.TaskGroup]++
		}
	}
	for group, u := range p.plan.Annotations.DesiredTGUpdates {
		if jobspec.Deref(u).DestructiveUpdate > outdatedCounts[group] && !slices.Contains(changedGroups, group) {
			p.restartedGroups = append(p.restartedGroups, group)
		}
	}
	slices.Sort(p.restartedGroups)

	switch {
	case slices.ContainsFunc(edits, func(edit appliedEdit) bool { return edit.hasTimedOut() }):
		return nil
	case p.restartedGroups != nil:
		groups := strings.Join(p.restartedGroups, ", ")
		return &WriteDeferredError{Reason: "Nomad reports that these groups no longer fit a node: " + groups}
	case slices.ContainsFunc(changedGroups, p.plan.IsBlockedByOverlap):
		return &WriteDeferredError{Reason: "two allocations on some node have the same port"}
	}
	return nil
}

// waitAfterDeferral blocks until a write that cause deferred should be retried, or ctx is done.
func (j *Job) waitAfterDeferral(ctx context.Context, state *deferral, cause *WriteDeferredError) {
	if !cause.hasOverlap && cause.outdatedVersions == nil {
		if state.firstDeferredAt.IsZero() {
			state.firstDeferredAt = time.Now()
		}
		client.Sleep(ctx, deferralRetryInterval)
		return
	}

	state.waitedForRollout = true
	updates := make(chan struct{}, 1)
	defer j.Allocations.Subscribe(ctx, updates)()
	isStillOutdated := func(a *scheduler.Allocation) bool {
		version, listed := cause.outdatedVersions[a.ID]
		return listed && a.JobVersion == version && !a.IsTerminal()
	}
	sawOverlap := cause.hasOverlap
	timeout := time.After(rolloutWaitTimeout)
	for {
		latest := j.Allocations.Latest()
		switch {
		case findOverlappingAllocation(latest.Value) != nil:
			sawOverlap = true
		case latest.Loaded && (sawOverlap || !slices.ContainsFunc(latest.Value, isStillOutdated)):
			return
		}
		select {
		case <-updates:
		case <-timeout:
			return // If the overlap persists, the next attempt detects it.
		case <-ctx.Done():
			return
		}
	}
}
