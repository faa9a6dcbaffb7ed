package acceptance

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// These tests inject a fault between two steps of one change.

// matchLockAfterFirstWrite returns a predicate that matches the lock request that follows a run's first job write.
func matchLockAfterFirstWrite() func(*http.Request) bool {
	var written atomic.Bool
	return func(r *http.Request) bool {
		if isJobRegistration(r) {
			written.Store(true)
		}
		return written.Load() && r.URL.Query().Has("lock-acquire")
	}
}

func TestAccService_PortReservedDuringMove(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w, proxy := s.newProxiedWorkspace(s.formatService("db", 5432))
	w.Apply()

	lockRequest := s.interceptRequest(proxy, matchLockAfterFirstWrite())
	move := w.Write(s.formatService("db", 5432, `group = "shared"`)).Start("apply")
	lockRequest.waitForRequest(move)

	competing := s.NewWorkspace().Write(s.formatService("competing", 5432, `timeouts = { create = "2s" }`))
	s.requireApplyRejected(competing, "Port already in use", "port", `service "db"`)
	lockRequest.release()
	fixture.NoError(t, move.Wait().Err)
	s.requireServices(map[string]int{"db": 5432})
	w.RequireEmptyPlan()
}

func TestAccService_UnschedulableMoveRemovesNothing(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	s.NewWorkspace().Write(s.formatService(fixture.UniqueName("other"), fixture.AllocatePort(), `group = "nowhere"`,
		"wait = false")).Apply()
	s.editJobManually(func(job *nomad.Job) {
		job.LookupTaskGroup("nowhere").Constrain(nomad.NewConstraint("${node.unique.name}", "=", "none"))
	})
	w := s.NewWorkspace().Write(s.formatService(db, port))
	w.Apply()
	connections := s.OpenConnections(3, port)

	s.requireApplyRejected(w.Write(s.formatService(db, port, `group = "nowhere"`)), "No node can run the change", "")
	if openCount := connections.CountAlive(); openCount != 3 {
		t.Errorf("got %d open connections, expected 3", openCount)
	}
}

func TestAccService_MoveReservationHasNoAllocation(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	w := s.NewWorkspace().Write(s.formatService(db, port))
	w.Apply()
	w.Write(s.formatService(db, port, `group = "moved"`)).Apply()
	s.RequireReachable(port, db)
	s.requireServices(map[string]int{db: port})

	allocations, _, err := s.Nomad.Jobs().Allocations(s.job, true, nil)
	fixture.NoError(t, err)
	for _, a := range allocations {
		if strings.HasSuffix(a.TaskGroup, "-reserved") {
			t.Errorf("Nomad has placed the group %s", a.TaskGroup)
		}
	}
}

func TestAccService_ConsulErrorDoesNotPassFailingCheck(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	consul, err := s.NewProxy(s.ConsulServer.URL())
	fixture.NoError(t, err)
	t.Cleanup(consul.Close)

	// The proxy reports every check as critical, and returns status 500 after 12 s.
	getStartTime := sync.OnceValue(time.Now)
	consul.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, "/v1/health/checks/") {
			next.ServeHTTP(w, r)
			return
		}
		if time.Since(getStartTime()) > 12*time.Second {
			http.Error(w, "No cluster leader", http.StatusInternalServerError)
			return
		}
		query, response := r.URL.Query(), httptest.NewRecorder()
		query.Set("wait", "1s")
		r.URL.RawQuery = query.Encode()
		r.Header.Del("Accept-Encoding")
		next.ServeHTTP(response, r)
		for _, name := range []string{"X-Consul-Index", "X-Consul-Lastcontact", "X-Consul-Knownleader"} {
			w.Header().Set(name, response.Header().Get(name))
		}
		_, _ = strings.NewReplacer(`"passing"`, `"critical"`).WriteString(w, response.Body.String())
	})
	db := s.AddBackend(fixture.UniqueName("db"))
	w := s.NewWorkspace("CONSUL_HTTP_ADDR=" + consul.URL).
		Write(s.formatService(db, fixture.AllocatePort(), `timeouts = { create = "25s" }`))
	s.requireDiagnostic(w.TryRun("apply").Errors, "Change did not become ready", "No cluster leader", "was rolled back")
	s.requireServices(nil)
}

// injectLostResponseAndOutage forwards the first job write, drops its response, and then returns 503 for six seconds.
func injectLostResponseAndOutage(proxy *testenv.Proxy) (committed <-chan struct{}) {
	var outageEnd atomic.Pointer[time.Time]
	done := make(chan struct{})
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch end := outageEnd.Load(); {
		case end == nil && isJobRegistration(r):
			outageEnd.Store(new(time.Now().Add(6 * time.Second)))
			defer close(done)
			testenv.DropResponse(w, r, next)
		case end != nil && time.Now().Before(*end):
			http.Error(w, "down for repairs", http.StatusServiceUnavailable)
		default:
			next.ServeHTTP(w, r)
		}
	})
	return done
}

