package ingress

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// reconcileBaseGroup returns job with its base group scaled up if the group has a static port, and otherwise scaled to
// zero if job has a direct pool. A direct pool's nodes may lack the bridge network that the base group requires.
func reconcileBaseGroup(job *jobspec.Job) *jobspec.Job {
	switch base := jobspec.FindFirst(job.TaskGroups, group.IsBase); {
	case base != nil && hasStaticPort(base):
		return scaleBaseGroupUp(job)
	case hasDirectPool(job):
		return scaleBaseGroupToZero(job)
	}
	return job
}

// hasStaticPort reports whether base has a port for a service, the dashboard or metrics.
func hasStaticPort(base *api.TaskGroup) bool { return len(jobspec.ListStaticPorts(base)) > 0 }

func scaleBaseGroupToZero(job *jobspec.Job) *jobspec.Job {
	base := jobspec.FindFirst(job.TaskGroups, group.IsBase)
	if base == nil || hasStaticPort(base) || jobspec.HasUnsatisfiableConstraint(base) {
		return job
	}
	base = jobspec.Clone(base)
	jobspec.ScaleToZero(base)
	return jobspec.WithGroup(job, base)
}

// reconcileBaseGroupAfterServiceEdit is [reconcileBaseGroup] for an edit of a service in g. A pooled service has no effect on the
// base group, and its token may not write the job.
func reconcileBaseGroupAfterServiceEdit(job *jobspec.Job, g *api.TaskGroup) *jobspec.Job {
	if isPool(g) {
		return job
	}
	return reconcileBaseGroup(job)
}

// reconcileBaseGroupAfterPoolEdit is [reconcileBaseGroup] for an edit of pools that turned before into job. It also
// scales the base group up when the last direct pool is removed.
func reconcileBaseGroupAfterPoolEdit(before, job *jobspec.Job) *jobspec.Job {
	if hasDirectPool(before) && !hasDirectPool(job) {
		return scaleBaseGroupUp(job)
	}
	return reconcileBaseGroup(job)
}

func scaleBaseGroupUp(job *jobspec.Job) *jobspec.Job {
	base := jobspec.FindFirst(job.TaskGroups, group.IsBase)
	if base == nil || !jobspec.HasUnsatisfiableConstraint(base) {
		return job
	}
	base = jobspec.Clone(base)
	count := 1
	if unmanaged := group.ReadModel(job).UnmanagedTraefik; unmanaged != nil {
		count = max(count, jobspec.Deref(unmanaged.Group.Count))
	}
	jobspec.ScaleUp(base, count)
	return jobspec.WithGroup(job, base)
}

func hasDirectPool(job *jobspec.Job) bool { return slices.ContainsFunc(job.TaskGroups, IsDirectPool) }

// IsDirectPool reports whether g is a direct pool's group, even if the pool state is unreadable.
func IsDirectPool(g *api.TaskGroup) bool { return isPool(g) && !jobspec.HasNetworkNamespace(g) }
