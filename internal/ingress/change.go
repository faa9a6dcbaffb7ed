package ingress

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// An Edit computes the remaining writes that bring job to a desired state. job is nil if it does not exist. The edit is
// called again after each write, including a write whose response was lost, until it returns no writes.
type Edit func(job *jobspec.Job, a Attempt) (Change, error)

// An Attempt holds the inputs of an [Edit] other than the job.
type Attempt struct {
	Now time.Time
	// CanRollBack is true if the change is rolled back on failure, so the claims that it releases must stay reserved
	// until it is ready.
	CanRollBack bool
	// IsRetry is true if an earlier attempt may have been written.
	IsRetry bool
	// ExcludedPorts are in use outside the job, and must not be allocated automatically.
	ExcludedPorts []int
	// Variables holds the Nomad variables that the edit has requested so far.
	Variables Variables
}

// A Kind determines how a change is handled if it is written but does not become ready.
type Kind int

// The kinds of change.
const (
	// An Update is rolled back. This kind also covers the creation of an object that only one workspace uses.
	Update Kind = iota
	// A SharedCreation creates a job or a pool. An error would taint the resource, and Terraform cannot replace it once
	// other teams use it. It is therefore kept, with a warning, if the wait times out or a service has been added.
	SharedCreation
	// A Repair reconciles a pool's group with its pool state. It has no rollback, since the previous version had
	// drifted.
	Repair
	// A Removal removes a service or a certificate. It is never rolled back, and fails until no node serves the removed
	// object.
	Removal
	// A Teardown removes a job or a pool. It is kept, with a warning, since Nomad stops the remaining allocations.
	Teardown
	// A Migration converts groups to the current format and render version. It is rolled back like an Update.
	Migration
)

// A Change is the result of an [Edit]. A plan derives warnings from it, and an apply executes it.
type Change struct {
	Kind Kind
	// Writes are in execution order. The list is empty if the job is already in the desired state.
	Writes []Write
	// AllocatedPorts are the static ports that the edit selected automatically. A retry may select others.
	AllocatedPorts []int
	// Restarts lists the groups whose restart interrupts other services.
	Restarts []Restart
	// CatchAllRouters names the unmanaged routers that will also match requests on a new port.
	CatchAllRouters []string
	// TrafficShifts lists the requests that move between services of a pool.
	TrafficShifts []TrafficShift
	// Shadows lists the names for which the edited certificate overrides another certificate's wildcard.
	Shadows []certificate.Shadow
	// UncomparedCertificates names the unreadable certificates, which could not be compared with the edited
	// certificate.
	UncomparedCertificates []string
	// ScaledToZero is set if the service ends up in a group whose count is 0.
	ScaledToZero *ScaledToZeroError
	// WaitConditions must hold after the last write for the change to be ready.
	WaitConditions []Condition
	// Rollback reverts the change. It is nil if Kind has no rollback, or if a write of the change has already been
	// made.
	Rollback Edit
	// Service is the edited service, as it reads after the last write.
	Service Service
	// Pool is the edited pool, as it reads after the last write.
	Pool Pool
}

// A Write is one version of the job and its attachments, or of another Nomad variable in its namespace.
type Write struct {
	// Job is nil to purge the job. In a write to a variable, it is the unchanged job.
	Job *jobspec.Job
	// Variable is deleted if it has no items. Its ModifyIndex is the index of the version that it replaces.
	Variable *api.Variable
	// ChangedGroups names the groups that the write adds, modifies or removes.
	ChangedGroups []string
	// StartedGroups is the subset of ChangedGroups that requires a placement check. It is empty for a removal or a
	// rollback.
	StartedGroups []string
	// Preconditions must hold before the write is made.
	Preconditions []Condition
}

// A Condition holds once every eligible node runs the written version of Group, or has stopped the group if it was
// removed.
type Condition struct {
	Group string
	// ChecksSuffice is true if the group is ready as soon as its checks pass. Otherwise it must stay up for its
	// min_healthy_time.
	ChecksSuffice bool
	// Routes is the readiness target of a pool. Each allocation's status file verifies it.
	Routes *pool.ReadinessTarget
}

// A Restart is a group whose allocations a change replaces while they serve other services.
type Restart struct {
	Group       string
	Services    []string // Names of the interrupted services.
	IsUnmanaged bool     // An unmanaged group may also serve routes that are not services.
}

// FinalJob returns the job after the last write. c.Writes must not be empty.
func (c Change) FinalJob() *jobspec.Job { return c.Writes[len(c.Writes)-1].Job }

// appendWrite appends the write that replaces before with after, and adds its restarts and wait conditions. If
// checkPlacement is true, the changed groups must fit their nodes. service names the edited service, or is "": the wait
// conditions cover its route, and it is not listed as interrupted by a restart.
func (c *Change) appendWrite(before, after *jobspec.Job, service string, checkPlacement bool, preconditions ...Condition) {
	if before == after {
		return
	}
	w := Write{Job: after, ChangedGroups: listChangedGroups(before, after), Preconditions: preconditions}
	groupsBefore, groupsAfter := jobspec.IndexGroups(before), jobspec.IndexGroups(after)
	for _, name := range w.ChangedGroups {
		previous, updated := groupsBefore[name], groupsAfter[name]
		switch {
		case jobspec.IsScaledToZero(cmp.Or(updated, previous)):
			continue
		case updated == nil:
			c.awaitGroup(before, previous, service)
			continue
		}
		c.awaitGroup(after, updated, service)
		if checkPlacement && (previous != updated || isPlacementChanged(before, after)) {
			w.StartedGroups = append(w.StartedGroups, name)
		}
		if previous != nil && previous != updated && !isInPlaceUpdate(previous, updated) {
			c.appendRestart(before, previous, service)
		}
	}
	c.Writes = append(c.Writes, w)
}

