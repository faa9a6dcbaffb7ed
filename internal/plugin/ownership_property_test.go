package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/overlap"
)

// No generated request has the password of login, or an address that a generated service allows.
const (
	login = "login@file"
	mtls  = "mtls@file"

	maxArrivals = 8
)

// An arrival adds either a service or an external router. Both lead to a backend with the arrival's name.
type arrival struct {
	Name     string
	Service  *traefik.Route
	Router   modelRouter
	IsInFile bool
}

func drawService(t *rapid.T, name string) *traefik.Route {
	r := &traefik.Route{Name: name, Protocol: traefik.HTTP, Backend: traefik.Backend{Discovery: protocol.Consul}}
	r.Hosts = []string{rapid.SampledFrom([]string{"a.x.test", "a.x.test", "b.x.test", "*.x.test", "*"}).Draw(t, "host")}
	r.PathPrefix = rapid.SampledFrom([]string{"/", "/", "/a", "/a/b"}).Draw(t, "prefix")
	switch rapid.IntRange(0, 7).Draw(t, "kind") {
	case 1:
		r.AllowedCIDRs = []string{"192.0.2.0/24"}
	case 2:
		r.Middlewares = []string{login}
	case 3:
		r.Protocol, r.PathPrefix = traefik.TCP, "/"
	case 4:
		r.Hosts, r.TLSOptions = []string{"a.x.test"}, mtls
	}
	return r
}

func drawRule(t *rapid.T, depth int) string {
	host := rapid.SampledFrom([]string{
		"Host(`a.x.test`)", "Host(`b.x.test`)", "Host(`c.x.test`)", "Host(`*.x.test`)", "HostRegexp(`^[ab]\\.x\\.test$`)",
	})
	path := rapid.SampledFrom([]string{
		"PathPrefix(`/`)", "PathPrefix(`/a`)", "PathPrefix(`/a/b`)", "Path(`/ab`)", "PathRegexp(`^/a/(b|c)`)", "PathRegexp(`b$`)",
		"Method(`GET`)",
	})
	switch rapid.IntRange(0, min(2+3*depth, 5)).Draw(t, "operator") {
	case 0:
		return host.Draw(t, "host") + " && " + path.Draw(t, "path")
	case 1:
		return host.Draw(t, "host")
	case 2:
		return path.Draw(t, "path")
	case 3:
		return "!(" + drawRule(t, depth-1) + ")"
	case 4:
		return "(" + drawRule(t, depth-1) + ") && (" + drawRule(t, depth-1) + ")"
	}
	return drawRule(t, depth-1) + " || " + drawRule(t, depth-1)
}

var arrivalGenerator = rapid.Custom(func(t *rapid.T) (arrivals []arrival) {
	for index := range rapid.IntRange(4, maxArrivals).Draw(t, "count") {
		a := arrival{Name: fmt.Sprint("n", index)}
		if rapid.Bool().Draw(t, "isService") {
			a.Service = drawService(t, a.Name)
		} else {
			a.IsInFile = rapid.Bool().Draw(t, "isInFile")
			a.Router = modelRouter{EntryPoints: []string{"websecure"}, Rule: drawRule(t, 2), Service: a.Name}
			a.Router.Priority = rapid.SampledFrom([]int{0, 1, -5e9, 1e9, 2_100_000_000, 9e18}).Draw(t, "priority")
			a.Router.Middlewares = rapid.SampledFrom([][]string{nil, nil, {login}}).Draw(t, "middlewares")
			a.Router.TLS.Options = rapid.SampledFrom([]string{"", "", "", mtls}).Draw(t, "options")
		}
		arrivals = append(arrivals, a)
	}
	return arrivals
})

// A scenario is the state of a pool after some arrivals.
type scenario struct {
	pool   traefik.Pool
	prefix string
	caPEM  string
	// backendURLs has the address of each router's backend, if the scenario runs on a real Traefik.
	backendURLs map[string]string

	routes   []traefik.Route
	accepted []arrival
}

