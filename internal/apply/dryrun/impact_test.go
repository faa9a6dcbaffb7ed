package dryrun

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func newJobWithGroups(names ...string) *jobspec.Job {
	job := &jobspec.Job{Job: api.Job{Type: new(api.JobTypeSystem), Datacenters: []string{"*"}}}
	for _, name := range names {
		job.AddTaskGroup(&api.TaskGroup{
			Name:     &name,
			Tasks:    []*api.Task{{Driver: "docker"}, {Kind: "connect-proxy:" + name, Driver: "exec"}},
			Networks: []*api.NetworkResource{{ReservedPorts: []api.Port{{Value: 80, HostNetwork: "default"}}}},
		})
	}
	return job
}

func TestPlannedWrites_MergesEdits(t *testing.T) {
	current := newJobWithGroups("base", "old")
	reprioritized := *current
	reprioritized.Priority = new(90)
	var w plannedWrites
	w.addEdit(current, jobspec.WithGroup(current, api.NewTaskGroup("a", 1)))
	w.addEdit(current, &reprioritized)
	w.addEdit(current, jobspec.WithoutGroups(current, func(g *api.TaskGroup) bool { return *g.Name == "old" }))
	w.addEdit(current, jobspec.WithGroup(current, api.NewTaskGroup("b", 1)))

	merged, _ := w.mergeEdits(current)
	got := slices.Sorted(maps.Keys(jobspec.IndexGroups(merged)))
	if expected := []string{"a", "b", "base"}; !slices.Equal(got, expected) || jobspec.Deref(merged.Priority) != 90 {
		t.Errorf("got groups %q and priority %d, expected %q and 90", got, jobspec.Deref(merged.Priority), expected)
	}
}

func TestPlannedWrites_EnforcesBudget(t *testing.T) {
	w := plannedWrites{elapsed: dryRunBudget + 1}
	if err := w.callWithinBudget(func() error { return nil }); !errors.Is(err, errOverBudget) {
		t.Errorf("got %v, expected errOverBudget", err)
	}
}

func TestMayExcludeNodes_ByEditedField(t *testing.T) {
	for name, test := range map[string]struct {
		edit     func(*jobspec.Job, *api.TaskGroup)
		expected bool
	}{
		"port":             {func(_ *jobspec.Job, g *api.TaskGroup) { g.Networks[0].ReservedPorts[0].Value = 81 }, false},
		"sidecar task":     {func(_ *jobspec.Job, g *api.TaskGroup) { g.Tasks = g.Tasks[:1] }, false},
		"host network":     {func(_ *jobspec.Job, g *api.TaskGroup) { g.Networks[0].ReservedPorts[0].HostNetwork = "private" }, true},
		"driver":           {func(_ *jobspec.Job, g *api.TaskGroup) { g.Tasks[0].Driver = "podman" }, true},
		"group constraint": {func(_ *jobspec.Job, g *api.TaskGroup) { g.Constrain(api.NewConstraint("a", "=", "b")) }, true},
		"job constraint":   {func(job *jobspec.Job, _ *api.TaskGroup) { job.Constrain(api.NewConstraint("a", "=", "b")) }, true},
		"datacenters":      {func(job *jobspec.Job, _ *api.TaskGroup) { job.Datacenters = []string{"dc1"} }, true},
		"node pool":        {func(job *jobspec.Job, _ *api.TaskGroup) { job.NodePool = new("edge") }, true},
	} {
		edited := newJobWithGroups("db")
		test.edit(edited, edited.TaskGroups[0])
		if got := mayExcludeNodes(newJobWithGroups("db"), edited, "db"); got != test.expected {
			t.Errorf("%s: got %t, expected %t", name, got, test.expected)
		}
	}
}

func TestHeadroom_ReservesMatchingGroupsUntilEmpty(t *testing.T) {
	job := newJobWithGroups("a", "b", "larger", "other-network")
	a, b, larger, otherNetwork := job.TaskGroups[0], job.TaskGroups[1], job.TaskGroups[2], job.TaskGroups[3]
	larger.Tasks[0].Resources = &api.Resources{MemoryMB: new(1000)}
	otherNetwork.Networks[0].ReservedPorts[0].HostNetwork = "private"
	h := headroom{key: computeHeadroomKey(job, a), groupCount: 1}
	got := []bool{h.reserveGroup(job, larger), h.reserveGroup(job, otherNetwork), h.reserveGroup(job, b), h.reserveGroup(job, b)}
	if expected := []bool{false, false, true, false}; !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
	usage := estimateResources(larger)
	expected := resourceUsage{3 * usage.cpu, 3000, 3 * usage.disk}
	if got := estimateResources(withPlaceholderGroup(job, larger, 3).TaskGroups[4]); got != expected {
		t.Errorf("placeholder for 3 groups: got %+v, expected %+v", got, expected)
	}
}
