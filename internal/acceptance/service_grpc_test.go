package acceptance

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthapi "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccService_GRPCAndTrustedForwardedHeaders(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, oneNode.Get(t)).register()
	status, server := health.NewServer(), grpc.NewServer()
	healthapi.RegisterHealthServer(server, status)
	rpc, rpcPort := s.AddH2CBackend(fixture.UniqueName("rpc"), server), fixture.AllocatePort()
	web, webPort := s.AddHTTPBackend(fixture.UniqueName("web"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("X-Forwarded-Proto"), " ", r.Header.Get("X-Forwarded-For"))
	})), fixture.AllocatePort()
	loadBalancerIP, untrustedIP := s.SourceAddresses()[0], s.SourceAddresses()[1]
	node := s.Nodes()[0]

	w := s.NewWorkspace().Write(s.formatService(rpc, rpcPort, `protocol = "grpc"`) +
		s.formatService(web, webPort, `protocol = "http"`, fmt.Sprintf("forwarded_headers_trusted_cidrs = [%q]", loadBalancerIP)))
	w.Apply()

	conn, err := grpc.NewClient(node.Address(rpcPort), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	fixture.NoError(t, err)
	defer conn.Close()
	stream, err := healthapi.NewHealthClient(conn).Watch(t.Context(), &healthapi.HealthCheckRequest{})
	fixture.NoError(t, err)
	requireStatus := func(expected healthapi.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := stream.Recv(); got.GetStatus() != expected {
			t.Fatalf("got the stream status %v (%v), expected %v", got, err, expected)
		}
	}
	requireStatus(healthapi.HealthCheckResponse_SERVING)

	expectForwardedHeaders := func(source, expected string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+node.Address(webPort), nil)
		fixture.NoError(t, err)
		request.Header = http.Header{"X-Forwarded-For": {"192.0.2.7"}, "X-Forwarded-Proto": {"https"}}
		transport := &http.Transport{DialContext: testenv.NewDialerFrom(source).DialContext, DisableKeepAlives: true}
		response, err := transport.RoundTrip(request)
		fixture.NoError(t, err)
		defer response.Body.Close()
		if got, err := io.ReadAll(response.Body); string(got) != expected {
			t.Errorf("source %s: got the forwarded headers %q (%v), expected %q", source, got, err, expected)
		}
	}
	expectForwardedHeaders(loadBalancerIP, "https 192.0.2.7, "+loadBalancerIP)
	expectForwardedHeaders(untrustedIP, "http "+untrustedIP)
	w.RequireEmptyPlan()

	w.Write(s.formatService(rpc, rpcPort, `protocol = "grpc"`) + s.formatService(web, webPort, `protocol = "http"`)).Apply()
	expectForwardedHeaders(loadBalancerIP, "http "+loadBalancerIP)
	status.SetServingStatus("", healthapi.HealthCheckResponse_NOT_SERVING)
	requireStatus(healthapi.HealthCheckResponse_NOT_SERVING)
}

func TestAccService_SettingUnsupportedByProtocol(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t))
	const trustedCIDRs = `forwarded_headers_trusted_cidrs = ["10.0.0.0/8"]`
	result := s.NewWorkspace().Write(s.formatService("a", 3000, trustedCIDRs) +
		s.formatService("b", 3100, `protocol = "grpc"`, `read_timeout = "1m"`) +
		s.formatService("c", 3200, `protocol = "http"`, trustedCIDRs, `allowed_cidrs = ["192.0.2.0/24"]`)).TryRun("validate")
	s.requireDiagnostic(result.Errors, "Invalid forwarded_headers_trusted_cidrs", "no headers")
	s.requireDiagnostic(result.Errors, "Invalid read_timeout", "gRPC")
	s.requireDiagnostic(result.Warnings, "allowed_cidrs applies to the load balancer", "pool")
}
