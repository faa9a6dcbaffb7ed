package scheduler

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// An Allocation is an entry of Nomad's allocation list, which omits the job specification.
type Allocation api.AllocationListStub

// IsTerminal reports whether the allocation's client status is neither pending nor running.
func (a *Allocation) IsTerminal() bool {
	return a.ClientStatus != api.AllocClientStatusPending && a.ClientStatus != api.AllocClientStatusRunning
}

// IsStopping reports whether the allocation's desired status is stop or evict.
func (a *Allocation) IsStopping() bool { return a.DesiredStatus != api.AllocDesiredStatusRun }

// IsActive reports whether the allocation is neither terminal nor stopping.
func (a *Allocation) IsActive() bool { return !a.IsTerminal() && !a.IsStopping() }

// HasPort reports whether the allocation holds the host port.
func (a *Allocation) HasPort(port int) bool {
	ports := jobspec.Deref(a.AllocatedResources).Shared.Ports
	return slices.ContainsFunc(ports, func(p api.PortMapping) bool { return p.Value == port })
}

// JobFilter returns a filter prefix that selects the job's allocations. It uses backticks because Nomad parses a
// double-quoted name with a leading slash as a path.
func (s *Scheduler) JobFilter() string { return "JobID == `" + s.Name + "` and " }

// ListNonTerminalAllocations returns the pending and running allocations in namespace, with their ports. filter must be
// empty or end in " and ".
func (s *Scheduler) ListNonTerminalAllocations(ctx context.Context, namespace, filter string) (list []*Allocation, err error) {
	options := s.QueryOptions(ctx)
	options.Namespace = namespace
	options.Filter = filter + `(ClientStatus == "pending" or ClientStatus == "running")`
	options.Params = map[string]string{"resources": "true", "task_states": "false"}
	_, err = s.API.Raw().Query("/v1/allocations", &list, options)
	return list, s.WrapCapabilityForbidden("read-job", err)
}

func (s *Scheduler) queryAllocations(ctx context.Context, index uint64) (list []*Allocation, _ uint64, err error) {
	meta, err := s.API.Raw().Query(s.JobPath()+"/allocations?all=true", &list, s.BlockingOptions(ctx, index, client.BlockingQueryWait))
	return list, jobspec.Deref(meta).LastIndex, s.WrapCapabilityForbidden("read-job", err)
}

// HasAllocation reports whether id identifies a current or past allocation of the job.
func (s *Scheduler) HasAllocation(ctx context.Context, id string) (bool, error) {
	list := func() ([]*Allocation, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
		defer cancel()
		allocations, _, err := s.queryAllocations(ctx, 0)
		return allocations, err
	}
	hasID := func(a *Allocation) bool { return a.ID == id }
	now := time.Now()
	allocations, err := s.allocationCache.GetSince(time.Time{}, list)
	if err == nil && !slices.ContainsFunc(allocations, hasID) {
		allocations, err = s.allocationCache.GetSince(now, list) // The allocation may be newer than the cached list.
	}
	return slices.ContainsFunc(allocations, hasID), err
}

// logTailBytes is how much of each log stream ReadLogTail reads.
const logTailBytes = "4096"

// ReadLogTail returns the end of task's stdout and stderr, which may contain secrets. It makes one attempt, limited by
// [jobclient.BestEffortTimeout].
func (s *Scheduler) ReadLogTail(ctx context.Context, allocation, task string) (string, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jobclient.BestEffortTimeout)
	defer cancel()
	var text strings.Builder
	for _, stream := range []string{"stdout", "stderr"} {
		options := s.QueryOptions(ctx)
		options.Params = map[string]string{"task": task, "type": stream, "origin": "end", "offset": logTailBytes, "plain": "true"}
		body, err := s.API.Raw().Response("/v1/client/fs/logs/"+url.PathEscape(allocation), options)
		if err != nil {
			return "", s.WrapCapabilityForbidden("read-logs", err)
		}
		_, err = io.Copy(&text, body)
		if body.Close(); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}

// WaitForAllocationExit blocks until a is terminal or deleted, or until Nomad updates it in place to a newer job
// version, in which case it keeps running.
func (s *Scheduler) WaitForAllocationExit(ctx context.Context, a *Allocation) error {
	query := func(ctx context.Context, waitIndex uint64) (*api.Allocation, uint64, error) {
		options := s.BlockingOptions(ctx, waitIndex, client.BlockingQueryWait)
		options.Namespace = a.Namespace
		current, _, err := s.API.Allocations().Info(a.ID, options)
		return current, jobspec.Deref(current).ModifyIndex, err
	}
	_, err := client.QueryUntil(ctx, 0, client.WithRetry(query), func(current *api.Allocation) bool {
		return current.ClientTerminalStatus() || jobspec.Deref(current.Job.Version) != a.JobVersion
	})
	if client.StatusCode(err) == http.StatusNotFound {
		return nil
	}
	return err
}
