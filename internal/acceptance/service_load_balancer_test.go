package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// startHAProxy runs HAProxy with the configuration in the Terraform output outputName, waits until it listens on port,
// and returns its address.
func (s *testJob) startHAProxy(applyResult tf.Result, outputName string, port int) string {
	s.t.Helper()
	var config string
	fixture.NoError(s.t, json.Unmarshal(applyResult.Outputs[outputName].Value, &config))
	path := filepath.Join(s.t.TempDir(), "haproxy.cfg")
	fixture.NoError(s.t, os.WriteFile(path, []byte(config), 0o600))
	haproxy, err := s.StartProgram(s.t.Context(), fixture.RequireProgram(s.t, program.HAProxy), "-f", path)
	fixture.NoError(s.t, err)
	s.t.Cleanup(haproxy.Kill)

	addr := net.JoinHostPort(s.Host(), strconv.Itoa(port))
	fixture.WaitUntil(s.t, func() error {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", addr)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, haproxy.Log())
		}
		return conn.Close()
	})
	return addr
}

// newExampleWorkspace returns a workspace in a copy of examples/<dir>.
func (s *testJob) newExampleWorkspace(dir string) *fixture.Workspace {
	s.t.Helper()
	w := s.NewWorkspace()
	fixture.NoError(s.t, os.CopyFS(w.Dir, os.DirFS(getRepositoryPath(s.t, "examples"))))
	w.Dir = filepath.Join(w.Dir, dir)
	w.Run("get")
	return w
}

func newHeaderEchoHandler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get(name)) }
}

func TestAccService_ClientAddressBehindLoadBalancer(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	web, db := s.AddHTTPBackend(fixture.UniqueName("web"), newHeaderEchoHandler("X-Forwarded-For")), s.AddBackend(fixture.UniqueName("db"))
	webPort, dbPort := fixture.AllocatePort(), fixture.AllocatePort()
	allowedClient, deniedClient := s.SourceAddresses()[0], s.SourceAddresses()[1]
	accessControl := fmt.Sprintf("proxy_protocol_trusted_cidrs = [\"%s/32\"]\nallowed_cidrs = [\"%s/32\"]", s.Host(), allowedClient)

	w := s.NewWorkspace().Write(`%s
		module "balancer" {
		  source            = %q
		  name              = "both"
		  ports             = [ingress_service.%s.port, ingress_service.%s.port]
		  health_check_port = ingress_service.%[3]s.port
		  targets           = [%[5]q]
		  proxy_protocol    = true
		}
		output "config" { value = module.balancer.haproxy_config }`,
		s.formatService(web, webPort, accessControl, `protocol = "http"`)+s.formatService(db, dbPort, accessControl),
		getRepositoryPath(t, "examples", "platform", "modules", "load-balancer"), web, db, s.Nodes()[0].Host)
	w.Run("get")
	webAddr, dbAddr := s.startHAProxy(w.Apply(), "config", webPort), net.JoinHostPort(s.Host(), strconv.Itoa(dbPort))

	if got, err := sendHTTPRequest(t.Context(), testenv.NewDialerFrom(allowedClient), http.MethodGet, webAddr, nil); got != allowedClient {
		t.Errorf("got X-Forwarded-For %q, expected the client address %s (error %v)", got, allowedClient, err)
	}
	conn, err := testenv.Dial(t.Context(), testenv.NewDialerFrom(allowedClient), dbAddr)
	fixture.NoError(t, err)
	_ = conn.Close()

	_, err = sendHTTPRequest(t.Context(), testenv.NewDialerFrom(deniedClient), http.MethodGet, webAddr, nil)
	if fmt.Sprint(err) != "status 403" {
		t.Errorf("a client outside allowed_cidrs got %v, expected status 403", err)
	}
	if conn, err := testenv.Dial(t.Context(), testenv.NewDialerFrom(deniedClient), dbAddr); err == nil {
		_ = conn.Close()
		t.Error("a client outside allowed_cidrs reached the TCP backend")
	}

	// A PROXY protocol header is trusted only from the load balancer's address.
	direct, err := testenv.NewDialerFrom(deniedClient).DialContext(t.Context(), "tcp", s.Nodes()[0].Address(webPort))
	fixture.NoError(t, err)
	defer direct.Close()
	_ = direct.SetDeadline(time.Now().Add(time.Minute))
	_, _ = fmt.Fprintf(direct, "PROXY TCP4 %s %s 40000 %d\r\nGET / HTTP/1.0\r\n\r\n", allowedClient, s.Host(), webPort)
	if reply, _ := io.ReadAll(direct); strings.Contains(string(reply), "200 OK") {
		t.Errorf("a PROXY header was trusted from outside proxy_protocol_trusted_cidrs:\n%s", reply)
	}
	w.RequireEmptyPlan()
}

