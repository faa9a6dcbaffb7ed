package rollout

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// A state classifies a rollout. The constants are in order of precedence: a rollout is in the highest state that applies.
type state int

const (
	stateReady             state = iota // Every condition holds.
	stateUnplaced                       // An eligible node has no allocation, possibly because of a constraint.
	stateAwaitingScheduler              // The scheduler must place or replace an allocation.
	stateInProgress                     // An allocation is starting, stopping or not yet healthy.
	stateRoutesRejected                 // An allocation rejects the pool's new routes. Terminal.
	stateFailed                         // An allocation of the new job version failed or is in a crash loop. Terminal.
)

func (s state) String() string {
	return [...]string{"ready", "unplaced", "awaiting scheduler", "in progress", "routes rejected", "failed"}[s]
}

// A reason is the code for why an allocation or a group is not ready.
type reason int

const (
	reasonNone              reason = iota
	reasonAllocationFailed         // The allocation's client status is "failed".
	reasonCrashLoop                // A task restarted maxRestarts times.
	reasonRoutesRejected           // The routes failed permanently, or for routeRejectionTimeout.
	reasonStarting                 // A task is not running yet.
	reasonStopping                 // A replaced allocation still holds its ports.
	reasonNotStopped               // An allocation of a removed group or a stopped job has not terminated.
	reasonChecksUnreliable         // The Consul query for the checks is pending or failing.
	reasonCheckFailing             // A check is not passing.
	reasonChecksIncomplete         // Only some checks of a Consul service are registered.
	reasonChecksLost               // Checks that were visible are no longer registered.
	reasonRoutesPending            // The pool's status does not confirm the new routes or certificates yet.
	reasonStatusUnreadable         // The pool's status file has not been read yet, or the read failed.
	reasonUptimeTooShort           // The allocation has not been running for the minimum uptime.
	reasonOutdated                 // The allocation runs an older job version.
	reasonTooFewAllocations        // The group has fewer allocations of the new job version than desired.
)

// state returns the state that r implies.
func (r reason) state() state {
	switch r {
	case reasonNone:
		return stateReady
	case reasonAllocationFailed, reasonCrashLoop:
		return stateFailed
	case reasonRoutesRejected:
		return stateRoutesRejected
	case reasonOutdated, reasonTooFewAllocations:
		return stateAwaitingScheduler
	default:
		return stateInProgress
	}
}

// A blocker is an allocation or a group that keeps a rollout from being ready. [blocker.format] converts it to text.
type blocker struct {
	reason     reason
	group      *api.TaskGroup        // nil for reasonNotStopped
	allocation *scheduler.Allocation // nil for reasonTooFewAllocations

	// The remaining fields are the parameters of individual reasons.
	readErr                    error                // reasonChecksUnreliable and reasonStatusUnreadable
	checkName                  string               // reasonCheckFailing
	serviceName                string               // reasonChecksIncomplete
	routes                     pool.ReadinessResult // reasonRoutesPending and reasonRoutesRejected
	minUptime                  time.Duration        // reasonUptimeTooShort
	currentCount, desiredCount int                  // reasonTooFewAllocations
}

// equal reports whether b and other have the same subject, reason and parameters. It ignores readErr and task events.
func (b blocker) equal(other blocker) bool {
	sameAllocation := b.allocation == other.allocation ||
		b.allocation != nil && other.allocation != nil && b.allocation.ID == other.allocation.ID
	b.allocation, other.allocation = nil, nil
	b.readErr, other.readErr = nil, nil
	return sameAllocation && b == other
}

// An exemption is a blocker that the rollout does not wait for, because the change did not cause it.
type exemption struct {
	blocker
	// serving is true if the allocation still served its previous routes in the baseline.
	serving bool
}

// progress is the result of one evaluation of a rollout.
type progress struct {
	blockers   []blocker
	exemptions []exemption
	// readyCount is the number of ready allocations.
	readyCount int
	// unplacedNodes are the eligible nodes with no allocation of a group. Only the scheduler can determine whether a
	// constraint excludes them.
	unplacedNodes []string
	// stoppedNodes are the unplacedNodes that have run this version of the group, which rules out a constraint.
	stoppedNodes []string
	// crashes are the tasks that restarted since the job write.
	crashes []Crash
	// failedChecks are the failing checks of running allocations, excluding the watchdog.
	failedChecks []string
	// unconfirmedIDs are the running allocations of pools whose status must be read again.
	unconfirmedIDs []string
	// checksMissing is true if Consul returns no checks for a running allocation whose group defines some.
	checksMissing bool
	// routesPropagating is true if a running allocation has not yet received or loaded the pool's routes.
	routesPropagating bool
}

// state returns the highest state that applies to p.
func (p *progress) state() state {
	highest := stateReady
	if len(p.unplacedNodes) > 0 {
		highest = stateUnplaced
	}
	for _, b := range p.blockers {
		highest = max(highest, b.reason.state())
	}
	return highest
}

// merge adds a result of [rollout.evaluateAllocation] to p.
func (p *progress) merge(other progress) {
	p.blockers = append(p.blockers, other.blockers...)
	p.readyCount += other.readyCount
	p.crashes = append(p.crashes, other.crashes...)
	p.failedChecks = append(p.failedChecks, other.failedChecks...)
	p.unconfirmedIDs = append(p.unconfirmedIDs, other.unconfirmedIDs...)
	p.checksMissing = p.checksMissing || other.checksMissing
	p.routesPropagating = p.routesPropagating || other.routesPropagating
}

// filterBlockers returns the blockers whose reason satisfies keep.
func (p *progress) filterBlockers(keep func(reason) bool) []blocker {
	return slices.DeleteFunc(slices.Clone(p.blockers), func(b blocker) bool { return !keep(b.reason) })
}

// listCauses returns the distinct causes for which pools' allocations do not meet their targets.
func (p *progress) listCauses() (causes []pool.Cause) {
	for _, b := range p.blockers {
		if b.routes.Cause != "" {
			causes = append(causes, b.routes.Cause)
		}
	}
	return sets.Sorted(causes)
}

func (p *progress) hasReason(r reason) bool {
	return slices.ContainsFunc(p.blockers, func(b blocker) bool { return b.reason == r })
}

// hasSameBlockers reports whether p and other have equal blockers and unplaced nodes.
func (p *progress) hasSameBlockers(other progress) bool {
	return slices.EqualFunc(p.blockers, other.blockers, blocker.equal) && slices.Equal(p.unplacedNodes, other.unplacedNodes)
}
