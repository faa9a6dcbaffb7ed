package acceptance

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/stream"
)

func TestAccService_MostSpecificRouteServes(t *testing.T) {
	forEachPoolKind(t, testMostSpecificRouteServes)
}

func testMostSpecificRouteServes(t *testing.T, kind string) {
	s := newWebJob(t, oneNode.Get(t), kind)
	blue, green := s.startWebBackend("blue"), s.startWebBackend("green")

	// Terraform, Nomad, the shell and Traefik each have interpolation syntax that occurs in these values.
	const text, user = `{{ env "HOME" }} ${NOMAD_JOB_ID} $(id) \n "é"`, "{{.}} ${a}"
	escapeInterpolation := strings.NewReplacer("${", "$${").Replace
	specific := s.NewWorkspace().Write(s.formatWebService("api", "App.Shop.Test", formatPathPrefix("/api"),
		"strip_path_prefix = true", blue,
		escapeInterpolation(fmt.Sprintf("request_headers = { X-Text = %q, User-Agent = \"\" }", text)),
		escapeInterpolation(fmt.Sprintf("response_headers = { X-Text = %q, X-Powered-By = \"\" }", text))) +
		s.formatWebService("admin", "app.shop.test", formatPathPrefix("/admin"), escapeInterpolation(formatBasicAuthUsers(user)), blue))
	specific.Apply()
	s.expectResponses(s.sharedPorts, map[string]string{"https://app.shop.test/api/v1": "blue /v1", "https://app.shop.test/": "404"})

	general := s.NewWorkspace().Write(s.formatWebService("any", "*.shop.test", green) +
		s.formatWebService("plain", "plain.test", `tls = "none"`, green) + fmt.Sprintf(`
		data "ingress_services" "all" {
		  job        = %q
		  depends_on = [ingress_service.any, ingress_service.plain]
		}
		output "listed" {
		  value = join(" ", [for s in data.ingress_services.all.services : "${one(s.hosts)}=${coalesce(s.url, "none")}"])
		}`, s.job))
	general.Apply()
	s.expectResponses(s.sharedPorts, map[string]string{
		"https://app.shop.test/api/v1":                      "blue /v1",
		"https://app.shop.test/apix":                        "green /apix",
		"https://other.shop.test/api":                       "green /api",
		"https://app.shop.test/admin":                       "401",
		addCredentials(user, "https://app.shop.test/admin"): "blue /admin",
		"http://app.shop.test/api?q=1":                      fmt.Sprintf("301 https://app.shop.test:%d/api?q=1", s.https),
		"http://plain.test/":                                "green /",
		"https://unknown.test/":                             "404",
	})

	for _, path := range []string{"/x/../admin", "//admin", "/admin%2Fx", "/Admin", "/admin;x"} {
		// Depending on its version, Traefik either normalizes the path and requests credentials, or rejects the
		// request.
		got := s.getFromNode(t.Context(), s.Nodes()[0], "https://app.shop.test"+path).String()
		if got != "401" && got != "403" && (got != "502" || !strings.Contains(path, "%")) {
			t.Errorf("%s without credentials: got %q, expected a rejection", path, got)
		}
	}

	got := s.getFromNode(t.Context(), s.Nodes()[0], "https://app.shop.test/api")
	if in, out := got.request.Header, got.header; in.Get("X-Text") != text || out.Get("X-Text") != text ||
		in.Get("User-Agent") != "" || out.Get("X-Powered-By") != "" || in.Get("X-Forwarded-Prefix") != "/api" {
		t.Errorf("got the request headers %v and the response headers %v, expected the configured values", in, out)
	}
	expected := fmt.Sprintf("app.shop.test=https://app.shop.test:%[1]d/admin *.shop.test=none "+
		"app.shop.test=https://app.shop.test:%[1]d/api plain.test=http://plain.test:%d", s.https, s.http)
	if got := fixture.GetOutput[string](general, "listed"); got != expected {
		t.Errorf("ingress_services: got %q, expected %q", got, expected)
	}

	specific.RequireEmptyPlan()
	specific.Destroy()
	s.expectResponses(s.sharedPorts, map[string]string{"https://app.shop.test/api/v1": "green /api/v1"})
}

func TestAccService_AccessControlDuringUpdateAndMove(t *testing.T) {
	forEachPoolKind(t, testAccessControlDuringUpdateAndMove)
}

