package acceptance

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// A requestCounter counts requests by method, path and query, ignoring the blocking query parameters.
type requestCounter struct {
	mu     sync.Mutex
	counts map[string]int
}

// countRequest counts r and returns the number of earlier requests with the same key.
func (c *requestCounter) countRequest(r *http.Request) int {
	query := r.URL.Query()
	query.Del("index")
	query.Del("wait")
	key := r.Method + " " + r.URL.Path + "?" + query.Encode()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[key]++
	return c.counts[key] - 1
}

// testLifecycleWithFault creates, updates and destroys a job and a service, calling newFault for each of the three
// steps.
func testLifecycleWithFault(t *testing.T, c *fixture.Cluster, newFault func(*requestCounter) testenv.Fault) {
	s := newTestJob(t, c)
	db := fixture.UniqueName("db")
	port, newPort := fixture.AllocatePort(), fixture.AllocatePort()
	w, proxy := s.newProxiedWorkspace(s.formatJob() + s.formatService(db, port, afterJob))

	proxy.InjectFault(newFault(new(requestCounter)))
	w.Apply()
	s.requireServices(map[string]int{db: port})
	s.expectWriteCount(2)

	proxy.InjectFault(newFault(new(requestCounter)))
	w.Write(s.formatJob() + s.formatService(db, newPort, afterJob)).Apply()
	s.requireServices(map[string]int{db: newPort})
	if len(s.Nodes()) == 0 {
		s.expectWriteCount(3)
	} else { // With wait = true, the old port stays reserved until a separate write releases it.
		s.expectWriteCount(4)
	}

	proxy.InjectFault(newFault(new(requestCounter)))
	w.Destroy()
	s.expectJobPurged()
}

func TestAccFault_LostResponseWritesOnce(t *testing.T) {
	t.Parallel()
	testLifecycleWithFault(t, controlPlane.Get(t), func(requests *requestCounter) testenv.Fault {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			changesJob := isJobRegistration(r) || r.Method == http.MethodDelete && strings.HasPrefix(r.URL.Path, "/v1/job/")
			if changesJob || r.Method != http.MethodGet && requests.countRequest(r) == 0 {
				testenv.DropResponse(w, r, next)
			}
			next.ServeHTTP(w, r)
		}
	})
}

// writeTransientError responds with status 429, 500 or 502, selected by index modulo 3.
func writeTransientError(w http.ResponseWriter, index int) {
	switch index % 3 {
	case 0:
		http.Error(w, "Your IP is issuing too many concurrent connections, please rate limit your calls", http.StatusTooManyRequests)
	case 1:
		http.Error(w, "No cluster leader", http.StatusInternalServerError)
	default:
		http.Error(w, "<h1>502 Bad Gateway</h1>", http.StatusBadGateway)
	}
}

func TestAccFault_WriteRetriesTransientErrors(t *testing.T) {
	t.Parallel()
	testLifecycleWithFault(t, controlPlane.Get(t), func(requests *requestCounter) testenv.Fault {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if n := requests.countRequest(r); n < 3 && (isJobRegistration(r) || r.Method == http.MethodDelete) {
				writeTransientError(w, n)
				return
			}
			next.ServeHTTP(w, r)
		}
	})
}

func TestAccFault_AllRequestsRetryTransientErrors(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	var index atomic.Int32
	// Use a cluster with a node, so that the requests of the readiness wait are covered too.
	testLifecycleWithFault(t, oneNode.Get(t), func(requests *requestCounter) testenv.Fault {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if requests.countRequest(r) == 0 {
				writeTransientError(w, int(index.Add(1)))
				return
			}
			next.ServeHTTP(w, r)
		}
	})
}

