package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

const (
	// snapshotTTL is how long a job's snapshot is cached, so that the refreshes of all its services share it.
	snapshotTTL = time.Minute
	// propagationTimeout is how long a refresh waits for an in-place update, such as another service's, to reach every node.
	propagationTimeout = 8 * time.Second
)

// A cachedSnapshot is a snapshot for one job version. Within snapshotTTL it is updated only while a change propagates.
type cachedSnapshot struct {
	mu        sync.Mutex
	index     uint64
	startedAt time.Time
	snapshot  snapshot
	statuses  map[string]statusRead
	err       error
}

// getLastIndex returns the index of the last write to job or to one of its attachments.
func getLastIndex(job *jobspec.Job) uint64 {
	index := *job.JobModifyIndex
	for _, attachment := range job.Attachments {
		index = max(index, attachment.Stored.Index)
	}
	return index
}

// Status is the current result of a condition.
type Status struct {
	// Report is empty if every eligible node serves the group. Otherwise it has a line for each allocation that does not.
	Report string
	// UnplacedNodes lists the nodes that should run the group and have no running or pending allocation of it.
	UnplacedNodes []string
	// Causes are the reasons why a pool's allocations do not meet the condition's target.
	Causes []pool.Cause
}

// GetStatus evaluates c, and waits only for a change that is still propagating. The number of requests is independent of
// the number of groups that it is called for.
func (w *Watcher) GetStatus(ctx context.Context, handle *store.Job, job *jobspec.Job, c ingress.Condition) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, propagationTimeout+jobclient.BestEffortTimeout)
	defer cancel()
	p, startedAt, err := w.evaluateCached(ctx, handle, job, c)
	if err != nil {
		return Status{}, err
	}
	blockers := p.filterBlockers(func(r reason) bool { return r != reasonTooFewAllocations })
	status := Status{Report: joinReport(formatBlockers(blockers)), Causes: p.listCauses()}
	if len(p.unplacedNodes) == 0 {
		return status, nil
	}
	hasPlacements, err := handle.HasPendingPlacement(ctx, c.Group, startedAt)
	switch placementErr, isPlacementErr := errors.AsType[*scheduler.PlacementError](err); {
	case hasPlacements || isPlacementErr && placementErr.Exhausted:
		status.UnplacedNodes = p.unplacedNodes
	case err != nil && !isPlacementErr: // For example, a read-only token cannot query the scheduler.
		status.UnplacedNodes = p.stoppedNodes
		return status, err
	}
	return status, nil
}

// CountReadyNodes returns the number of eligible nodes on which c holds. It shares its snapshot with GetStatus.
func (w *Watcher) CountReadyNodes(ctx context.Context, handle *store.Job, job *jobspec.Job, c ingress.Condition) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, propagationTimeout+jobclient.BestEffortTimeout)
	defer cancel()
	p, _, err := w.evaluateCached(ctx, handle, job, c)
	if err == nil && p.checksMissing {
		return 0, ErrNoChecks
	}
	return p.readyCount, err
}

// evaluateCached evaluates c against the cached snapshot of job. It also returns when reading that snapshot started.
func (w *Watcher) evaluateCached(
	ctx context.Context, handle *store.Job, job *jobspec.Job, c ingress.Condition,
) (progress, time.Time, error) {
	cached := w.snapshots.Get(handle.Ref)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if time.Since(cached.startedAt) >= snapshotTTL || cached.index != getLastIndex(job) {
		cached.index = getLastIndex(job)
		cached.startedAt = time.Now()
		cached.statuses = map[string]statusRead{}
		cached.err = errNoResponse
	}
	p, isFinal := cached.evaluate(job, c)
	if isFinal {
		return p, cached.startedAt, cached.err
	}

	// All managed groups register their checks on one Consul service, so the job needs only one or two queries.
	var services []string
	for _, g := range job.TaskGroups {
		services = slices.AppendSeq(services, maps.Keys(countChecks(g)))
	}
	updates := make(chan struct{}, 1)
	getSnapshot, stop := w.watchJob(ctx, handle, services, updates)
	defer stop()
	poller := statusPoller{watcher: w, handle: handle, reads: cached.statuses, startedAt: time.Now()}
	for !isFinal && ctx.Err() == nil {
		delay, err := poller.poll(ctx, p.unconfirmedIDs)
		if err != nil {
			cached.err = err
			break
		}
		select {
		case <-updates:
		case <-time.After(delay):
		}
		cached.snapshot, cached.err = getSnapshot()
		p, isFinal = cached.evaluate(job, c)
	}
	return p, cached.startedAt, cached.err
}

// evaluate evaluates c against the snapshot. isFinal is false if the caller should wait for a newer snapshot.
func (s *cachedSnapshot) evaluate(job *jobspec.Job, c ingress.Condition) (p progress, isFinal bool) {
	timedOut := time.Since(s.startedAt) >= propagationTimeout
	if s.err != nil {
		return p, !errors.Is(s.err, errNoResponse) || timedOut
	}
	r := newRollout(job, []ingress.Condition{c})
	r.singleSnapshot, r.statuses = true, s.statuses
	p = r.evaluate(s.snapshot, s.startedAt)
	awaitingConsul := slices.Contains(slices.Collect(maps.Values(s.snapshot.checkErrors)), errNoResponse)
	hasUnreadStatus := slices.ContainsFunc(p.unconfirmedIDs, func(id string) bool { _, isRead := s.statuses[id]; return !isRead })
	return p, !awaitingConsul && !hasUnreadStatus && (timedOut || !p.routesPropagating && !p.hasReason(reasonOutdated))
}
