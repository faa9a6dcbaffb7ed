package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

func TestScale_MoreDestinationsThanConnections(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) { testManyDestinations(t, k, 80) })
}

func TestScale_ThousandDestinations(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	testManyDestinations(t, newTask(t, fixture.Start(t, testenv.Options{}), program.Traefik), 1000)
}

// testManyDestinations adds two destinations after so many that they have no queries of their own. It logs what it measures.
func testManyDestinations(t *testing.T, k *task, destinations int) {
	var open, maxCount atomic.Int32
	count := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer open.Add(-1)
		if now := open.Add(1); now > maxCount.Load() {
			maxCount.Store(now)
		}
		next.ServeHTTP(w, r)
	}
	k.consul.InjectFault(count)
	var backends []protocol.Backend
	for range destinations - 2 {
		name := fixture.UniqueName("other")
		_, err := k.cluster.Consul.Catalog().Register(&consul.CatalogRegistration{
			Node: name, Address: "127.0.0.1", Service: &consul.AgentService{Service: name, Port: 1,
				Connect: &consul.AgentServiceConnect{Native: true}},
		}, nil)
		fixture.NoError(t, err)
		backends = append(backends, newBackend(name, protocol.Mesh, name))
	}
	for range 70 {
		name := fixture.UniqueName("other")
		backends = append(backends, newBackend(name, protocol.Nomad, name))
	}
	app := fixture.UniqueName("app")
	first, second := k.startInstance(app, "first"), k.startInstance(app, "second")
	lone := fixture.UniqueName("lone")
	last := k.startMeshInstance(lone, lone, "last")
	start := time.Now()
	k.Start()
	k.loadBackends(backends...)
	t.Logf("start: %v", time.Since(start))
	start = time.Now()
	k.loadBackends(append(backends, newBackend("app", protocol.Consul, app), newBackend("lone", protocol.Mesh, lone))...)
	t.Logf("two more: %v", time.Since(start))
	k.expectResponse("app", "200")

	for range 3 {
		first.setHealth(consul.HealthCritical)
		t.Logf("a critical instance leaves: %v", k.waitForStableResponse("app", "200 second"))
		first.setHealth(consul.HealthPassing)
		t.Logf("it comes back: %v", k.waitForPrefix("app", func() string { return k.getHost("app") }, "200 first"))
	}
	second.deregister()
	t.Logf("a deregistered instance leaves: %v", k.waitForStableResponse("app", "200 first"))
	k.expectResponse("lone", "200")
	last.deregister()
	k.waitForStableResponse("lone", "503")
	t.Logf("requests to Consul at once: %d; resident: %d MB", maxCount.Load(), k.getMetric("process_resident_memory_bytes")>>20)
	if maxCount.Load() > 64 {
		t.Errorf("Consul had %d requests at once", maxCount.Load())
	}

	var hasFailed atomic.Bool
	k.consul.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, app) && !hasFailed.Swap(true) {
			next = http.NotFoundHandler()
		}
		count(w, r, next)
	})
	k.runUnderLoad([]string{"app"}, func() {
		k.startInstance(app, "third")
		k.waitForPrefix("app, whose first read fails,", func() string { return k.getHost("app") }, "200 third")
	})

	k.loadBackends(newBackend("app", protocol.Consul, app))
	k.waitForPrefix("the count of open queries", func() string { return fmt.Sprint(open.Load(), ".") },
		"3.") // The leaf, the roots and app.
	first.setHealth(consul.HealthCritical)
	k.waitForStableResponse("app", "200 third")
	k.waitForPrefix("the presence of a removed destination in instances.json", func() string {
		return fmt.Sprint(strings.Contains(k.ReadFile("local/instances.json"), "other"))
	}, "false")
}

func TestScale_ChangesLeakNothing(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	k, app := newTask(t, controlPlane.Get(t), program.Traefik), fixture.UniqueName("app")
	k.startInstance(app, "steady")
	flapping := k.startInstance(app, "flapping")
	k.Start()
	// While Traefik reloads, its goroutines climb and drop again every few rounds. Only the fewest show a leak.
	applyChanges := func(rounds int) (fewestGoroutines, heapGoal int) {
		var goroutines []int
		for range rounds {
			k.loadBackends(newBackend("app", protocol.Consul, app), newBackend("neighbour", protocol.Mesh, fixture.UniqueName("neighbour")))
			for range 5 {
				flapping.setHealth(consul.HealthCritical)
				k.waitForStableResponse("app", "200 steady")
				flapping.setHealth(consul.HealthPassing)
				k.waitForPrefix("app", func() string { return k.getHost("app") }, "200 flapping")
				goroutines = append(goroutines, k.getMetric("go_goroutines"))
			}
		}
		return slices.Min(goroutines), k.getMetric("go_memstats_next_gc_bytes")
	}
	goroutines, heap := applyChanges(10)
	applyChanges(40)
	goroutinesAfter, heapAfter := applyChanges(10)
	t.Logf("goroutines: %d, then %d; heap goal: %d kB, then %d", goroutines, goroutinesAfter, heap>>10, heapAfter>>10)
	if goroutinesAfter > goroutines+10 || heapAfter > heap+heap/10 {
		t.Error("Traefik has grown with 50 changes of routes and 500 of instances")
	}
}

func (k *task) getMetric(name string) int {
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(k.get(k.admin, "admin", "/metrics"))
	if found == nil {
		k.t.Fatalf("Traefik has no metric %s", name)
	}
	value, err := strconv.ParseFloat(found[1], 64)
	fixture.NoError(k.t, err)
	return int(value)
}
