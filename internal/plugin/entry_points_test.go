package plugin_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// startService starts an app with tags, and returns an HTTP route to it. The route has the given name, and serves host.
func (p *staticPool) startService(name, host string, tags ...string) traefik.Route {
	app := p.prefix + "-" + name
	p.startEchoApp(app, tags)
	return traefik.Route{
		Name: name, Protocol: traefik.HTTP, Destination: jobspec.Destination{Name: app},
		Backend: traefik.Backend{Discovery: protocol.Consul}, Web: traefik.Web{Hosts: []string{host}},
	}
}

func TestEntryPoint_AppliesToServicesUnderTraefik2Syntax(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newStaticPool(k, `
core: {defaultRuleSyntax: v2}
entryPoints:
  web: {address: ":$web", http: {redirections: {entryPoint: {to: websecure}}}}
  websecure: {address: ":$websecure", http3: {}, http: {tls: {}, middlewares: [lan@file]}}`)
		p.state.ACMEThumbprint = strings.Repeat("t", 43)
		shop, tenants := p.startService("shop", "shop.test"), p.startService("tenants", "*.app.test")
		vault := p.startService("vault", "*.tcp.test")
		shop.Hosts = append(shop.Hosts, poolIP)
		vault.Protocol, vault.TLS = traefik.TCP, traefik.Passthrough
		admin := shop
		admin.Name, admin.PathPrefix, admin.Middlewares = "admin", "/admin", []string{"staff@file"}
		p.startEchoApp("plain", []string{"http.routers.plain.rule=Host(`one.app.test`, `two.app.test`)"})
		p.startPool(sharedDynamicConfig, shop, admin, tenants, vault)
		if result := p.waitForResult(); result != "loaded" {
			t.Fatalf("got the result %q, expected no error", result)
		}

		token := strings.Repeat("a", 22)
		p.waitForResponses(map[probeRequest]string{
			{"websecure", "https://shop.test/", allowedIP, false}:                            "200",
			{"websecure", "https://shop.test/", deniedIP, false}:                             "403",
			{"websecure", "https://shop.test/admin", allowedIP, false}:                       "401",
			{"websecure", "https://shop.test/ADMIN", allowedIP, false}:                       "401",
			{"websecure", "https://shop.test/x/..;/admin", allowedIP, false}:                 "403",
			{"websecure", "https://a.app.test/", allowedIP, false}:                           "200 served by " + tenants.Destination.Name,
			{"websecure", "https://two.app.test/", allowedIP, false}:                         "200 served by plain",
			{"websecure", "https://a.tcp.test/", allowedIP, false}:                           "200 served by " + vault.Destination.Name,
			{"web", "http://unknown.test/", deniedIP, false}:                                 "301",
			{"web", "http://shop.test/.well-known/acme-challenge/" + token, deniedIP, false}: "200 " + token + ".ttt",
			{"health", "http://health/ping", deniedIP, false}:                                "200",
		})

		transport := &http3.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: "shop.test"}}
		defer transport.Close()
		if got := getOverHTTP3(t, transport, p.getAddress("websecure")); got != "HTTP/3.0 403 Forbidden Forbidden" {
			t.Errorf("HTTP/3 from a denied client returns %q", got)
		}
	})
}

func getOverHTTP3(t *testing.T, transport *http3.Transport, address string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address+"/page", nil)
	fixture.NoError(t, err)
	request.Host = "shop.test"
	response, err := transport.RoundTrip(request)
	fixture.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fixture.NoError(t, err)
	return response.Proto + " " + response.Status + " " + string(body)
}

func TestEntryPoint_ServesHTTP3AndOwnsPlaintextWithoutTLS(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newStaticPool(k, `entryPoints: {websecure: {address: ":$websecure", http3: {}}}`)
		shop := p.startService("shop", "shop.test", "http.routers.stale.rule=Host(`shop.test`) || Host(`other.test`)")
		p.startPool("", shop)
		p.waitForResponses(map[probeRequest]string{{"websecure", "http://other.test/", deniedIP, false}: "200"})
		p.waitForResponses(map[probeRequest]string{{"websecure", "http://shop.test/", deniedIP, false}: "301"})

		transport := &http3.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, ServerName: "shop.test"}}
		defer transport.Close()
		expected := "HTTP/3.0 200 OK served by " + shop.Destination.Name + " /page"
		if got := getOverHTTP3(t, transport, p.getAddress("websecure")); got != expected {
			t.Errorf("HTTP/3 returns %q", got)
		}
	})
}