func testAccessControlDuringUpdateAndMove(t *testing.T, kind string) {
	s := newWebJob(t, fixture.Start(t, testenv.Options{Nodes: 2}), kind)
	other := s.addWebPool("other", kind)
	blue, green := s.startWebBackend("blue"), s.startWebBackend("green")
	const address = "https://app.test/admin"
	// checkStatuses queries the old pool before the new pool on each node, so that a move between the two requests
	// cannot make both miss the route.
	checkStatuses := func(ctx context.Context, check func(inMain, inOther int) bool) error {
		for _, node := range s.Nodes() {
			if a, b := s.getFromNode(ctx, node, address), other.getFromNode(ctx, node, address); !check(a.status, b.status) {
				return fmt.Errorf("unexpected responses without credentials from the pools on %s: %q and %q", node.Name, a, b)
			}
		}
		return nil
	}
	defer startRequestLoop(t, "access control", func(ctx context.Context) error {
		return checkStatuses(ctx, func(a, b int) bool { return a >= http.StatusUnauthorized && b >= http.StatusUnauthorized })
	})()

	w := s.NewWorkspace()
	applyService := func(pool, name, user, backend string) {
		w.Write(s.formatLabeledService("app", "pool = %q\nname = %q\n%s", pool, name,
			strings.Join([]string{formatHosts("app.test"), formatPathPrefix("/admin"), formatBasicAuthUsers(user), backend}, "\n"))).Apply()
	}
	applyService("main", "app", "alice", blue)
	s.expectResponses(s.sharedPorts, map[string]string{addCredentials("alice", address): "blue /admin"})
	stop := startRequestLoop(t, "the route", func(ctx context.Context) error {
		return checkStatuses(ctx, func(a, b int) bool { return a == http.StatusUnauthorized || b == http.StatusUnauthorized })
	})
	applyService("main", "renamed", "bob", green)
	s.expectResponses(s.sharedPorts, map[string]string{
		addCredentials("alice", address): "401", addCredentials("bob", address): "green /admin",
	})
	applyService("other", "renamed", "bob", green)
	s.expectResponses(other, map[string]string{addCredentials("bob", address): "green /admin"})
	s.expectResponses(s.sharedPorts, map[string]string{addCredentials("bob", address): "404"})
	stop()
	w.RequireEmptyPlan()
	if got := getStateAttribute(w, "ingress_service.app", "port"); got != fmt.Sprint(other.https) {
		t.Errorf("got port %s, expected the new pool's port %d", got, other.https)
	}
	w.Destroy()
	s.expectResponses(other, map[string]string{addCredentials("bob", address): "404"})
}

// startGRPCBackend serves handler over h2c, and returns the service attribute that routes to it. A direct pool reaches
// it outside the mesh, because the test environment's mesh proxy does not negotiate HTTP/2.
func (s *testJob) startGRPCBackend(kind string, handler http.Handler) string {
	if kind != directAttribute {
		return formatDestination(s.AddH2CBackend(fixture.UniqueName("rpc"), handler))
	}
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", net.JoinHostPort(s.SourceAddresses()[0], "0"))
	fixture.NoError(s.t, err)
	server := &http.Server{Handler: handler, Protocols: testenv.H2CProtocols()}
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { _ = server.Close() })
	return fmt.Sprintf("destination_addresses = [%q]", listener.Addr())
}

func TestAccService_StreamsSurviveOtherApplies(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testStreamsSurviveOtherApplies)
}

func testStreamsSurviveOtherApplies(t *testing.T, kind string) {
	s := newWebJob(t, oneNode.Get(t), `read_timeout = "0s"`, kind)
	issued := testenv.NewCertificateAuthority().Issue("sealed.test")
	pair, err := tls.X509KeyPair([]byte(issued.ChainPEM), []byte(issued.KeyPEM))
	fixture.NoError(t, err)
	streams := map[string]stream.Stream{
		"socket": stream.WebSocket(), "events": stream.ServerSentEvents(), "upload": stream.Upload(), "rpc": stream.GRPC(),
		"sealed": stream.WebSocket(),
	}
	tlsBackend, err := s.StartHTTPSBackend(t.Context(), fixture.UniqueName("sealed"), streams["sealed"].Backend, pair)
	fixture.NoError(t, err)
	t.Cleanup(tlsBackend.Close)
	formatHTTPService := func(name string) string {
		return s.formatWebService(name, name+".test", formatDestination(s.AddHTTPBackend(fixture.UniqueName(name), streams[name].Backend)))
	}
	s.NewWorkspace().Write(formatHTTPService("socket") + formatHTTPService("events") + formatHTTPService("upload") +
		s.formatWebService("sealed", "sealed.test", `tls = "passthrough"`, formatDestination(tlsBackend.Name)) +
		s.formatWebService("rpc", "rpc.test", `protocol = "grpc"`, s.startGRPCBackend(kind, streams["rpc"].Backend))).Apply()

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	steps := map[string]stream.Step{}
	opened := time.Now()
	for name, testStream := range streams {
		steps[name], err = testStream.Open(ctx, s.Nodes()[0].Address(s.https), name+".test")
		fixture.NoError(t, err)
	}
	requireStreamsOpen := func(after string) {
		for name, step := range steps {
			if err := step(); err != nil {
				t.Fatalf("after %s, %s: %v", after, name, err)
			}
		}
	}
	other, blue := s.NewWorkspace(), s.startWebBackend("blue")
	s.requireNoRestart(func() {
		other.Write(s.formatWebService("neighbour", "*.test", blue)).Apply()
		requireStreamsOpen("another service was created")
		other.Write(s.formatWebService("neighbour", "socket.test", formatPathPrefix("/other"), formatBasicAuthUsers("alice"), blue)).Apply()
		requireStreamsOpen("another service was updated")
		other.Destroy()
		requireStreamsOpen("another service was destroyed")
	})
	time.Sleep(time.Until(opened.Add(65 * time.Second)))
	requireStreamsOpen("Traefik's default read timeout of one minute")
}
