package plugin_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/dynamicconfig"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// Loopback addresses. The tests' allow lists have only allowedIP.
const (
	poolIP    = "127.0.0.2"
	stockIP   = "127.0.0.3"
	allowedIP = "127.0.0.10"
	deniedIP  = "127.0.0.11"
)

// A staticPool is a task that runs a direct pool with a static_config, on poolIP.
type staticPool struct {
	*task
	state  pool.Pool
	prefix string
	// ports maps each placeholder, such as "web" for $web, to a free port. $web is the http_port, and $websecure the https_port.
	ports map[string]int
}

func newStaticPool(k *task, staticConfig string) *staticPool {
	p := &staticPool{task: k, prefix: fixture.UniqueName("tag"), ports: map[string]int{}}
	static, err := traefik.ParsePoolStatic(p.expandPorts(staticConfig))
	fixture.NoError(k.t, err)
	p.state.Spec = pool.Spec{
		Name: "main", Direct: true, Static: static, HTTPPort: p.ports["web"], HTTPSPort: p.ports["websecure"],
		HealthPort: p.getPort("health"), DashboardPort: p.getPort("dashboard"),
		TagSettings: traefik.TagSettings{ConsulTags: &traefik.Catalog{Prefix: p.prefix}},
	}
	return p
}

func (p *staticPool) getPort(placeholder string) int {
	if p.ports[placeholder] == 0 {
		p.ports[placeholder] = int(netip.MustParseAddrPort(findFreeAddress(p.t)).Port())
	}
	return p.ports[placeholder]
}

var portPlaceholderPattern = regexp.MustCompile(`:\$\w+`)

func (p *staticPool) expandPorts(text string) string {
	return portPlaceholderPattern.ReplaceAllStringFunc(text, func(match string) string { return fmt.Sprint(":", p.getPort(match[2:])) })
}

func (p *staticPool) getAddress(placeholder string) string {
	return net.JoinHostPort(poolIP, strconv.Itoa(p.getPort(placeholder)))
}

// startPool renders the static configuration as Nomad would, starts Traefik, and loads routes.
func (p *staticPool) startPool(dynamicConfig string, routes ...traefik.Route) {
	fixture.NoError(p.t, p.state.Check())
	env := map[string]string{"NOMAD_ADDR_" + traefik.AdminEntryPoint: p.admin}
	labels := map[int]string{
		p.state.HTTPPort: traefik.HTTPEntryPoint, p.state.HTTPSPort: traefik.HTTPSEntryPoint,
		p.state.HealthPort: traefik.HealthEntryPoint, p.state.DashboardPort: traefik.DashboardEntryPoint,
	}
	for placeholder, port := range p.ports {
		label, isShared := labels[port]
		if !isShared {
			label = traefik.EntryPoint(port)
		}
		env["NOMAD_ADDR_"+label] = p.getAddress(placeholder)
	}
	rendered := p.state.Traefik()
	rendered.AdminPort = 1
	task := traefik.Task{
		Variable: p.variablePath(), DynamicConfig: p.dynamicConfigPath(), Identity: "pool", Secrets: "/proc/self/cwd/secrets",
	}
	p.WriteStatic(p.state.Static.Apply(rendered.RenderStatic(task)), env)
	p.Start()
	if dynamicConfig != "" {
		config, err := dynamicconfig.Parse(dynamicConfig)
		fixture.NoError(p.t, err)
		items := nomad.VariableItems{protocol.DynamicConfigItem: config.JSON()}
		p.state.DynamicConfig.Variable = p.writeVariable(p.dynamicConfigPath(), items)
		p.state.DynamicConfig.Summary, err = overlap.Summarize(config.JSON(), p.state.Static.RuleSyntax)
		fixture.NoError(p.t, err)
	}
	p.loadRoutes(routes...)
}

// loadRoutes returns when Traefik has loaded routes, even if it rejects some.
func (p *staticPool) loadRoutes(routes ...traefik.Route) {
	p.publishRoutes(p.state.Traefik().RenderRoutes(routes))
	p.waitForResult()
}

// A probeRequest is a GET request for url, whose host is not resolved.
type probeRequest struct {
	// port is a placeholder.
	port, url, sourceIP string
	hasCertificate      bool
}

// clientAuthority issues the certificate of a probeRequest.
var (
	clientAuthority   = testenv.NewCertificateAuthority()
	clientCertificate = clientAuthority.Issue("client.test")
)

// noResponse is the description of a request that failed before its response.
const noResponse = "no response"

// send returns the status, the body and the headers of the response from ip, without the headers that vary between runs.
// Content-Type is one of them, since Traefik 2 adds it to its own responses and Traefik 3 does not.
func (p *staticPool) send(ip string, r probeRequest) string {
	ctx, cancel := context.WithTimeout(p.t.Context(), 10*time.Second)
	defer cancel()
	transport := &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return testenv.NewDialerFrom(r.sourceIP).DialContext(ctx, network, net.JoinHostPort(ip, strconv.Itoa(p.ports[r.port])))
		},
	}
	if r.hasCertificate {
		pair, err := tls.X509KeyPair([]byte(clientCertificate.ChainPEM), []byte(clientCertificate.KeyPEM))
		fixture.NoError(p.t, err)
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	fixture.NoError(p.t, err)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return noResponse
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // A truncated body differs from the expected one.
	description := fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		if name != "Date" && name != "Content-Length" && name != "Content-Type" {
			description += fmt.Sprintf(" [%s: %s]", name, strings.Join(response.Header[name], ", "))
		}
	}
	return description
}

// waitForResponses waits until the pool's response to each request starts with the expected text.
func (p *staticPool) waitForResponses(expectedByRequest map[probeRequest]string) {
	p.t.Helper()
	for r, expected := range expectedByRequest {
		p.waitForPrefix(fmt.Sprintf("%+v", r), func() string { return p.send(poolIP, r) }, expected)
	}
}

// formatTags adds the pool's prefix to tags, and enables the app.
func (p *staticPool) formatTags(tags ...string) []string {
	return (&taggedPool{prefix: p.prefix}).formatTags(tags...)
}
