package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/rollout"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

const (
	modelWriterCount = 4
	// modelKeyCount is the number of names, and of ports, that the writers compete for.
	modelKeyCount = 60
)

func TestRun_ConcurrentWritersWithFaults(t *testing.T) { runModel(t, 1, 30) }

func TestRun_ConcurrentWritersWithFaults1000Changes(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runModel(t, 2, 1000)
}

// modelPools maps the name of each pool to whether it is direct. The name is also its instance ID.
var modelPools = map[string]bool{"direct-a": true, "direct-b": true, "sidecar": false}

// runModel runs concurrent writers that create, move, rename and destroy services on a real Nomad server, until
// changeCount changes are applied. seed determines the operations and faults, but not how the writers interleave.
func runModel(t *testing.T, seed uint64, changeCount int64) {
	c := fixture.Start(t, testenv.Options{})
	m := &model{t: t, ref: jobclient.Ref{Name: c.NewJobName(), Namespace: api.DefaultNamespace}}
	proxy := c.StartNomadProxy()
	owner := m.newWriter(proxy.URL, rand.New(rand.NewPCG(seed, 0)))
	owner.mustApply(ingress.CreateJob(m.ref.Name, m.ref.Namespace, "instance-id", group.DefaultSettings()))
	for i, name := range slices.Sorted(maps.Keys(modelPools)) {
		owner.mustApply(withoutPluginSource(ingress.CreatePool(name, pool.Spec{Name: name, Direct: modelPools[name], HTTPPort: 8000 + i})))
	}
	m.observer = newObserver(t, proxy.URL, m.ref)
	m.network = &faultyNetwork{
		random: rand.New(rand.NewPCG(seed, 0)), afterWrite: m.observer.checkInvariants, faultCounts: map[string]int{},
	}
	m.observer.checkInvariants()
	proxy.InjectFault(m.network.serveRequest)

	var writers [modelWriterCount]*writer
	var running sync.WaitGroup
	for i := range writers {
		writers[i] = m.newWriter(proxy.URL, rand.New(rand.NewPCG(seed, uint64(i+1))))
		running.Go(func() {
			for n := int64(0); n < 4*changeCount && m.outcomeCounts[Applied].Load() < changeCount && !t.Failed(); n++ {
				writers[i].applyRandomChange()
			}
		})
	}
	running.Wait()
	m.network.deliverDelayed()

	t.Logf("%d changes applied, %d rolled back or rejected, %d failed rollbacks and %d unknown",
		m.outcomeCounts[Applied].Load(), m.outcomeCounts[RolledBack].Load(), m.outcomeCounts[RollbackFailed].Load(),
		m.outcomeCounts[Unknown].Load())
	t.Logf("%d states checked, %d of them with chunks, and network faults in %v",
		m.observer.stateCount, m.observer.chunkedStateCount, m.network.faultCounts)
	if got := m.outcomeCounts[Applied].Load(); got < changeCount || m.observer.chunkedStateCount == 0 {
		t.Errorf("got %d applied changes, expected at least %d, and a pool with chunks", got, changeCount)
	}
	m.checkNoOrphans(writers[:])

	// A rejected delete is not retried, and a delayed chunk may arrive after the last write, so both leave a variable.
	m.network.isTransientOnly = true
	for _, name := range slices.Sorted(maps.Keys(modelPools)) {
		owner.mustApply(ingress.DestroyPool(name, name, true))
	}
	owner.mustApply(ingress.DestroyJob("instance-id", true))
	remaining, _, err := c.Nomad.Variables().List(nil)
	requireNoError(t, err)
	for _, v := range remaining {
		t.Errorf("got variable %s after the job was destroyed, expected none", v.Path)
	}
}

