package editor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	supervised "github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

func TestTraefik_ServesEditedConfig(t *testing.T) {
	for _, version := range []program.Program{program.Traefik2, program.Traefik} {
		t.Run(version.Version, func(t *testing.T) {
			t.Parallel()
			binary := fixture.RequireProgram(t, version)
			bannerPort := startBannerServer(t)
			httpPort := startHTTPServer(t)
			localCIDRs := []string{"127.0.0.1"}
			remoteCIDRs := []string{"192.0.2.0/24"}
			routes := map[string]editor.Route{
				"mail":         {Protocol: editor.TCP, UpstreamPort: bannerPort, DrainTimeout: time.Second},
				"mail-allowed": {Protocol: editor.TCP, UpstreamPort: bannerPort, AllowedCIDRs: localCIDRs},
				"mail-denied":  {Protocol: editor.TCP, UpstreamPort: bannerPort, AllowedCIDRs: remoteCIDRs},
				"mail-lb":      {Protocol: editor.TCP, UpstreamPort: bannerPort, AllowedCIDRs: remoteCIDRs, TrustedCIDRs: localCIDRs},
				"batch":        {Protocol: editor.TCP, UpstreamPort: startByteCountServer(t)},
				"web":          {Protocol: editor.HTTP, UpstreamPort: httpPort, ReadTimeout: time.Minute},
				"web-timeout":  {Protocol: editor.HTTP, UpstreamPort: httpPort, ReadTimeout: 200 * time.Millisecond},
				"web-denied":   {Protocol: editor.HTTP, UpstreamPort: httpPort, AllowedCIDRs: remoteCIDRs},
				"web-lb":       {Protocol: editor.HTTP, UpstreamPort: httpPort, AllowedCIDRs: remoteCIDRs, TrustedCIDRs: localCIDRs},
			}

			var ports portReservations
			settings := editor.Settings{AdminPort: ports.reservePort(t)}
			p := editor.New(settings)
			addr := map[string]string{}
			for name, r := range routes {
				r.EntryPoint = name
				r.Port = ports.reservePort(t)
				p = mustPutRoute(t, p, "", r)
				addr[name] = formatLoopbackAddress(r.Port)
			}
			settings.LogLevel = "info"
			settings.AccessLog = true
			settings.MetricsPort = ports.reservePort(t)
			settings.DashboardPort = ports.reservePort(t)
			p, err := editor.ApplySettings(p, settings)
			fixture.NoError(t, err)
			ports.releasePorts()
			startTraefik(t, binary, p)

			const (
				allowedProxyHeader = "PROXY TCP4 192.0.2.7 127.0.0.1 40000 80\r\n"
				deniedProxyHeader  = "PROXY TCP4 198.51.100.7 127.0.0.1 40000 80\r\n"
				upload             = "POST / HTTP/1.0\r\nHost: a\r\nContent-Length: 2\r\n\r\na"
			)
			formatGET := func(path string) string { return "GET " + path + " HTTP/1.0\r\nHost: a\r\n\r\n" }
			// Check ping first: until the routes have loaded, Traefik waits for the client's first bytes on every
			// connection.
			for _, tc := range []struct {
				name, addr, request, expected string
			}{
				{"ping", formatLoopbackAddress(settings.AdminPort), formatGET("/ping"), "200 OK"},
				{"ping router from the file", formatLoopbackAddress(settings.DashboardPort), formatGET("/api/http/routers"),
					"ingress_admin@file"},
				{"the dashboard's API", formatLoopbackAddress(settings.DashboardPort), formatGET("/api/tcp/routers"), "mail@file"},
				{"a server-first protocol", addr["mail"], "", "220 ready"},
				{"an allowed client", addr["mail-allowed"], "", "220 ready"},
				{"an allowed client behind a load balancer", addr["mail-lb"], allowedProxyHeader, "220 ready"},
				{"HTTP forwards the client's address", addr["web"], formatGET("/"), "from 127.0.0.1"},
				{"HTTP forwards the address from the PROXY header", addr["web-lb"], allowedProxyHeader + formatGET("/"), "from 192.0.2.7"},
				{"metrics", formatLoopbackAddress(settings.AdminPort), formatGET("/metrics"), `entrypoint="web"`},
				{"metrics on a dedicated port", formatLoopbackAddress(settings.MetricsPort), formatGET("/metrics"), `entrypoint="web"`},
				{"no API on the admin port", formatLoopbackAddress(settings.AdminPort), formatGET("/api/tcp/routers"), "404 Not Found"},
				{"a denied HTTP client", addr["web-denied"], formatGET("/"), "403 Forbidden"},
				{"a denied HTTP client behind a load balancer", addr["web-lb"], deniedProxyHeader + formatGET("/"), "403 Forbidden"},
			} {
				fixture.WaitUntil(t, func() error {
					if got, err := sendRequest(t.Context(), tc.addr, tc.request); !strings.Contains(got, tc.expected) {
						return fmt.Errorf("%s: got %.200q (%w), expected %q", tc.name, got, err, tc.expected)
					}
					return nil
				})
			}
			for name, request := range map[string]string{"mail-denied": "", "mail-lb": deniedProxyHeader} {
				if got, err := sendRequest(t.Context(), addr[name], request); got != "" || os.IsTimeout(err) {
					t.Errorf("%s: got %q (%v) for a denied client, expected a closed connection", name, got, err)
				}
			}

			if got, err := sendAndHalfClose(t.Context(), addr["batch"], "four"); got != "4 bytes" {
				t.Errorf("half-closed client: got %q (%v), expected the delayed reply", got, err)
			}
			if got, err := sendRequest(t.Context(), addr["web"], upload, "b"); !strings.Contains(got, "2 bytes") {
				t.Errorf("slow upload within the read timeout: got %q (%v), expected 2 bytes", got, err)
			}
			if got, err := sendRequest(t.Context(), addr["web-timeout"], upload); strings.Contains(got, "200 OK") || os.IsTimeout(err) {
				t.Errorf("upload stalled past the read timeout: got %q (%v), expected Traefik to abort it", got, err)
			}
		})
	}
}