func TestAccFault_OutageLongerThanTimeout(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432, `timeouts = { create = "5s" }`))
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isJobRegistration(r) {
			http.Error(w, "down for repairs", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	s.requireDiagnostic(w.TryRun("apply").Errors, "Cannot reach Nomad", "down for repairs")
	s.requireServices(nil)

	proxy.InjectFault(nil)
	w.Write(s.formatService("db", 5432)).Apply()
	s.requireServices(map[string]int{"db": 5432})
}

func TestAccFault_LeaderFailureDuringWrite(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Servers: 3})).register()
	s.NewWorkspace().Write(s.formatService("cache", 6379)).Apply()
	leader, err := s.Leader()
	fixture.NoError(t, err)

	w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432))
	var isLeaderKilled atomic.Bool
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isJobRegistration(r) && !isLeaderKilled.Swap(true) {
			// Pause the leader before killing it, so that it dies with the write in flight.
			leader.Pause()
			time.AfterFunc(300*time.Millisecond, leader.Kill)
		}
		next.ServeHTTP(w, r)
	})
	w.Apply()
	if !isLeaderKilled.Load() {
		t.Fatal("the proxy received no job registration")
	}
	s.requireServices(map[string]int{"cache": 6379, "db": 5432})
	s.expectWriteCount(3)
	w.RequireEmptyPlan()
}

func TestAccFault_LockExpiresAfterKill(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432))
	write := s.interceptRequest(proxy, isJobRegistration)
	run := w.Start("apply")
	write.waitForRequest(run)
	run.Kill()

	lock, _, err := s.Nomad.Variables().Read("ingress/locks/"+s.job, nil)
	fixture.NoError(t, err)
	if lock.Lock == nil {
		t.Fatal("the provider did not hold the lock during the job registration")
	}
	s.requireServices(nil)

	w.Apply()
	s.requireServices(map[string]int{"db": 5432})
	s.expectWriteCount(2)
}

func TestAccFault_ExpiredLockCausesNoLostUpdate(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := controlPlane.Get(t)

	// Both providers are paused concurrently until their locks expire: one before it sends its write, and one with its
	// write in flight.
	var resumeFuncs []func()
	for _, step := range []func(*http.Request) bool{isJobPlan, isJobRegistration} {
		s := newTestJob(t, c).register()
		w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432))
		w.Plan()
		request := s.interceptRequest(proxy, step)
		run := w.Start("apply", tf.PlanFile)
		request.waitForRequest(run)
		run.Pause()
		other := s.NewWorkspace().Write(s.formatService("cache", 6379)).Start("apply")

		resumeFuncs = append(resumeFuncs, func() {
			fixture.NoError(t, other.Wait().Err)
			s.requireServices(map[string]int{"cache": 6379})
			request.release()
			run.Resume()
			fixture.NoError(t, run.Wait().Err)
			s.requireServices(map[string]int{"cache": 6379, "db": 5432})
			s.expectWriteCount(3)
			w.RequireEmptyPlan()
		})
	}
	for _, resume := range resumeFuncs {
		resume()
	}
}

func TestAccFault_CreateMissingFromStateRequiresImport(t *testing.T) {
	t.Parallel()
	testRecovery := func(s *testJob, config, summary string) {
		w, proxy := s.newProxiedWorkspace(config)
		release := s.interceptResponse(proxy, isLockRelease)
		run := w.Start("apply")
		release.waitForRequest(run)
		run.Kill()
		versionCount := *s.GetJob(s.job).Version + 1

		rejection := s.requireDiagnostic(w.TryRun("apply").Errors, summary, "import {")
		block := rejection.Detail[strings.Index(rejection.Detail, "import {") : strings.LastIndex(rejection.Detail, "}")+1]
		w.Write(config + block).Apply()
		w.RequireEmptyPlan()
		s.expectWriteCount(versionCount)
	}
	t.Run("service", func(t *testing.T) {
		t.Parallel()
		s := newTestJob(t, controlPlane.Get(t)).register()
		testRecovery(s, s.formatService("db", 5432), "Service already exists")
		s.requireServices(map[string]int{"db": 5432})
	})
	t.Run("job", func(t *testing.T) {
		fixture.SkipUnlessSlow(t)
		t.Parallel()
		s := newTestJob(t, controlPlane.Get(t))
		testRecovery(s, s.formatJob(), "Job already exists")
	})
}
