package plugin_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
	"go.yaml.in/yaml/v3"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/plugintest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// A differentialSetup is a Traefik installation that runs twice: as a stock Traefik on stockIP, and as a pool.
type differentialSetup struct {
	stockVersion program.Program
	// staticConfig has entryPoints and core, with placeholders as ports.
	staticConfig, dynamicConfig, defaultRule string
	// apps has the tags of each app, without their prefix.
	apps map[string][]string
}

// A difference is a request to which the stock Traefik and the pool respond differently.
type difference struct {
	request                     probeRequest
	stockResponse, poolResponse string
}

// backendMarker is in every response of an app.
const backendMarker = "served by "

// isAccessControlLoss reports whether the pool has forwarded a request that the stock Traefik has not.
func (d difference) isAccessControlLoss() bool {
	return strings.Contains(d.poolResponse, backendMarker) && !strings.Contains(d.stockResponse, backendMarker)
}

// startDifferential returns when both Traefiks have loaded the apps.
func startDifferential(k *task, setup differentialSetup) *staticPool {
	p := newStaticPool(k, setup.staticConfig)
	p.state.ConsulTags.DefaultRule = setup.defaultRule
	for name, tags := range setup.apps {
		p.startEchoApp(name, tags)
	}
	p.startEchoApp("marker", []string{"http.routers.marker.rule=Host(`marker.invalid`)"})
	p.startStock(setup)
	p.startPool(setup.dynamicConfig)
	for ip, port := range map[string]string{stockIP: "api", poolIP: "dashboard"} {
		p.waitForPrefix("the marker app on "+ip, func() string {
			return p.send(ip, probeRequest{port: port, url: "http://api/api/http/services/marker@consulcatalog"})
		}, "200")
	}
	time.Sleep(200 * time.Millisecond) // Traefik switches its entrypoints one after another.
	return p
}

func (p *staticPool) startStock(setup differentialSetup) {
	stock := plugintest.NewTask(p.t, setup.stockVersion, http.NotFoundHandler())
	catalog := patch.Object{
		"prefix": p.prefix, "exposedByDefault": false,
		"endpoint": patch.Object{"address": p.consul.URL, "token": p.cluster.Security.ConsulToken},
	}
	if setup.defaultRule != "" {
		catalog["defaultRule"] = setup.defaultRule
	}
	entryPoints := patch.Object{"traefik": patch.Object{"address": fmt.Sprint(stockIP, ":", p.getPort("api"))}}
	for _, e := range p.state.Static.EntryPoints {
		address := fmt.Sprint(stockIP, ":", e.Port)
		if e.IsUDP {
			address += "/udp"
		}
		entryPoints[e.Name] = patch.Object{"address": address}
	}
	overrides := patch.Object{
		"global": patch.Object{"checkNewVersion": false, "sendAnonymousUsage": false}, "api": patch.Object{"insecure": true},
		"entryPoints": entryPoints,
		"providers": patch.Object{
			"providersThrottleDuration": "20ms", "consulCatalog": catalog, "file": patch.Object{"filename": "dynamic.yml"},
		},
	}
	if setup.stockVersion.Version == program.Traefik2.Version {
		overrides["core"] = nil
	}
	text, err := yaml.Marshal(patch.Merge(p.state.Static.Patch.Object(), overrides))
	fixture.NoError(p.t, err)
	stock.WriteFile(plugintest.StaticFile, string(text))
	stock.WriteFile("dynamic.yml", setup.dynamicConfig)
	stock.Start()
}

// compareResponses requests each of targets, which are hosts with a path, from both Traefiks. It uses every TCP entrypoint, with
// and without TLS, from allowedIP and deniedIP. It also returns how many requests the stock Traefik has forwarded.
func (p *staticPool) compareResponses(targets ...string) (differences []difference, servedCount int) {
	for _, r := range p.listRequests(targets) {
		d := difference{r, p.send(stockIP, r), p.send(poolIP, r)}
		if d.stockResponse != d.poolResponse {
			differences = append(differences, d)
		}
		if strings.Contains(d.stockResponse, backendMarker) {
			servedCount++
		}
	}
	return differences, servedCount
}

func (p *staticPool) listRequests(targets []string) (requests []probeRequest) {
	for _, port := range slices.Sorted(maps.Keys(p.ports)) {
		if p.state.Static.FindEntryPoint(p.ports[port], false).Name == "" {
			continue
		}
		for _, target := range targets {
			for _, scheme := range []string{"http://", "https://"} {
				requests = append(requests,
					probeRequest{port, scheme + target, allowedIP, false}, probeRequest{port, scheme + target, deniedIP, false})
			}
		}
	}
	return requests
}

// startEchoApp registers an app that responds with its name and the request's path, with or without TLS.
func (p *staticPool) startEchoApp(name string, tags []string) {
	listener, err := new(net.ListenConfig).Listen(p.t.Context(), "tcp", "127.0.0.1:0")
	fixture.NoError(p.t, err)
	pair, err := tls.X509KeyPair([]byte(clientCertificate.ChainPEM), []byte(clientCertificate.KeyPEM))
	fixture.NoError(p.t, err)
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, backendMarker, name, " ", r.RequestURI)
	})}
	go func() {
		_ = server.Serve(optionalTLSListener{listener, &tls.Config{Certificates: []tls.Certificate{pair}}})
	}()
	p.t.Cleanup(func() { _ = server.Close() })
	p.registerApp(name, getPort(listener), tags...)
}

// registerApp registers a port on 127.0.0.1 until the test ends.
func (p *staticPool) registerApp(name string, port int, tags ...string) *instance {
	app := &instance{task: p.task, entry: consul.CatalogRegistration{
		Node: p.prefix + "-" + name, Address: "127.0.0.1",
		Service: &consul.AgentService{ID: name, Service: name, Tags: p.formatTags(tags...), Port: port},
	}}
	app.setHealth(consul.HealthPassing)
	p.t.Cleanup(app.deregister)
	return app
}

// An optionalTLSListener terminates TLS on the connections that start with a handshake.
type optionalTLSListener struct {
	net.Listener
	config *tls.Config
}

func (l optionalTLSListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	const handshakeRecord = 0x16
	buffered := bufferedConn{conn, bufio.NewReader(conn)}
	if first, _ := buffered.reader.Peek(1); len(first) == 1 && first[0] == handshakeRecord {
		return tls.Server(buffered, l.config), nil
	}
	return buffered, nil
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(data []byte) (int, error) { return c.reader.Read(data) }
