package acceptance

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// threeMinuteTimeouts bounds a wait that, without Consul's checks, would last the hour set by useLongMinHealthyTime.
const threeMinuteTimeouts = `timeouts = { create = "3m", update = "3m" }`

// A pooledJob has three backends and the pool "main", which serves the service "db" on port 5432.
type pooledJob struct {
	*testJob
	db, blue, green string
	// tokens have the documented least-privilege policies if the cluster has ACLs.
	tokens []string
}

func newPooledJob(t *testing.T, options testenv.Options, edits ...func(*group.Settings)) pooledJob {
	s := pooledJob{testJob: newTestJob(t, fixture.Start(t, options))}
	s.register(append(edits, useLongMinHealthyTime)...)
	s.db, s.blue, s.green = s.AddBackend("db"), s.AddBackend("blue"), s.AddBackend("green")
	if options.Secure {
		s.tokens = []string{s.createNomadTokenEnv(s.readPolicy("nomad-service.hcl")),
			s.createConsulTokenEnv(s.readPolicy("consul-service.hcl"))}
		s.allowPool()
	}
	s.newTeamWorkspace().Write(s.formatPool("main", formatPorts(5432, 5433), "spare_ports = 40", threeMinuteTimeouts)).Apply()
	result := s.newTeamWorkspace().Write(s.formatPooledService("main", s.db, formatPort(5432), threeMinuteTimeouts)).Apply()
	if len(result.Warnings) > 0 {
		t.Errorf("unexpected warnings when adding a service:\n%s", result)
	}
	s.RequireReachable(5432, s.db)
	return s
}

func (s pooledJob) newTeamWorkspace() *fixture.Workspace { return s.NewWorkspace(s.tokens...) }

func (s pooledJob) forSubtest(t *testing.T) pooledJob {
	s.testJob = &testJob{Cluster: s.ForTest(t), t: t, job: s.job}
	return s
}

func TestAccPool_InPlaceServiceChangesWithACLs(t *testing.T) {
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 2, Secure: true})
	sidecar := s.WatchSidecar(s.Nodes()[0], s.formatPoolIdentity("main"))
	connections := s.OpenConnections(100, 5432)
	s.requireNoRestart(func() {
		t.Run("ParallelChanges", func(t *testing.T) { s.forSubtest(t).runServiceChurn("-parallelism=10") })
		t.Run("SequentialChanges", func(t *testing.T) { fixture.SkipUnlessSlow(t); s.forSubtest(t).runServiceChurn("-parallelism=1") })
		t.Run("PortReassignment", func(t *testing.T) { fixture.SkipUnlessSlow(t); s.forSubtest(t).runPortReassignment() })
		t.Run("ConcurrentApplies", func(t *testing.T) { fixture.SkipUnlessSlow(t); s.forSubtest(t).runConcurrentApplies() })
	})

	if openCount := connections.CountAlive(); openCount != len(connections) {
		t.Errorf("got %d open connections, expected %d", openCount, len(connections))
	}
	history, err := sidecar.History()
	fixture.NoError(t, err)
	isDBListener := func(listener string) bool { return strings.HasPrefix(listener, s.db+":") }
	if len(history.Removed) == 0 || slices.ContainsFunc(slices.Concat(history.Removed, history.Changed), isDBListener) ||
		!slices.ContainsFunc(history.Listeners, isDBListener) {
		t.Errorf("got the listener history %+v, expected changes only for the removed services", history)
	}
}

// runServiceChurn creates ten services, updates them three times and destroys them.
func (s pooledJob) runServiceChurn(parallelism string) {
	w := s.newTeamWorkspace()
	for _, step := range []struct{ destination, expectedBackend, extra string }{
		{s.blue, s.blue, ""},
		{"absent-${count.index}", "", ""},
		{s.green, s.green, ""},
		{s.green, s.green, fmt.Sprintf("allowed_cidrs = [%q]", s.SourceAddresses()[0])},
	} {
		w.Write(s.formatLabeledService("many", "count = 10\npool = \"main\"\nname = \"s${count.index}\"\ndestination = \"%s\"\n%s\n%s",
			step.destination, step.extra, threeMinuteTimeouts)).Apply(parallelism)
		for i := 0; i < 10 && step.expectedBackend != ""; i++ {
			s.RequireReachable(s.readService(fmt.Sprint("s", i)).Port, step.expectedBackend)
		}
	}
	deniedDialer := testenv.NewDialerFrom(s.SourceAddresses()[1])
	if conn, err := testenv.Dial(s.t.Context(), deniedDialer, s.Nodes()[0].Address(s.readService("s0").Port)); err == nil {
		_ = conn.Close()
		s.t.Error("a client outside allowed_cidrs reached the backend")
	}
	w.Destroy(parallelism)
}