// startTraefik renders p as Nomad would and starts binary, listening on loopback only.
func startTraefik(t *testing.T, binary string, p editor.Process) {
	t.Helper()
	dir := t.TempDir()
	render := strings.NewReplacer(
		`{{ env "NOMAD_TASK_DIR" }}`, dir,
		"${NOMAD_TASK_DIR}", dir,
		`address = ":`, `address = "127.0.0.1:`,
	).Replace
	for _, f := range p.Files {
		fixture.NoError(t, os.WriteFile(filepath.Join(dir, path.Base(f.Paths[0])), []byte(render(f.Text)), 0o600))
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary)
	for _, arg := range p.Args {
		cmd.Args = append(cmd.Args, render(arg))
	}
	cmd.Stdout, cmd.Stderr = &log, &log
	running, err := supervised.Start(cmd)
	fixture.NoError(t, err)
	t.Cleanup(func() {
		running.Kill()
		if t.Failed() {
			t.Logf("%s\n%s", formatProcess(p), &log)
		}
	})
}

// sendRequest writes parts to addr at 500 ms intervals and returns the complete response.
func sendRequest(ctx context.Context, addr string, parts ...string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	for i, part := range parts {
		if i > 0 {
			time.Sleep(500 * time.Millisecond)
		}
		if _, err := io.WriteString(conn, part); err != nil {
			return "", err
		}
	}
	got, err := io.ReadAll(conn)
	return string(got), err
}

// sendAndHalfClose writes request to addr, closes the write side and returns the complete response.
func sendAndHalfClose(ctx context.Context, addr, request string) (string, error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.MustParseAddrPort(addr))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	_, err = io.WriteString(conn, request)
	if err := errors.Join(err, conn.CloseWrite()); err != nil {
		return "", err
	}
	got, err := io.ReadAll(conn)
	return string(got), err
}

// startByteCountServer starts a TCP server that reads until EOF and replies with the byte count after 500 ms. It
// returns the port.
func startByteCountServer(t *testing.T) int {
	l, port := listenOnLoopback(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			size, _ := io.Copy(io.Discard, conn)
			time.Sleep(500 * time.Millisecond)
			_, _ = fmt.Fprintf(conn, "%d bytes", size)
			_ = conn.Close()
		}
	}()
	return port
}

// startBannerServer starts a TCP server that sends a banner on connect, and returns its port.
func startBannerServer(t *testing.T) int {
	l, port := listenOnLoopback(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, "220 ready\n")
			_ = conn.Close()
		}
	}()
	return port
}

// startHTTPServer starts a server that replies with the request body size and X-Forwarded-For, and returns its port.
func startHTTPServer(t *testing.T) int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, err := io.Copy(io.Discard, r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		_, _ = fmt.Fprintf(w, "%d bytes from %s", size, r.Header.Get("X-Forwarded-For"))
	}))
	t.Cleanup(server.Close)
	return getListenerPort(server.Listener)
}

// portReservations keeps listeners open so that the reserved ports are distinct.
type portReservations []net.Listener

func (r *portReservations) reservePort(t *testing.T) int {
	l, port := listenOnLoopback(t)
	*r = append(*r, l)
	return port
}

func (r *portReservations) releasePorts() {
	for _, l := range *r {
		_ = l.Close()
	}
}

func listenOnLoopback(t *testing.T) (net.Listener, int) {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", formatLoopbackAddress(0))
	fixture.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l, getListenerPort(l)
}

func getListenerPort(l net.Listener) int {
	return int(netip.MustParseAddrPort(l.Addr().String()).Port())
}

func formatLoopbackAddress(port int) string { return fmt.Sprint("127.0.0.1:", port) }