// startRequestLoop calls sendRequest sequentially, at 50 ms intervals, until stop is called. Any error fails the test.
func startRequestLoop(t *testing.T, description string, sendRequest func(context.Context) error) (stop func()) {
	const maxRequests = 10_000
	done, cancel := context.WithCancel(t.Context())
	var requestLoop sync.WaitGroup
	requestLoop.Go(func() {
		n := 0
		for ; n < maxRequests && done.Err() == nil; n++ {
			if err := sendRequest(context.WithoutCancel(done)); err != nil {
				t.Errorf("request %d to %s failed: %v", n, description, err)
			}
			time.Sleep(50 * time.Millisecond)
		}
		t.Logf("made %d requests to %s", n, description)
	})
	stop = func() {
		cancel()
		requestLoop.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestAccExamples_TeamsHasNoDowntime(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := &testJob{Cluster: fixture.Start(t, testenv.Options{Nodes: 3}), t: t, job: "ingress"}
	s.AddHTTPBackend("grafana", newHeaderEchoHandler("X-Forwarded-Server"))
	s.AddBackend("postgres")

	platform := s.newExampleWorkspace("teams/platform")
	applyPlatform := func(settings string) {
		fixture.NoError(t, platform.WriteFile("lab_override.tf", "resource \"ingress_job\" \"this\" {\n"+settings+"}\n"))
		platform.Apply()
	}
	applyPlatform(s.JobSettings("raw_exec"))

	grafana := s.startHAProxy(s.newExampleWorkspace("teams/grafana").Apply(), "haproxy_config", 3000)
	getGrafana := func(ctx context.Context) (node string, err error) {
		return sendHTTPRequest(ctx, new(net.Dialer), http.MethodGet, grafana, nil)
	}
	respondingNodes := map[string]bool{}
	checkAllNodesRespond := func() error {
		node, err := getGrafana(t.Context())
		fixture.NoError(t, err)
		if respondingNodes[node] = true; len(respondingNodes) != 3 {
			return fmt.Errorf("got responses from nodes %v, expected 3 nodes", respondingNodes)
		}
		return nil
	}
	fixture.WaitUntil(t, checkAllNodesRespond)
	stopGrafana := startRequestLoop(t, "grafana", func(ctx context.Context) error {
		_, err := getGrafana(ctx)
		return err
	})

	applied := s.newExampleWorkspace("teams/postgres").Apply()
	port, err := strconv.Atoi(string(applied.Outputs["port"].Value))
	fixture.NoError(t, err)
	postgres := s.startHAProxy(applied, "haproxy_config", port)
	stopPostgres := startRequestLoop(t, "postgres", func(ctx context.Context) error {
		_, err := testenv.ReadGreeting(ctx, postgres)
		return err
	})

	connections := s.OpenConnections(3, port)
	applyPlatform(strings.Replace(s.JobSettings("raw_exec"), "traefik = {", "traefik = { access_log = true,", 1) +
		"update = { drain = \"2s\" }\n")
	if n := connections.CountAlive(); n > 0 {
		t.Errorf("got %d open connections, expected 0 after all 3 nodes restarted", n)
	}
	clear(respondingNodes)
	fixture.WaitUntil(t, checkAllNodesRespond)
	stopGrafana()
	stopPostgres()
	s.requireServices(map[string]int{"grafana": 3000, "postgres": port})
}
