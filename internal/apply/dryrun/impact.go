package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

// dryRunBudget limits the total duration of the scheduler queries of one plan, per job.
const dryRunBudget = 20 * time.Second

var errOverBudget = fmt.Errorf("the dry runs of this plan exceeded their time budget of %s", dryRunBudget)

// An Impact is the scheduler's predicted response to an edit.
type Impact struct {
	// Evictions omits those already reported in the Impact of an earlier edit.
	Evictions []scheduler.Eviction
	// PlacementErr is the reason why a group cannot be placed on all the nodes that should run it.
	PlacementErr *scheduler.PlacementError
	// ExcludedNodes currently run the job or the edited group, and would stop running it.
	ExcludedNodes []string
}

// plannedWrites accumulates the edits of one plan, because services that fit a node individually may not fit it
// together.
type plannedWrites struct {
	mu sync.Mutex
	// settings is the result of the last edit that changed job-level fields. groups maps a removed group to nil.
	settings          *jobspec.Job
	groups            map[string]*api.TaskGroup
	reportedEvictions map[scheduler.Eviction]bool
	elapsed           time.Duration

	// dryRunMu is held during a dry run, and protects the fields below.
	dryRunMu   sync.Mutex
	lastDryRun dryRunRecord
	headroom   headroom
}

type dryRunRecord struct {
	scheduler.DryRunResult
	startedAt time.Time
	err       error
}

// predictImpact dry-runs edited, merged with all previous edits. current is nil if the job does not exist.
// startedGroups are the groups that need new allocations. Concurrent callers share a dry run.
func (w *plannedWrites) predictImpact(
	ctx context.Context, j target, current, edited *jobspec.Job, startedGroups []string,
) (impact Impact, err error) {
	w.addEdit(current, edited)
	addedAt := time.Now()
	if len(startedGroups) == 0 {
		return impact, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*dryRunBudget)
	defer cancel()

	if i := slices.IndexFunc(startedGroups, func(group string) bool { return mayExcludeNodes(current, edited, group) }); i >= 0 {
		err = w.callWithinBudget(func() (err error) {
			impact.ExcludedNodes, err = j.ListExcludedNodes(ctx, current, edited, startedGroups[i])
			return err
		})
	}
	hasNodes, listErr := j.HasEligibleNodes(ctx, edited)
	if err = cmp.Or(err, listErr); err != nil || !hasNodes {
		return impact, err
	}
	run, isNeeded := w.getDryRun(ctx, j, current, edited, startedGroups, addedAt)
	if !isNeeded || run.err != nil {
		return impact, run.err
	}
	for _, group := range startedGroups {
		impact.PlacementErr = cmp.Or(impact.PlacementErr, run.PlacementErrors[group])
	}
	j.ResolveExhaustedNodes(ctx, impact.PlacementErr)
	impact.Evictions = w.deduplicateEvictions(run.Evictions)
	return impact, nil
}

// getDryRun returns a dry run that includes the edit recorded at addedAt. It returns false if the headroom from an
// earlier dry run covers the edit.
func (w *plannedWrites) getDryRun(
	ctx context.Context, j target, current, edited *jobspec.Job, startedGroups []string, addedAt time.Time,
) (_ dryRunRecord, isNeeded bool) {
	w.dryRunMu.Lock()
	defer w.dryRunMu.Unlock()
	g := jobspec.FindGroup(edited, startedGroups[0])
	isSingleSystemGroup := len(startedGroups) == 1 && g != nil && jobspec.Deref(edited.Type) == api.JobTypeSystem
	switch {
	case w.lastDryRun.err != nil || w.lastDryRun.startedAt.After(addedAt):
		return w.lastDryRun, true
	case isSingleSystemGroup && w.headroom.reserveGroup(edited, g):
		return dryRunRecord{}, false
	}

	run := dryRunRecord{startedAt: time.Now()}
	job, changedGroups := w.mergeEdits(current)
	w.headroom.groupCount = 0
	run.err = w.callWithinBudget(func() (err error) {
		if isSingleSystemGroup && !w.headroom.isExhausted {
			for extraCount := headroomFactor * len(changedGroups); extraCount > 0 && err == nil; extraCount /= headroomFactor {
				run.DryRunResult, err = j.DryRun(ctx, withPlaceholderGroup(job, g, extraCount), changedGroups)
				if err == nil && run.HasCapacity {
					if run.PlacementErrors[*g.Name] == nil {
						w.headroom = headroom{key: computeHeadroomKey(edited, g), groupCount: extraCount}
					}
					return nil
				}
			}
			// A policy may reject only the placeholder group, so the dry run without it determines the result.
			w.headroom.isExhausted = true
		}
		run.DryRunResult, err = j.DryRun(ctx, job, changedGroups)
		return err
	})
	w.lastDryRun = run
	return run, true
}

