package acceptance

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// rollingJobspec runs three instances of the mesh service "app" on node-2, each a proxy to the same HTTP server. Its
// format arguments are the job name, the path of the Consul binary, the server address and a version number.
const rollingJobspec = `
job %q {
  constraint {
    attribute = node.unique.name
    value     = "node-2"
  }
  group "app" {
    count          = 3
    shutdown_delay = "2s"
    network {
      mode = "host"
      port "mesh" {}
    }
    update { min_healthy_time = "1s" }
    restart { delay = "3s" }
    service {
      name = "app"
      port = "mesh"
      task = "proxy"
      connect { native = true }
      check {
        type     = "tcp"
        interval = "2s"
        timeout  = "2s"
      }
    }
    task "proxy" {
      driver = "raw_exec"
      env {
        VERSION          = "%[4]d"
        CONSUL_HTTP_ADDR = "${attr.unique.network.ip-address}:8500" # Nomad's own is gone after a restart.
      }
      config {
        command = %[2]q
        args    = ["connect", "proxy", "-service", "app", "-service-addr", %[3]q, "-listen", "${NOMAD_ADDR_mesh}"]
      }
    }
  }
}`

func TestAccDirectPool_InstanceHealthAndLoadBalancing(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newWebJob(t, fixture.Start(t, testenv.Options{Nodes: 2}), directAttribute)
	for name, test := range map[string]func(webJob){
		"critical instance":                     webJob.testCriticalInstanceIsRemoved,
		"rolling update, crash and packet loss": webJob.testInstanceFailures,
		"weighted split":                        webJob.testWeightedSplit,
		"sticky cookie":                         webJob.testStickyCookie,
	} {
		t.Run(name, func(t *testing.T) { test(webJob{&testJob{s.ForTest(t), t, s.job}, s.sharedPorts}) })
	}
}

func (s webJob) testCriticalInstanceIsRemoved() {
	var requestCount atomic.Int64
	s.AddHTTPBackend("pair", newCountingHandler("leaving", &requestCount))
	criticalInstanceID := s.listMeshProxies("pair")[0].ID
	s.AddHTTPBackend("pair", newEchoHandler("staying"))
	s.NewWorkspace().Write(s.formatHTTPService("pair")).Apply()
	s.runUnderLoad("an instance goes into maintenance", "pair.test", 0, func() {
		fixture.NoError(s.t, s.Consul.Agent().EnableServiceMaintenance(criticalInstanceID, "test"))
		// The delay until the last request is a figure of the benchmark.
		var before int64
		fixture.WaitUntil(s.t, func() error {
			before = requestCount.Load()
			time.Sleep(time.Second)
			if count := requestCount.Load() - before; count > 0 {
				return fmt.Errorf("the critical instance got %d requests in one second", count)
			}
			return nil
		})
		time.Sleep(2 * time.Second)
		if after := requestCount.Load(); before == 0 || after != before {
			s.t.Errorf("critical instance: got %d requests at its removal and %d after 2 s, expected equal nonzero counts", before, after)
		}
	})
}