// runPortReassignment assigns port 5433 to several services in sequence, while a client checks that the port reaches
// only the previous or the desired backend.
func (s pooledJob) runPortReassignment() {
	var mu sync.Mutex
	var allowed []string
	setAllowed := func(backends ...string) {
		mu.Lock()
		defer mu.Unlock()
		allowed = backends
	}
	stop := startRequestLoop(s.t, "port 5433", func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		if got, _ := testenv.ReadGreeting(ctx, s.Nodes()[0].Address(5433)); got != "" && !slices.Contains(allowed, got) {
			return fmt.Errorf("got backend %q, expected one of %q", got, allowed)
		}
		return nil
	})
	defer stop()

	w := s.newTeamWorkspace()
	applyStep := func(from, to, config string) {
		setAllowed(from, to)
		w.Write(config).Apply("-parallelism=1")
		if setAllowed(to); to != "" {
			s.RequireReachable(5433, to)
		}
	}
	formatService := func(name, backend string) string {
		return s.formatPooledService("main", name, formatPort(5433), formatDestination(backend), threeMinuteTimeouts)
	}
	applyStep("", s.blue, formatService("first", s.blue))
	applyStep(s.blue, "", s.formatPooledService("main", "spare", formatDestination(s.green), threeMinuteTimeouts))
	applyStep("", s.green, formatService("second", s.green))
	applyStep(s.green, s.blue, formatService("second", s.blue))
	applyStep(s.blue, "", "")
}

// runConcurrentApplies runs eight Terraform processes that each add five services.
func (s pooledJob) runConcurrentApplies() {
	backends := []string{s.blue, s.green}
	var runs []*tf.Run
	for team := range 8 {
		runs = append(runs, s.newTeamWorkspace().Write(s.formatLabeledService("five",
			"count = 5\npool = \"main\"\nname = \"t%d-${count.index}\"\n%s\n%s",
			team, formatDestination(backends[team%2]), threeMinuteTimeouts)).Start("apply"))
	}
	for team, run := range runs {
		if result := run.Wait(); result.Err != nil {
			s.t.Fatalf("process %d: %s", team, result)
		}
		for i := range 5 {
			s.RequireReachable(s.readService(fmt.Sprintf("t%d-%d", team, i)).Port, backends[team%2])
		}
	}
}

func TestAccPool_DockerAndExecDrivers(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	for _, driver := range []string{"docker", "exec"} {
		t.Run(driver, func(t *testing.T) {
			s := newPooledJob(t, testenv.Options{Nodes: 2, Secure: true, Docker: driver == "docker"}, func(s *group.Settings) {
				s.Traefik.Driver, s.Sidecar.Driver = driver, driver
				if jobspec.IsContainerDriver(driver) {
					s.Sidecar.Command = ""
				}
			})
			s.requireNoRestart(s.runPortReassignment)
		})
	}
}

func TestAccPool_RecoversWithLatestRoutes(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 1, ServerConfig: testenv.LongHeartbeatGrace})
	node, w := s.Nodes()[0], s.newTeamWorkspace()
	applyDestination := func(backend string, attributes ...string) {
		w.Write(s.formatPooledService("main", "app", append(attributes, formatPort(5433), formatDestination(backend))...)).Apply()
	}
	applyDestination(s.blue)
	applyDestination(s.green)

	t.Log("Each task is killed.")
	allocation := s.getOnlyAllocation()
	for task := range allocation.TaskStates {
		connections := s.OpenConnections(1, 5433)
		fixture.NoError(t, s.Nomad.Allocations().Signal(allocation, nil, task, "SIGKILL"))
		fixture.WaitUntil(t, func() error {
			if connections.CountAlive() > 0 {
				return fmt.Errorf("task %s is still running", task)
			}
			return nil
		})
		s.WaitUntilReachable(5433, s.green)
	}

	t.Log("The Nomad client is stopped during a change.")
	fixture.NoError(t, node.StopNomad(t.Context()))
	applyDestination(s.blue, "wait = false")
	s.RequireReachable(5433, s.green)
	fixture.NoError(t, node.StartNomad(t.Context()))
	s.WaitUntilReachable(5433, s.blue)

	t.Log("A node is added.")
	_, err := s.AddNode(t.Context())
	fixture.NoError(t, err)
	s.WaitUntilReachable(5433, s.blue)
	applyDestination(s.green)
	s.RequireReachable(5433, s.green)

	t.Log("The servers stop.")
	s.StopServers()
	for range 12 {
		time.Sleep(time.Second)
		s.RequireReachable(5433, s.green)
	}
}

