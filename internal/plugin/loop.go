package plugin

import (
	"context"
	"encoding/json"
	"reflect"
	"sync"
	"time"
)

const (
	saveRetryInterval = time.Second
	// pollInterval is the initial interval of a worker that waits for Traefik or the sidecar.
	pollInterval = 5 * time.Millisecond
)

// An eventLoop owns the plugin's state. Watches and workers store their results in the inputs and wake it. It then calls
// [reconcile], and applies the output. It blocks on nothing but the local disk.
type eventLoop struct {
	ctx   context.Context
	store *inputStore
	files *storage
	api   *traefikAPI
	nomad *agent
	timer *time.Timer
	// started is signaled when Traefik's start need not wait any longer.
	started *wakeup

	// watchers starts with the one for the job's Nomad namespace.
	watchers  []*destinationWatcher
	prober    *prober
	parser    *externalParser
	validator *validator

	parseWorker, validationWorker, inspectionWorker, upstreamWorker, requestWorker *worker

	// mu is held during a step, and protects the fields below it.
	mu        sync.Mutex
	state     state
	isStopped bool
	savedKeys keys
	// savedVersion is the [inputs.backendsVersion] of the saved destinations and keys.
	savedVersion int

	// configuration is the next one to send. It has its own lock, because a send blocks while Traefik starts or stops.
	configurationMu    sync.Mutex
	configuration      json.RawMessage
	configurationReady *wakeup
}

func newEventLoop(p *Provider, files *storage, api *traefikAPI) *eventLoop {
	l := &eventLoop{
		ctx: p.ctx, store: p.store, files: files, api: api, started: newWakeup(), configurationReady: newWakeup(),
		prober: newProber(p.ctx, p.store), parser: newExternalParser(p.store, files),
		validator:   newValidator(p, files.secrets, api),
		parseWorker: startWorker(p.ctx, maxRetryInterval), validationWorker: startWorker(p.ctx, maxRetryInterval),
		inspectionWorker: startWorker(p.ctx, pollInterval), upstreamWorker: startWorker(p.ctx, pollInterval),
		nomad: p.nomad, requestWorker: startWorker(p.ctx, maxRetryInterval),
	}
	l.timer = time.AfterFunc(time.Hour, func() { p.store.changed.signal() })
	l.watchers = []*destinationWatcher{newDestinationWatcher(p.ctx, p.nomad, p.store)}
	if p.consul != nil {
		l.watchers = append(l.watchers, newDestinationWatcher(p.ctx, p.consul, p.store))
	}
	return l
}

func (l *eventLoop) run() {
	for l.ctx.Err() == nil {
		if callWithRecover(l.step) != nil {
			time.Sleep(maxRetryInterval)
		} else {
			l.store.changed.wait()
		}
	}
}

// stop returns once no step can write a file any more.
func (l *eventLoop) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isStopped = true
}

func (l *eventLoop) step() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isStopped {
		return nil
	}
	out := l.reconcileInputs()
	if out.watches != nil {
		l.setWatches(out.watches)
	}
	if out.probes != nil {
		l.prober.setProbes(out.probes)
	}
	if out.configuration != nil {
		l.configurationMu.Lock()
		l.configuration = out.configuration
		l.configurationMu.Unlock()
		l.configurationReady.signal()
	}
	l.submitJobs(out)
	if l.state.active != nil || (l.state.desired == nil && l.state.status.RoutesError != nil) {
		l.started.signal()
	}
	retryAt := time.Now().Add(saveRetryInterval)
	if !l.save(out) && (out.deadline.IsZero() || out.deadline.After(retryAt)) {
		out.deadline = retryAt
	}
	l.timer.Stop()
	if !out.deadline.IsZero() {
		l.timer.Reset(time.Until(out.deadline))
	}
	return nil
}

func (l *eventLoop) reconcileInputs() *output {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.inputs.now = time.Now()
	next, out := reconcile(l.state, l.store.inputs)
	l.state = next
	return out
}

