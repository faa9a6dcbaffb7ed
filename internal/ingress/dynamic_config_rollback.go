package ingress

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// A dynamicConfigRollback reverts a [WithDynamicConfig] edit, after any of its writes.
//
// For example, an update changes a pool's memory from 128 to 300 and its text from A to B. previousText is then A, and
// poolRollback restores 128:
//
//	write       variable     pool state
//	(initial)   A, index 7   memory 128, index 7
//	update 1    B, index 8   memory 128, index 7
//	update 2    B, index 8   memory 300, index 8
//	rollback 1  A, index 9   memory 300, index 8
//	rollback 2  A, index 9   memory 128, index 9
type dynamicConfigRollback struct {
	poolName, instanceID, groupName string
	// previousText is the pool's text before the edit. It is zero if the pool had no dynamic_config.
	previousText dynamicText
	// poolRollback reverts the wrapped edit. It is nil if that edit has nothing to revert.
	poolRollback Edit
	// isCreation is true if the wrapped edit creates the pool, so that poolRollback destroys it.
	isCreation bool
}

// newDynamicConfigRollback returns the rollback for poolChange, the change of the wrapped edit. p is the pool before
// its dynamic_config is changed, and currentJSON is the text in its variable.
func newDynamicConfigRollback(poolChange Change, p Pool, currentJSON string) dynamicConfigRollback {
	r := dynamicConfigRollback{
		poolName: p.Name, instanceID: p.InstanceID, groupName: p.Group,
		poolRollback: poolChange.Rollback, isCreation: poolChange.Kind == SharedCreation,
	}
	if p.DynamicConfig.Path != "" { // Otherwise currentJSON never belonged to this pool.
		r.previousText = dynamicText{currentJSON, p.DynamicConfig.HasDefaultStore}
	}
	return r
}

// computeChange is the [Edit] that performs the rollback.
func (r dynamicConfigRollback) computeChange(job *jobspec.Job, a Attempt) (Change, error) {
	c, err := r.rollBackPool(job, a)
	switch {
	case err != nil:
		return c, err
	case !r.isCreation:
		return c.withDynamicText(job, a, r.poolName, r.previousText, true)
	case job != nil && len(c.Writes) == 0: // The pool does not exist, but its variable may have been written.
		err = c.deleteDynamicText(job, a, pool.DynamicConfigPath(*job.ID, r.groupName))
	}
	return c, err
}

// rollBackPool calls poolRollback. If that is nil, it only checks that the same pool still exists and is readable.
func (r dynamicConfigRollback) rollBackPool(job *jobspec.Job, a Attempt) (Change, error) {
	if r.poolRollback != nil {
		return r.poolRollback(job, a)
	}
	current, err := FindPool(job, r.poolName, r.instanceID)
	if err == nil && current.Unreadable != nil {
		err = ErrNoRollbackTarget
	}
	return Change{}, err
}
