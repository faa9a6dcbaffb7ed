package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// nodeStatusTimeout bounds the wait for a node that is unreachable and not yet marked as down.
const nodeStatusTimeout = 10 * time.Second

// A NodeStatus is the status file of one running allocation of a pool.
type NodeStatus struct {
	Node, AllocationID string
	// Status is nil if the file does not exist, or if Err is set.
	Status *protocol.Status
	Err    error
}

// ReadNodeStatuses reads the status of each running allocation of a pool's group, sorted by node. It fails if the allocations
// cannot be listed or the token lacks permission. A node that does not respond only has its Err set.
func (w *Watcher) ReadNodeStatuses(ctx context.Context, handle *store.Job, group string) ([]NodeStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeStatusTimeout)
	defer cancel()
	allocations, err := listRunning(ctx, handle, group)
	if err != nil {
		return nil, err
	}
	var allocationIDs []string
	for _, a := range allocations {
		allocationIDs = append(allocationIDs, a.ID)
	}
	poller := statusPoller{watcher: w, handle: handle, reads: map[string]statusRead{}}
	if err := poller.read(ctx, allocationIDs, time.Now()); err != nil {
		return nil, err
	}
	var statuses []NodeStatus
	for _, a := range allocations {
		read := poller.reads[a.ID]
		statuses = append(statuses, NodeStatus{Node: a.NodeName, AllocationID: a.ID, Status: read.status, Err: read.err})
	}
	slices.SortFunc(statuses, func(a, b NodeStatus) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.AllocationID, b.AllocationID))
	})
	return statuses, nil
}
