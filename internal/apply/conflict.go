package apply

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

// conflictTimeout is how long a change waits for a conflicting resource to be removed. Terraform does not order the
// removal of one resource before the creation of another.
const conflictTimeout = 10 * time.Second

// ErrDeadlock is returned when services form a cycle in which each requests a port or name that the next holds.
var ErrDeadlock = errors.New("deadlock: each service requests a port or name that another holds")

// writeWithConflictRetry calls writeNext, and retries a possibly transient conflict for up to conflictTimeout. A
// conflict with a reservation is retried until ctx ends, because the change that holds the reservation always
// terminates.
func (r *run) writeWithConflictRetry(ctx context.Context) error {
	deadlockCtx, cancelWait := context.WithCancelCause(ctx)
	defer cancelWait(nil)
	source := waiter{r.Job, r.Service}
	defer r.waitGraph.remove(source)

	var deadline time.Time
	var hostCount int
	for {
		err := r.writeNext(ctx)
		conflict, _ := errors.AsType[*claim.ConflictError](err)
		_, isExhausted := errors.AsType[*ingress.PortRangeError](err)
		if fullErr, ok := errors.AsType[*pool.LimitError](err); ok {
			isExhausted = fullErr.Limit == pool.SparePortLimit && fullErr.Max > 0
		}
		uncovered, isInUse := errors.AsType[*ingress.UncoveredHostsError](err)
		if isInUse && (hostCount == 0 || len(uncovered.Hosts) < hostCount) {
			// The same apply may be destroying the services in batches, so reset deadline whenever hostCount decreases.
			deadline = time.Time{}
			hostCount = len(uncovered.Hosts)
		}
		switch {
		case !isExhausted && !isInUse && (conflict == nil || conflict.HeldByAllocation):
			return err
		case deadline.IsZero() || conflict != nil && conflict.Reserved:
			deadline = time.Now().Add(conflictTimeout)
		case time.Now().After(deadline):
			// This attempt started after deadline, so its batch included every removal that was queued by then.
			return err
		}
		if conflict != nil && r.Service != "" && !conflict.Reserved {
			r.waitGraph.addEdge(source, waitEdge{conflict.Service, cancelWait})
		}

		waitCtx, cancel := context.WithDeadline(deadlockCtx, deadline)
		waitErr := r.job.AwaitChange(waitCtx, r.lastReadJob)
		isExpired := waitCtx.Err() != nil
		cancel()
		switch {
		case errors.Is(context.Cause(deadlockCtx), ErrDeadlock):
			return errors.Join(ErrDeadlock, err)
		case ctx.Err() != nil:
			return err
		case waitErr != nil && !isExpired:
			return waitErr
		}
	}
}

// A waitGraph is the wait-for graph of the services in this process. It detects deadlocks.
type waitGraph struct {
	mu    sync.Mutex
	edges map[waiter]waitEdge
}

type waiter struct {
	job     jobclient.Ref
	service string
}

type waitEdge struct {
	holder string
	cancel context.CancelCauseFunc
}

// addEdge records that source waits for edge.holder. If that creates a cycle, it cancels every wait in the cycle.
func (w *waitGraph) addEdge(source waiter, edge waitEdge) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.edges == nil {
		w.edges = map[waiter]waitEdge{}
	}
	w.edges[source] = edge

	var cycle []waitEdge
	for next, ok := edge, true; ok && len(cycle) < len(w.edges); next, ok = w.edges[waiter{source.job, next.holder}] {
		if cycle = append(cycle, next); next.holder == source.service {
			for _, member := range cycle {
				member.cancel(ErrDeadlock)
			}
			return
		}
	}
}

func (w *waitGraph) remove(source waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.edges, source)
}
