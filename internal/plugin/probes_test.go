package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// A probedBackend responds with its name, and its health check with a status that can change.
type probedBackend struct {
	name           string
	status, served atomic.Int32
}

func (p *probedBackend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.RequestURI() == "/up?deep" {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(p.status.Load()))
		return
	}
	p.served.Add(1)
	_, _ = fmt.Fprint(w, p.name)
}

func TestHealthCheck_SurvivesReloads(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		healthy, unhealthy := &probedBackend{name: "healthy"}, &probedBackend{name: "unhealthy"}
		healthy.status.Store(http.StatusFound)
		unhealthy.status.Store(http.StatusServiceUnavailable)
		address := func(server *httptest.Server) string {
			t.Cleanup(server.Close)
			return server.Listener.Addr().String()
		}
		secure := httptest.NewUnstartedServer(healthy)
		secure.Config.ErrorLog = log.New(io.Discard, "", 0)
		secure.StartTLS()
		k.transports = fmt.Sprintf(`"trusting": {"rootCAs": [%q]}`,
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
		shop, bank := fixture.UniqueName("shop"), fixture.UniqueName("bank")
		k.startMeshInstance(shop, shop, "shop")
		wrongIdentity := k.startMeshInstance(bank, shop, "wrongIdentity")

		const check = `"healthCheck": {"path": "/up?deep"}`
		grpc := newBackend("grpc", protocol.Mesh, shop)
		grpc.Scheme = "h2c"
		backends := []protocol.Backend{
			{Service: "fixed", Scheme: "http", Addresses: []string{address(httptest.NewServer(healthy)),
				address(httptest.NewServer(unhealthy))}},
			{Service: "untrusted", Scheme: "https", Addresses: []string{address(secure)}},
			newBackend("shop", protocol.Mesh, shop), newBackend("bank", protocol.Mesh, bank), grpc,
		}
		for i := range backends {
			backends[i].LoadBalancer = json.RawMessage("{" + check + "}")
		}
		backends = append(backends, protocol.Backend{
			Service: "trusted", Scheme: "https", Addresses: []string{address(secure)},
			LoadBalancer: json.RawMessage(`{"serversTransport": "trusting", ` + check + "}"),
		})
		k.Start()
		k.loadBackends(backends...)
		for host, expected := range map[string]string{"shop": "200", "grpc": "200", "trusted": "200 healthy", "untrusted": "503",
			"bank": "503"} {
			k.expectResponse(host, expected)
		}
		k.runUnderLoad([]string{"fixed", "shop"}, func() {
			for range 5 {
				k.loadBackends(append(backends, newBackend("neighbour", protocol.Consul, fixture.UniqueName("neighbour")))...)
			}
		})
		if unhealthy.served.Load() > 0 || wrongIdentity.requests.Load() > 0 {
			t.Errorf("the unhealthy instance got %d requests, and the one with another's certificate %d", unhealthy.served.Load(),
				wrongIdentity.requests.Load())
		}

		unhealthy.status.Store(http.StatusOK)
		healthy.status.Store(http.StatusNotFound)
		k.waitForStableResponse("fixed", "200 unhealthy")
		k.waitForLog("the status is 404")
	})
}
