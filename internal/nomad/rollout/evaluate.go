package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

const (
	// maxRestarts is the number of restarts of one task at which the change fails.
	maxRestarts = 3
	// defaultMinHealthyTime is Nomad's default for a group without an update block.
	defaultMinHealthyTime = 10 * time.Second
	// minStartupTime is the minimum uptime of a task whose startup no check confirms. Nomad reports Traefik as running
	// before it has loaded its routes, and min_healthy_time may be zero.
	minStartupTime = 5 * time.Second
	// routeRejectionTimeout is how long a running allocation may reject a pool's new routes before the change fails.
	routeRejectionTimeout = 30 * time.Second
)

// A rollout determines from allocations whether the groups of its conditions run a job version. It ignores deployments:
// Nomad has reported a deployment as successful with nothing placed, and any unhealthy group blocks a deployment.
type rollout struct {
	job        *jobspec.Job // nil if the job was purged
	conditions []ingress.Condition
	// groups holds the groups of job by name. A removed group has no entry.
	groups   map[string]*api.TaskGroup
	baseline Baseline
	// isRollback is true if job is a rollback, which need not serve in a group that was down in baseline.
	isRollback bool
	// isJobUnchanged is true if the change wrote only variables. It then waits for a pool's existing allocations, and places none.
	isJobUnchanged bool
	// statuses has the last read of each pool allocation's status file, by allocation ID.
	statuses map[string]statusRead
	// singleSnapshot is true if only one snapshot is evaluated, which shows neither uptimes nor restart times.
	singleSnapshot bool
	// histories is keyed by allocation ID. Its times use the local clock, which may differ from a node's clock.
	histories map[string]*history
}

func newRollout(job *jobspec.Job, conditions []ingress.Condition) *rollout {
	return &rollout{
		job: job, conditions: conditions, groups: jobspec.IndexGroups(job),
		statuses: map[string]statusRead{}, histories: map[string]*history{},
	}
}

// listServices returns the names of the Consul services whose checks the conditions depend on.
func (r *rollout) listServices() (names []string) {
	for _, c := range r.conditions {
		names = slices.AppendSeq(names, maps.Keys(countChecks(r.groups[c.Group])))
	}
	return names
}

func (r *rollout) evaluate(current snapshot, now time.Time) (p progress) {
	byGroup := map[string][]*scheduler.Allocation{}
	for _, a := range current.allocations {
		byGroup[a.TaskGroup] = append(byGroup[a.TaskGroup], a)
	}
	for _, c := range r.conditions {
		switch allocations := byGroup[c.Group]; {
		case r.groups[c.Group] == nil || jobspec.Deref(r.job.Stop):
			r.evaluateRemovedGroup(&p, allocations, current)
		case !r.isRollback || !r.baseline.wereAllDown(allocations):
			r.evaluateGroup(&p, c, allocations, current, now)
		}
	}
	return p
}

// evaluateRemovedGroup adds to p a blocker for each of allocations that has not terminated on a ready node.
func (r *rollout) evaluateRemovedGroup(p *progress, allocations []*scheduler.Allocation, current snapshot) {
	for _, a := range allocations {
		// An allocation of a later job version belongs to a new group with the same name.
		isRecreated := !a.IsStopping() && r.job != nil && a.JobVersion > *r.job.Version
		if !a.IsTerminal() && !isRecreated && jobspec.Deref(current.nodes[a.NodeID]).Status == api.NodeStatusReady {
			p.blockers = append(p.blockers, blocker{reason: reasonNotStopped, allocation: a})
		}
	}
}

func (r *rollout) evaluateGroup(p *progress, c ingress.Condition, allocations []*scheduler.Allocation, current snapshot, now time.Time) {
	g := r.groups[c.Group]
	isSystemJob := jobspec.Deref(r.job.Type) == api.JobTypeSystem
	occupied := map[string]bool{}      // by node ID
	ranNewVersion := map[string]bool{} // by node ID
	currentCount := 0
	var updated []*scheduler.Allocation
	for _, a := range allocations {
		node := jobspec.Deref(current.nodes[a.NodeID])
		isNewVersion := a.JobVersion >= *r.job.Version && a.CreateIndex >= *r.job.CreateIndex
		// A job write does not reach an ineligible node, but a pool that runs there still loads its variables.
		loadsVariables := c.Routes != nil && isNewVersion && a.IsActive()
		if node.Status != api.NodeStatusReady || isSystemJob && !scheduler.IsEligible(&node) && !loadsVariables {
			continue
		}
		ranNewVersion[a.NodeID] = ranNewVersion[a.NodeID] || isNewVersion
		switch {
		case isNewVersion && a.ClientStatus == api.AllocClientStatusFailed && r.isNewAllocation(a) && !a.IsStopping():
			// During a wait the node counts as occupied, so that the scheduler is not asked to place the group again.
			occupied[a.NodeID] = occupied[a.NodeID] || !r.singleSnapshot
			updated = append(updated, a)
		case a.IsTerminal():
		case a.IsStopping():
			p.blockers = append(p.blockers, blocker{reason: reasonStopping, group: g, allocation: a})
		case !isNewVersion:
			occupied[a.NodeID] = true
			p.blockers = append(p.blockers, blocker{reason: reasonOutdated, group: g, allocation: a})
		default:
			occupied[a.NodeID] = true
			currentCount++
			updated = append(updated, a)
		}
	}
	r.evaluateAllocations(p, c, updated, current, now)

	desiredCount := jobspec.Deref(g.Count)
	if isSystemJob {
		desiredCount = 1
	}
	if isSystemJob && !r.isVariableChange(c.Group) {
		r.addUnplacedNodes(p, current, occupied, ranNewVersion)
	}
	if currentCount < desiredCount {
		b := blocker{reason: reasonTooFewAllocations, group: g, currentCount: currentCount, desiredCount: desiredCount}
		p.blockers = append(p.blockers, b)
	}
}

