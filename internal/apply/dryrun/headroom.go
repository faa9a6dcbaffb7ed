package dryrun

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// headroomFactor is the number of additional groups that a dry run tests capacity for, per group changed so far.
const headroomFactor = 4

// A headroom is the spare capacity that a dry run found on every node for groups not yet planned. The duration of a dry
// run grows with its group count, and the headroom lets a plan with hundreds of new services use only a few dry runs.
type headroom struct {
	key        string
	groupCount int
	// isExhausted is true once dry runs have found no spare capacity. Each later edit then gets its own dry run.
	isExhausted bool
}

// reserveGroup consumes the capacity for g. It returns false if none remains or if g has a different key.
func (h *headroom) reserveGroup(job *jobspec.Job, g *api.TaskGroup) bool {
	if h.groupCount == 0 || h.key != computeHeadroomKey(job, g) {
		return false
	}
	h.groupCount--
	return true
}

// computeHeadroomKey returns a key that is equal for groups that need the same resources on the same nodes.
func computeHeadroomKey(job *jobspec.Job, g *api.TaskGroup) string {
	return fmt.Sprint(listNodeRequirements(job, g), estimateResources(g))
}

type resourceUsage struct{ cpu, memory, disk int }

// estimateResources returns the resources that g needs. An unset value counts as Nomad's largest default for a task or
// sidecar.
func estimateResources(g *api.TaskGroup) resourceUsage {
	const defaultCPU, defaultMemory, defaultDisk = 250, 300, 300
	usage := resourceUsage{disk: cmp.Or(jobspec.Deref(jobspec.Deref(g.EphemeralDisk).SizeMB), defaultDisk)}
	addResources := func(r *api.Resources) {
		cpu, memory := jobspec.GetResources(r, defaultCPU, defaultMemory)
		usage.cpu += cpu
		usage.memory += memory
	}
	for _, task := range g.Tasks {
		if task.Kind == "" {
			addResources(task.Resources)
		}
	}
	for _, service := range g.Services {
		if jobspec.HasSidecar(service) {
			addResources(jobspec.Deref(service.Connect.SidecarTask).Resources)
		}
	}
	return usage
}

// withPlaceholderGroup returns a copy of job with an additional group that needs groupCount times the resources of g.
func withPlaceholderGroup(job *jobspec.Job, g *api.TaskGroup, groupCount int) *jobspec.Job {
	usage := estimateResources(g)
	extended := *job
	extended.TaskGroups = append(slices.Clone(job.TaskGroups), &api.TaskGroup{
		Name: new("room for more groups"), Constraints: g.Constraints, Update: g.Update,
		EphemeralDisk: &api.EphemeralDisk{SizeMB: new(groupCount * usage.disk)},
		Tasks: []*api.Task{{
			Name: "filler", Driver: g.Tasks[0].Driver, LogConfig: &api.LogConfig{MaxFiles: new(1), MaxFileSizeMB: new(1)},
			Resources: &api.Resources{CPU: new(groupCount * usage.cpu), MemoryMB: new(groupCount * usage.memory)},
		}},
	})
	return &extended
}