// withoutPluginSource removes the plugin's templates from the pool that create adds. No node runs them, and transferring them
// would take most of the test's time.
func withoutPluginSource(create ingress.Edit) ingress.Edit {
	return func(job *jobspec.Job, a ingress.Attempt) (ingress.Change, error) {
		c, err := create(job, a)
		for i, w := range c.Writes {
			g := jobspec.Clone(jobspec.FindGroup(w.Job, c.Pool.Group))
			g.Tasks[0].Templates = g.Tasks[0].Templates[:1]
			c.Writes[i].Job = jobspec.WithGroup(w.Job, g)
		}
		return c, err
	}
}

// A faultyNetwork injects a fault into 20% of the writes of the job, and of the writes and deletes of its variables.
type faultyNetwork struct {
	mu     sync.Mutex
	random *rand.Rand
	// afterWrite is called with mu held after each request that reaches Nomad.
	afterWrite func()
	// isTransientOnly disables rejected and delayed requests.
	isTransientOnly bool
	delayedRequests []func()
	// faultCounts is indexed by the result of classifyWrite.
	faultCounts map[string]int
}

// classifyWrite returns the kind of write that r is, or "" for a read or a request for the lock.
func classifyWrite(r *http.Request) string {
	switch path := r.URL.Path; {
	case r.Method == http.MethodGet || strings.HasPrefix(path, "/v1/var/ingress/locks/"):
	case path == "/v1/jobs":
		return "job"
	case strings.HasPrefix(path, "/v1/var/") && r.Method == http.MethodDelete:
		return "delete"
	case strings.HasPrefix(path, "/v1/var/ingress/pools/"):
		return "chunk"
	case strings.HasPrefix(path, "/v1/var/"):
		return "commit"
	}
	return ""
}

// serveRequest serializes writes, including delayed ones. Before 2.0.1, Nomad can accept two concurrent job writes that
// enforce the same index.
func (n *faultyNetwork) serveRequest(w http.ResponseWriter, r *http.Request, nomad http.Handler) {
	r.Header.Set("Accept-Encoding", "identity") // Compression only costs time on loopback.
	kind := classifyWrite(r)
	if kind == "" {
		nomad.ServeHTTP(w, r)
		return
	}
	next := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if nomad.ServeHTTP(w, r); kind != "chunk" { // Nothing refers to a new chunk.
			n.afterWrite()
		}
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.random.IntN(2) == 0 {
		n.deliverDelayed()
	}
	n.faultCounts[kind]++
	switch draw := n.random.IntN(20); {
	case draw == 0 && !n.isTransientOnly:
		http.Error(w, "rejected by an admission check", http.StatusBadRequest)
	case draw == 1:
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
	case draw == 2:
		testenv.DropResponse(w, r, next)
	case draw == 3 && !n.isTransientOnly:
		delayed := r.Clone(context.Background())
		n.delayedRequests = append(n.delayedRequests, func() { next.ServeHTTP(httptest.NewRecorder(), delayed) })
		panic(http.ErrAbortHandler)
	default:
		n.faultCounts[kind]--
		next.ServeHTTP(w, r)
	}
}

func (n *faultyNetwork) deliverDelayed() {
	for _, deliver := range n.delayedRequests {
		deliver()
	}
	n.delayedRequests = nil
}

type model struct {
	t             *testing.T
	ref           jobclient.Ref
	network       *faultyNetwork
	observer      *observer
	outcomeCounts [Unknown + 1]atomic.Int64
}

// getJob returns the job and its attachments after the last write.
func (m *model) getJob() *jobspec.Job {
	m.network.mu.Lock()
	defer m.network.mu.Unlock()
	return m.observer.job
}

// A writer simulates a workspace with its own process and state.
type writer struct {
	*model
	applier *Applier
	random  *rand.Rand
	// possibleStates maps an instance ID to the values that the service may have. After a determinate outcome there is
	// exactly one. The zero Service means that the service does not exist.
	possibleStates map[string][]ingress.Service
	// histories describes the changes of each instance ID, for failure messages.
	histories map[string]string
}

// A fakeRolloutTarget writes to a real Nomad server and simulates the rollout, which fails with probability 1/8.
type fakeRolloutTarget struct {
	*store.Job
	random *rand.Rand
}

