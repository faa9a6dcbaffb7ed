package traefik_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/plugintest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// requestTimeout limits every wait for a response.
const requestTimeout = 30 * time.Second

// aliceCredentials is an htpasswd line for the password "secret".
const aliceCredentials = "alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="

// A proxy is a Traefik process with a sidecar pool's configuration, listening on loopback.
type proxy struct {
	traefik.Pool
	*plugintest.Task
	t       *testing.T
	version program.Program
	// variable is the current version of the pool's variable. Its index is the generation.
	variable atomic.Pointer[nomad.Variable]
}

// runOnEachTraefik runs test against the oldest and the newest supported Traefik.
func runOnEachTraefik(t *testing.T, pool traefik.Pool, test func(*testing.T, *proxy)) {
	t.Parallel()
	for _, version := range plugintest.Versions {
		t.Run(version.Version, func(t *testing.T) {
			t.Parallel()
			test(t, startProxy(t, version, pool))
		})
	}
}

// startProxy starts Traefik on free ports: one of each kind, and len(pool.Ports) dedicated ports.
func startProxy(t *testing.T, version program.Program, pool traefik.Pool) *proxy {
	p := &proxy{Pool: pool, t: t, version: version}
	p.Ports = make([]int, len(pool.Ports))
	for i := range p.Ports {
		p.Ports[i] = findFreePort(t)
	}
	p.AdminPort, p.HealthPort, p.DashboardPort = findFreePort(t), findFreePort(t), findFreePort(t)
	p.HTTPPort, p.HTTPSPort = findFreePort(t), findFreePort(t)

	p.writeVariable(&nomad.Variable{ModifyIndex: 1, Items: nomad.VariableItems{protocol.TextItem: "no routes yet"}})
	p.Task = plugintest.NewTask(t, version, http.HandlerFunc(p.serveVariable))
	p.WriteStatic(strings.ReplaceAll(p.RenderStatic(traefik.Task{Variable: variablePath}), "address: :", "address: 127.0.0.1:"), nil)
	p.Start()
	p.waitForStatus(p.AdminPort, protocol.AlivePath, http.StatusOK)
	return p
}

const variablePath = "nomad/jobs/ingress/pool-main/traefik"

func (p *proxy) writeVariable(v *nomad.Variable) {
	v.Path = variablePath
	p.variable.Store(v)
}

// serveVariable is a mock of Nomad's blocking query. The tests of package plugin use a real server.
func (p *proxy) serveVariable(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil && r.URL.Query().Get("index") == fmt.Sprint(p.variable.Load().ModifyIndex) {
		time.Sleep(10 * time.Millisecond)
	}
	v := p.variable.Load()
	w.Header().Set("X-Nomad-Index", fmt.Sprint(v.ModifyIndex))
	_ = json.NewEncoder(w).Encode(v)
}

// getEncodedSlashStatus returns the status of a rejected %2F. Traefik 3.0 decodes the path before it matches rules, so a
// middleware rejects the request there.
func (p *proxy) getEncodedSlashStatus() string {
	if p.version.Version == program.Traefik3.Version {
		return "502"
	}
	return "403"
}

func (p *proxy) readLog() string { return p.ReadFile(plugintest.LogFile) }

// loadRoutes writes routes and waits until Traefik has loaded them. It fails the test if Traefik reports an error for
// any element.
func (p *proxy) loadRoutes(routes ...traefik.Route) {
	p.t.Helper()
	rendered := p.RenderRoutes(routes)
	rendered.Generation = p.variable.Load().ModifyIndex + 1
	items := nomad.VariableItems{protocol.TextItem: plugintest.EncodeText(p.t, rendered)}
	p.writeVariable(&nomad.Variable{ModifyIndex: rendered.Generation, Items: items})
	for start := time.Now(); p.ReadStatus().Generation != rendered.Generation; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > requestTimeout {
			p.t.Fatalf("got the status %s, expected generation %d", p.ReadFile("local/"+protocol.StatusFile), rendered.Generation)
		}
	}
	time.Sleep(20 * time.Millisecond) // Traefik switches its entrypoints one after another.
	raw := p.get(p.DashboardPort, "/api/rawdata")
	var sections map[string]map[string]struct{ Error []string }
	fixture.NoError(p.t, json.Unmarshal([]byte(raw.body), &sections))
	for _, section := range sections {
		for name, element := range section {
			if len(element.Error) > 0 {
				p.t.Fatalf("Traefik reports errors for %s: %q", name, element.Error)
			}
		}
	}
}