func (s webJob) testInstanceFailures() {
	job := s.NewJobName()
	server := s.startUnregisteredBackend("app")
	node := s.Nodes()[1]
	deploy := func(version int) {
		s.RunJob(fmt.Sprintf(rollingJobspec, job, s.ConsulPath, server, version))
		fixture.WaitUntil(s.t, func() error {
			d, _, err := s.Nomad.Jobs().LatestDeployment(job, nil)
			if err == nil && (d == nil || int(d.JobVersion) != version || d.Status != nomad.DeploymentStatusSuccessful) {
				err = fmt.Errorf("got deployment %+v, expected a successful one of version %d", d, version)
			}
			return err
		})
	}
	deploy(0)
	s.NewWorkspace().Write(s.formatHTTPService("app")).Apply()
	s.runUnderLoad("the backend's job rolls", "app.test", 0, func() { deploy(1) })

	killedInstance := s.listMeshProxies("app")[0]
	s.runUnderLoad("an instance is killed", "app.test", loadClientCount, func() {
		a, _, err := s.Nomad.Allocations().Info(strings.TrimPrefix(killedInstance.ID, "_nomad-task-")[:36], nil)
		fixture.NoError(s.t, err)
		fixture.NoError(s.t, s.Nomad.Allocations().Signal(a, nil, "proxy", "SIGKILL"))
		time.Sleep(3 * time.Second)
		fixture.WaitUntil(s.t, func() error {
			passing, _, err := s.Consul.Health().Connect("app", "", true, nil)
			if err == nil && len(passing) != 3 {
				err = fmt.Errorf("got %d passing instances, expected 3", len(passing))
			}
			return err
		})
	})

	// The instance is still reachable from its own node, so its health check passes. One request fails for each
	// connection that was already open to it.
	unreachableInstance := s.listMeshProxies("app")[0]
	s.runUnderLoad("an instance's packets are dropped", "app.test", loadClientCount, func() {
		_, err := node.RunShell(s.t.Context(), `iptables -I INPUT -p tcp -s "$1" --dport "$2" -j DROP`, s.Nodes()[0].Host,
			strconv.Itoa(unreachableInstance.Port))
		fixture.NoError(s.t, err)
		time.Sleep(30 * time.Second)
	})
	_, err := node.RunShell(s.t.Context(), `iptables-save -c | grep -q '^\[[1-9].*--dport '"$1"' -j DROP'`,
		strconv.Itoa(unreachableInstance.Port))
	if err != nil {
		s.t.Errorf("no packet was dropped: %v", err)
	}
	for range 6 {
		startTime := time.Now()
		if reply := s.getOverHTTP(s.Nodes()[0], "app.test", nil); reply.String() != "app /" || time.Since(startTime) > 3*time.Second {
			s.t.Errorf("with one unreachable instance: got %s after %s, expected \"app /\" within 3s", reply, time.Since(startTime))
		}
	}
}

func (s webJob) testWeightedSplit() {
	s.AddHTTPBackend("stable", newEchoHandler("stable"))
	s.AddHTTPBackend("canary", newEchoHandler("canary"))
	w := s.NewWorkspace()
	applyWeights := func(stable, canary int) {
		w.Write(s.formatHTTPService("split", fmt.Sprintf(
			`split = [{ destination = "stable", weight = %d }, { destination = "canary", weight = %d }]`, stable, canary))).Apply()
	}
	applyWeights(90, 10)
	got := map[string]int{}
	for i := range 2000 {
		got[s.getOverHTTP(s.Nodes()[i%2], "split.test", nil).String()]++
	}
	if canary := got["canary /"]; canary < 140 || canary > 260 || canary+got["stable /"] != 2000 {
		s.t.Errorf("got response counts %v, expected a 90:10 split", got)
	}
	s.t.Log(got)
	s.runUnderLoad("the weights change", "split.test", 0, func() { applyWeights(50, 50) })
}

func (s webJob) testStickyCookie() {
	for i := range 4 {
		s.registerCatalogInstance("cart", fmt.Sprint("cart-", i), []string{"blue", "green"}[i%2])
	}
	s.NewWorkspace().Write(s.formatHTTPService("cart", `discovery = "consul"`, `sticky_cookie = "stay"`,
		`split = [{ destination = "cart", tag = "blue", weight = 1 }, { destination = "cart", tag = "green", weight = 1 }]`)).Apply()
	seenBackends := map[string]bool{}
	for range 4 {
		first := s.getOverHTTP(s.Nodes()[0], "cart.test", nil)
		var cookies []string
		seenBackends[first.String()] = true
		for _, set := range first.header.Values("Set-Cookie") {
			cookie, _, _ := strings.Cut(set, ";")
			cookies = append(cookies, cookie)
		}
		for i := range 10 {
			got := s.getOverHTTP(s.Nodes()[i%2], "cart.test", http.Header{"Cookie": {strings.Join(cookies, "; ")}})
			if got.String() != first.String() {
				s.t.Fatalf("with the sticky cookie: got %s, expected %s", got, first)
			}
		}
	}
	if len(seenBackends) != 4 {
		s.t.Errorf("got backends %v for 4 new clients, expected 4 distinct ones", seenBackends)
	}
}

// registerCatalogInstance starts a backend that reports its requests and registers it as a non-mesh instance of
// service. Tests use id to change the instance's health.
func (s *testJob) registerCatalogInstance(service, id string, tags ...string) {
	address := netip.MustParseAddrPort(s.startUnregisteredBackend(id))
	fixture.NoError(s.t, s.Consul.Agent().ServiceRegister(&consul.AgentServiceRegistration{
		ID: id, Name: service, Tags: tags, Address: address.Addr().String(), Port: int(address.Port()),
	}))
}
