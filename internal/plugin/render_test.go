package plugin

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func newInstances(addresses ...string) *destination {
	var instances []protocol.InstanceStatus
	for _, address := range addresses {
		instances = append(instances, protocol.InstanceStatus{Address: address})
	}
	return newDestination(1, instances)
}

func newTestInputs() *inputs {
	in := newInputs(&settings{})
	in.destinations = map[string]*destination{
		"mesh/shop/":       newInstances("10.0.0.1:21000", "10.0.0.2:21000"),
		"consul/wiki/":     newInstances("[fd00::1]:80"),
		"nomad/app/canary": newInstances("10.0.0.3:80"),
	}
	in.probeErrors["https://10.0.0.2:21000/up ingress_mesh_http_shop"] = ""
	in.keys = keys{
		Leaf:  leaf{CertPEM: "chain", PrivateKeyPEM: "key", ServiceURI: "spiffe://id.consul/ns/default/dc/dc1/svc/pool"},
		Roots: []string{"root"},
	}
	return in
}

func mustParseRoutes(spec protocol.Routes) *routeSet {
	routes, err := parseRoutes(encode(spec), &settings{})
	must(err)
	return routes
}

// renderActive returns the configuration with spec as the active routes.
func renderActive(spec protocol.Routes, in *inputs) json.RawMessage {
	in.variable = &routesVersion{routes: mustParseRoutes(spec)}
	_, out := reconcile(state{desired: in.variable, active: in.variable}, in)
	return out.configuration
}

// getJSONPath returns a part of a configuration, or null.
func getJSONPath(text json.RawMessage, path string) json.RawMessage {
	for name := range strings.SplitSeq(path, ".") {
		text = decodeFields(text)[name]
	}
	if text == nil {
		return json.RawMessage("null")
	}
	return text
}

func expectJSON(t *testing.T, configuration json.RawMessage, expectedByPath map[string]string) {
	t.Helper()
	for path, text := range expectedByPath {
		var got, expected any
		if err := json.Unmarshal([]byte(text), &expected); err != nil {
			t.Fatal(err)
		}
		if part := getJSONPath(configuration, path); json.Unmarshal(part, &got) != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s is %s, expected %s", path, part, text)
		}
	}
}