func (s *scenario) renderTags() map[string][]string {
	tags := map[string][]string{}
	for _, a := range s.accepted {
		if a.Service != nil || a.IsInFile {
			continue
		}
		key := s.prefix + ".http.routers." + a.Name
		tags[a.Name] = []string{
			s.prefix + ".enable=true", key + ".rule=" + a.Router.Rule, key + ".entrypoints=websecure",
			fmt.Sprint(key, ".priority=", a.Router.Priority),
		}
		for option, value := range map[string]string{".middlewares=": strings.Join(a.Router.Middlewares, ","),
			".tls.options=": a.Router.TLS.Options} {
			if value != "" {
				tags[a.Name] = append(tags[a.Name], key+option+value)
			}
		}
	}
	return tags
}

func (s *scenario) renderDynamicConfig() string {
	routers, services := []string{`"unused": {"rule": "Host(\"unused\")", "service": "noop@internal"}`}, []string(nil)
	for _, a := range s.accepted {
		if a.IsInFile {
			routers = append(routers, fmt.Sprintf(`%q: {"rule": %q, "entryPoints": ["websecure"], "service": %[1]q, "priority": %[3]d,`+
				`"middlewares": %[4]s, "tls": {"options": %[5]q}}`, a.Name, a.Router.Rule, a.Router.Priority,
				jobspec.Encode(append([]string{"gzip@file"}, a.Router.Middlewares...)), a.Router.TLS.Options))
			services = append(services, fmt.Sprintf(`%q: {"loadBalancer": {"servers": [{"url": %q}]}},`, a.Name, s.backendURLs[a.Name]))
		}
	}
	return fmt.Sprintf(`{"http": {"routers": {%s}, "services": {%s "unused": {"loadBalancer": {"passHostHeader": true}}},
		"middlewares": {"gzip": {"compress": {}}, "login": {"basicAuth": {"users": ["ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="]}}}},
		"tls": {"options": {"mtls": {"clientAuth": {"caFiles": [%q], "clientAuthType": "RequireAndVerifyClientCert"}}}}}`,
		strings.Join(routers, ","), strings.Join(services, ""), s.caPEM)
}

// add accepts every router, and a service if a plan would. The service gets its default exclusions.
func (s *scenario) add(t rapid.TB, a arrival) {
	if a.Service != nil {
		summary, err := overlap.Summarize(s.renderDynamicConfig(), "")
		if err != nil {
			t.Fatal(err)
		}
		inventory := overlap.NewInventory(s.pool, summary, overlap.CatalogTags{rules.ConsulProvider: s.renderTags()})
		route := *a.Service
		route.Destination.Name, route.ExcludedPathPrefixes = s.prefix+"-"+a.Name, inventory.ComputeExclusions(route, false)
		if traefik.CheckClaims("main", route, s.routes) != nil ||
			overlap.ListNewDrops(nil, inventory.FindOverlaps(route, s.routes)) != nil {
			return
		}
		s.routes = append(s.routes, route.Normalize())
	}
	s.accepted = append(s.accepted, a)
}

// findOwner returns the service that owns a request, and whether it leaves the path to external routers.
func (s *scenario) findOwner(request modelRequest) (owner *traefik.Route, isExcluded bool) {
	isNamed := slices.ContainsFunc(s.accepted, func(a arrival) bool { return strings.Contains(a.Router.Rule, "Host(`"+request.host) })
	var narrower *traefik.Route
	for _, host := range []string{request.host, rules.ParentWildcard(request.host)} {
		for _, r := range s.routes {
			canInherit := narrower == nil || !narrower.IsTCP() && !r.IsTCP() && narrower.TLSOptions == r.TLSOptions
			if r.Hosts[0] == host && (host == request.host || !isNamed && canInherit) &&
				traefik.IsUnderPrefix(request.path, r.PathPrefix) &&
				(owner == nil || len(r.PathPrefix) > len(owner.PathPrefix)) {
				owner = &r
			}
		}
		if owner != nil {
			return owner, slices.ContainsFunc(owner.ExcludedPathPrefixes, func(prefix string) bool {
				return strings.HasPrefix(request.path, prefix)
			})
		}
		if index := slices.IndexFunc(s.routes, func(r traefik.Route) bool { return r.Hosts[0] == host }); index >= 0 {
			narrower = &s.routes[index]
		}
	}
	return nil, false
}