func (p *proxy) waitForStatus(port int, path string, status int) {
	p.t.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		got := p.get(port, path)
		if got.status == status {
			return
		}
		if time.Since(start) > requestTimeout {
			p.t.Fatalf("%s: got %+v, expected status %d", path, got, status)
		}
	}
}

func (p *proxy) get(port int, path string) response {
	return request{port: port, url: "http://traefik" + path}.send(p.t.Context())
}

// sendRequest sends a request to the shared port of the URL's scheme.
func (p *proxy) sendRequest(address string, headers ...string) response {
	r := request{port: p.HTTPPort, url: address, headers: headers}
	if strings.HasPrefix(address, "https:") {
		r.port = p.HTTPSPort
	}
	return r.send(p.t.Context())
}

// A request is sent to port on loopback, regardless of the host in url. Its path is sent verbatim.
type request struct {
	port     int
	url      string
	sourceIP string   // A loopback address.
	sni      string   // Defaults to the host in url.
	headers  []string // Alternating names and values.
}

type response struct {
	status   int
	header   http.Header
	body     string
	received receivedRequest
	err      error
}

// A receivedRequest is the request as a backend from startEcho received it.
type receivedRequest struct {
	Backend, Host, URI string
	Header             http.Header
}

func (r request) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return testenv.NewDialerFrom(r.sourceIP).DialContext(ctx, network, formatLoopbackAddress(r.port))
		},
		// This package configures no certificates, so Traefik presents a self-signed one.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: r.sni, CurvePreferences: []tls.CurveID{tls.X25519}},
	}
}

func (r request) send(ctx context.Context) response {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	scheme, rest, _ := strings.Cut(r.url, "://")
	host, path, _ := strings.Cut(rest, "/")
	target := &url.URL{Scheme: scheme, Host: host, Opaque: "/" + path}
	if strings.HasPrefix(path, "/") { // Go would parse an opaque "//a" as a host.
		target.Opaque = "//" + host + "/" + path
	}
	req := (&http.Request{URL: target, Host: host, Header: http.Header{}, Close: true}).WithContext(ctx)
	for i := 0; i < len(r.headers); i += 2 {
		req.Header.Add(r.headers[i], r.headers[i+1])
	}
	resp, err := r.newTransport().RoundTrip(req)
	if err != nil {
		return response{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	got := response{status: resp.StatusCode, header: resp.Header, body: string(body), err: err}
	if resp.Header.Get("X-Echo") != "" {
		got.err = json.Unmarshal(body, &got.received)
	}
	return got
}

func newEchoHandler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", name)
		w.Header().Set("X-Powered-By", "echo")
		_ = json.NewEncoder(w).Encode(receivedRequest{name, r.Host, r.RequestURI, r.Header})
	}
}

// startEcho starts a backend that responds with the request that it received, and returns its port.
func startEcho(t *testing.T, name string) int { return startServer(t, newEchoHandler(name)) }

// startServer serves handler over HTTP/1 and unencrypted HTTP/2, and returns the port.
func startServer(t *testing.T, handler http.Handler) int {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return getPort(server.Listener)
}

func startTLSServer(t *testing.T, handler http.Handler) int {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return getPort(server.Listener)
}

// findFreePort returns an unused port below the ephemeral range, which other tests' listeners and connections use.
func findFreePort(t *testing.T) int {
	for range 100 {
		port := 10000 + (os.Getpid()*251+int(allocatedPortCount.Add(1)))%9000
		if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", formatLoopbackAddress(port)); err == nil {
			fixture.NoError(t, l.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

var allocatedPortCount atomic.Int32

func getPort(l net.Listener) int { return int(netip.MustParseAddrPort(l.Addr().String()).Port()) }

func formatLoopbackAddress(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// newWebRoute returns an HTTP route to a new echo backend with the same name.
func newWebRoute(t *testing.T, name, prefix string, hosts ...string) traefik.Route {
	return traefik.Route{
		Name: name, Protocol: traefik.HTTP, UpstreamPort: startEcho(t, name),
		Web: traefik.Web{Hosts: hosts, PathPrefix: prefix},
	}
}
