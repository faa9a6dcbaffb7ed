package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// Nomad's file API has no blocking queries, so status files are polled until they meet their target.
const (
	minPollInterval = 15 * time.Millisecond
	maxPollInterval = 500 * time.Millisecond
	// maxParallelReads limits the concurrent file reads of one wait.
	maxParallelReads = 16
)

// A statusRead is the result of reading an allocation's status file. Both fields are nil if the file does not exist.
type statusRead struct {
	status *protocol.Status
	err    error
}

func formatTaskPath(file string) string { return pool.TraefikTask + "/local/" + file }

// readStatus returns a read that started at or after notBefore. Concurrent waits share it.
func (w *Watcher) readStatus(ctx context.Context, handle *store.Job, allocationID string, notBefore time.Time) statusRead {
	read, _ := w.statuses.Get(allocationID).GetSince(notBefore, func() (read statusRead, _ error) {
		text, err := handle.ReadJSONFile(ctx, allocationID, formatTaskPath(protocol.StatusFile))
		if err == nil {
			err = json.Unmarshal(text, &read.status)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			read = statusRead{err: err}
		}
		return read, nil
	})
	return read
}

// A statusPoller reads status files for one wait.
type statusPoller struct {
	watcher *Watcher
	handle  *store.Job
	// reads receives the results, by allocation ID.
	reads               map[string]statusRead
	startedAt, polledAt time.Time
}

// poll reads the statuses of allocationIDs if that is due, and returns the delay until the next evaluation. The interval grows
// with the duration of the wait. It fails if the token lacks permission.
func (p *statusPoller) poll(ctx context.Context, allocationIDs []string) (delay time.Duration, err error) {
	interval := min(max(time.Since(p.startedAt)/8, minPollInterval), maxPollInterval)
	if remaining := interval - time.Since(p.polledAt); len(allocationIDs) == 0 {
		return evaluationInterval, nil
	} else if remaining > 0 {
		return min(remaining, evaluationInterval), nil
	}
	notBefore := time.Now().Add(-min(interval/2, time.Since(p.startedAt)))
	err = p.read(ctx, allocationIDs, notBefore)
	p.polledAt = time.Now()
	return 0, err
}

func (p *statusPoller) read(ctx context.Context, allocationIDs []string, notBefore time.Time) error {
	results := make([]statusRead, len(allocationIDs))
	var readers errgroup.Group
	readers.SetLimit(maxParallelReads)
	for i, id := range allocationIDs {
		readers.Go(func() error {
			if results[i].err = ctx.Err(); ctx.Err() == nil {
				results[i] = p.watcher.readStatus(ctx, p.handle, id, notBefore)
			}
			if jobclient.IsPermissionError(results[i].err) {
				return results[i].err
			}
			return nil
		})
	}
	err := readers.Wait()
	for i, id := range allocationIDs {
		p.reads[id] = results[i]
	}
	return err
}

// listRunning returns the running allocations of group.
func listRunning(ctx context.Context, handle *store.Job, group string) ([]*scheduler.Allocation, error) {
	allocations, err := handle.ListNonTerminalAllocations(ctx, handle.Namespace, handle.JobFilter())
	return slices.DeleteFunc(allocations, func(a *scheduler.Allocation) bool {
		return a.TaskGroup != group || a.IsStopping() || a.ClientStatus != api.AllocClientStatusRunning
	}), err
}

// OutdatedVariableError reports that a pool's nodes serve newer routes than its variable has. A write would remove those.
type OutdatedVariableError struct{ Path string }

func (e *OutdatedVariableError) Error() string {
	return fmt.Sprintf("the Nomad variable %s is older than the routes that the nodes serve", e.Path)
}

type poolRef struct {
	job   jobclient.Ref
	group string
}

// CheckPools reads the status of one allocation of each pool in conditions, before a change. It returns an
// [OutdatedVariableError] or a permission error, and ignores other failures. The result is cached for snapshotTTL.
func (w *Watcher) CheckPools(ctx context.Context, handle *store.Job, job *jobspec.Job, conditions []ingress.Condition) error {
	locations := jobspec.ListAttachmentLocations(job)
	for _, c := range conditions {
		if locations[c.Group].Path == "" {
			continue
		}
		_, err := w.poolChecks.Get(poolRef{handle.Ref, c.Group}).GetSuccessfulSince(time.Now().Add(-snapshotTTL), func() (struct{}, error) {
			return struct{}{}, w.checkPool(ctx, handle, c.Group, locations[c.Group].Path)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Watcher) checkPool(ctx context.Context, handle *store.Job, group, path string) error {
	ctx, cancel := context.WithTimeout(ctx, jobclient.BestEffortTimeout)
	defer cancel()
	allocations, _ := listRunning(ctx, handle, group) // The write reports an unreachable Nomad.
	if len(allocations) == 0 {
		return nil
	}
	oldest := slices.MinFunc(allocations, func(a, b *scheduler.Allocation) int { return int(a.CreateIndex) - int(b.CreateIndex) })
	switch read := w.readStatus(ctx, handle, oldest.ID, time.Now()); {
	case jobclient.IsPermissionError(read.err):
		return read.err
	case jobspec.Deref(jobspec.Deref(read.status).RoutesError).Code == protocol.RoutesOutdated:
		return &OutdatedVariableError{Path: path}
	}
	return nil
}

// ReadSavedTexts returns the copies of the pool's variable that the running allocations of group have. It fails only if there
// is an allocation that cannot be read, and none with a copy.
func ReadSavedTexts(ctx context.Context, handle *store.Job, group string) (texts []string, err error) {
	allocations, err := listRunning(ctx, handle, group)
	for _, a := range allocations {
		var saved protocol.SavedVariable
		text, readErr := handle.ReadJSONFile(ctx, a.ID, formatTaskPath(protocol.SavedVariableFile))
		switch {
		case readErr != nil && !errors.Is(readErr, fs.ErrNotExist):
			err = readErr
		case json.Unmarshal(text, &saved) == nil && !slices.Contains(texts, saved.Text):
			texts = append(texts, saved.Text)
		}
	}
	if texts != nil {
		return texts, nil
	}
	return nil, err
}