// findViolation describes how it is wrong that request reached backend, which is "" for none. It returns "" if that is right.
func (s *scenario) findViolation(request modelRequest, backend string) string {
	admits := func(middlewares []string, tlsOptions string) bool {
		return middlewares == nil && (tlsOptions == "" || request.hasCertificate)
	}
	owner, isExcluded := s.findOwner(request)
	index := slices.IndexFunc(s.accepted, func(a arrival) bool { return a.Name == backend })
	switch {
	case owner != nil && !isExcluded && backend == "":
		if admits(owner.Middlewares, owner.TLSOptions) && owner.AllowedCIDRs == nil && request.path != "/A" {
			return "its owner " + owner.Name + " admits it"
		}
	case backend == "":
	case owner != nil && !isExcluded && backend != owner.Name:
		return "it belongs to " + owner.Name
	case s.accepted[index].Service == nil:
		if router := s.accepted[index].Router; !admits(router.Middlewares, router.TLS.Options) {
			return "it skipped the router's access control"
		}
	case isExcluded:
		return "its owner " + owner.Name + " excludes it"
	default:
		if service := s.accepted[index].Service; !admits(service.Middlewares, service.TLSOptions) || service.AllowedCIDRs != nil {
			return "it skipped the service's access control"
		}
	}
	return ""
}

func listModelRequests() (requests []modelRequest) {
	for _, host := range []string{"a.x.test", "b.x.test", "c.x.test", "y.test"} {
		for _, path := range []string{"/", "/a", "/A", "/ab", "/a/b", "/a/c"} {
			requests = append(requests, modelRequest{host, path, false}, modelRequest{host, path, true})
		}
	}
	return requests
}

// buildModel returns the function that routes a request as Traefik would with the plugin's output.
func (s *scenario) buildModel(t *rapid.T, directory string) func(modelRequest) string {
	requireNoError := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	routes := s.pool.RenderRoutes(s.routes)
	policy, serviceRouters := plugin.ApplyExternalRouters(directory, routes, s.renderDynamicConfig(), s.renderTags())
	httpRouters, err := decodeRouters(serviceRouters)
	requireNoError(err)

	var sections struct {
		HTTP, TCP struct{ Routers map[string]json.RawMessage }
	}
	requireNoError(json.Unmarshal(routes.Traefik, &sections))
	tcpRouters, err := decodeRouters(sections.TCP.Routers)
	requireNoError(err)

	entryPoints, catalog := policy.Settings.EntryPoints, policy.Settings.Catalogs[0]
	file, err := rules.ParseFile(s.renderDynamicConfig(), entryPoints)
	requireNoError(err)
	rendered, err := policy.RenderFile(file, nil)
	requireNoError(err)
	sections.HTTP.Routers = nil
	requireNoError(json.Unmarshal(rendered, &sections))
	fileRouters, err := decodeRouters(sections.HTTP.Routers)
	requireNoError(err)

	for name, tags := range s.renderTags() {
		r := catalog.ParseApp(name, policy.RenderTags(catalog.ParseApp(name, tags, entryPoints)), entryPoints).Routers[0]
		router := modelRouter{EntryPoints: r.EntryPoints, Middlewares: r.Middlewares, Rule: r.Rule, Service: name, Priority: r.Priority}
		router.TLS.Options = r.TLSOptions
		httpRouters = append(httpRouters, router)
	}
	httpRouters = append(httpRouters, fileRouters...)
	return func(request modelRequest) string { return routeInModel(httpRouters, tcpRouters, request) }
}

