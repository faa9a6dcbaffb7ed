package plugin

import (
	"context"
	"errors"
	"sort"
	"sync"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

const (
	// maxDedicatedQueries is how many destinations have their own blocking query, and therefore their own connection.
	maxDedicatedQueries = 48
	// maxConcurrentReads applies to the other destinations.
	maxConcurrentReads = 6
	// maxRoundDelay bounds the delay after a round of reads, which a hanging agent would make very long.
	maxRoundDelay = 5 * time.Second
	// reregistrationTimeout is how long agents get to register their services with servers that have lost their state.
	reregistrationTimeout = 5 * time.Minute
)

// A destination has the instances of a share, as of the agent's Index. Digest identifies Instances.
type destination struct {
	Index     uint64
	Instances []protocol.InstanceStatus
	Digest    string
}

func newDestination(index uint64, instances []protocol.InstanceStatus) *destination {
	return &destination{Index: index, Instances: instances, Digest: digest(string(encode(instances)))[:16]}
}

// An instanceList is one response for a destination.
type instanceList struct {
	// registeredCount includes the instances without the share's tag.
	registeredCount int
	instances       []protocol.InstanceStatus
	// checkOwners are the nodes and services whose checks determine the instances' health.
	checkOwners []string
}

// A destinationWatcher watches the destinations of one agent. The first [maxDedicatedQueries] each have a blocking query. The
// others share queries: a check that fails or recovers has its destination read at once, and any change to the catalog has
// all of them read in sequence, since the response does not identify the change.
type destinationWatcher struct {
	ctx       context.Context
	agent     *agent
	store     *inputStore
	semaphore chan bool
	// namespace is the [protocol.Share.Namespace] of the watcher's destinations.
	namespace string

	mu      sync.Mutex
	watches map[string]*destinationWatch
	// stopShared is nil while the shared queries do not run.
	stopShared context.CancelFunc
}

type destinationWatch struct {
	ctx   context.Context
	stop  context.CancelFunc
	key   string
	share protocol.Share

	// The watcher's mutex protects these fields.
	isDedicated, isQueued, isRetrying, hasUnhealthyInstance bool
	checkOwners                                             []string

	// readMu orders the reads of the destination, and protects indexResetAt.
	readMu       sync.Mutex
	indexResetAt time.Time
}

func newDestinationWatcher(ctx context.Context, a *agent, store *inputStore) *destinationWatcher {
	return &destinationWatcher{
		ctx: ctx, agent: a, store: store, semaphore: make(chan bool, maxConcurrentReads), watches: map[string]*destinationWatch{},
	}
}

// setShares watches exactly those of shares that belong to the agent.
func (w *destinationWatcher) setShares(shares map[string]protocol.Share) {
	w.mu.Lock()
	defer w.mu.Unlock()
	freeCount := maxDedicatedQueries
	for key, d := range w.watches {
		if _, isUsed := shares[key]; !isUsed {
			d.stop()
			delete(w.watches, key)
			w.store.mu.Lock()
			delete(w.store.inputs.readErrors, key)
			w.store.mu.Unlock()
		} else if d.isDedicated {
			freeCount--
		}
	}
	isConsul := w.agent.name == consulName
	for key, share := range shares {
		if (share.Discovery == protocol.Nomad) == isConsul || share.Namespace != w.namespace {
			continue
		}
		d, exists := w.watches[key]
		if !exists {
			ctx, stop := context.WithCancel(w.ctx)
			d = &destinationWatch{ctx: ctx, stop: stop, key: key, share: share, checkOwners: listServiceOwners(share.Name)}
			w.watches[key] = d
		}
		if !d.isDedicated && freeCount > 0 {
			freeCount--
			d.isDedicated = true
			go w.watchDedicated(d)
		} else if !exists {
			w.enqueueLocked(d)
		}
	}
	w.updateSharedQueriesLocked()
}

func (w *destinationWatcher) updateSharedQueriesLocked() {
	if len(w.watches) > maxDedicatedQueries && w.stopShared == nil {
		ctx, stop := context.WithCancel(w.ctx)
		w.stopShared = stop
		go w.watchCatalog(ctx)
		if w.agent.name == consulName {
			go watchCheckState(ctx, w, "critical")
			go watchCheckState(ctx, w, "warning")
		}
	}
	if len(w.watches) <= maxDedicatedQueries && w.stopShared != nil {
		w.stopShared()
		w.stopShared = nil
	}
}

func formatInstancesPath(s protocol.Share) string {
	if s.Discovery == protocol.Nomad {
		return nomadServicePath(s.Name)
	}
	return healthPath(s.Discovery, s.Name)
}

func (w *destinationWatcher) watchDedicated(d *destinationWatch) {
	w.agent.watch(d.ctx, w.store, &query{subject: d.key, path: formatInstancesPath(d.share)}, func(result response) error {
		d.readMu.Lock()
		defer d.readMu.Unlock()
		return w.storeInstances(d, result)
	})
}

// watchCatalog reads one destination at a time and then sleeps equally long, which bounds the load on the servers. After a
// timeout it reads only those with an unhealthy instance, whose failure may have been too short for the shared queries to see.
func (w *destinationWatcher) watchCatalog(ctx context.Context) {
	var lastIndex uint64
	w.agent.watch(ctx, w.store, &query{subject: "the catalog", path: catalogPath(w.agent)}, func(result response) error {
		startedAt := time.Now()
		for _, d := range w.listShared(result.index == lastIndex) {
			w.readShared(d)
		}
		lastIndex = result.index
		delay := time.Since(startedAt)
		if delay > maxRoundDelay {
			delay = maxRoundDelay
		}
		time.Sleep(delay)
		return nil
	})
}

func (w *destinationWatcher) listShared(onlyUnhealthy bool) []*destinationWatch {
	w.mu.Lock()
	defer w.mu.Unlock()
	var shared []*destinationWatch
	for _, d := range w.watches {
		if !d.isDedicated && (d.hasUnhealthyInstance || !onlyUnhealthy) {
			shared = append(shared, d)
		}
	}
	return shared
}

// enqueueByOwner schedules a read of each destination that depends on a check of one of owners.
func (w *destinationWatcher) enqueueByOwner(owners map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.watches {
		for _, owner := range d.checkOwners {
			if owners[owner] {
				w.enqueueLocked(d)
			}
		}
	}
}

func (w *destinationWatcher) enqueueLocked(d *destinationWatch) {
	if !d.isDedicated && !d.isQueued {
		d.isQueued = true
		go w.readQueued(d)
	}
}

func (w *destinationWatcher) readQueued(d *destinationWatch) {
	w.semaphore <- true
	w.mu.Lock()
	d.isQueued = false
	w.mu.Unlock()
	w.readShared(d)
	<-w.semaphore
}

func (w *destinationWatcher) readShared(d *destinationWatch) {
	err := callWithRecover(func() error {
		d.readMu.Lock()
		defer d.readMu.Unlock()
		result, err := w.agent.get(d.ctx, formatInstancesPath(d.share), 0, 0)
		if err != nil {
			return err
		}
		return w.storeInstances(d, result)
	})
	if err == nil || d.ctx.Err() != nil {
		return
	}
	w.agent.reportError(d.ctx, w.store, d.key, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !d.isRetrying {
		d.isRetrying = true
		// The delay grows with the number of destinations, so that the request rate in an outage does not.
		go w.retry(d, time.Duration(len(w.watches))*20*time.Millisecond)
	}
}

func (w *destinationWatcher) retry(d *destinationWatch, delay time.Duration) {
	time.Sleep(delay)
	w.mu.Lock()
	defer w.mu.Unlock()
	d.isRetrying = false
	w.enqueueLocked(d)
}

// storeInstances requires d.readMu.
func (w *destinationWatcher) storeInstances(d *destinationWatch, result response) error {
	parse := parseHealth
	if d.share.Discovery == protocol.Nomad {
		parse = parseRegistrations
	}
	list, err := parse(result.body, d.share)
	if err == nil && list.registeredCount == 0 {
		err = w.checkEmptyList(d, result.index)
	}
	if err != nil {
		return err
	}
	d.indexResetAt = time.Time{}
	instances := list.instances
	sort.SliceStable(instances, func(i, j int) bool { return instances[i].Address < instances[j].Address })
	current := newDestination(result.index, instances)
	w.store.read(func(in *inputs) {
		if d.ctx.Err() != nil {
			return
		}
		if previous := in.destinations[d.key]; previous == nil || previous.Digest != current.Digest {
			in.backendsVersion++
			w.store.changed.signal()
		}
		in.destinations[d.key] = current
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	d.checkOwners = list.checkOwners
	d.hasUnhealthyInstance = len(listHealthyAddresses(instances)) < len(instances)
	return nil
}

// checkEmptyList returns an error if a response without instances may not mean that there are none.
func (w *destinationWatcher) checkEmptyList(d *destinationWatch, index uint64) error {
	var previous *destination
	w.store.read(func(in *inputs) { previous = in.destinations[d.key] })
	if previous != nil && len(previous.Instances) == 0 {
		return nil
	}
	if previous != nil && index < previous.Index {
		if d.indexResetAt.IsZero() {
			d.indexResetAt = time.Now()
		}
		if time.Since(d.indexResetAt) < reregistrationTimeout {
			return errors.New("it has no instance and its index has decreased, as when servers have lost their state")
		}
	}
	if d.share.Discovery == protocol.Nomad {
		return nil
	}
	return checkVisible(d.ctx, w.agent, d.share.Name)
}
