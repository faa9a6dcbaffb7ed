package plugin_test

import (
	"cmp"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/plugintest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// controlPlane is a real Nomad server and a real Consul server, with ACLs and mutual TLS.
var controlPlane = fixture.SharedCluster{Options: testenv.Options{Secure: true}}

// TestMain fixes rapid's seed, unless -rapid.seed sets another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	defer controlPlane.Close()
	m.Run()
}

// A task reaches each real agent through a proxy, which counts requests and injects faults.
type task struct {
	*plugintest.Task
	t       *testing.T
	cluster *fixture.Cluster

	job string
	// routes were published last.
	routes        protocol.Routes
	consul, nomad *testenv.Proxy
	// transports are published with the routes, as members of a JSON object.
	transports string

	admin, web, websecure, tcp, api string
	generation                      uint64
	client                          *http.Client
}

// runOnEachTraefik runs a test on the oldest Traefik that a pool supports, and on the newest.
func runOnEachTraefik(t *testing.T, test func(*testing.T, *task)) {
	t.Parallel()
	for _, version := range plugintest.Versions {
		t.Run(version.Version, func(t *testing.T) { test(t, newTask(t, controlPlane.Get(t), version)) })
	}
}

const staticConfiguration = `
global: {checkNewVersion: false, sendAnonymousUsage: false}
log: {level: %s}
api: {dashboard: false}
ping: {manualRouting: true}
metrics: {prometheus: {entryPoint: admin}}
entryPoints:
  admin: {address: %q}
  web: {address: %q}
  websecure: {address: %q}
  tcp: {address: %q}
  ingress_dashboard: {address: %[9]q}
experimental: {localPlugins: {%[6]s: {moduleName: %[7]s}, ` + middleware.Name + `: {moduleName: ` + middleware.Module + `}}}
providers:
  providersThrottleDuration: 20ms
  file: {filename: secrets/dynamic.yml}
  plugin: {%[6]s: %[8]s}
`

func newTask(t *testing.T, c *fixture.Cluster, version program.Program) *task {
	k := &task{
		t: t, cluster: c, job: fixture.UniqueName("job"), nomad: c.StartNomadProxy(),
		admin: findFreeAddress(t), web: findFreeAddress(t), websecure: findFreeAddress(t), tcp: findFreeAddress(t),
		api:    findFreeAddress(t),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: 30 * time.Second},
	}
	var err error
	k.consul, err = c.NewProxy(c.ConsulServer.URL())
	fixture.NoError(t, err)
	t.Cleanup(k.consul.Close)
	target, err := url.Parse(k.nomad.URL)
	fixture.NoError(t, err)
	// The reverse proxy replaces the Nomad client, which forwards the requests of a task's socket to the servers.
	k.Task = plugintest.NewTask(t, version, &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	k.Env = append(k.Env, "NOMAD_TOKEN="+c.Security.NomadToken, "CONSUL_HTTP_ADDR="+k.consul.URL,
		"CONSUL_HTTP_TOKEN="+c.Security.ConsulToken)
	k.configure("ERROR", "pool")
	return k
}

func (k *task) dynamicConfigPath() string { return "nomad/jobs/" + k.job + "/pool-main" }

func (k *task) variablePath() string { return k.dynamicConfigPath() + "/traefik" }

// configure writes the static configuration. service is empty for a pool with a sidecar.
func (k *task) configure(level, service string) {
	config, err := json.Marshal(plugin.Config{
		Variable: k.variablePath(), DynamicConfig: k.dynamicConfigPath(),
		Service: service, AdminEntryPoint: "admin", AdminAddress: k.admin, Namespace: "default",
		Certificates: certificate.Prefix(k.job),
	})
	fixture.NoError(k.t, err)
	k.WriteFile(plugintest.StaticFile,
		fmt.Sprintf(staticConfiguration, level, k.admin, k.web, k.websecure, k.tcp, protocol.Name, protocol.Module, config, k.api))
}

// useConsulTLS has the task reach Consul over mutual TLS, with the variables that Nomad sets.
func (k *task) useConsulTLS() {
	security := k.cluster.Security
	k.Env = append(k.Env, "CONSUL_HTTP_ADDR="+strings.TrimPrefix(k.cluster.ConsulServer.URL(), "https://"), "CONSUL_HTTP_SSL=true")
	for variable, source := range map[string]string{"CONSUL_CACERT": security.CAFile, "CONSUL_CLIENT_CERT": security.CertFile,
		"CONSUL_CLIENT_KEY": security.KeyFile} {
		text, err := os.ReadFile(source)
		fixture.NoError(k.t, err)
		k.WriteFile("secrets/"+variable, string(text))
		k.Env = append(k.Env, variable+"=/secrets/"+variable)
	}
}

const middlewares = `"retry": {"retry": {"attempts": 20}}`