func TestOwnership_HoldsForAnyArrivalsInTheModel(t *testing.T) {
	directory := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		s := &scenario{prefix: "t", caPEM: "ca.pem", pool: traefik.Pool{
			Direct: true, HTTPPort: 80, HTTPSPort: 443, ConsulTags: &traefik.Catalog{Prefix: "t"},
			DynamicConfig:   protocol.Variable{Path: ".", Index: 1},
			EntryPointNames: map[string]string{traefik.HTTPEntryPoint: "web", traefik.HTTPSEntryPoint: "websecure"},
		}}
		for _, a := range arrivalGenerator.Draw(t, "arrivals") {
			s.add(t, a)
		}
		route := s.buildModel(t, directory)
		for _, request := range listModelRequests() {
			if violation := s.findViolation(request, route(request)); violation != "" {
				t.Fatalf("%+v reached %q, but %s: %s", request, route(request), violation, jobspec.Encode(s.accepted))
			}
		}
	})
}

// sendModelRequest returns the backend that answered, or "".
func (p *taggedPool) sendModelRequest(request modelRequest, certificate tls.Certificate) string {
	config := &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	if request.hasCertificate {
		config.Certificates = []tls.Certificate{certificate}
	}
	transport := &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: config,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, p.websecure)
		},
	}
	httpRequest, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "https://"+request.host+request.path, nil)
	fixture.NoError(p.t, err)
	response, err := transport.RoundTrip(httpRequest)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return strings.Fields(string(body))[0]
}

// loadScenario returns once Traefik has the scenario's tags, dynamic_config and routes.
func (p *taggedPool) loadScenario(s *scenario, backends map[string]*instance, marker *instance) {
	for name, backend := range backends {
		if tags := s.renderTags()[name]; !slices.Equal(tags, backend.entry.Service.Tags) {
			backend.entry.Service.Tags = tags
			backend.setHealth("passing")
		}
	}
	items := nomad.VariableItems{protocol.DynamicConfigItem: s.renderDynamicConfig()}
	p.pool.DynamicConfig = p.writeVariable(p.dynamicConfigPath(), items)
	p.publish(s.routes...)
	p.waitUntilLoaded()
	// Traefik reads all apps together, so the last one to change shows that it has the others.
	host := fmt.Sprintf("marker%d.test", p.generation)
	marker.entry.Service.Tags = p.formatTags("http.routers.marker.rule=Host(`"+host+"`)", "http.routers.marker.entrypoints=web")
	marker.setHealth("passing")
	p.waitForURL("http://"+host+"/", "200 marker")
}

func TestOwnership_HoldsForSampledArrivalsInTraefik(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		p, authority := newTaggedPool(k), testenv.NewCertificateAuthority()
		issued := authority.IssueFromTemplate(x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, nil)
		certificate, err := tls.X509KeyPair([]byte(issued.ChainPEM), []byte(issued.KeyPEM))
		fixture.NoError(t, err)
		backends, urls := map[string]*instance{}, map[string]string{}
		for index := range maxArrivals {
			name := fmt.Sprint("n", index)
			backends[name] = p.startInstance(p.prefix+"-"+name, name)
			urls[name] = backends[name].server.URL
		}
		marker := p.startInstance(p.prefix+"-marker", "marker")
		p.publish()
		p.startPool()
		servedCount := 0
		for seed := range *sampleCount {
			s := &scenario{pool: p.pool, prefix: p.prefix, caPEM: authority.RootPEM, backendURLs: urls}
			arrivals := arrivalGenerator.Example(seed)
			// Traefik gets the arrivals in two steps, so that it has to change what it has loaded.
			for step := range slices.Chunk(arrivals, (len(arrivals)+1)/2) {
				for _, a := range step {
					s.add(t, a)
				}
				p.loadScenario(s, backends, marker)
				for _, request := range listModelRequests() {
					backend := p.sendModelRequest(request, certificate)
					if violation := s.findViolation(request, backend); violation != "" {
						t.Fatalf("seed %d: %+v reached %q, but %s: %s", seed, request, backend, violation, jobspec.Encode(s.accepted))
					}
					servedCount += min(len(backend), 1)
				}
			}
		}
		if servedCount == 0 {
			t.Error("no request reached a backend")
		}
	})
}

var sampleCount = flag.Int("ownership.samples", 10, "the number of scenarios to run through each Traefik")
