package acceptance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccMainPath_SidecarPool(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, threeNodes.Get(t))
	s.register(useDedicatedPortRange, func(settings *group.Settings) { settings.Traefik.Command = s.findTraefik3() })
	db, other := s.AddBackend(fixture.UniqueName("db")), s.AddBackend(fixture.UniqueName("db"))
	port := fixture.AllocatePort()
	poolConfig := s.formatPool("main", formatPorts(port), "spare_ports = 2")
	fixedPortService := s.formatPooledService("main", db, formatPort(port), afterPool)
	formatSpareService := func(name, backend string) string {
		return s.formatLabeledService("spare", "pool = ingress_pool.main.name\nname = %q\n%s", name, formatDestination(backend))
	}

	w := s.NewWorkspace().Write(poolConfig + fixedPortService)
	w.Apply()
	s.RequireReachable(port, db)
	connections := s.OpenConnections(3, port)
	s.requireNoRestart(func() {
		w.Write(poolConfig + fixedPortService + formatSpareService("first", other)).Apply()
		sparePort := s.readService("first").Port
		s.RequireReachable(sparePort, other)
		w.Write(poolConfig + fixedPortService + formatSpareService("renamed", db)).Apply()
		s.RequireReachable(sparePort, db)
		w.RequireEmptyPlan()
	})
	if openCount := connections.CountAlive(); openCount != len(connections) {
		t.Errorf("got %d open connections, expected %d", openCount, len(connections))
	}
	connections.Close()
	w.Destroy()
	s.requireServices(nil)
}

// checkAnyPortReaches returns an error unless backend responds on at least one of ports on node.
func checkAnyPortReaches(ctx context.Context, node *testenv.Node, backend string, ports ...int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	greetings := make(chan string, len(ports))
	for _, port := range ports {
		go func() { // An unused pool port accepts the connection and then blocks, so dial concurrently.
			got, _ := testenv.ReadGreeting(ctx, node.Address(port))
			greetings <- got
		}()
	}
	for range ports {
		if <-greetings == backend {
			return nil
		}
	}
	return errors.New("no port reaches the backend")
}

func TestAccService_MoveBetweenGroupsAndPoolsWithoutDowntime(t *testing.T) {
	t.Parallel()
	s := newPooledJob(t, testenv.Options{Nodes: 1})
	s.newTeamWorkspace().Write(s.formatPool("other", formatPorts(6001), "spare_ports = 0", threeMinuteTimeouts)).Apply()
	w := s.newTeamWorkspace()
	writeService := func(attributes ...string) *fixture.Workspace {
		return w.Write(s.formatLabeledService("app", "name = \"app\"\n%s\n%s\n%s", formatDestination(s.blue), threeMinuteTimeouts,
			strings.Join(attributes, "\n")))
	}
	writeService(formatPort(6000)).Apply()
	connections := s.OpenConnections(10, 5432)
	stop := startRequestLoop(t, "the service", func(ctx context.Context) error {
		return checkAnyPortReaches(ctx, s.Nodes()[0], s.blue, 6000, 5433, 6001, 6002)
	})

	s.requireNoRestart(func() {
		for _, move := range []struct {
			to, source string
			port       int
		}{
			{`pool = "main"`, s.formatPoolIdentity("main"), 5433},
			{`pool = "other"`, s.formatPoolIdentity("other"), 6001},
			{"", "traefik-app", 6002},
		} {
			result := writeService(move.to, formatPort(move.port)).Apply()
			assertChanges(t, result, "update ingress_service.app")
			s.requireDiagnostic(result.Warnings, "Source in intentions changes", fmt.Sprintf("as %q, and no longer", move.source))
			s.RequireReachable(move.port, s.blue)
			w.RequireEmptyPlan()
		}
	})
	stop()
	if openCount := connections.CountAlive(); openCount != len(connections) {
		t.Errorf("got %d open connections to the other service, expected %d", openCount, len(connections))
	}
	if groups := s.GetJob(s.job).TaskGroups; len(groups) != 4 {
		t.Errorf("got %d groups, expected 4: the base group, two pools and the service's group", len(groups))
	}
}