// addUnplacedNodes adds to p the eligible nodes of a system job that are not occupied. Both maps are keyed by node ID.
func (r *rollout) addUnplacedNodes(p *progress, current snapshot, occupied, ranNewVersion map[string]bool) {
	for _, node := range current.nodes {
		if !scheduler.IsEligible(node) || !scheduler.IsInJobScope(r.job, node) || occupied[node.ID] {
			continue
		}
		p.unplacedNodes = append(p.unplacedNodes, node.Name)
		if ranNewVersion[node.ID] {
			p.stoppedNodes = append(p.stoppedNodes, node.Name)
		}
	}
	slices.Sort(p.unplacedNodes)
	slices.Sort(p.stoppedNodes)
}

// isNewAllocation reports whether a was created after the job write, as opposed to updated in place.
func (r *rollout) isNewAllocation(a *scheduler.Allocation) bool {
	return a.CreateIndex > *r.job.JobModifyIndex && !r.isVariableChange(a.TaskGroup)
}

// isVariableChange reports whether group is a pool's, and the change did not write the job.
func (r *rollout) isVariableChange(group string) bool {
	return r.isJobUnchanged && r.job.Attachments[group] != nil
}

// getHistory returns the history of a, and creates it on first use.
func (r *rollout) getHistory(a *scheduler.Allocation) *history {
	if r.histories[a.ID] == nil {
		initialRestarts := map[string]uint64{}
		if !r.isNewAllocation(a) {
			for name, task := range a.TaskStates {
				initialRestarts[name] = task.Restarts
			}
		}
		r.histories[a.ID] = &history{initialRestarts: initialRestarts}
	}
	return r.histories[a.ID]
}

// evaluateAllocation returns a progress that has either one blocker or a readyCount of 1.
func (r *rollout) evaluateAllocation(c ingress.Condition, a *scheduler.Allocation, current snapshot, now time.Time) (p progress) {
	g := r.groups[c.Group]
	if a.ClientStatus == api.AllocClientStatusFailed {
		return progress{blockers: []blocker{{reason: reasonAllocationFailed, group: g, allocation: a}}}
	}
	h := r.getHistory(a)
	running := isRunning(g, a)
	restartCount := h.recordRestarts(a, running, now)
	checks := evaluateChecks(c, g, a, current)
	var routes blocker
	if c.Routes != nil && running {
		routes = r.evaluateRoutes(*c.Routes, a)
	}
	rejectedFor := h.recordRejection(routes.routes, now)
	h.hadChecks = h.hadChecks || checks.visible

	p.crashes = h.listCrashes(g, a)
	if running {
		p.checksMissing = !checks.visible && len(countChecks(g)) > 0
		p.failedChecks = listFailedChecks(a, current)
	}
	if routes.reason != reasonNone {
		p.unconfirmedIDs = []string{a.ID}
		p.routesPropagating = routes.routes.MayBePropagating() && len(p.failedChecks) == 0
	} else if !running {
		delete(r.statuses, a.ID) // The next run of the task must confirm the routes again.
	}

	var b blocker
	switch minUptime := r.getMinUptime(c, a, checks.visible, restartCount); {
	case restartCount >= maxRestarts && !r.singleSnapshot:
		b.reason = reasonCrashLoop
	case rejectedFor >= routeRejectionTimeout, routes.routes.IsPermanent():
		b = blocker{reason: reasonRoutesRejected, routes: routes.routes}
	case !running:
		b.reason = reasonStarting
	case routes.reason != reasonNone:
		b = routes
	case checks.blocker.reason != reasonNone:
		b = checks.blocker
	case h.hadChecks && !checks.visible:
		b.reason = reasonChecksLost
	case now.Sub(h.runningSince) < minUptime:
		b = blocker{reason: reasonUptimeTooShort, minUptime: minUptime}
	default:
		p.readyCount = 1
		return p
	}
	b.group, b.allocation = g, a
	p.blockers = []blocker{b}
	return p
}

// evaluateRoutes returns the blocker for the last read of the status of a. Its reason is reasonNone if that meets target.
func (r *rollout) evaluateRoutes(target pool.ReadinessTarget, a *scheduler.Allocation) blocker {
	read, isRead := r.statuses[a.ID]
	if !isRead {
		read.err = errNoResponse
	}
	if read.err != nil {
		return blocker{reason: reasonStatusUnreadable, readErr: read.err}
	}
	if result := target.Evaluate(read.status); result.Cause != "" {
		return blocker{reason: reasonRoutesPending, routes: result}
	}
	return blocker{}
}

// getMinUptime returns how long a must run without a restart to be ready. It is 0 if passing checks are sufficient.
func (r *rollout) getMinUptime(c ingress.Condition, a *scheduler.Allocation, checksVisible bool, restartCount uint64) time.Duration {
	// Checks that passed before an in-place update do not confirm it, but a pool's status does.
	// A task in a crash loop also passes its checks intermittently.
	isConfirmed := c.Routes != nil
	if r.isNewAllocation(a) {
		isConfirmed = checksVisible
	}
	if isConfirmed && c.ChecksSuffice && restartCount == 0 || r.singleSnapshot {
		return 0
	}
	minUptime := getMinHealthyTime(r.groups[c.Group])
	if r.isNewAllocation(a) || restartCount > 0 {
		return max(minUptime, minStartupTime)
	}
	return minUptime
}

func getMinHealthyTime(g *api.TaskGroup) time.Duration {
	return *cmp.Or(jobspec.Deref(jobspec.Deref(g).Update).MinHealthyTime, new(defaultMinHealthyTime))
}
