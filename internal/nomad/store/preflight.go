package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
)

// A preflight holds the cluster state and dry-run result that validate a write before it is sent.
type preflight struct {
	ref     jobclient.Ref
	current *jobspec.Job
	plan    scheduler.Plan
	// allocations are the job's non-terminal allocations. If the plan has a preemption or port collision, they include
	// those of all other jobs.
	allocations     []*scheduler.Allocation
	ineligibleNodes []string
	// restartedGroups are the unmodified groups that Nomad would restart.
	restartedGroups []string
	// nodePermissionErr is set if the token cannot list nodes, which watching a rollout requires.
	nodePermissionErr error
}

// newPreflight reads the cluster state for writing edited. It returns a [WriteDeferredError] if the write must wait.
func (j *Job) newPreflight(ctx context.Context, current snapshot, edited *jobspec.Job, edits []appliedEdit) (p preflight, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*jobclient.RequestTimeout)
	defer cancel()
	p = preflight{ref: j.Ref, current: current.job}

	if p.allocations, err = j.ListNonTerminalAllocations(ctx, j.Namespace, j.JobFilter()); err != nil {
		return p, err
	}
	nodes, _, err := j.API.Nodes().List(j.QueryOptions(ctx))
	if p.nodePermissionErr = jobclient.WrapNodeForbidden(err); err != nil && !jobclient.IsPermissionError(p.nodePermissionErr) {
		return p, err
	}
	p.ineligibleNodes = scheduler.FindIneligibleNodes(edited, nodes, p.allocations)
	if err := p.checkRolloutInProgress(nodes, edits); err != nil {
		return p, err
	}

	var changedGroups, startedGroups []string
	for _, edit := range edits {
		changedGroups = append(changedGroups, edit.ChangedGroups...)
		startedGroups = append(startedGroups, edit.StartedGroups...)
	}
	if len(startedGroups) == 0 && len(p.allocations) == 0 {
		return p, nil
	}
	if p.plan, err = j.RequestPlan(ctx, current.encode, edited, startedGroups); err != nil {
		return p, err
	}
	if err := p.checkUnchangedGroups(changedGroups, edits); err != nil {
		return p, err
	}
	hasCollision := func(group string) bool { return p.plan.FindCollidingPort(group) != 0 }
	if p.plan.HasPreemptions() || slices.ContainsFunc(startedGroups, hasCollision) {
		// Only the cluster-wide list shows whether a preempted allocation holds a port that an edit claims.
		switch all, err := j.ListNonTerminalAllocations(ctx, api.AllNamespacesNamespace, ""); {
		case err == nil:
			p.allocations = all
		case p.plan.HasPreemptions() && !jobclient.IsPermissionError(err):
			return p, err
		}
	}
	return p, nil
}

// validateEdit returns an error if edit must not be written. If edit may be written but cannot be placed, it sets
// PlacementErr in the result.
func (p *preflight) validateEdit(edit appliedEdit) error {
	edit.result.PlacementErr = nil
	currentGroups, editedGroups := jobspec.IndexGroups(p.current), jobspec.IndexGroups(edit.Job)
	for _, group := range edit.StartedGroups {
		for _, port := range listStaticPorts(editedGroups[group]) {
			if !slices.Contains(listStaticPorts(currentGroups[group]), port) {
				if err := p.checkPortClaim(group, port, editedGroups); err != nil {
					return err
				}
			}
		}
		if port := p.plan.FindCollidingPort(group); port != 0 {
			return p.newCollisionError(port)
		}
		if placementErr := p.plan.FindPlacementError(edit.Job, editedGroups[group]); placementErr != nil {
			edit.result.PlacementErr = placementErr
		}
	}
	switch {
	case edit.RequirePlacement && edit.result.PlacementErr != nil:
		return edit.result.PlacementErr
	case edit.RequirePlacement && len(edit.ChangedGroups) > 0:
		return p.nodePermissionErr
	}
	return nil
}

// checkPortClaim detects holders of claimed that a dry run does not report because the same plan stops them. Nomad
// would reassign the port while they still listen on it. A group that retains the port in edited, on other nodes, is
// not a conflict.
func (p *preflight) checkPortClaim(group string, claimed staticPort, edited map[string]*api.TaskGroup) error {
	retainsPort := func(name string) bool {
		return slices.Contains(listStaticPorts(edited[name]), claimed) && !jobspec.IsScaledToZero(edited[name])
	}
	for _, g := range jobspec.Deref(p.current).TaskGroups {
		if !jobspec.IsScaledToZero(g) && slices.Contains(listStaticPorts(g), claimed) && !retainsPort(*g.Name) {
			return errOutOfOrder
		}
	}
	port := claimed.number
	for _, a := range p.allocations {
		if !a.HasPort(port) {
			continue
		}
		isReleasing := p.belongsToJob(a) && a.TaskGroup != group && !retainsPort(a.TaskGroup) && p.isStoppingOrOutdated(a)
		if isReleasing || p.plan.IsPreempted(a) {
			return p.newConflictError(a, port)
		}
	}
	return nil
}

// newCollisionError returns the conflict with the allocation that holds port. If several hold it, it prefers one that
// keeps running.
func (p *preflight) newCollisionError(port int) error {
	var holder *scheduler.Allocation
	for _, a := range p.allocations {
		if a.HasPort(port) && (holder == nil || p.isStoppingOrOutdated(holder)) {
			holder = a
		}
	}
	return p.newConflictError(holder, port)
}

// newConflictError returns the conflict over port with a, which is nil if the holder is not visible to the token.
func (p *preflight) newConflictError(a *scheduler.Allocation, port int) error {
	conflict := &claim.ConflictError{Claim: claim.Claim{Kind: claim.Port, Port: port}, HeldByAllocation: true}
	if a == nil {
		conflict.Holder = "a job that this token cannot read, or is reserved on a node"
		return conflict
	}
	conflict.Holder = fmt.Sprintf("group %q of job %q in namespace %q, on node %s", a.TaskGroup, a.JobID, a.Namespace, a.NodeName)
	if !p.isStoppingOrOutdated(a) {
		return conflict
	}
	conflict.Holder += ", which has not stopped yet"
	return &transientConflictError{conflict, a}
}

func (p *preflight) belongsToJob(a *scheduler.Allocation) bool {
	return a.JobID == p.ref.Name && a.Namespace == p.ref.Namespace
}

func (p *preflight) isStoppingOrOutdated(a *scheduler.Allocation) bool {
	return a.IsStopping() || p.belongsToJob(a) && (p.current == nil || a.JobVersion != *p.current.Version)
}

// A staticPort is a reserved port on a host network.
type staticPort struct {
	network string
	number  int
}

func listStaticPorts(g *api.TaskGroup) (ports []staticPort) {
	for _, network := range jobspec.Deref(g).Networks {
		for _, p := range network.ReservedPorts {
			ports = append(ports, staticPort{jobspec.NormalizeHostNetwork(p.HostNetwork), p.Value})
		}
	}
	return ports
}
