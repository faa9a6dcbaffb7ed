package ingress

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// CreatePool adds an empty pool. instanceID must be new.
func CreatePool(instanceID string, spec pool.Spec) Edit {
	return withReservationCleanup(func(job *jobspec.Job, a Attempt) (c Change, err error) {
		c.Kind = SharedCreation
		if err := checkRunning(job); err != nil {
			return c, err
		}
		if g := findPoolGroup(job, spec.Name); g != nil {
			if c.Pool = readPool(job, g); c.Pool.InstanceID != instanceID {
				return Change{}, ErrPoolExists
			}
			c.awaitGroup(job, g, "")
			return c, nil
		}
		c.Rollback = DestroyPool(spec.Name, instanceID, false)
		empty := Pool{Pool: pool.Pool{InstanceID: instanceID}, Group: findFreeGroupName(job, pool.GroupName(spec.Name))}
		err = c.appendStaticSpecWrite(job, a, empty, spec, nil, true)
		return c, err
	})
}

// ReplacePool is [CreatePool] for planning. Like the apply, it first removes the pool with instanceID, if that exists.
func ReplacePool(instanceID string, spec pool.Spec) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		withoutPool := jobspec.WithoutGroups(job, func(g *api.TaskGroup) bool {
			return instanceID != "" && getPoolMetadata(g)[group.MetaInstanceID] == instanceID
		})
		return CreatePool("", spec)(withoutPool, a)
	}
}

// UpdatePool applies spec to the pool with instanceID, and reverts all manual edits.
func UpdatePool(instanceID string, spec pool.Spec) Edit {
	return withReservationCleanup(func(job *jobspec.Job, a Attempt) (c Change, err error) {
		current, err := FindPool(job, spec.Name, instanceID)
		if err != nil {
			return c, err
		}
		g := jobspec.FindGroup(job, current.Group)
		isStaticSpecCurrent := current.Equal(spec) && !current.Drift.StaticSpec && current.Unreadable == nil
		if isStaticSpecCurrent {
			c.Kind = Repair
		}
		if c.Pool = current; isStaticSpecCurrent && !current.Drift.Any() {
			c.awaitGroup(job, g, "")
			return c, nil
		}
		if err := checkRunning(job); err != nil {
			return c, err
		}
		if isStaticSpecCurrent {
			err := c.appendRepairWrite(job, current)
			return c, err
		}
		if current.Unreadable != nil {
			// The running allocations may have routes and local ports that the pool state lacks. A new epoch replaces them.
			current.Epoch = max(current.Epoch+1, int(jobspec.Deref(job.JobModifyIndex)))
		}
		c.Rollback = restorePoolSpec(spec, current)
		err = c.appendStaticSpecWrite(job, a, current, spec, nil, true)
		return c, err
	})
}

// appendRepairWrite appends the write that renders the routes of current again, and reverts edits to its checks and upstreams.
func (c *Change) appendRepairWrite(job *jobspec.Job, current Pool) error {
	state, err := current.SyncDestinations() // A change of kind may have been interrupted between the job and the variable.
	if err != nil {
		return err
	}
	edited := jobspec.WithGroup(job, state.RepairServices(jobspec.FindGroup(job, current.Group)))
	c.Pool.Drift = pool.Drift{}
	c.appendWrite(job, state.Attach(edited, current.Group), "", true)
	return nil
}

// restorePoolSpec is the rollback of [UpdatePool]. It preserves services that were added, removed or modified since the
// update.
func restorePoolSpec(after pool.Spec, before Pool) Edit {
	return withReservationCleanup(func(job *jobspec.Job, a Attempt) (c Change, err error) {
		current, err := FindPool(job, before.Name, before.InstanceID)
		switch {
		case err != nil:
			return c, err
		case before.Unreadable != nil || before.Equal(after):
			return c, ErrNoRollbackTarget
		case current.Equal(before.Spec):
			return c, nil
		case !current.Equal(after):
			return c, ErrConcurrentEdit
		}
		err = c.appendStaticSpecWrite(job, a, current, before.Spec, before.Spares, false)
		return c, err
	})
}

// appendStaticSpecWrite appends the write that applies spec to current, which may be a new pool, and replaces its
// allocations. Spare ports are allocated from preferredPorts where possible. checkPlacement is false for a rollback.
func (c *Change) appendStaticSpecWrite(
	job *jobspec.Job, a Attempt, current Pool, spec pool.Spec, preferredPorts []int, checkPlacement bool,
) error {
	m := group.ReadModel(job)
	others := jobspec.WithoutGroups(job, func(g *api.TaskGroup) bool { return *g.Name == current.Group })
	state, err := current.Configure(spec, func(usedPorts []int) (int, error) {
		for _, port := range preferredPorts {
			if !slices.Contains(usedPorts, port) && checkPort(others, claim.Claim{Kind: claim.Port, Port: port}) == nil {
				return port, nil
			}
		}
		// Spare ports are contiguous, in other jobs too. The seed therefore changes with each excluded port, so that a
		// conflict outside the job moves the search to another part of the range.
		seed := fmt.Sprint(jobspec.Deref(job.ID), "/", spec.Name, "/", len(a.ExcludedPorts))
		port, err := findFreePort(others, m.PortRange, seed, slices.Concat(usedPorts, a.ExcludedPorts))
		c.AllocatedPorts = append(c.AllocatedPorts, port)
		return port, err
	})
	if err != nil {
		return err
	}
	if err := checkPoolClaims(others, current.Pool, state); err != nil {
		return err
	}
	edited, err := RenderPool(job, current.Group, state)
	if err != nil {
		return err
	}
	c.Pool = readPool(edited, jobspec.FindGroup(edited, current.Group))
	c.appendWrite(job, reconcileBaseGroupAfterPoolEdit(job, edited), "", checkPlacement)
	return nil
}

