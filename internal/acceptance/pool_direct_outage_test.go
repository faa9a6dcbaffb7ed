package acceptance

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// crashTraefik kills the allocation's Traefik process and waits until the restarted process serves the same routes.
func (s *shopJob) crashTraefik(allocation string) {
	s.t.Helper()
	killedPID := s.runWithTraefikPID(allocation, `kill -KILL "$1"; echo "$1"`)
	startTime := time.Now()
	fixture.WaitUntil(s.t, func() error { return s.checkShopResponse(s.t.Context(), s.Nodes()[0]) })
	s.t.Logf("Traefik served again %s after it was killed.", time.Since(startTime))
	if s.runWithTraefikPID(allocation, `echo "$1"`) == killedPID {
		s.t.Fatal("Traefik was not killed")
	}
	s.RequireReachable(s.dbPort, "db")
}

// testCrashDuringOutage calls stop, kills Traefik after 80% of outageDuration, and calls start at the end. The instance
// of "db" is replaced during the outage, and the pool must discover the new one without an apply.
func (s *shopJob) testCrashDuringOutage(outageDuration time.Duration, stop func(), start func(context.Context) error) {
	s.t.Helper()
	allocation := s.getPoolAllocation(s.Nodes()[0]).ID
	requireServingFor := func(d time.Duration) {
		for startTime := time.Now(); time.Since(startTime) < d; time.Sleep(time.Second) {
			fixture.NoError(s.t, s.checkShopResponse(s.t.Context(), s.Nodes()[0]))
		}
	}
	stop()
	requireServingFor(outageDuration - outageDuration/5)
	s.crashTraefik(allocation)
	requireServingFor(outageDuration / 5)

	previousInstanceID := s.listMeshProxies("db")[0].ID
	s.AddBackend("db")
	fixture.NoError(s.t, s.Consul.Agent().ServiceDeregister(previousInstanceID))
	fixture.NoError(s.t, start(s.t.Context()))
	if pool, err := ingress.LookupPool(s.readJob(), "main"); err == nil && pool.Direct {
		port := s.listMeshProxies("db")[0].Port
		fixture.WaitUntil(s.t, func() error { return s.checkInstancePort(allocation, port) })
		s.RequireReachable(s.dbPort, "db")
	} else {
		s.WaitUntilReachable(s.dbPort, "db")
	}
	s.reissueCertificate().Apply()
	s.requirePresentedCertificate(s.https, "shop.test", s.pair)
	if current := s.getPoolAllocation(s.Nodes()[0]).ID; current != allocation {
		s.t.Errorf("the allocation %s was replaced by %s", allocation, current)
	}
}

// checkInstancePort returns an error unless the allocation's status has an instance with port.
func (s *testJob) checkInstancePort(allocation string, port int) error {
	saved := s.runWithTraefikPID(allocation, `cat "/proc/$1/cwd/local/status.json"`)
	if !strings.Contains(saved, fmt.Sprintf(`:%d"`, port)) {
		return fmt.Errorf("got the status %s, expected an instance with port %d", saved, port)
	}
	return nil
}

func TestAccPool_CrashDuringTenMinutesOfOutage(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	const outageDuration = 10 * time.Minute
	t.Run("Nomad server outage", func(t *testing.T) {
		t.Parallel()
		s := newShopJob(t, testenv.Options{Nodes: 1}, directAttribute)
		s.testCrashDuringOutage(outageDuration, s.StopServers, s.StartServers)
	})
	t.Run("Nomad server outage with a sidecar", func(t *testing.T) {
		t.Parallel()
		s := newShopJob(t, testenv.Options{Nodes: 1})
		s.testCrashDuringOutage(outageDuration, s.StopServers, s.StartServers)
	})
	t.Run("Consul agent outage", func(t *testing.T) {
		t.Parallel()
		s := newShopJob(t, testenv.Options{Nodes: 1}, directAttribute)
		s.testCrashDuringOutage(outageDuration, s.Nodes()[0].Consul.Stop, s.Nodes()[0].Consul.Restart)
	})
}

func TestAccDirectPool_ClientRestartWithoutServers(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newShopJob(t, testenv.Options{Nodes: 1}, directAttribute)
	node := s.Nodes()[0]
	s.testCrashDuringOutage(10*time.Second, func() {
		s.StopServers()
		fixture.NoError(t, node.StopNomad(t.Context()))
		fixture.NoError(t, node.StartNomadWithoutServers(t.Context()))
	}, s.StartServers)
}