func TestAccProvider_CreateWithLostResponseRollsBackOrTaints(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"service", "job"} {
		for _, termination := range []string{"interrupt", "timeout"} {
			t.Run(kind+"/"+termination, func(t *testing.T) {
				fixture.SkipUnlessSlow(t) // Each case waits for the expiry of a lock whose release failed.
				t.Parallel()
				s := newTestJob(t, controlPlane.Get(t))
				formatConfig := s.formatJob
				if kind == "service" {
					s.register()
					formatConfig = func(attributes ...string) string { return s.formatService("db", 5432, attributes...) }
				}
				w, proxy := s.newProxiedWorkspace(formatConfig())
				if termination == "timeout" {
					w.Write(formatConfig(`timeouts = { create = "3s" }`))
				}
				committed := injectLostResponseAndOutage(proxy)
				run := w.Start("apply")
				select {
				case <-committed:
				case <-run.Done():
				}
				if termination == "interrupt" {
					time.Sleep(time.Second)
					run.Interrupt()
				}
				if result := run.Wait(); result.Err == nil {
					t.Fatalf("the apply succeeded:\n%s", result)
				}

				w.Write(formatConfig()).Apply()
				w.RequireEmptyPlan()
			})
		}
	}
}

func TestAccJob_DelayedPurgeKeepsNewerJob(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	w, proxy := s.newProxiedWorkspace(s.formatJob())
	w.Apply()

	var delayedDelivery atomic.Pointer[func()]
	proxy.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		delayedRequest := r.Clone(context.Background())
		deliverRequest := func() { next.ServeHTTP(httptest.NewRecorder(), delayedRequest) }
		if r.Method == http.MethodDelete && strings.HasPrefix(r.URL.Path, "/v1/job/") &&
			delayedDelivery.CompareAndSwap(nil, &deliverRequest) {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	w.Destroy()

	// The new job must either be rejected temporarily or be unaffected by the delayed request.
	successor := s.NewWorkspace().Write(s.formatJob())
	result := successor.TryRun("apply")
	(*delayedDelivery.Load())()
	if result.Err != nil {
		s.requireDiagnostic(result.Errors, "Job is not purged yet", "nomad job stop -purge")
		successor.Apply()
	}
	if successor.RequireEmptyPlan(); *s.GetJob(s.job).Stop {
		t.Error("the delayed request stopped the new job")
	}
}

func TestAccService_PlanWarnsAfterKilledUpdate(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, startDedicatedNode(t)).register()
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	w, proxy := s.newProxiedWorkspace(s.formatService(db, port))
	w.Apply()

	// The shutdown delay postpones the replacement allocation by one minute.
	s.editJobManually(func(job *nomad.Job) {
		job.LookupTaskGroup(db).ShutdownDelay = new(time.Minute)
	})
	lockRelease := s.interceptResponse(proxy, isLockRelease)
	run := w.Write(s.formatService(db, port, `protocol = "http"`)).Start("apply")
	lockRelease.waitForRequest(run)
	run.Kill()
	s.requireDiagnostic(w.Plan().Warnings, "Not ready on every node", db, s.Nodes()[0].Name)
}

func TestAccService_TimeoutNotReportedAsNomadError(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w := s.NewWorkspace().Write(s.formatService("db", 5432, `timeouts = { delete = "0s" }`))
	w.Apply()
	s.requireDiagnostic(w.TryRun("destroy").Errors, "Timed out", "timeouts")
	s.requireServices(map[string]int{"db": 5432})

	// The second service stays queued behind the first service's write until its timeout expires.
	w, proxy := s.newProxiedWorkspace(s.formatService("slow", 3000) + `resource "terraform_data" "pause" {
		provisioner "local-exec" { command = "until test -e caught; do sleep 0.1; done" }
	}` + "\n" + s.formatService("queued", 4000, `timeouts = { create = "1s" }`, "depends_on = [terraform_data.pause]"))
	write := s.interceptRequest(proxy, isJobRegistration)
	run := w.Start("apply")
	write.waitForRequest(run)
	fixture.NoError(t, w.WriteFile("caught", ""))
	waitForStdout(t, run, `"apply_errored"`)
	write.release()
	s.requireDiagnostic(run.Wait().Errors, "Timed out", "timeouts")
}

// waitForStdout waits until the standard output of run contains text.
func waitForStdout(t *testing.T, run *tf.Run, text string) {
	t.Helper()
	fixture.WaitUntil(t, func() error {
		if !strings.Contains(run.Stdout(), text) {
			return errors.New("Terraform has not printed " + text)
		}
		return nil
	})
}