// checkPoolClaims rejects a port or a Consul service name that desired adds to current and that a group of others
// already uses.
func checkPoolClaims(others *jobspec.Job, current, desired pool.Pool) error {
	// Pools that may run on disjoint nodes can share a port. The scheduler detects an actual collision.
	colocated := jobspec.WithoutGroups(others, func(g *api.TaskGroup) bool {
		return isPool(g) && desired.MayRunOnDifferentNodes(readPool(others, g).Spec)
	})
	isSamePlacement := mayNetworksOverlap(current.HostNetwork, desired.HostNetwork) &&
		slices.Equal(current.Constraints, desired.Constraints) && (current.BindAddress != "" || desired.BindAddress == "")
	scope := desired.HostNetwork
	if desired.BindAddress != "" {
		scope = anyNetwork
	}
	for _, l := range desired.Listeners() {
		hasSamePort := func(existing pool.Listener) bool { return existing.Port == l.Port }
		if isSamePlacement && slices.ContainsFunc(current.Listeners(), hasSamePort) {
			continue
		}
		if err := checkPort(colocated, claim.Claim{Kind: claim.Port, Port: l.Port, Scope: scope}); err != nil {
			return err
		}
	}
	hasSameName := func(s *api.Service) bool { return s.Name == desired.ConsulService }
	for _, g := range others.TaskGroups {
		if desired.ConsulService != current.ConsulService && slices.ContainsFunc(jobspec.ListServices(g), hasSameName) {
			return &IdentityError{Name: desired.ConsulService, Holder: fmt.Sprintf("group %q of the job", *g.Name)}
		}
	}
	return nil
}

// DestroyPool removes a pool. Unless force is set, it fails if the pool has services or its state is unreadable.
func DestroyPool(name, instanceID string, force bool) Edit {
	return withReservationCleanup(func(job *jobspec.Job, a Attempt) (c Change, err error) {
		c.Kind = Teardown
		current, err := FindPool(job, name, instanceID)
		_, isMissing := errors.AsType[*NoPoolError](err)
		switch {
		case isMissing, errors.Is(err, ErrNoJob), a.IsRetry && errors.Is(err, ErrReplaced):
			return c, nil
		case err != nil:
			return c, err
		case !force && current.Unreadable != nil:
			return c, &BrokenPoolError{Pool: name, Cause: current.Unreadable}
		case !force && len(current.Services) > 0:
			return c, &InUseError{Services: current.ServiceNames()}
		case len(job.TaskGroups) == 1:
			return c, &UnsupportedError{
				Cause: "the pool is its only group, and Nomad allows no job without one", NextStep: "Destroy the job instead.",
			}
		}
		withoutPool := jobspec.WithoutGroups(job, func(g *api.TaskGroup) bool { return *g.Name == current.Group })
		c.appendWrite(job, reconcileBaseGroupAfterPoolEdit(job, withoutPool), "", false)
		// Do not wait for a base group that is scaled up: it serves no route, and its nodes may lack a bridge network.
		c.WaitConditions = slices.DeleteFunc(c.WaitConditions, func(w Condition) bool { return w.Group != current.Group })
		err = c.deleteRemovedDynamicConfigs(job, a)
		return c, err
	})
}

// RestorePool replaces a missing, unreadable or outdated variable of the pool with instanceID. savedTexts are the copies that
// its nodes have. It is a no-op if the variable is as new as those.
func RestorePool(name, instanceID string, savedTexts []string) Edit {
	return func(job *jobspec.Job, _ Attempt) (c Change, err error) {
		c.Kind = Repair
		current, err := FindPool(job, name, instanceID)
		if err != nil {
			return c, err
		}
		restored, isNewer := current.WithSavedState(savedTexts)
		switch {
		case current.RenderVersion != pool.RenderVersion: // UpdatePool must first rebuild the job's part.
		case isNewer:
			c.appendWrite(job, restored.Attach(job, current.Group), "", false)
		case current.Unreadable != nil && len(savedTexts) > 0:
			err = ErrIncompleteCopies
		}
		return c, err
	}
}

// ErrIncompleteCopies rejects emptying a pool whose nodes still serve routes.
var ErrIncompleteCopies = errors.New("no node has a complete copy of the pool's variable")