func (fakeRolloutTarget) CheckFit(context.Context, *jobspec.Job, []string) error { return nil }

func (fakeRolloutTarget) CheckPools(context.Context, *jobspec.Job, []ingress.Condition) error {
	return nil
}

func (n fakeRolloutTarget) Write(ctx context.Context, edit store.Edit) (store.WriteResult, error) {
	edit.RequirePlacement = false
	return n.Job.Write(ctx, edit)
}

func (fakeRolloutTarget) ReadBaseline(context.Context) (rollout.Baseline, error) {
	return rollout.Baseline{}, nil
}

func (n fakeRolloutTarget) Await(_ context.Context, w rollout.WaitRequest) (rollout.Result, error) {
	if len(w.Conditions) > 0 && n.random.IntN(8) == 0 {
		return rollout.Result{}, &rollout.NotReadyError{}
	}
	return rollout.Result{}, nil
}

func (m *model) newWriter(address string, random *rand.Rand) *writer {
	jobStore := store.New(client.NewNomad(client.NomadConfig{Connection: client.Connection{Address: address}}))
	a := &Applier{newTarget: func(ref jobclient.Ref) (target, error) {
		handle, err := jobStore.Job(ref)
		return fakeRolloutTarget{handle, random}, err
	}}
	return &writer{model: m, applier: a, random: random, possibleStates: map[string][]ingress.Service{}, histories: map[string]string{}}
}

// mustApply runs edit without waiting for a rollout.
func (w *writer) mustApply(edit ingress.Edit) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	defer cancel()
	requireNoError(w.t, w.applier.Run(ctx, Task{Job: w.ref, Edit: edit}).Err)
}

// formatServices omits the headers, which are large.
func formatServices(services ...ingress.Service) (text string) {
	for _, s := range services {
		text += fmt.Sprintf("{%s in %s, port %d, hosts %q, to %s}", s.Name, s.Group, s.Port, s.Web.Hosts, s.Destination.Name)
	}
	return text
}

// drawService returns a service in a random group or pool. In a pool, a host takes the place of port, and one service in four
// has an incompressible header that makes the pool span several variables.
func (w *writer) drawService(name string, port int, instanceID string) ingress.Service {
	location := []string{"own-" + instanceID, "red", "blue", "direct-a", "direct-b", "sidecar"}[w.random.IntN(6)]
	s := newService(name, port, location)
	s.InstanceID, s.Destination.Name = instanceID, fmt.Sprint("destination-", w.random.IntN(4))
	if _, isPool := modelPools[location]; !isPool {
		s.Destination.Name = name
		return s
	}
	s.Pool, s.Group, s.Port, s.Protocol = location, "", 0, traefik.HTTP
	s.Web = traefik.Web{Hosts: []string{formatHost(port)}, TLS: traefik.NoTLS}
	if w.random.IntN(4) == 0 {
		var header []byte
		for len(header) < 50_000 {
			header = strconv.AppendUint(header, w.random.Uint64(), 36)
		}
		s.Web.RequestHeaders = map[string]string{"X-Padding": string(header)}
	}
	return s
}

func formatHost(port int) string { return fmt.Sprint("host-", port, ".test") }

// drawTask returns a random change of one of the writer's services, and that service's instance ID.
func (w *writer) drawTask() (_ Task, instanceID string) {
	name := fmt.Sprint("s", w.random.IntN(modelKeyCount))
	port := 3000 + 2*w.random.IntN(modelKeyCount)
	task := Task{Job: w.ref, Stage: store.StageClaim, Wait: true}
	services := w.refreshServices()
	if w.random.IntN(4) >= len(services) {
		instanceID = fmt.Sprint("instance-", w.random.Uint64())
		task.Edit = ingress.CreateService(w.drawService(name, port, instanceID))
		w.possibleStates[instanceID] = []ingress.Service{{}}
		return task, instanceID
	}

	current := services[w.random.IntN(len(services))]
	desired := newService(current.Name, current.Port, "")
	if current.Pool != "" {
		desired.Pool, desired.Port, desired.Protocol, desired.Web = current.Pool, 0, current.Protocol, current.Web
	}
	kind := w.random.IntN(6)
	switch {
	case kind == 0:
		desired.Name = name
	case kind == 1 && current.Pool == "":
		desired.Port = port
	case kind == 1:
		desired.Web.Hosts = []string{formatHost(port)}
	case current.Pool == "":
		desired = w.drawService(current.Name, current.Port, current.InstanceID)
	default:
		desired = w.drawService(current.Name, port, current.InstanceID)
	}
	task.Service = current.Name
	if task.Edit = ingress.UpdateService(current.Key(), desired); kind == 2 {
		task.Edit, task.Stage = ingress.RemoveService(current.Key()), store.StageRemove
	}
	return task, current.InstanceID
}

