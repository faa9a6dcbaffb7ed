package traefik_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestPing_SucceedsFromFirstRoutesUntilShutdown(t *testing.T) {
	pool := traefik.Pool{Ports: make([]int, 1), ShutdownDelay: 3 * time.Second, Drain: time.Second}
	runOnEachTraefik(t, pool, func(t *testing.T, p *proxy) {
		if got := p.get(p.HealthPort, "/ping"); got.status != http.StatusNotFound {
			t.Errorf("/ping before the first routes: got %+v, expected 404", got)
		}
		p.loadRoutes(traefik.Route{Name: "web", Port: p.Ports[0], Protocol: traefik.HTTP, UpstreamPort: startEcho(t, "web")})
		p.waitForStatus(p.HealthPort, "/ping", http.StatusOK)
		for _, path := range []string{"/metrics", "/api/rawdata", protocol.AlivePath} {
			if got := p.get(p.HealthPort, path); got.status != http.StatusNotFound {
				t.Errorf("%s on the health port: got %+v, expected 404", path, got)
			}
		}

		p.Interrupt()
		p.waitForStatus(p.HealthPort, "/ping", http.StatusServiceUnavailable)
		if got := p.get(p.Ports[0], "/"); got.received.Backend != "web" {
			t.Errorf("during the shutdown delay: got %+v, expected the web backend", got)
		}
	})
}

// startDelayedEchoServer starts a TCP server that sends "hello ", reads until EOF, and echoes the input after 500 ms.
func startDelayedEchoServer(t *testing.T) int {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", formatLoopbackAddress(0))
	fixture.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, "hello ")
				got, _ := io.ReadAll(conn)
				time.Sleep(500 * time.Millisecond)
				_, _ = conn.Write(got)
			}()
		}
	}()
	return getPort(l)
}

// sendAndHalfClose sends text to port, closes the write side, and returns the complete response.
func sendAndHalfClose(t *testing.T, port int, text string) string {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", formatLoopbackAddress(port))
	fixture.NoError(t, err)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	_, _ = io.WriteString(conn, text) // A rejected connection may already be closed.
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	got, err := io.ReadAll(conn)
	if os.IsTimeout(err) {
		t.Errorf("port %d: got a read timeout, expected a response or EOF", port)
	}
	return string(got)
}

func TestDedicatedPorts_RoutingAndAllowList(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{Ports: make([]int, 5), TrustedCIDRs: []string{"127.0.0.1"}}, func(t *testing.T, p *proxy) {
		slow, app, remoteCIDRs := startDelayedEchoServer(t), startEcho(t, "app"), []string{"192.0.2.0/24"}
		p.loadRoutes(
			traefik.Route{Name: "open", Port: p.Ports[0], Protocol: traefik.TCP, UpstreamPort: slow},
			traefik.Route{Name: "denied", Port: p.Ports[1], Protocol: traefik.TCP, UpstreamPort: slow, AllowedCIDRs: remoteCIDRs},
			traefik.Route{Name: "app", Port: p.Ports[2], Protocol: traefik.HTTP, UpstreamPort: app},
			traefik.Route{Name: "app-denied", Port: p.Ports[3], Protocol: traefik.HTTP, UpstreamPort: app, AllowedCIDRs: remoteCIDRs},
		)
		const proxyHeader = "PROXY TCP4 192.0.2.7 127.0.0.1 40000 80\r\n"
		for _, tc := range []struct {
			port           int
			send, expected string
		}{{0, "question", "hello question"}, {1, "question", ""}, {1, proxyHeader + "question", "hello question"}} {
			if got := sendAndHalfClose(t, p.Ports[tc.port], tc.send); got != tc.expected {
				t.Errorf("port %d with input %q: got %q, expected %q", tc.port, tc.send, got, tc.expected)
			}
		}
		for port, expected := range map[int]int{2: http.StatusOK, 3: http.StatusForbidden, 4: http.StatusNotFound} {
			if got := p.get(p.Ports[port], "/"); got.status != expected {
				t.Errorf("port %d: got %+v, expected status %d", port, got, expected)
			}
		}
		if got := p.get(p.AdminPort, "/metrics"); !strings.Contains(got.body, `service="app@plugin-ingress"`) {
			t.Errorf("expected the label service=app@plugin-ingress in the metrics, got:\n%s", got.body)
		}
	})
}

func TestRoutes_EquivalentInputsRenderIdentically(t *testing.T) {
	pool := traefik.Pool{HTTPPort: 80, HTTPSPort: 443, PublicHTTPSPort: 443}
	db := traefik.Route{Name: "db", Port: 5432, UpstreamPort: 20000, Protocol: traefik.TCP}
	plain := traefik.Route{
		Name: "app", UpstreamPort: 20001, Protocol: traefik.HTTP,
		Web: traefik.Web{
			Hosts: []string{"a.test", "b.test"}, TLS: traefik.Terminate, PathPrefix: "/api",
			BasicAuthUsers: []string{aliceCredentials}, RequestHeaders: map[string]string{"X-Team": "a"},
		},
	}
	unnormalized := plain
	unnormalized.Hosts, unnormalized.TLS, unnormalized.PathPrefix = []string{"B.test.", "A.TEST", "a.test"}, "", "/api/"
	unnormalized.BasicAuthUsers, unnormalized.RequestHeaders = []string{aliceCredentials + "\r\n"}, map[string]string{"x-team": "a\n"}
	expected := pool.RenderRoutes([]traefik.Route{db, plain})
	if diff := cmp.Diff(expected, pool.RenderRoutes([]traefik.Route{unnormalized, db})); diff != "" {
		t.Error(diff)
	}
}
