package acceptance

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// The backends send the first bytes, as SMTP and MySQL servers do, so each RequireReachable also verifies that no proxy
// waits for client data.
func TestAccMainPath_ServiceLifecycle(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, threeNodes.Get(t))
	db, renamed := s.AddBackend(fixture.UniqueName("db")), s.AddBackend(fixture.UniqueName("db"))
	first, second := fixture.AllocatePort(), fixture.AllocatePort()
	w := s.NewWorkspace()
	applyService := func(name string, port int) {
		t.Helper()
		w.Write(s.formatJob(fastUpdate) + s.formatLabeledService("it", "name = %q\nport = %d\n%s", name, port, afterJob)).Apply()
		s.RequireReachable(port, name)
		w.RequireEmptyPlan()
	}

	applyService(db, first)
	applyService(renamed, second)
	for name, expected := range map[string]string{
		"id": s.job + "/" + renamed + "@default", "group": db, "destination": renamed, "entrypoint": renamed,
		"consul_service": "traefik-" + renamed, "upstream_port": strconv.Itoa(second + 1),
	} {
		if got := getStateAttribute(w, "ingress_service.it", name); got != expected {
			t.Errorf("%s: got %q, expected %q", name, got, expected)
		}
	}

	w.Write(s.formatJob(fastUpdate)).Apply()
	s.requireServices(map[string]int{})
	for _, node := range s.Nodes() {
		if got, err := testenv.ReadGreeting(t.Context(), node.Address(second)); err == nil {
			t.Errorf("the port of a removed service still reaches %s", got)
		}
	}
	s.waitUntilDeregistered(db)
	s.waitUntilDeregistered(renamed)
	s.expectLockReleased()

	w.Destroy()
	s.expectJobPurged()
	s.expectLockReleased()
}

func TestAccService_ConnectionsSurviveOtherServiceLifecycle(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, startDedicatedNode(t)).register()
	busy, other := s.AddBackend(fixture.UniqueName("busy")), s.AddBackend(fixture.UniqueName("other"))
	port := fixture.AllocatePort()
	s.NewWorkspace().Write(s.formatService(busy, port)).Apply()
	connections := s.OpenConnections(100, port)

	w := s.NewWorkspace()
	for _, port := range []int{fixture.AllocatePort(), fixture.AllocatePort()} {
		w.Write(s.formatService(other, port)).Apply()
		s.RequireReachable(port, other)
	}
	w.Destroy()
	if openCount := connections.CountAlive(); openCount != 100 {
		t.Errorf("got %d open connections, expected 100", openCount)
	}
}

// Nomad re-registers a sidecar at every sync while Consul's registration differs from the job.
func TestAccService_ConsulUpstreamMatchesJob(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	name := fixture.UniqueName("db")
	s.NewWorkspace().Write(s.formatService(name, fixture.AllocatePort())).Apply()

	written := s.GetJob(s.job).LookupTaskGroup(name).Services[1].Connect.SidecarService.Proxy.Upstreams[0]
	expected := []consul.Upstream{{
		DestinationType: consul.UpstreamDestType(written.DestinationType), DestinationName: written.DestinationName,
		LocalBindAddress: written.LocalBindAddress, LocalBindPort: written.LocalBindPort,
	}}
	services, err := s.Nodes()[0].Consul.API.Agent().Services()
	fixture.NoError(t, err)
	var got []consul.Upstream
	for _, service := range services {
		if service.Service == "traefik-"+name+"-sidecar-proxy" {
			got = service.Proxy.Upstreams
		}
	}
	if diff := cmp.Diff(expected, got); diff != "" {
		t.Errorf("Consul's upstreams differ from the job's:\n%s", diff)
	}
}

func TestAccService_PortTransferInOneApply(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	old, replacement := s.AddBackend(fixture.UniqueName("old")), s.AddBackend(fixture.UniqueName("heir"))
	port := fixture.AllocatePort()
	w := s.NewWorkspace().Write(s.formatService(old, port))
	w.Apply()
	s.OpenConnections(1, port) // The connection keeps the old Traefik on the port for the entire drain period.

	w.Write(s.formatService(replacement, port)).Apply()
	s.RequireReachable(port, replacement)
	s.requireServices(map[string]int{replacement: port})
}

func TestAccService_SharedGroupAndDestination(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	db, port := s.AddBackend(fixture.UniqueName("db")), fixture.AllocatePort()
	low, high := fixture.UniqueName("low"), fixture.UniqueName("high")
	formatGroup := func(group string) string { return fmt.Sprintf("group = %q\ndestination = %q", group, db) }

	// The second service requests the port that the first one chose as its upstream_port.
	w := s.NewWorkspace().Write(s.formatService(low, port, formatGroup("shared")))
	w.Apply()
	result := w.Write(s.formatService(low, port, formatGroup("shared")) + s.formatService(high, port+1, formatGroup("shared"))).Apply()
	s.requireDiagnostic(result.Warnings, "Change restarts other services", low)
	s.RequireReachable(port, db)
	s.RequireReachable(port+1, db)
	w.RequireEmptyPlan()

	w.Write(s.formatService(low, port, formatGroup("alone")) + s.formatService(high, port+1, formatGroup("shared"))).Apply()
	s.RequireReachable(port, db)
	s.RequireReachable(port+1, db)

	w.Write(s.formatService(high, port+1, formatGroup("shared"))).Apply()
	s.RequireReachable(port+1, db)
	s.requireServices(map[string]int{high: port + 1})
}

