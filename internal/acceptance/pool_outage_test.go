package acceptance

import (
	"context"
	"crypto/tls"
	"fmt"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// poolKinds maps each pool kind to the attributes that select it, for tests that apply to both kinds.
var poolKinds = map[string][]string{"with a sidecar": nil, "direct": {"direct = true"}}

// runForPoolKinds runs test in parallel for each entry of poolKinds.
func runForPoolKinds(t *testing.T, test func(t *testing.T, attributes []string)) {
	t.Parallel()
	for kind, attributes := range poolKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, attributes)
		})
	}
}

// A shopJob has the pool "main", which serves https://shop.test with an ingress_certificate, and the TCP service "db".
type shopJob struct {
	webJob
	dbPort int
	pair   testenv.IssuedCertificate
	// services is the configuration of the team workspace, excluding the certificate.
	services string
	team     *fixture.Workspace
}

func newShopJob(t *testing.T, options testenv.Options, poolAttributes ...string) *shopJob {
	s := &shopJob{webJob: newWebJob(t, fixture.Start(t, options), poolAttributes...)}
	s.services = s.formatWebService("shop", "shop.test", s.startWebBackend("shop")) + s.formatPooledService("main", s.AddBackend("db"))
	s.team = s.NewWorkspace()
	s.reissueCertificate().Apply()
	s.dbPort = s.readService("db").Port
	return s
}

// reissueCertificate issues a new certificate and writes it to the team workspace's configuration.
func (s *shopJob) reissueCertificate(attributes ...string) *fixture.Workspace {
	s.pair = testCA.Issue("shop.test")
	return s.team.Write(s.services + s.formatCertificate("shop", s.pair, attributes...))
}

// checkShopResponse requests https://shop.test/ from node with certificate verification, and checks the response.
func (s *shopJob) checkShopResponse(ctx context.Context, node *testenv.Node) error {
	client := webClient{addr: node.Address(s.https), tls: &tls.Config{RootCAs: testCA.Roots}}
	if got := client.get(ctx, "https://shop.test/").String(); got != "shop /" {
		return fmt.Errorf("shop.test on %s: got %q, expected %q", node.Name, got, "shop /")
	}
	return nil
}

// requireServingDuringOutage calls stop, waits for duration and calls start. It fails the test unless the pool serves
// every request, keeps its connections and restarts no task during the outage and the recovery.
func (s *shopJob) requireServingDuringOutage(duration time.Duration, stop func(), start func(context.Context) error) {
	s.t.Helper()
	s.requireNoRestart(func() {
		connections := s.OpenConnections(2, s.dbPort)
		requestCount := 0
		sendRequests := func(d time.Duration) {
			for startTime := time.Now(); time.Since(startTime) < d; time.Sleep(200 * time.Millisecond) {
				requestCount++
				if err := s.checkShopResponse(s.t.Context(), s.Nodes()[0]); err != nil {
					s.t.Fatalf("request %d, after %s: %v", requestCount, time.Since(startTime), err)
				}
			}
		}
		sendRequests(time.Second)
		stop()
		sendRequests(duration)
		fixture.NoError(s.t, start(s.t.Context()))
		sendRequests(min(duration/4, time.Minute))
		if openCount := connections.CountAlive(); openCount != len(connections) {
			s.t.Errorf("got %d open connections, expected %d", openCount, len(connections))
		}
		s.t.Logf("All %d requests were served during an outage of %s.", requestCount, duration)
	})
}

func (s *shopJob) requireSurvivesNomadOutage(duration time.Duration) {
	s.t.Helper()
	s.requireServingDuringOutage(duration, s.StopServers, s.StartServers)
	s.RequireReachable(s.dbPort, "db")
	s.reissueCertificate().Apply()
	s.requirePresentedCertificate(s.https, "shop.test", s.pair)
}

// requireSurvivesConsulOutage cannot test new backend connections during the outage, because the built-in proxy queries
// its Consul agent for each connection.
func (s *shopJob) requireSurvivesConsulOutage(duration time.Duration) {
	s.t.Helper()
	agent := s.Nodes()[0].Consul
	s.requireServingDuringOutage(duration, agent.Stop, agent.Restart)
	s.WaitUntilReachable(s.dbPort, "db")
}

func TestAccPool_ControlPlaneOutageOfTenMinutes(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runForPoolKinds(t, func(t *testing.T, attributes []string) {
		for name, runOutage := range map[string]func(*shopJob, time.Duration){
			"Nomad's servers": (*shopJob).requireSurvivesNomadOutage, "Consul's agent": (*shopJob).requireSurvivesConsulOutage,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				runOutage(newShopJob(t, testenv.Options{Nodes: 1}, attributes...), 10*time.Minute)
			})
		}
	})
}

// shortRetryConfig makes a client's templates exhaust their retries in seconds instead of the default five minutes.
const shortRetryConfig = `client {
  template {
    nomad_retry  { attempts = 1, backoff = "10ms" }
    consul_retry { attempts = 1, backoff = "10ms" }
  }
}`

func TestAccPool_OutageExceedsTemplateRetries(t *testing.T) {
	runForPoolKinds(t, func(t *testing.T, attributes []string) {
		s := newShopJob(t, testenv.Options{Nodes: 1, ClientConfig: shortRetryConfig}, attributes...)
		s.requireSurvivesConsulOutage(8 * time.Second)
		s.requireSurvivesNomadOutage(20 * time.Second)
	})
}