func TestRender_Backends(t *testing.T) {
	shop, wiki := protocol.Share{Discovery: protocol.Mesh, Name: "shop", Weight: 9},
		protocol.Share{Discovery: protocol.Consul, Name: "wiki", Weight: 1}
	canary, absent := protocol.Share{Discovery: protocol.Nomad, Name: "app", Tag: "canary"},
		protocol.Share{Discovery: protocol.Consul, Name: "absent", Weight: 5}
	shopShare, wikiShare := "s_"+digest("mesh/shop/")[:8], "s_"+digest("consul/wiki/")[:8]
	const checked = `{"healthCheck": {"path": "/up"}}`
	const identity = `"serverName": "shop.default.dc1.internal.id.consul", "insecureSkipVerify": true, "rootCAs": ["root"],
		"peerCertURI": "spiffe://id.consul/ns/default/dc/dc1/svc/shop", "certificates": [{"certFile": "chain", "keyFile": "key"}]`
	for name, c := range map[string]struct {
		scheme, loadBalancer string
		shares               []protocol.Share
		editKeys             func(*keys)
		expected             map[string]string
	}{
		"into the mesh": {scheme: "http", shares: []protocol.Share{shop}, expected: map[string]string{
			"http.services.s.loadBalancer": `{"servers": [{"url": "https://10.0.0.1:21000"}, {"url": "https://10.0.0.2:21000"}],
				"serversTransport": "ingress_mesh_http_shop"}`,
			"http.serversTransports.ingress_mesh_http_shop": `{"maxIdleConnsPerHost": 200, "disableHTTP2": true,
				"forwardingTimeouts": ` + httpTimeouts + `, ` + identity + `}`,
		}},
		"gRPC into the mesh": {scheme: "h2c", shares: []protocol.Share{shop}, expected: map[string]string{
			"http.serversTransports.ingress_mesh_h2c_shop": `{"maxIdleConnsPerHost": 200, "forwardingTimeouts": ` + httpTimeouts +
				`, ` + identity + `}`,
		}},
		"TCP into the mesh": {scheme: protocol.TCP, shares: []protocol.Share{shop}, expected: map[string]string{
			"tcp.services.s.loadBalancer.servers": `[{"address": "10.0.0.1:21000", "tls": true},
				{"address": "10.0.0.2:21000", "tls": true}]`,
			"tcp.serversTransports.ingress_mesh_tcp_shop": `{"dialTimeout": "5s", "terminationDelay": "-1s", "tls": {` + identity + `}}`,
			"http.services.s": "null",
		}},
		"the mesh with no leaf": {scheme: "http", shares: []protocol.Share{shop}, editKeys: func(k *keys) { k.Leaf = leaf{} },
			expected: map[string]string{
				"http.services.s.loadBalancer.servers": "[]",
			}},
		"the mesh with no roots": {scheme: protocol.TCP, shares: []protocol.Share{shop}, editKeys: func(k *keys) { k.Roots = nil },
			expected: map[string]string{
				"tcp.services.s.loadBalancer.servers": "[]",
			}},
		"the mesh takes no other transport": {scheme: "http", loadBalancer: `{"serversTransport": "lax"}`, shares: []protocol.Share{shop},
			expected: map[string]string{
				"http.services.s.loadBalancer.serversTransport": `"ingress_mesh_http_shop"`,
			}},
		"a tag in Nomad": {scheme: "h2c", shares: []protocol.Share{canary}, expected: map[string]string{
			"http.services.s.loadBalancer": `{"servers": [{"url": "h2c://10.0.0.3:80"}], "serversTransport": "ingress_plain"}`,
		}},
		"its own TLS": {scheme: "https", loadBalancer: `{"serversTransport": "s_tls"}`, shares: []protocol.Share{wiki},
			expected: map[string]string{
				"http.services.s.loadBalancer": `{"servers": [{"url": "https://[fd00::1]:80"}], "serversTransport": "s_tls"}`,
			}},
		"TCP": {scheme: protocol.TCP, loadBalancer: "null", shares: []protocol.Share{wiki}, expected: map[string]string{
			"tcp.services.s.loadBalancer": `{"servers": [{"address": "[fd00::1]:80"}], "serversTransport": "ingress_plain"}`,
		}},
		"TCP with its own TLS": {scheme: protocol.TLS, shares: []protocol.Share{wiki}, expected: map[string]string{
			"tcp.services.s.loadBalancer.servers": `[{"address": "[fd00::1]:80", "tls": true}]`,
		}},
		"never read": {scheme: "http", shares: []protocol.Share{absent},
			expected: map[string]string{"http.services.s.loadBalancer.servers": "[]"}},
		"a split leaves out shares without instances or weight": {scheme: "http", shares: []protocol.Share{shop, absent, canary, wiki},
			expected: map[string]string{
				"http.services.s.weighted": `{"services": [{"name": "` + shopShare +
					`", "weight": 9}, {"name": "` + wikiShare + `", "weight": 1}]}`,
				"http.services." + wikiShare + ".loadBalancer.servers": `[{"url": "http://[fd00::1]:80"}]`,
			}},
		"a split with nothing left": {scheme: protocol.TCP, shares: []protocol.Share{absent, canary},
			expected: map[string]string{"tcp.services.s": `{"loadBalancer": {"servers": []}}`}},
		"a sticky split": {scheme: "http", loadBalancer: `{"sticky": {"cookie": {"name": "stay", "secure": true}}}`,
			shares: []protocol.Share{shop, wiki}, expected: map[string]string{
				"http.services.s.weighted.sticky":                     `{"cookie": {"name": "stay_share", "secure": true}}`,
				"http.services." + shopShare + ".loadBalancer.sticky": `{"cookie": {"name": "stay", "secure": true}}`,
			}},
		"only instances that have passed their health check": {scheme: "http", loadBalancer: checked, shares: []protocol.Share{shop, wiki},
			expected: map[string]string{
				"http.services.s.weighted": `{"services": [{"name": "` + shopShare + `", "weight": 9}]}`,
				"http.services." + shopShare +
					".loadBalancer": `{"servers": [{"url": "https://10.0.0.2:21000"}],
				"serversTransport": "ingress_mesh_http_shop"}`,
			}},
		"Traefik checks HTTP/2 without TLS": {scheme: "h2c", loadBalancer: checked, shares: []protocol.Share{wiki, absent},
			expected: map[string]string{
				"http.services.s.weighted.healthCheck":                     "{}",
				"http.services." + wikiShare + ".loadBalancer.healthCheck": `{"path": "/up"}`,
				"http.services." + wikiShare + ".loadBalancer.servers":     `[{"url": "h2c://[fd00::1]:80"}]`,
			}},
	} {
		t.Run(name, func(t *testing.T) {
			in := newTestInputs()
			if c.editKeys != nil {
				c.editKeys(&in.keys)
			}
			backend := protocol.Backend{Service: "s", Scheme: c.scheme, LoadBalancer: json.RawMessage(c.loadBalancer), Shares: c.shares}
			expectJSON(t, renderActive(protocol.Routes{Backends: []protocol.Backend{backend}}, in), c.expected)
		})
	}
}

func TestRender_CertificatesAndPing(t *testing.T) {
	const ping, other = `{"rule": "Path(\"/ping\")", "service": "ping@internal"}`, `{"priority": 9007199254740993, "service": "s"}`
	routes := protocol.Routes{Traefik: json.RawMessage(`{"http": {"routers": {"ping": ` + ping + `, "other": ` + other +
		`}}, "tls": {"options": {"raw": {}}}}`)}
	for name, c := range map[string]struct {
		presents     bool
		certificates []certificate
		expected     map[string]string
	}{
		"a pool without them": {expected: map[string]string{"http.routers.ping": ping,
			"tls.options.raw": "{}"}},
		"not read yet": {presents: true,
			expected: map[string]string{"http.routers.ping": "null"}},
		"none": {presents: true, certificates: []certificate{}, expected: map[string]string{
			"http.routers.ping": ping,
		}},
		"a default": {presents: true,
			certificates: []certificate{
				{Path: "a", NotAfter: 1, Pair: keyPair{"a", "a"}}, {Path: "b", NotAfter: 1, Pair: keyPair{"b", "b"}, Default: true},
			},
			expected: map[string]string{
				"tls.stores.default.defaultCertificate": `{"certFile": "b", "keyFile": "b"}`,
			}},
		"one of two is invalid": {presents: true,
			certificates: []certificate{{Error: "invalid"}, {Path: "a", NotAfter: 1, Pair: keyPair{"chain", "key"}}},
			expected: map[string]string{
				"tls.certificates": `[{"certFile": "chain", "keyFile": "key"}]`,
			}},
	} {
		t.Run(name, func(t *testing.T) {
			in := newTestInputs()
			in.keys.Certificates = c.certificates
			if c.presents {
				in.settings.config.Certificates = "prefix/"
			}
			got := renderActive(routes, in)
			expectJSON(t, got, c.expected)
			if priority := string(getJSONPath(got, "http.routers.other.priority")); priority != "9007199254740993" {
				t.Errorf("a rendered router's priority became %s", priority)
			}
		})
	}
}