// mayExcludeNodes reports whether edited changes the node requirements of group, which must exist in both versions of a
// system job.
func mayExcludeNodes(current, edited *jobspec.Job, group string) bool {
	if current == nil || jobspec.Deref(current.Type) != api.JobTypeSystem {
		return false
	}
	currentGroup, editedGroup := jobspec.FindGroup(current, group), jobspec.FindGroup(edited, group)
	return currentGroup != nil && editedGroup != nil &&
		!slices.Equal(listNodeRequirements(current, currentGroup), listNodeRequirements(edited, editedGroup))
}

// listNodeRequirements returns the sorted settings that determine which nodes can run g.
func listNodeRequirements(job *jobspec.Job, g *api.TaskGroup) []string {
	requirements := []string{fmt.Sprint(job.Datacenters), "pool " + jobspec.Deref(job.NodePool)}
	for _, c := range slices.Concat(job.Constraints, g.Constraints) {
		requirements = append(requirements, fmt.Sprint(*c))
	}
	for _, task := range g.Tasks {
		if task.Kind == "" { // Skip sidecar tasks: an edit may omit them, and Nomad injects them again.
			requirements = append(requirements, "driver "+task.Driver)
		}
	}
	for _, s := range g.Services {
		if task := jobspec.Deref(s.Connect).SidecarTask; task != nil {
			requirements = append(requirements, "driver "+task.Driver)
		}
	}
	for _, p := range jobspec.ListStaticPorts(g) {
		requirements = append(requirements, "network "+p.HostNetwork)
	}
	return sets.Sorted(requirements)
}

func (w *plannedWrites) addEdit(current, edited *jobspec.Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.groups == nil {
		w.groups = map[string]*api.TaskGroup{}
		w.reportedEvictions = map[scheduler.Eviction]bool{}
	}
	before, after := jobspec.Deref(current).Job, edited.Job
	if before.TaskGroups, after.TaskGroups = nil, nil; !reflect.DeepEqual(before, after) {
		w.settings = edited
	}
	currentGroups := jobspec.IndexGroups(current)
	for _, g := range edited.TaskGroups {
		if currentGroups[*g.Name] != g {
			w.groups[*g.Name] = g
		}
		delete(currentGroups, *g.Name)
	}
	for name := range currentGroups {
		w.groups[name] = nil
	}
}

// mergeEdits returns current with all recorded edits applied, and the names of the groups that they change.
func (w *plannedWrites) mergeEdits(current *jobspec.Job) (_ *jobspec.Job, changedGroups []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	job := *cmp.Or(w.settings, current)
	groups := map[string]*api.TaskGroup{}
	maps.Copy(groups, jobspec.IndexGroups(current))
	maps.Copy(groups, w.groups)
	job.TaskGroups = nil
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if groups[name] != nil {
			job.TaskGroups = append(job.TaskGroups, groups[name])
		}
	}
	return &job, slices.Collect(maps.Keys(w.groups))
}

// callWithinBudget calls query and adds its duration to w.elapsed. It returns errOverBudget instead if w.elapsed
// exceeds dryRunBudget.
func (w *plannedWrites) callWithinBudget(query func() error) error {
	w.mu.Lock()
	elapsed := w.elapsed
	w.mu.Unlock()
	if elapsed > dryRunBudget {
		return errOverBudget
	}
	startedAt := time.Now()
	err := query()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.elapsed += time.Since(startedAt)
	return err
}

func (w *plannedWrites) deduplicateEvictions(evictions []scheduler.Eviction) (unreported []scheduler.Eviction) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range evictions {
		if !w.reportedEvictions[e] {
			w.reportedEvictions[e] = true
			unreported = append(unreported, e)
		}
	}
	return unreported
}