func TestAccPool_TakesOverUnmanagedServiceInImportedJob(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	o, names := unmanagedJob{}.startWithBackends(t, startDedicatedNode(t), "grafana", "api")
	s := &testJob{Cluster: o.c, t: t, job: o.name}
	group := o.getGroup()
	moved := names[1]
	connections := s.OpenConnections(10, o.servicePorts[names[0]])
	s.NewWorkspace().Write(s.formatPool("main", formatPorts(8000, 8001)) +
		s.formatPooledService("main", "added", formatPort(8000), formatDestination(moved), afterPool)).Apply()
	s.RequireReachable(8000, moved)
	o.assertGroupEquals(group)
	if openCount := connections.CountAlive(); openCount != len(connections) {
		t.Errorf("got %d open connections to the unmanaged service, expected %d", openCount, len(connections))
	}
	connections.Close()

	w := s.NewWorkspace().Write(o.formatImportBlock(moved) + s.formatPooledService("main", moved, formatPort(8001)))
	s.requireNoRestart(func() { s.requireDiagnostic(w.Apply().Warnings, "Change restarts other services", names[0]) })
	s.RequireReachable(8001, moved)
	s.RequireReachable(o.servicePorts[names[0]], names[0])
	w.RequireEmptyPlan()
	if text := *findTraefikTask(o.getGroup()).Templates[0].EmbeddedTmpl; strings.Contains(text, moved) {
		t.Errorf("the unmanaged Traefik configuration still contains the service:\n%s", text)
	}
}

func TestAccPool_DashboardMetricsAndUnreadableChecks(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true})).register(func(s *group.Settings) {
		s.Update.MinHealthyTime *= 5
	})
	db := s.AddBackend("db")
	s.allowPool()
	s.NewWorkspace().Write(s.formatPool("main", formatPorts(5432), "dashboard_port = 8083", "health_port = 8082")).Apply()
	restricted := s.NewWorkspace(s.createConsulTokenEnv(`key "nothing" { policy = "read" }`)).
		Write(s.formatPooledService("main", db, formatPort(5432)))
	s.requireDiagnostic(restricted.Apply().Warnings, "Routes were not checked", pool.AdminService)
	s.WaitUntilReachable(5432, db)

	instances, _, err := s.Consul.Catalog().Service(pool.AdminService, "", nil)
	fixture.NoError(t, err)
	pages := map[string]string{s.Nodes()[0].Address(8082) + "/ping": "OK", s.Nodes()[0].Address(8083) + "/api/tcp/routers": "db@file"}
	for _, i := range instances {
		if i.ServiceMeta["ingress_pool"] == "main" {
			pages[fmt.Sprintf("%s:%d/metrics", i.ServiceAddress, i.ServicePort)] = `entrypoint="port_5432"`
		}
	}
	if len(pages) != 3 {
		t.Errorf("Consul does not list the pool among %d instances of %s", len(instances), pool.AdminService)
	}
	for page, expected := range pages {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+page, nil)
		fixture.NoError(t, err)
		response, err := new(http.Transport).RoundTrip(request)
		fixture.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		fixture.NoError(t, errors.Join(err, response.Body.Close()))
		if !strings.Contains(string(body), expected) {
			t.Errorf("%s lacks %q:\n%s", page, expected, body)
		}
	}

	other := newTestJob(t, s.Cluster).register()
	duplicate := other.formatResource("ingress_pool", "main",
		fmt.Sprintf("job = %q\nname = \"main\"\nconsul_service = %q", other.job, s.formatPoolIdentity("main")), nil)
	other.requireApplyRejected(other.NewWorkspace().Write(duplicate), "Consul service name is taken", "consul_service")
}

func TestAccPool_JobSettingsAndFailedUpdateRollback(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, startDedicatedNode(t))
	db := s.AddBackend("db")
	validConfig := s.formatJob(fastUpdate) + s.formatPool("main", formatPorts(5432), afterJob) +
		s.formatPooledService("main", db, formatPort(5432), afterPool)
	w := s.NewWorkspace().Write(validConfig)
	w.Apply()
	s.requireNoRestart(func() {
		w.Write(strings.Replace(validConfig, fastUpdate, fastUpdate+"\nmetrics_port = 8082", 1)).Apply()
	})

	result := w.Write(strings.Replace(validConfig, s.TraefikPath, "/no/such/traefik", 1)).TryRun("apply")
	s.requireDiagnostic(result.Warnings, "Change restarts other services", db)
	s.requireDiagnostic(result.Errors, "Change did not become ready", "was rolled back")
	s.RequireReachable(5432, db)

	// Traefik cannot start with 10 MB of memory.
	w.Write(validConfig).Apply()
	result = w.Write(strings.Replace(validConfig, formatPorts(5432), formatPorts(5432, 5433)+"\nmemory = 10", 1)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "was rolled back")
	s.RequireReachable(5432, db)
	w.Write(validConfig).RequireEmptyPlan()
}