// setWatches starts and stops watches, and deletes the results of those that have stopped.
func (l *eventLoop) setWatches(watches *watchSet) {
	l.addNamespaceWatchers(watches)
	for _, watcher := range l.watchers {
		watcher.setShares(watches.shares)
	}
	l.store.read(func(in *inputs) {
		for key := range in.destinations {
			if _, isWatched := watches.shares[key]; !isWatched {
				delete(in.destinations, key)
				l.savedVersion = -1
			}
		}
		for port := range in.listeningPorts {
			if !watches.upstreamPorts[port] {
				delete(in.listeningPorts, port)
			}
		}
	})
	l.upstreamWorker.submit(func() error { return checkUpstreamPorts(l.store, watches.upstreamPorts) })
}

// addNamespaceWatchers adds a watcher for each new Nomad namespace, since a blocking query covers only one.
func (l *eventLoop) addNamespaceWatchers(watches *watchSet) {
	hasWatcher := map[string]bool{}
	for _, watcher := range l.watchers {
		hasWatcher[watcher.namespace] = true
	}
	for _, share := range watches.shares {
		if !hasWatcher[share.Namespace] {
			hasWatcher[share.Namespace] = true
			watcher := newDestinationWatcher(l.ctx, newNamespaceAgent(l.watchers[0].agent, share.Namespace), l.store)
			watcher.namespace = share.Namespace
			l.watchers = append(l.watchers, watcher)
		}
	}
}

func (l *eventLoop) submitJobs(out *output) {
	if out.validation != nil {
		l.validationWorker.submit(func() error { return l.validator.apply(out.validation) })
	}
	if out.parse != nil {
		l.parseWorker.submit(func() error { return l.parser.parse(*out.parse, out.serviceLists) })
	}
	if out.requests != nil {
		l.requestWorker.submit(func() error { return publishRequests(l.ctx, l.nomad, l.store, out.requests.Requests) })
	}
	if out.inspection != nil {
		l.inspectionWorker.submit(func() error { return l.api.inspect(l.ctx, l.store, out.inspection) })
	}
}

// save writes the files that have changed, and reports whether all are current.
func (l *eventLoop) save(out *output) bool {
	var usersFiles map[string]string
	l.store.read(func(in *inputs) {
		usersFiles = in.usersFiles
		if l.savedVersion == in.backendsVersion || l.state.desired != l.state.active {
			return
		}
		l.savedVersion = in.backendsVersion
		l.files.unsaved[l.files.destinationsPath] = encode(in.destinations)
		if !reflect.DeepEqual(in.keys, l.savedKeys) {
			l.savedKeys = in.keys
			l.files.unsaved[l.files.keysPath] = encode(in.keys)
		}
	})
	if out.savedVariable != nil {
		l.files.unsaved[l.files.variablePath] = encode(out.savedVariable)
	}
	if out.status != nil {
		l.files.unsaved[l.files.statusPath] = encode(out.status)
	}
	isSynced := l.state.desired == nil || l.state.areUsersFilesSynced || l.syncUsersFiles(usersFiles)
	return l.files.flush() && isSynced
}

func (l *eventLoop) syncUsersFiles(current map[string]string) bool {
	written, err := l.files.syncUsersFiles(current, l.state.usersFiles)
	message := ""
	if err != nil {
		message = err.Error()
	}
	l.store.read(func(in *inputs) {
		if in.usersFileError != message || !reflect.DeepEqual(in.usersFiles, written) {
			in.usersFiles = written
			in.usersFileError = message
			l.store.changed.signal()
		}
	})
	return err == nil
}

func (l *eventLoop) sendConfigurations(configurations chan<- json.Marshaler) {
	for l.configurationReady.wait(); l.ctx.Err() == nil; l.configurationReady.wait() {
		l.configurationMu.Lock()
		var message json.Marshaler = l.configuration
		l.configurationMu.Unlock()
		configurations <- message
	}
}
