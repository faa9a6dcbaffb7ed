package rollout

import (
	"cmp"
	"context"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// ReadPoolStatuses returns the statuses of the running allocations of group, from reads that started at or after notBefore.
// Concurrent callers share them. If an allocation cannot be read, it returns the others and an error.
func (w *Watcher) ReadPoolStatuses(ctx context.Context, handle *store.Job, group string, notBefore time.Time) ([]*protocol.Status, error) {
	return w.poolStatuses.Get(poolRef{handle.Ref, group}).GetSince(notBefore, func() (statuses []*protocol.Status, _ error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*jobclient.BestEffortTimeout)
		defer cancel()
		allocations, err := listRunning(ctx, handle, group)
		var ids []string
		for _, a := range allocations {
			ids = append(ids, a.ID)
		}
		poller := statusPoller{watcher: w, handle: handle, reads: map[string]statusRead{}}
		err = cmp.Or(err, poller.read(ctx, ids, notBefore))
		for _, read := range poller.reads {
			if err = cmp.Or(err, read.err); read.status != nil {
				statuses = append(statuses, read.status)
			}
		}
		return statuses, err
	})
}
