package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

// ErrRoutesRejected is the cause of a [NotReadyError] when a node received a pool's new routes and does not load them.
var ErrRoutesRejected = errors.New("a node does not load the new routes")

// ErrNoChecks indicates that Consul does not return the checks that determine readiness.
var ErrNoChecks = errors.New("the health checks of the job's allocations are not visible")

// NotReadyError describes a rollout at the time that it failed or that the context of its wait was done.
type NotReadyError struct {
	// Cause is the context's cause, [ErrRoutesRejected], or nil if a task keeps failing.
	Cause error
	// Report has a line for each allocation that is not ready, followed by the recent events of its tasks.
	Report string
	// Crashes lists the tasks that restarted.
	Crashes []Crash
	// FailedChecks names the failing checks, excluding the watchdog.
	FailedChecks []string
	// Causes are the reasons why pools' allocations do not meet their targets.
	Causes []pool.Cause
	// TaskLog is the tail of the output of a pool's Traefik that crashed or has no status, and may contain secrets. TaskLogErr is
	// the error from reading it.
	TaskLog    string
	TaskLogErr error

	// loggedID is the allocation whose log can explain the failure, or "".
	loggedID string
}

// A Crash identifies a task that exited unexpectedly.
type Crash struct {
	Group              *api.TaskGroup
	Task, AllocationID string
}

func newNotReadyError(p progress, cause error, entries []string) *NotReadyError {
	e := &NotReadyError{Cause: cause, Report: joinReport(entries), Crashes: p.crashes, FailedChecks: p.failedChecks, Causes: p.listCauses()}
	for _, b := range p.blockers {
		if b.routes.Cause == pool.CauseNoStatus {
			e.loggedID = b.allocation.ID
		}
	}
	for _, c := range p.crashes {
		if c.Task == pool.TraefikTask && jobspec.GetAttachmentLocation(c.Group).Path != "" {
			e.loggedID = c.AllocationID
		}
	}
	return e
}

// withTaskLog sets TaskLog, and returns e. Call it before the allocation is removed.
func (e *NotReadyError) withTaskLog(ctx context.Context, handle *store.Job) *NotReadyError {
	if e.loggedID != "" {
		e.TaskLog, e.TaskLogErr = handle.ReadLogTail(ctx, e.loggedID, pool.TraefikTask)
	}
	return e
}

func (e *NotReadyError) Error() string {
	if e.Cause == nil {
		return "a task keeps failing:\n" + e.Report
	}
	return fmt.Sprintf("%s:\n%s", e.Cause, e.Report)
}

func (e *NotReadyError) Unwrap() error { return e.Cause }
