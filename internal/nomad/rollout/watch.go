// Package rollout waits until conditions hold on every node, using blocking queries to Nomad and Consul, and the
// status files of pools.
//
// Each evaluation turns a snapshot of allocations, nodes and checks into blockers with reason codes. The blockers
// determine the rollout's state, the state determines the next action, and text is formatted only for the caller or the log.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	consulapi "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/scheduler"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
)

// A Watcher shares its queries among all resources of one provider block.
type Watcher struct {
	consul       *client.Consul
	checkWatches client.LazyMap[string, client.Watch[consulapi.HealthChecks]]
	snapshots    client.LazyMap[jobclient.Ref, cachedSnapshot]
	baseline     client.Memo[Baseline]
	// statuses is keyed by allocation ID.
	statuses     client.MemoMap[string, statusRead]
	poolChecks   client.MemoMap[poolRef, struct{}]
	poolStatuses client.MemoMap[poolRef, []*protocol.Status]
}

// New returns a Watcher. It queries consul only for health checks, and tolerates an unreachable Consul.
func New(consul *client.Consul) *Watcher { return &Watcher{consul: consul} }

// A snapshot holds the latest query results for a job.
type snapshot struct {
	allocations []*scheduler.Allocation
	nodes       map[string]*api.NodeListStub
	// checks holds the visible checks by Consul service name.
	checks map[string]consulapi.HealthChecks
	// checkErrors has a non-nil error for each service whose entry in checks is unreliable.
	checkErrors map[string]error
}

// consulResponseTimeout is how long to wait for Consul's first response before treating Consul as unreachable.
const consulResponseTimeout = 5 * time.Second

var errNoResponse = errors.New("no response yet")

// watchJob watches job and the checks of services until stop is called, and signals each response on updates.
// getSnapshot returns the latest results and the error of the last Nomad query.
func (w *Watcher) watchJob(
	ctx context.Context, job *store.Job, services []string, updates chan<- struct{},
) (getSnapshot func() (snapshot, error), stop func()) {
	stopFuncs := []func(){job.Allocations.Subscribe(ctx, updates), job.Nodes.Subscribe(ctx, updates)}
	watches := map[string]*client.Watch[consulapi.HealthChecks]{}
	for _, service := range services {
		if watches[service] == nil {
			watches[service] = w.getCheckWatch(service)
			stopFuncs = append(stopFuncs, watches[service].Subscribe(ctx, updates))
		}
	}
	startedAt := time.Now()
	getSnapshot = func() (snapshot, error) {
		allocations, nodes := job.Allocations.Latest(), job.Nodes.Latest()
		current := snapshot{allocations.Value, nodes.Value, map[string]consulapi.HealthChecks{}, map[string]error{}}
		for service, watch := range watches {
			response := watch.Latest()
			current.checks[service] = response.Value
			current.checkErrors[service] = validateCheckResponse(response, time.Since(startedAt))
		}
		if err := cmp.Or(allocations.Err, nodes.Err); err != nil || allocations.Loaded && nodes.Loaded {
			return current, err
		}
		return current, errNoResponse
	}
	return getSnapshot, func() {
		for _, stop := range stopFuncs {
			stop()
		}
	}
}

// validateCheckResponse returns an error if response may omit a failing check: Consul is overloaded, is failing or has
// stopped responding. It returns nil if Consul was never reachable or never authorized the query. No checks are visible
// then, and readiness falls back to uptime.
func validateCheckResponse(response client.WatchResult[consulapi.HealthChecks], elapsed time.Duration) error {
	switch status := client.StatusCode(response.Err); {
	case response.Loaded, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return response.Err
	case response.Err == nil && elapsed < consulResponseTimeout:
		return errNoResponse
	}
	return nil
}

func (w *Watcher) getCheckWatch(service string) *client.Watch[consulapi.HealthChecks] {
	query := func(ctx context.Context, index uint64) (consulapi.HealthChecks, uint64, error) {
		apiClient, err := w.consul.Client()
		if err != nil {
			return nil, 0, err
		}
		options := &consulapi.QueryOptions{WaitIndex: index, WaitTime: client.BlockingQueryWait}
		checks, meta, err := apiClient.Health().Checks(service, options.WithContext(ctx))
		return checks, jobspec.Deref(meta).LastIndex, err
	}
	return w.checkWatches.GetOrCreate(service, func() *client.Watch[consulapi.HealthChecks] {
		return &client.Watch[consulapi.HealthChecks]{Query: query}
	})
}