func (c *Change) awaitGroup(job *jobspec.Job, g *api.TaskGroup, service string) {
	c.WaitConditions = slices.DeleteFunc(c.WaitConditions, func(w Condition) bool { return w.Group == *g.Name })
	c.WaitConditions = append(c.WaitConditions, selectLayout(g).newCondition(job, g, service))
}

func (c *Change) appendRestart(job *jobspec.Job, g *api.TaskGroup, service string) {
	r := Restart{Group: *g.Name, IsUnmanaged: !group.IsManaged(g)}
	for _, s := range listGroupServices(job, g) {
		if s.Name != service {
			r.Services = append(r.Services, s.Name)
		}
	}
	if r.IsUnmanaged || len(r.Services) > 0 {
		c.Restarts = append(c.Restarts, r)
	}
}

// listChangedGroups returns the names of the groups that were added, modified or removed between before and after. A
// change to the job's datacenters, node pool or constraints affects every group.
func listChangedGroups(before, after *jobspec.Job) (names []string) {
	placementChanged := isPlacementChanged(before, after)
	groupsBefore := jobspec.IndexGroups(before)
	for _, g := range jobspec.Deref(after).TaskGroups {
		if old := groupsBefore[*g.Name]; placementChanged || old != g || haveDifferentRoutes(before, after, g) {
			names = append(names, *g.Name)
		}
		delete(groupsBefore, *g.Name)
	}
	return append(names, slices.Sorted(maps.Keys(groupsBefore))...)
}

func isPlacementChanged(before, after *jobspec.Job) bool {
	b, a := jobspec.Deref(before), jobspec.Deref(after)
	return !slices.Equal(b.Datacenters, a.Datacenters) || jobspec.Deref(b.NodePool) != jobspec.Deref(a.NodePool) ||
		!reflect.DeepEqual(b.Constraints, a.Constraints)
}

// haveDifferentRoutes reports whether the attachment of g, a group of both jobs, differs in more than its reservations.
func haveDifferentRoutes(before, after *jobspec.Job, g *api.TaskGroup) bool {
	if !isPool(g) || before.Attachments[*g.Name] == after.Attachments[*g.Name] {
		return false
	}
	previous, updated := readPool(before, g).Pool, readPool(after, g).Pool
	previous.Reservations = updated.Reservations
	return !reflect.DeepEqual(previous, updated)
}

// isInPlaceUpdate reports whether previous and updated differ only in Consul services, which Nomad updates without a
// restart.
func isInPlaceUpdate(previous, updated *api.TaskGroup) bool {
	return maps.Equal(previous.Meta, updated.Meta) && jobspec.Equal(previous.Networks, updated.Networks) &&
		jobspec.Equal(copyTasksWithoutServices(previous), copyTasksWithoutServices(updated)) &&
		jobspec.Equal(listSidecarTasks(previous), listSidecarTasks(updated))
}

// copyTasksWithoutServices returns shallow copies of the tasks of g, without their Consul services.
func copyTasksWithoutServices(g *api.TaskGroup) (tasks []api.Task) {
	for _, task := range g.Tasks {
		taskCopy := *task
		taskCopy.Services = nil
		tasks = append(tasks, taskCopy)
	}
	return tasks
}

// listSidecarTasks returns the sidecar_task blocks from which Nomad generates the sidecars of g.
func listSidecarTasks(g *api.TaskGroup) (tasks []*api.SidecarTask) {
	for _, s := range g.Services {
		if jobspec.HasSidecar(s) {
			tasks = append(tasks, s.Connect.SidecarTask)
		}
	}
	return tasks
}

// ListGroupsToPlace returns the names of the groups that need new allocations when c is applied to current, which may
// be nil.
func (c Change) ListGroupsToPlace(current *jobspec.Job) (groups []string) {
	currentGroups := jobspec.IndexGroups(current)
	for _, w := range c.Writes {
		for _, name := range w.StartedGroups {
			// A started group that is itself unchanged is rescheduled because of job-level settings.
			before, after := currentGroups[name], jobspec.FindGroup(w.Job, name)
			if before == nil || before == after || !isInPlaceUpdate(before, after) ||
				!reflect.DeepEqual(before.Constraints, after.Constraints) {
				groups = append(groups, name)
			}
		}
	}
	return groups
}

// A RollingRestart describes how a group's restart proceeds across its nodes.
type RollingRestart struct {
	Group string
	// DrainTimeout is the maximum time for which the old Traefik can delay the start of the new one.
	DrainTimeout time.Duration
	// MaxParallel is the number of nodes that restart concurrently, or 0 for all.
	MaxParallel int
}

// ListRollingRestarts returns the update parameters of each group in restarts that exists in job.
func ListRollingRestarts(job *jobspec.Job, restarts []Restart) (rollingRestarts []RollingRestart) {
	for _, r := range restarts {
		if g := jobspec.FindGroup(job, r.Group); g != nil {
			task := jobspec.Deref(group.FindTraefikTask(g))
			update := jobspec.Deref(g.Update)
			rollingRestarts = append(rollingRestarts, RollingRestart{
				r.Group, jobspec.Deref(task.KillTimeout), jobspec.Deref(update.MaxParallel),
			})
		}
	}
	return rollingRestarts
}