// refreshServices returns the writer's services. It fails the test if an applied change was lost.
func (w *writer) refreshServices() (services []ingress.Service) {
	job := w.getJob()
	for _, instanceID := range slices.Sorted(maps.Keys(w.possibleStates)) {
		current, err := ingress.FindService(job, ingress.Key{InstanceID: instanceID, Name: instanceID})
		states := w.possibleStates[instanceID]
		if !slices.ContainsFunc(states, current.Equal) && (!current.Staged || len(states) == 1) {
			w.t.Errorf("got service %s (%v), expected one of %s after:%s",
				formatServices(current), err, formatServices(states...), w.histories[instanceID])
		}
		if err == nil {
			services = append(services, current)
		}
	}
	return services
}

func (w *writer) applyRandomChange() {
	task, instanceID := w.drawTask()

	// With probability 1/6, the run is canceled or times out after a random delay.
	ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Second)
	defer cancel()
	switch delay := time.Duration(w.random.IntN(300)) * time.Millisecond; w.random.IntN(12) {
	case 0:
		defer time.AfterFunc(delay, cancel).Stop()
	case 1:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, delay)
		defer cancel()
	}
	r := w.applier.Run(ctx, task)
	w.histories[instanceID] += fmt.Sprintf("\nstage %d to %s: outcome %d, written %t, error %v, rollback error %v",
		task.Stage, formatServices(r.Service), r.Outcome, r.Written, r.Err, r.RollbackErr)
	switch {
	case r.Outcome == Applied && r.Written:
		w.outcomeCounts[Applied].Add(1)
		w.possibleStates[instanceID] = []ingress.Service{r.Service}
	case r.Outcome == RolledBack:
		w.outcomeCounts[RolledBack].Add(1)
	case r.Outcome != Applied:
		w.outcomeCounts[r.Outcome].Add(1)
		w.possibleStates[instanceID] = append(w.possibleStates[instanceID], r.Service)
	}
}

// checkNoOrphans fails the test unless each group is the base group or a pool, or contains a service that a writer tracks. A
// reservation may remain only if a run reported a failed or indeterminate rollback.
func (m *model) checkNoOrphans(writers []*writer) {
	groups := map[string]bool{"traefik": true}
	for name := range modelPools {
		groups[pool.GroupName(name)] = true
	}
	states := map[string][]ingress.Service{}
	knownCount := 0
	for _, w := range writers {
		maps.Copy(states, w.possibleStates)
		for _, s := range w.refreshServices() {
			groups[s.Group] = true
			knownCount++
		}
	}
	job := m.getJob()
	if all, err := ingress.ListServices(job); err != nil || len(all) != knownCount {
		m.t.Errorf("got %d services (%v), expected the %d that the writers track", len(all), err, knownCount)
	}
	for _, g := range job.TaskGroups {
		var reservation struct {
			InstanceID string `json:"mark"`
		}
		err := json.Unmarshal([]byte(g.Meta["ingress_reservation"]), &reservation)
		if !groups[*g.Name] && (err != nil || len(states[reservation.InstanceID]) < 2) {
			m.t.Errorf("got orphaned group %s, expected a tracked service or reservation", *g.Name)
		}
	}
}