func TestEntryPoint_TLSOnHTTPPortSkipsNoAccessControl(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newStaticPool(k, `entryPoints: {web: {address: ":$web"}, websecure: {address: ":$websecure"}}`)
		shop := p.startService("shop", "shop.test",
			"http.routers.stale.rule=Host(`shop.test`) || Host(`other.test`)", "http.routers.stale.tls=true")
		shop.Middlewares = []string{"lan@file"}
		p.startPool(sharedDynamicConfig, shop)
		if result := p.waitForResult(); result != "loaded" {
			t.Fatalf("got the result %q, expected no error", result)
		}
		p.waitForResponses(map[probeRequest]string{{"websecure", "https://other.test/", deniedIP, false}: "200"})
		p.waitForResponses(map[probeRequest]string{
			{"websecure", "https://shop.test/", allowedIP, false}: "200",
			{"websecure", "https://shop.test/", deniedIP, false}:  "403",
			{"web", "https://shop.test/", deniedIP, false}:        "421",
			{"web", "http://shop.test/", deniedIP, false}:         "301",
		})
	})
}

func TestEntryPoint_MissingMiddlewareClosesOnlyItsPort(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p := newStaticPool(k, `
entryPoints:
  web: {address: ":$web"}
  websecure: {address: ":$websecure", http: {middlewares: [sso@consulcatalog]}}`)
		shop, wiki := p.startService("shop", "shop.test"), p.startService("wiki", "wiki.test")
		shop.AllowedCIDRs, shop.PathPrefix, wiki.TLS = []string{allowedIP}, "/cart", traefik.NoTLS
		p.startPool("", shop, wiki)
		p.waitForResponses(map[probeRequest]string{
			{"websecure", "https://shop.test/cart", allowedIP, false}: "404",
			{"web", "http://wiki.test/", allowedIP, false}:            "200",
			{"health", "http://health/ping", allowedIP, false}:        "200",
		})
		p.waitForPrefix("/ping", p.getPing, "200")
		p.waitForPrefix("/alive", func() string { return p.get(p.admin, "admin", protocol.AlivePath) }, "200")
		status := p.ReadStatus()
		for service, expected := range map[string]pool.Cause{"": "", "wiki": "", "shop": pool.CauseRouter} {
			if got := (pool.ReadinessTarget{Service: service}).Evaluate(&status); got.Cause != expected {
				t.Errorf("the readiness of service %q is %+v, expected the cause %q", service, got, expected)
			}
		}

		p.startEchoApp(p.prefix+"-sso", []string{"http.middlewares.sso.headers.customresponseheaders.x-sso=yes"})
		p.waitForResponses(map[probeRequest]string{{"websecure", "https://shop.test/cart", allowedIP, false}: "200"})
	})
}

func TestEntryPoint_TLSOptionsSurviveConflict(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	runOnEachTraefik(t, func(_ *testing.T, k *task) {
		p := newStaticPool(k, `
entryPoints:
  web: {address: ":$web"}
  websecure: {address: ":$websecure", http: {tls: {options: mtls@file}}}`)
		shop := p.startService("shop", "shop.test")
		p.startEchoApp("plain", []string{"http.routers.plain.rule=Host(`plain.test`)"})
		// Traefik falls back to its default options for a host whose routers disagree.
		p.startEchoApp(p.prefix+"-other", []string{
			"http.routers.other.rule=(Host(`plain.test`) || Host(`shop.test`)) && Path(`/other`)", "http.routers.other.tls=true",
		})
		p.startPool(sharedDynamicConfig, shop)
		p.waitForResponses(map[probeRequest]string{
			{"websecure", "https://shop.test/", allowedIP, true}:        "200",
			{"websecure", "https://shop.test/", allowedIP, false}:       noResponse,
			{"websecure", "https://plain.test/other", allowedIP, false}: "200",
			{"websecure", "https://plain.test/", allowedIP, false}:      "403",
			{"web", "http://plain.test/", allowedIP, false}:             "200",
		})
	})
}
