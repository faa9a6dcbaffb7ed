package pool

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// newStaticSpec returns the spec of a direct pool whose static_config has the given members of entryPoints.
func newStaticSpec(t testingT, entryPoints string) Spec {
	static, err := traefik.ParsePoolStatic("entryPoints: {" + entryPoints + "}")
	requireNoError(t, err)
	return Spec{Name: "main", Direct: true, HTTPPort: 80, HTTPSPort: 443, HealthPort: 8082, Static: static}
}

// expectError requires no error if expected is empty.
func expectError(t *testing.T, description string, err error, expected string) {
	t.Helper()
	if (err == nil) != (expected == "") || !strings.Contains(fmt.Sprint(err), expected) {
		t.Errorf("%s: got the error %v, expected %q", description, err, expected)
	}
}

func TestStaticConfig_Checks(t *testing.T) {
	summary, err := overlap.Summarize(`{"http": {"middlewares": {"lan": {"ipAllowList": {}}, "gzip": {"compress": {}},
		"away": {"redirectScheme": {}}, "both": {"chain": {"middlewares": ["gzip", "lan"]}}}}, "tls": {"options": {"mtls": {}}}}`, "")
	requireNoError(t, err)
	for entryPoints, expected := range map[string]string{
		`web: {address: ":80", http: {middlewares: [gzip@file], redirections: {entryPoint: {to: short}}}}`: "",
		`a: {address: ":443", http3: {}, http: {middlewares: [lan@file], tls: {options: mtls@file}}}`:      "",
		`a: {address: ":53"}, b: {address: ":53/udp"}, c: {address: ":8082/udp"}`:                          "",

		`traefik: {address: ":1"}`:                                        "reserved",
		`a: {address: ":1"}, b: {address: ":1"}`:                          "has the port of a",
		`a: {address: ":5432"}`:                                           "short in entrypoints",
		`Short: {address: ":1"}`:                                          "short in entrypoints",
		`a: {address: ":8082"}`:                                           "health_port",
		`a: {address: ":443", http3: {}}, b: {address: ":443/udp"}`:       "needs UDP port 443",
		`a: {address: ":80", http: {tls: {}}}`:                            "http.tls on http_port",
		`a: {address: ":1", http: {redirections: {entryPoint: {to: b}}}}`: "does not have",
		`a: {address: ":1", http: {middlewares: [sso@file]}}`:             "sso@file, which the pool lacks",
		`a: {address: ":1", http: {middlewares: [sso@nomad]}}`:            "sso@nomad, which the pool lacks",
		`a: {address: ":1", http: {tls: {options: other@file}}}`:          "other@file, which the pool lacks",
		`a: {address: ":80", http: {middlewares: [both@file]}}`:           "lan@file, which could keep an ACME server",
		`a: {address: ":80", http: {middlewares: [away@file]}}`:           "away@file, which could keep an ACME server",

		`a: {address: ":443", http: {tls: {}, redirections: {entryPoint: {to: ":1"}}}}`: "would redirect the requests of services",
	} {
		spec := newStaticSpec(t, entryPoints)
		spec.Ports, spec.EntryPoints = []int{5432}, map[string]int{"short": 5432}
		err := spec.Check()
		for _, check := range []func(overlap.ConfigSummary) error{spec.CheckReferences, spec.CheckChallenges} {
			if err == nil {
				err = check(summary)
			}
		}
		expectError(t, entryPoints, err, expected)
	}
	sidecar := newStaticSpec(t, `a: {address: ":1"}`)
	sidecar.Direct = false
	expectError(t, "a pool with a sidecar", sidecar.Check(), "needs a direct pool")
}

func TestStaticConfig_MiddlewareFromNomadNamespace(t *testing.T) {
	for _, c := range []struct {
		namespaces           []string
		middleware, expected string
	}{
		{nil, "sso@nomad", ""},
		{nil, "sso@nomad-prod", "which the pool lacks"},
		{[]string{"prod"}, "sso@nomad-prod", ""},
		{[]string{"prod"}, "sso@nomad", "which the pool lacks"},
		{[]string{"prod"}, "sso@nomad-test", "which the pool lacks"},
	} {
		spec := newStaticSpec(t, `a: {address: ":1", http: {middlewares: [`+c.middleware+`]}}`)
		spec.NomadTags = &traefik.Catalog{Namespaces: c.namespaces}
		expectError(t, fmt.Sprint(c), spec.CheckReferences(overlap.ConfigSummary{}), c.expected)
	}
}

