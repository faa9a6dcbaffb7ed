package plugin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// serveRegistry replaces Nomad's registry, which only a Nomad client can write to, with constant registrations.
func (k *task) serveRegistry(registrations []nomad.ServiceRegistration) {
	k.nomad.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, "/v1/service") {
			next.ServeHTTP(w, r)
			return
		}
		if r.URL.Query().Has("index") {
			<-r.Context().Done()
			return
		}
		list := nomad.ServiceRegistrationListStub{Namespace: r.URL.Query().Get("namespace")}
		instances := []nomad.ServiceRegistration{}
		for _, s := range registrations {
			if s.Namespace == list.Namespace {
				list.Services = append(list.Services, &nomad.ServiceRegistrationStub{ServiceName: s.ServiceName, Tags: s.Tags})
			}
			if s.Namespace == list.Namespace && r.URL.Path == "/v1/service/"+s.ServiceName {
				instances = append(instances, s)
			}
		}
		w.Header().Set("X-Nomad-Index", "1")
		if r.URL.Path == "/v1/services" {
			_ = json.NewEncoder(w).Encode([]nomad.ServiceRegistrationListStub{list}) // A failed write fails the test's requests.
		} else {
			_ = json.NewEncoder(w).Encode(instances)
		}
	})
}

// startNomadApp starts the service "app" of namespace, which responds with that namespace.
func (p *taggedPool) startNomadApp(namespace string, tags ...string) nomad.ServiceRegistration {
	i := p.newInstance("app", namespace, nil)
	i.server.Start()
	return nomad.ServiceRegistration{
		ID: namespace, ServiceName: "app", Namespace: namespace, Address: "127.0.0.1", Port: getPort(i.server.Listener),
		Tags: p.formatTags(append(tags, "http.routers.app.rule=Host(`"+namespace+".test`)")...),
	}
}

func TestNomadNamespaces_SameNamesDoNotCollide(t *testing.T) {
	runOnEachTraefik(t, func(_ *testing.T, k *task) {
		p := newTaggedPool(k)
		p.pool.ConsulTags, p.pool.NomadTags.Namespaces = nil, []string{"Blue", "green"}
		const allowList = "http.middlewares.check.ipallowlist.sourcerange="
		blue := p.startNomadApp("Blue", "http.routers.app.middlewares=check@nomad", allowList+"192.0.2.1/32")
		green := p.startNomadApp("green", "http.routers.app.middlewares=check", allowList+"127.0.0.1/32")
		k.serveRegistry([]nomad.ServiceRegistration{blue, green, p.startNomadApp("default")})
		newRoute := func(name, namespace string, port int, middlewares ...string) traefik.Route {
			return traefik.Route{
				Name: name, Protocol: traefik.HTTP, Destination: jobspec.Destination{Name: "app", Namespace: namespace},
				Backend: traefik.Backend{Discovery: protocol.Nomad, Port: port},
				Web:     traefik.Web{Hosts: []string{name + ".test"}, Middlewares: middlewares}.Normalize(),
			}
		}
		p.publish(newRoute("own", "", 0), newRoute("other", "Blue", 0), newRoute("port", "Blue", green.Port),
			newRoute("denied", "green", 0, "check@nomad-Blue"))
		p.startPool()
		p.waitForPing()
		p.waitUntilLoaded()
		p.waitForURL("http://green.test/", "200 green")
		p.expectResponses(map[string]string{
			"http://blue.test/": "403", "http://default.test/": "404", "https://denied.test/": "403",
			"https://own.test/": "200 default", "https://other.test/": "200 Blue", "https://port.test/": "200 green",
		})
	})
}

func TestBackend_SendsProxyProtocol(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		fixture.NoError(t, err)
		defer listener.Close()
		p := newTaggedPool(k)
		p.pool.ConsulTags, p.pool.NomadTags = nil, nil
		p.startPool()
		for _, version := range []int{1, 2} {
			p.publish(traefik.Route{
				Name: "db", Protocol: traefik.TCP, Port: ownPort,
				Backend: traefik.Backend{Addresses: []string{listener.Addr().String()}, ProxyProtocol: version},
			})
			p.waitUntilLoaded()
			client, err := new(net.Dialer).DialContext(t.Context(), "tcp", p.own)
			fixture.NoError(t, err)
			defer client.Close()
			expected := "\r\n\r\n\x00\r\nQUIT\n\x21"
			if version == 1 {
				expected = fmt.Sprintf("PROXY TCP4 127.0.0.1 127.0.0.1 %s ", strings.TrimPrefix(client.LocalAddr().String(), "127.0.0.1:"))
			}
			if got := readFirstBytes(t, listener, len(expected)); got != expected {
				t.Errorf("version %d: the backend got %q, expected %q", version, got, expected)
			}
		}
	})
}

// readFirstBytes accepts one connection, and reads byteCount bytes from it.
func readFirstBytes(t *testing.T, listener net.Listener, byteCount int) string {
	const timeout = 30 * time.Second
	defer time.AfterFunc(timeout, func() { listener.Close() }).Stop()
	connection, err := listener.Accept()
	fixture.NoError(t, err)
	defer connection.Close()
	fixture.NoError(t, connection.SetDeadline(time.Now().Add(timeout)))
	data := make([]byte, byteCount)
	_, err = io.ReadFull(connection, data)
	fixture.NoError(t, err)
	return string(data)
}
