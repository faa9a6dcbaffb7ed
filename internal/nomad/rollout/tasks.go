package rollout

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A history accumulates the observations of one allocation across evaluations.
type history struct {
	// initialRestarts is the restart count of each task before the job write.
	initialRestarts map[string]uint64
	// restartCount is the total number of restarts of all tasks since the job write.
	restartCount uint64
	runningSince time.Time
	// hadChecks is true once Consul has returned a check of the allocation. From then on, missing checks are a blocker.
	hadChecks bool
	// rejectedAt is when the allocation first rejected the pool's new routes.
	rejectedAt time.Time
}

// recordRestarts updates h from the task states of a, and returns the highest restart count of a task since the job write.
func (h *history) recordRestarts(a *scheduler.Allocation, running bool, now time.Time) (highest uint64) {
	var total uint64
	for name, task := range a.TaskStates {
		count := task.Restarts - min(task.Restarts, h.initialRestarts[name])
		total += count
		highest = max(highest, count)
	}
	if !running || total != h.restartCount {
		h.restartCount = total
		h.runningSince = time.Time{}
	}
	if running && h.runningSince.IsZero() {
		h.runningSince = now
	}
	return highest
}

// recordRejection updates h from routes. It returns the time for which the allocation has not met its target although it can
// reach Nomad.
func (h *history) recordRejection(routes pool.ReadinessResult, now time.Time) time.Duration {
	switch {
	case routes.Cause == "" || routes.Cause == protocol.RoutesUnavailable:
		h.rejectedAt = time.Time{}
	case h.rejectedAt.IsZero():
		h.rejectedAt = now
	default:
		return now.Sub(h.rejectedAt)
	}
	return 0
}

// listCrashes returns the tasks of a that restarted since the job write.
func (h *history) listCrashes(g *api.TaskGroup, a *scheduler.Allocation) (crashes []Crash) {
	for name, task := range a.TaskStates {
		if task.Restarts > h.initialRestarts[name] {
			crashes = append(crashes, Crash{Group: g, Task: name, AllocationID: a.ID})
		}
	}
	return crashes
}

// isRunning reports whether every task of a is running, except for completed ephemeral tasks and poststop tasks.
func isRunning(g *api.TaskGroup, a *scheduler.Allocation) bool {
	running := a.ClientStatus == api.AllocClientStatusRunning
	for _, task := range g.Tasks {
		running = running && a.TaskStates[task.Name] != nil
	}
	// The submitted job lacks the sidecar tasks that Nomad injects, so iterate over the task states instead of g.Tasks.
	for name, task := range a.TaskStates {
		isExempt := !task.Failed && isEphemeral(g, name) && (task.State == "dead" || isPoststop(g, name))
		running = running && (task.State == "running" || isExempt)
	}
	return running
}

func getLifecycle(g *api.TaskGroup, taskName string) api.TaskLifecycle {
	task := jobspec.FindFirst(g.Tasks, func(t *api.Task) bool { return t.Name == taskName })
	return jobspec.Deref(jobspec.Deref(task).Lifecycle)
}

func isEphemeral(g *api.TaskGroup, taskName string) bool {
	lifecycle := getLifecycle(g, taskName)
	return lifecycle.Hook != "" && !lifecycle.Sidecar
}

func isPoststop(g *api.TaskGroup, taskName string) bool {
	return getLifecycle(g, taskName).Hook == api.TaskLifecycleHookPoststop
}
