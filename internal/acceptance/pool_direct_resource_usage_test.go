package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccDirectPool_NoResourceLeakUnderChanges(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newWebJob(t, startDedicatedNode(t), directAttribute)
	s.registerCatalogInstance("busy", "steady")
	s.registerCatalogInstance("busy", "flapping")
	s.NewWorkspace().Write(s.formatPooledService("main", s.AddBackend("db")) + s.formatHTTPService("busy", `discovery = "consul"`)).Apply()
	a := s.getPoolAllocation(s.Nodes()[0])
	otherWorkspace := s.NewWorkspace()
	clientConnections := s.OpenConnections(100, s.readService("db").Port)
	// One blocking query each for two destinations, the leaf certificate and the CA roots.
	consulConnectionCount := s.waitForConsulConnections(a.ID, 4)

	// setHealth calls change on the instance "flapping" and waits until Traefik's routing reflects status.
	setHealth := func(change func(string) error, status string) {
		fixture.NoError(t, change("flapping"))
		for startTime := time.Now(); ; time.Sleep(20 * time.Millisecond) {
			first, second := s.getOverHTTP(s.Nodes()[0], "busy.test", nil), s.getOverHTTP(s.Nodes()[0], "busy.test", nil)
			if first.request.Backend == "" || second.request.Backend == "" || time.Since(startTime) > 30*time.Second {
				t.Fatalf("after an instance became %s: got %s and %s, expected responses from only the passing instances", status,
					first, second)
			}
			if (first.String() == second.String()) == (status == consul.HealthCritical) {
				return
			}
		}
	}
	// The goroutine count rises and falls as Traefik reloads, so only its minimum indicates a leak.
	runChangeRounds := func(from, to int) (minGoroutines, heapTarget int) {
		var goroutines []int
		for round := from; round < to; round++ {
			otherWorkspace.Write(s.formatHTTPService("neighbour", formatDestination(fmt.Sprint("absent-", round)))).Apply("-refresh=false")
			for range 5 {
				setHealth(func(id string) error { return s.Consul.Agent().EnableServiceMaintenance(id, "test") }, consul.HealthCritical)
				setHealth(s.Consul.Agent().DisableServiceMaintenance, consul.HealthPassing)
				goroutines = append(goroutines, s.readMetric(a, "go_goroutines"))
			}
		}
		return slices.Min(goroutines), s.readMetric(a, "go_memstats_next_gc_bytes")
	}
	s.requireNoRestart(func() {
		goroutines, heap := runChangeRounds(0, 5)
		runChangeRounds(5, 50)
		goroutinesAfter, heapAfter := runChangeRounds(50, 55)
		t.Logf("Goroutine count: %d before, %d after. GC heap target: %d kB before, %d kB after.", goroutines, goroutinesAfter, heap>>10,
			heapAfter>>10)
		if goroutinesAfter > goroutines+20 || heapAfter > heap+heap/10 {
			t.Error("Traefik's goroutine count or heap grew after 50 service updates and 500 health changes")
		}
	})
	if alive := clientConnections.CountAlive(); alive != len(clientConnections) {
		t.Errorf("got %d open connections, expected %d", alive, len(clientConnections))
	}
	s.waitForConsulConnections(a.ID, consulConnectionCount+1)
	otherWorkspace.Destroy()
	s.waitForConsulConnections(a.ID, consulConnectionCount)
}

// waitForConsulConnections waits until the pool's Traefik has expected connections to Consul, and returns expected.
func (s *testJob) waitForConsulConnections(allocation string, expected int) int {
	s.t.Helper()
	fixture.WaitUntil(s.t, func() error {
		if got := s.countConsulConnections(allocation); got != expected {
			return fmt.Errorf("got %d connections to Consul, expected %d", got, expected)
		}
		return nil
	})
	return expected
}

// thousandDestinationsConfig declares 99 services, each split across 10 mesh destinations.
const thousandDestinationsConfig = `
count = 99
job   = %q
pool  = "main"
name  = "many-${count.index}"
hosts = ["many-${count.index}.test"]
split = [for i in range(10) : { destination = "many-${count.index * 10 + i}", weight = 1 }]`

func TestAccDirectPool_ConsulConnectionLimitWithThousandDestinations(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1})
	agent := c.Nodes()[0].Consul
	// Restore Consul's default limit, which the test environment raises.
	agent.Options.Config += "\nlimits { http_max_conns_per_client = 200 }\n"
	agent.Stop()
	fixture.NoError(t, agent.Restart(t.Context()))
	s := newWebJob(t, c, directAttribute)
	for i := range 990 {
		_, err := s.Consul.Catalog().Register(&consul.CatalogRegistration{
			Node: fmt.Sprint("far-", i%50), Address: s.SourceAddresses()[0],
			Service: &consul.AgentService{Service: fmt.Sprint("many-", i), Port: 1, Connect: &consul.AgentServiceConnect{Native: true}},
		}, nil)
		fixture.NoError(t, err)
	}
	s.NewWorkspace().Write(s.formatResource("ingress_service", "many", fmt.Sprintf(thousandDestinationsConfig, s.job), nil)).
		Apply("-parallelism=50")

	// These changes succeed only if Nomad can still register checks and report script check results to the same Consul
	// agent.
	var config strings.Builder
	for i := range 9 {
		s.registerCatalogInstance(fmt.Sprint("last-", i), fmt.Sprint("last-", i))
		config.WriteString(s.formatHTTPService(fmt.Sprint("last-", i), `discovery = "consul"`))
	}
	s.NewWorkspace().Write(config.String()).Apply()
	s.expectResponses(s.sharedPorts, map[string]string{"http://last-0.test/": "last-0 /", "http://last-8.test/": "last-8 /"})
	s.testCriticalInstanceIsRemoved()

	a := s.getPoolAllocation(s.Nodes()[0])
	connections := s.countConsulConnections(a.ID)
	t.Logf("Traefik has %d connections to Consul, and %d MB resident.", connections, s.readMetric(a, "process_resident_memory_bytes")>>20)
	if connections > 64 {
		t.Errorf("got %d connections to Consul, expected at most 64", connections)
	}
}