// publish writes the next generation. Each HTTP backend gets the host of its name, and a TCP one the TCP port.
// extraRouters are members of a JSON object.
func (k *task) publish(backends []protocol.Backend, extraRouters ...string) {
	routers := append([]string{
		`"ping": {"entryPoints": ["admin"], "rule": "Path(\"/ping\")", "service": "ping@internal"}`,
		`"secure": {"entryPoints": ["websecure"], "rule": "PathPrefix(\"/\")", "service": "noop@internal", "tls": {}}`,
	}, extraRouters...)
	var tcpRouter string
	for _, b := range backends {
		if b.Scheme == protocol.TCP {
			tcpRouter = fmt.Sprintf(`%q: {"entryPoints": ["tcp"], "rule": "HostSNI(\"*\")", "service": %[1]q}`, b.Service)
			continue
		}
		const router = `%q: {"entryPoints": ["web"], "rule": "Host(\"%[1]s\")", "service": %[1]q, "middlewares": ["retry"]}`
		routers = append(routers, fmt.Sprintf(router, b.Service))
	}
	k.publishRoutes(protocol.Routes{
		Backends: backends,
		Traefik: fmt.Appendf(nil, `{"http": {"routers": {%s}, "middlewares": {%s}, "serversTransports": {%s}}, "tcp": {"routers": {%s}}}`,
			strings.Join(routers, ","), middlewares, k.transports, tcpRouter),
	})
}

// publishRoutes writes routes as the next generation.
func (k *task) publishRoutes(routes protocol.Routes) {
	k.generation++
	routes.Generation = k.generation
	k.routes = routes
	k.writeVariable(k.variablePath(), nomad.VariableItems{protocol.TextItem: plugintest.EncodeText(k.t, routes)})
}

func (k *task) writeVariable(path string, items nomad.VariableItems) protocol.Variable {
	v, _, err := k.cluster.Nomad.Variables().Update(&nomad.Variable{Path: path, Items: items}, nil)
	fixture.NoError(k.t, err)
	return protocol.Variable{Path: path, Index: v.ModifyIndex}
}

// loadBackends returns once the routes are in effect.
func (k *task) loadBackends(backends ...protocol.Backend) {
	k.t.Helper()
	k.publish(backends)
	k.waitUntilLoaded()
}

func (k *task) waitUntilLoaded() {
	k.t.Helper()
	k.waitForStatus(fmt.Sprintf("%d loaded", k.generation))
}

// waitForStatus waits until the result of formatStatus starts with expected.
func (k *task) waitForStatus(expected string) {
	k.t.Helper()
	k.waitForPrefix("the status", k.formatStatus, expected)
}

// formatStatus returns the generation, followed by its errors or by "loaded".
func (k *task) formatStatus() string {
	status := k.ReadStatus()
	var messages []string
	if status.RoutesError != nil {
		messages = append(messages, status.RoutesError.Code+": "+status.RoutesError.Message)
	}
	if status.DynamicConfigError != "" {
		messages = append(messages, "dynamic_config: "+status.DynamicConfigError)
	}
	for _, e := range status.RouterErrors {
		messages = append(messages, "router "+e.Router+": "+e.Message)
	}
	return fmt.Sprint(status.Generation, " ", cmp.Or(strings.Join(messages, "; "), "loaded"))
}

func (k *task) getPing() string { return k.get(k.admin, "admin", "/ping") }

// waitForPrefix waits until the result of getValue starts with expected, and returns the elapsed time.
func (k *task) waitForPrefix(description string, getValue func() string, expected string) time.Duration {
	k.t.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		got := getValue()
		if strings.HasPrefix(got, expected) {
			return time.Since(start)
		}
		if time.Since(start) > 40*time.Second || strings.Contains(k.ReadFile(plugintest.LogFile), "panic") {
			k.t.Fatalf("%s returns %q, expected %q", description, got, expected)
		}
	}
}

func (k *task) waitForLog(message string) {
	k.t.Helper()
	k.waitForPrefix("a search of the log for "+message,
		func() string { return fmt.Sprint(strings.Contains(k.ReadFile(plugintest.LogFile), message)) }, "true")
}

// waitForStableResponse returns once ten requests in sequence to a host get the same response.
func (k *task) waitForStableResponse(host, expected string) time.Duration {
	k.t.Helper()
	return k.waitForPrefix(host, func() string {
		for range 10 {
			if got := k.getHost(host); !strings.HasPrefix(got, expected) {
				return got
			}
		}
		return expected
	}, expected)
}

// expectResponse fails the test unless the first request to a host gets a response that starts with expected.
func (k *task) expectResponse(host, expected string) {
	k.t.Helper()
	if got := k.getHost(host); !strings.HasPrefix(got, expected) {
		k.t.Errorf("%s returns %q, expected %q", host, got, expected)
	}
}

func (k *task) getHost(host string) string { return k.get(k.web, host, "/") }

// get returns the status and the body, or the error.
func (k *task) get(address, host, path string) string {
	request, err := http.NewRequestWithContext(k.t.Context(), http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err.Error()
	}
	request.Host = host
	response, err := k.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func findFreeAddress(t *testing.T) string { return fixture.FindFreeAddress(t, 22000, 9000) }