// getOnlyAllocation returns the allocation of a pool that runs on one node.
func (s pooledJob) getOnlyAllocation() *nomad.Allocation {
	s.t.Helper()
	a, _, err := s.Nomad.Allocations().Info(s.listPoolAllocations()[0].ID, nil)
	fixture.NoError(s.t, err)
	return a
}

func TestAccPool_UnloadedChangeRollsBack(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 1})
	connections := s.OpenConnections(10, 5432)
	s.requireNoRestart(func() {
		w := s.newTeamWorkspace()
		requireRollback := func(cause string) {
			w.Write(s.formatPooledService("main", s.blue, formatPort(5433), threeMinuteTimeouts))
			s.requireDiagnostic(w.TryRun("apply").Errors, "Change did not become ready", cause, "The change was rolled back.")
			if _, err := ingress.LookupService(s.readJob(), s.blue); err == nil {
				t.Error("the service is still in the job")
			}
		}
		signalSidecar := func(signal string) {
			fixture.NoError(t, s.Nomad.Allocations().Signal(s.getOnlyAllocation(), nil,
				"connect-proxy-"+s.formatPoolIdentity("main"), signal))
		}
		signalSidecar("SIGSTOP")
		requireRollback("does not listen")
		signalSidecar("SIGCONT")

		s.RequireReachable(5432, s.db)

		w.Write(s.formatPooledService("main", s.blue, formatPort(5433), threeMinuteTimeouts)).Apply()
		s.RequireReachable(5433, s.blue)
	})
	if openCount := connections.CountAlive(); openCount != len(connections) {
		t.Errorf("got %d open connections, expected %d", openCount, len(connections))
	}
}

func TestAccPool_RollingUpdateBehindHAProxy(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2})).register(func(s *group.Settings) {
		s.Update.MinHealthyTime = 3 * time.Second
	})
	web := s.AddHTTPBackend("web", newHeaderEchoHandler("X-Forwarded-Server"))
	formatConfig := func(memory int) string {
		return s.formatPool("main", formatPorts(8000), "health_port = 8001", `shutdown_delay = "3s"`, fmt.Sprint("memory = ", memory)) +
			s.formatPooledService("main", web, formatPort(8000), `protocol = "http"`, "depends_on = [ingress_pool.main]")
	}
	w := s.NewWorkspace().Write(formatConfig(200))
	w.Apply()

	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	fixture.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `
defaults
  mode tcp
  retries 0
  timeout connect 5s
  timeout client 30s
  timeout server 30s
listen web
  bind %s:8000
  balance roundrobin
  option httpchk GET /ping
  default-server check port 8001 inter 300ms fall 1 rise 1
  server one %s
  server two %s
`, s.Host(), s.Nodes()[0].Address(8000), s.Nodes()[1].Address(8000)), 0o600))
	_, err := s.StartProgram(t.Context(), fixture.RequireProgram(t, program.HAProxy), "-f", path)
	fixture.NoError(t, err)
	sendRequest := func(ctx context.Context) error {
		_, err := sendHTTPRequest(ctx, new(net.Dialer), http.MethodGet, s.Host()+":8000", nil)
		return err
	}
	fixture.WaitUntil(t, func() error { return sendRequest(t.Context()) })

	stop := startRequestLoop(t, "the load balancer", sendRequest)
	s.requireDiagnostic(w.Write(formatConfig(210)).Plan().Warnings, "Change restarts other services", web)
	w.Apply()
	stop()
	if got := len(s.listPoolAllocations()); got != 4 {
		t.Errorf("got %d pool allocations, expected 2 on each node", got)
	}
}