func TestStaticConfig_RedirectMustNotShadowService(t *testing.T) {
	for _, c := range []struct {
		priority       int
		host, expected string
	}{
		{0, "a.test", "unreachable"},
		{1, "a.test", ""}, {1, "*.test", ""}, {1, "*", "unreachable"}, {2_000_000_000, "a.test", "unreachable"},
	} {
		spec := newStaticSpec(t,
			fmt.Sprintf(`web: {address: ":80", http: {redirections: {entryPoint: {to: ":443", priority: %d}}}}`, c.priority))
		service := traefik.Route{Name: "a", Protocol: traefik.HTTP, Web: traefik.Web{Hosts: []string{c.host}, TLS: traefik.NoTLS}}
		_, err := newTestPool(t, spec).Put("", service)
		expectError(t, fmt.Sprint("a new service, ", c), err, c.expected)
		_, err = newTestPool(t, newStaticSpec(t, ""), service).Configure(spec, chooseLowestPort)
		expectError(t, fmt.Sprint("a new redirection, ", c), err, c.expected)
	}
}

func TestUDP_PortsAreSeparateFromTCP(t *testing.T) {
	newUDPService := func(name string, port int) traefik.Route {
		return traefik.Route{Name: name, Protocol: traefik.UDP, Port: port}
	}
	spec := newStaticSpec(t, `stun: {address: ":3478/udp"}, db: {address: ":5432"}`)
	spec.Ports, spec.UDPPorts = []int{53, 54}, []int{53, 55}
	p := newTestPool(t, spec, newUDPService("dns-udp", 53), newTCPService("dns-tcp", 53, "dns"))
	for _, c := range []struct {
		service  traefik.Route
		expected string
	}{
		{newUDPService("a", 55), ""},
		{newUDPService("a", 53), `"dns-udp" uses port 53`},
		{newUDPService("a", 54), "no UDP port 54"},
		{newUDPService("a", 3478), "entrypoint stun"},
		{newTCPService("a", 53, "a"), `"dns-tcp" uses port 53`},
		{newTCPService("a", 55, "a"), "no port 55"},
		{newTCPService("a", 5432, "a"), "entrypoint db"},
	} {
		_, err := p.Put("", c.service)
		expectError(t, fmt.Sprint(c.service.Protocol, " port ", c.service.Port), err, c.expected)
	}
	spec.UDPPorts = []int{55}
	_, err := p.Configure(spec, chooseLowestPort)
	expectError(t, "removing a UDP port in use", err, `"dns-udp" uses port 53`)
}

func TestListeners_ReserveEachNumberOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		drawPorts := func(label string, choices ...int) []int {
			return rapid.SliceOfDistinct(rapid.SampledFrom(choices), rapid.ID).Draw(t, label)
		}
		tcp, udp := drawPorts("tcp", 53, 80, 443, 10000), drawPorts("udp", 53, 80, 443, 10001)
		var entryPoints []string
		for _, port := range tcp {
			entryPoints = append(entryPoints, fmt.Sprintf(`tcp%d: {address: ":%[1]d"}`, port))
		}
		for _, port := range udp {
			entryPoints = append(entryPoints, fmt.Sprintf(`udp%d: {address: ":%[1]d/udp"}`, port))
		}
		spec := newStaticSpec(t, strings.Join(entryPoints, ", "))
		spec.Ports, spec.UDPPorts, spec.SparePorts = drawPorts("ports", 53, 54), drawPorts("udp_ports", 53, 80, 10002), 2
		p := newTestPool(t, spec)

		counts := map[int]int{}
		for _, l := range p.Listeners() {
			counts[l.Port]++
		}
		for _, port := range slices.Concat(tcp, udp, spec.Ports, spec.UDPPorts, p.Spares) {
			if counts[port] != 1 {
				t.Fatalf("port %d is reserved %d times", port, counts[port])
			}
		}
		static := p.Static.Apply(p.Traefik().RenderStatic(traefik.Task{}))
		if got, expected := strings.Count(static, "/udp"), len(p.listUDPPorts()); got != expected || len(p.FreePorts()) < spec.SparePorts {
			t.Fatalf("got %d UDP entrypoints and the free ports %v, expected %d and 2 spare ports", got, p.FreePorts(), expected)
		}
	})
}

func TestSpecID_CoversEntryPointsAndNoOtherSetting(t *testing.T) {
	computeID := func(text string) string {
		static, err := traefik.ParsePoolStatic(text)
		requireNoError(t, err)
		return newTestPool(t, Spec{Direct: true, Static: static}).computeSpecID()
	}
	const web = `entryPoints: {web: {address: ":80"}}`
	if computeID(web) != computeID(web+"\ntracing: {otlp: {http: {headers: {token: secret}}}}") {
		t.Error("the spec ID depends on a setting that routes do not use")
	}
	for _, other := range []string{
		web + "\ncore: {defaultRuleSyntax: v2}", `entryPoints: {web: {address: ":80/udp"}}`,
		`entryPoints: {web: {address: ":80", http: {middlewares: [lan@file]}}}`,
	} {
		if computeID(web) == computeID(other) {
			t.Errorf("the spec ID does not change with %s", other)
		}
	}
}