func TestAccService_EdgeCasePortsAndNames(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	high := fixture.AllocatePort() + 1
	ports := map[string]int{"traefik": 8080, "metrics": 19001, strings.Repeat("n", 55): 65535, "a-b": high, "0": high - 1}
	backends, config := map[string]string{}, ""
	for name, port := range ports {
		backends[name] = s.AddBackend(fixture.UniqueName("awkward"))
		config += s.formatLabeledService("_"+name, "name = %q\nport = %d\ndestination = %q\ngroup = \"awkward\"", name, port,
			backends[name])
	}
	w := s.NewWorkspace().Write(config)
	w.Apply()
	for name, port := range ports {
		s.RequireReachable(port, backends[name])
	}
	w.RequireEmptyPlan()
}

func TestAccService_RollbackKeepsOtherChanges(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	healthy, failing := s.AddBackend(fixture.UniqueName("good")), fixture.UniqueName("bad")
	healthyPort := fixture.AllocatePort()

	// A task in the failing service's group exits with an error while that group contains a service. It runs long
	// enough for Traefik's health check to pass first.
	s.editJobManually(func(job *nomad.Job) {
		failingGroup := s.GetJob(s.job).TaskGroups[0]
		failingGroup.Name, failingGroup.Services[0].Meta["ingress_role"] = new("doomed"), "services"
		failingGroup.Update.MinHealthyTime = new(10 * time.Second)
		failingGroup.Tasks = append(failingGroup.Tasks, &nomad.Task{
			Name: "saboteur", Driver: "raw_exec", LogConfig: failingGroup.Tasks[0].LogConfig,
			Config: map[string]any{
				"command": "/bin/sh",
				"args":    []string{"-c", "env | grep -q NOMAD_UPSTREAM && sleep 3 && exit 42; exec sleep 600"},
			},
		})
		job.TaskGroups = append(job.TaskGroups, failingGroup)
	})
	before := s.getJobVersion()
	failingWorkspace := s.NewWorkspace().Write(s.formatService(failing, fixture.AllocatePort(), `group = "doomed"`))
	run := failingWorkspace.Start("apply")
	fixture.WaitUntil(t, func() error {
		if s.getJobVersion() == before {
			return fmt.Errorf("%s has not been written", failing)
		}
		return nil
	})
	s.NewWorkspace().Write(s.formatService(healthy, healthyPort)).Apply()

	s.requireDiagnostic(run.Wait().Errors, "Change did not become ready", "saboteur", "Exit Code: 42", "was rolled back")
	if state := failingWorkspace.State(); len(state) != 0 {
		t.Errorf("got the state %v after a rolled back create, expected none", state)
	}
	s.requireServices(map[string]int{healthy: healthyPort})
	s.RequireReachable(healthyPort, healthy)
}

func TestAccJob_MetricsRegisteredInConsul(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t))
	dashboard, metrics := fixture.AllocatePort(), fixture.AllocatePort()
	s.NewWorkspace().Write(s.formatJob(fastUpdate, fmt.Sprintf("dashboard_port = %d\nmetrics_port = %d", dashboard, metrics)) +
		s.formatService(fixture.UniqueName("db"), fixture.AllocatePort(), afterJob)).Apply()

	expectBodyContains := func(address, path, expected string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
		fixture.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		fixture.NoError(t, err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), expected) {
			t.Errorf("%s%s: got %s, expected a body that contains %q", address, path, response.Status, expected)
		}
	}
	instances, _, err := s.Consul.Catalog().Service("ingress-metrics", "", nil)
	fixture.NoError(t, err)
	scrapedCount := 0
	for _, service := range instances {
		if service.ServiceMeta["ingress_job"] == s.job {
			expectBodyContains(net.JoinHostPort(service.ServiceAddress, strconv.Itoa(service.ServicePort)), "/metrics",
				"traefik_config_reloads_total")
			scrapedCount++
		}
	}
	if scrapedCount != 2 {
		t.Errorf("got %d Traefik instances in Consul, expected those of the base group and the service", scrapedCount)
	}
	expectBodyContains(s.Nodes()[0].Address(metrics), "/metrics", "traefik_config_reloads_total")
	expectBodyContains(s.Nodes()[0].Address(dashboard), "/dashboard/", "Traefik")
}
