package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

const passing, warning, critical = consulapi.HealthPassing, consulapi.HealthWarning, consulapi.HealthCritical

type registration = *consulapi.CatalogRegistration

// newNode returns a node registration with the instance r and one check for each of statuses.
func newNode(r consulapi.AgentService, statuses ...string) registration {
	r.ID, r.Port = r.Service+"-1", 21000
	n := &consulapi.CatalogRegistration{Node: fixture.UniqueName("node"), Address: "127.0.0.1", Service: &r}
	for _, status := range statuses {
		n.Checks = append(n.Checks, &consulapi.HealthCheck{
			CheckID: fixture.UniqueName("check"), Name: status, ServiceID: r.ID, Status: status,
		})
	}
	return n
}

func newSidecar(name string) consulapi.AgentService {
	return consulapi.AgentService{
		Kind: consulapi.ServiceKindConnectProxy, Service: name + sidecarSuffix,
		Proxy: &consulapi.AgentServiceConnectProxyConfig{DestinationServiceName: name},
	}
}

// A catalog is a real Consul server with ACLs enabled and a default policy of deny.
type catalog struct{ *testenv.Consul }

func newCatalog(t *testing.T) catalog {
	const managementToken = "c0ffee00-0000-4000-8000-000000000000"
	acl := fmt.Sprintf("acl {\nenabled = true\ndefault_policy = \"deny\"\ntokens {\ninitial_management = %q\n}\n}", managementToken)
	c := catalog{fixture.StartConsul(t, testenv.ConsulOptions{Server: true, Token: managementToken, Config: acl})}
	fixture.WaitUntil(t, func() error {
		servers, _, err := c.API.Catalog().Service("consul", "", nil)
		if err == nil && len(servers) == 0 {
			return errors.New("the server is not registered in the catalog yet")
		}
		return err
	})
	return c
}

// register adds nodes and entries to Consul until the test ends.
func (c catalog) register(t *testing.T, nodes []registration, entries ...consulapi.ConfigEntry) {
	for _, n := range nodes {
		_, err := c.API.Catalog().Register(n, nil)
		fixture.NoError(t, err)
		t.Cleanup(func() {
			_, err := c.API.Catalog().Deregister(&consulapi.CatalogDeregistration{Node: n.Node}, nil)
			fixture.NoError(t, err)
		})
	}
	for _, entry := range entries {
		_, _, err := c.API.ConfigEntries().Set(entry, nil)
		fixture.NoError(t, err)
		t.Cleanup(func() {
			_, err := c.API.ConfigEntries().Delete(entry.GetKind(), entry.GetName(), nil)
			fixture.NoError(t, err)
		})
	}
}

// createToken returns a token with the policy rules, or the management token if rules is empty.
func (c catalog) createToken(t *testing.T, rules string) string {
	if rules == "" {
		return c.Options.Token
	}
	policy, _, err := c.API.ACL().PolicyCreate(&consulapi.ACLPolicy{Name: fixture.UniqueName("policy"), Rules: rules}, nil)
	fixture.NoError(t, err)
	token, _, err := c.API.ACL().TokenCreate(&consulapi.ACLToken{Policies: []*consulapi.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	fixture.NoError(t, err)
	return token.SecretID
}

func newReader(address, token string) *Reader {
	return New(client.NewConsul(client.ConsulConfig{Connection: client.Connection{Address: address, Token: token}}))
}

// startProxy starts a reverse proxy to Consul and returns its URL. intercept receives and may replace each response
// body.
func (c catalog) startProxy(t *testing.T, intercept func(*url.URL, []byte) []byte) string {
	target, err := url.Parse(c.URL())
	fixture.NoError(t, err)
	var mu sync.Mutex
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(r *http.Response) error {
			body, err := io.ReadAll(r.Body)
			err = errors.Join(err, r.Body.Close())
			mu.Lock()
			defer mu.Unlock()
			r.Body = io.NopCloser(bytes.NewReader(intercept(r.Request.URL, body)))
			r.Header.Del("Content-Length")
			return err
		},
	})
	t.Cleanup(server.Close)
	return server.URL
}

const (
	nodeReadRules    = `node_prefix "" { policy = "read" }` + "\n"
	catalogReadRules = nodeReadRules + `service_prefix "" { policy = "read" }` + "\n"
)

func TestReader_RealConsul(t *testing.T) {
	t.Setenv(consulapi.HTTPTokenEnvName, "")
	c := newCatalog(t)
	t.Run("destination health", c.testHealth)
	t.Run("instances by name", c.testInstances)
	t.Run("constant request count", c.testRequestCount)
	t.Run("default intention policy", c.testDefaultPolicy)
}

func (c catalog) testHealth(t *testing.T) {
	type nodes = []registration
	type entries = []consulapi.ConfigEntry
	plain := consulapi.AgentService{Service: "shop"}
	gateway := consulapi.AgentService{Kind: consulapi.ServiceKindTerminatingGateway, Service: "egress"}
	native := consulapi.AgentService{Service: "shop", Connect: &consulapi.AgentServiceConnect{Native: true}}
	customProxy := newSidecar("shop")
	customProxy.Service = "proxy"
	failedNode := newNode(newSidecar("shop"), passing)
	failedNode.Checks = append(failedNode.Checks, &consulapi.HealthCheck{CheckID: "disk", Name: "disk", Status: critical})
	newGatewayEntries := func(name string) entries {
		return entries{&consulapi.TerminatingGatewayConfigEntry{
			Kind: consulapi.TerminatingGateway, Name: "egress", Services: []consulapi.LinkedService{{Name: name}},
		}}
	}
	failover := entries{&consulapi.ServiceResolverConfigEntry{
		Kind: consulapi.ServiceResolver, Name: "shop", Failover: map[string]consulapi.ServiceResolverFailover{"*": {Service: "spare"}},
	}}
	splitter := entries{
		&consulapi.ProxyConfigEntry{
			Kind: consulapi.ProxyDefaults, Name: consulapi.ProxyConfigGlobal, Config: map[string]any{"protocol": "http"},
		},
		&consulapi.ServiceSplitterConfigEntry{
			Kind: consulapi.ServiceSplitter, Name: "shop", Splits: []consulapi.ServiceSplit{{Weight: 100, Service: "spare"}},
		},
	}
	alias := entries{&consulapi.ServiceResolverConfigEntry{
		Kind: consulapi.ServiceResolver, Name: "shop", Redirect: &consulapi.ServiceResolverRedirect{Service: "cart"},
	}}
	withZeroWarningWeight := func(service consulapi.AgentService) consulapi.AgentService {
		service.Weights = consulapi.AgentWeights{Passing: 1}
		return service
	}
	blue := plain
	blue.Tags = []string{"blue"}
	direct := Connection{Direct: true}
	outside := Connection{Direct: true, OutsideMesh: true}
	byTag := Connection{Direct: true, OutsideMesh: true, Tag: "blue"}
	const shopReadRules = nodeReadRules + `service "shop" { policy = "read" }` + "\n"

	for name, test := range map[string]struct {
		nodes
		entries
		rules      string
		anonymous  bool
		connection Connection
		expected   Result
	}{
		"a warning is healthy": {
			nodes:    nodes{newNode(newSidecar("shop"), passing), newNode(newSidecar("shop"), warning), newNode(newSidecar("shop"))},
			expected: Result{HealthyCount: new(3)},
		},
		"warning with a warning weight of 0": {
			nodes:    nodes{newNode(withZeroWarningWeight(newSidecar("shop")), warning)},
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"outside, warning with a warning weight of 0": {
			connection: outside, nodes: nodes{newNode(withZeroWarningWeight(plain), warning)},
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"passing with a warning weight of 0": {
			nodes:    nodes{newNode(withZeroWarningWeight(newSidecar("shop")), passing)},
			expected: Result{HealthyCount: new(1)},
		},
		"another letter case": {nodes: nodes{newNode(newSidecar("Shop"))}, expected: Result{HealthyCount: new(1)}},
		"one critical check": {
			nodes:    nodes{newNode(newSidecar("shop"), critical, passing)},
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"a node that has failed": {nodes: nodes{failedNode}, expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)}},
		"no sidecar":             {nodes: nodes{newNode(plain)}, expected: Result{Fault: FaultNoSidecar, HealthyCount: new(0)}},
		"native":                 {nodes: nodes{newNode(native)}, expected: Result{HealthyCount: new(1)}},
		"native, and down": {
			nodes:    nodes{newNode(native, critical)},
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"a proxy of another name": {nodes: nodes{newNode(customProxy)}, expected: Result{HealthyCount: new(1)}},
		"absent": {
			nodes:    nodes{newNode(newSidecar("cart"))},
			expected: Result{Fault: FaultNotRegistered, HealthyCount: new(0)},
		},
		"misspelled name": {
			nodes:    nodes{newNode(newSidecar("shops")), newNode(newSidecar("ship"))},
			expected: Result{Fault: FaultNotRegistered, SimilarName: "ship", HealthyCount: new(0)},
		},
		"behind a gateway": {
			nodes: nodes{newNode(gateway)}, entries: newGatewayEntries("shop"),
			expected: Result{HealthyCount: new(1)},
		},
		"behind a wildcard": {
			nodes: nodes{newNode(plain), newNode(gateway)}, entries: newGatewayEntries("*"),
			expected: Result{HealthyCount: new(1)},
		},
		"absent, with a wildcard": {
			nodes: nodes{newNode(gateway)}, entries: newGatewayEntries("*"),
			expected: Result{Fault: FaultNotRegistered, HealthyCount: new(0)},
		},
		"gateway not registered": {
			entries:  newGatewayEntries("shop"),
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"service-splitter": {entries: splitter, expected: Result{Routing: []string{"service-splitter"}}},
		"down, with a failover": {
			nodes: nodes{newNode(newSidecar("shop"), critical)}, entries: failover,
			expected: Result{Routing: []string{"failover"}},
		},
		"direct, to an alias": {
			connection: direct, nodes: nodes{newNode(newSidecar("cart"))}, entries: alias,
			expected: Result{Fault: FaultNotRegistered, HealthyCount: new(0), Routing: []string{"redirect"}},
		},
		"outside": {
			connection: outside, nodes: nodes{newNode(plain), newNode(plain, critical)}, entries: alias,
			expected: Result{HealthyCount: new(1)},
		},
		"outside, and down": {
			connection: outside, nodes: nodes{newNode(plain, critical), newNode(newSidecar("shop"))},
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"outside, misspelled name": {
			connection: outside, nodes: nodes{newNode(consulapi.AgentService{Service: "shops"})},
			expected: Result{Fault: FaultNotRegistered, SimilarName: "shops", HealthyCount: new(0)},
		},
		"with the tag": {
			connection: byTag, nodes: nodes{newNode(plain), newNode(blue)},
			expected: Result{HealthyCount: new(1)},
		},
		"none has the tag": {
			connection: byTag, nodes: nodes{newNode(plain)},
			expected: Result{Fault: FaultTagNotFound, HealthyCount: new(0)},
		},
		"tagged instance is down": {
			connection: byTag, nodes: nodes{newNode(plain), newNode(blue, critical)},
			expected: Result{Fault: FaultUnhealthy, HealthyCount: new(0)},
		},
		"anonymous token": {anonymous: true, expected: Result{Err: ErrFilteredByACLs}},
		"sidecar filtered by ACLs": {
			nodes: nodes{newNode(plain), newNode(newSidecar("shop"))}, rules: shopReadRules,
			expected: Result{Err: ErrFilteredByACLs},
		},
		"node filtered by ACLs": {
			nodes: nodes{newNode(newSidecar("shop"))}, rules: `service_prefix "" { policy = "read" }`,
			expected: Result{Err: ErrFilteredByACLs},
		},
		"other services filtered by ACLs": {
			nodes: nodes{newNode(newSidecar("shop"))}, rules: nodeReadRules + `service_prefix "shop" { policy = "read" }`,
			expected: Result{HealthyCount: new(1)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.register(t, test.nodes, test.entries...)
			token := c.createToken(t, test.rules)
			to := test.connection
			to.Source, to.To.Name = "traefik-shop", "shop"
			if test.anonymous {
				token = ""
			}
			got := newReader(c.URL(), token).EvaluateSince(t.Context(), time.Time{}, to)
			ignored := cmpopts.IgnoreFields(got, "Target", "Allowed", "Protocol", "Native")
			if diff := cmp.Diff(test.expected, got, cmpopts.EquateErrors(), ignored); diff != "" {
				t.Errorf("(-expected +got):\n%s", diff)
			}
			uncounted := newReader(c.URL(), token).Evaluate(t.Context(), to)
			if uncounted.Fault != got.Fault || (uncounted.Err == nil) != (got.Err == nil) {
				t.Errorf("without counting: got %+v, expected the fault and error of %+v", uncounted, got)
			}
		})
	}
}

func (c catalog) testInstances(t *testing.T) {
	newManagedNode := func(r consulapi.AgentService) registration {
		r.Meta = map[string]string{jobspec.MetaService: "api"}
		return newNode(r)
	}
	c.register(t, []registration{
		newNode(consulapi.AgentService{Service: "API"}), newNode(newSidecar("api")),
		newManagedNode(consulapi.AgentService{Service: "api"}), newManagedNode(newSidecar("Api")),
	})
	for includeManagedServices, expected := range map[bool][]string{
		false: {"API-1", "api-sidecar-proxy-1"},
		true:  {"API-1", "api-1", "api-sidecar-proxy-1"},
	} {
		instances, err := newReader(c.URL(), c.Options.Token).ListInstances(t.Context(), "api", includeManagedServices)
		var got []string
		for _, instance := range instances {
			got = append(got, instance.ID)
		}
		if slices.Sort(got); !slices.Equal(expected, got) || err != nil {
			t.Errorf("got instances %v (%v), expected %v", got, err, expected)
		}
	}
}

func (c catalog) testRequestCount(t *testing.T) {
	const destinationCount, nodeCount = 30, 10
	identity, proxy := consulapi.AgentService{Service: "pool"}, newSidecar("pool")
	identity.Meta = map[string]string{jobspec.MetaPool: "main"}
	proxy.Meta = identity.Meta
	for i := range destinationCount {
		c.register(t, []registration{newNode(newSidecar(fmt.Sprint("app", i)), passing)})
		upstream := consulapi.Upstream{DestinationName: fmt.Sprint("app", i), LocalBindPort: 20000 + i}
		proxy.Proxy.Upstreams = append(proxy.Proxy.Upstreams, upstream)
	}
	for range nodeCount {
		c.register(t, []registration{newNode(identity), newNode(proxy)})
	}
	countRequests := func(n int) (requestCount int) {
		r := newReader(c.startProxy(t, func(u *url.URL, body []byte) []byte {
			requestCount++
			if strings.Contains(u.Path, "internal") || !u.Query().Has("stale") || bytes.Contains(body, []byte("LocalBindPort")) {
				t.Errorf("got request %s, expected a stale read of a public endpoint that returns no upstreams", u)
			}
			return body
		}), c.createToken(t, catalogReadRules))
		for i := range n {
			v := r.Evaluate(t.Context(), Connection{Source: "pool", To: jobspec.Destination{Name: fmt.Sprint("app", i)}})
			if v.Fault != FaultNone || v.Err != nil {
				t.Errorf("got %+v, expected no fault or error", v)
			}
		}
		if instances, err := r.ListInstances(t.Context(), "pool", true); len(instances) != nodeCount || err != nil {
			t.Errorf("got %d pool instances (%v), expected %d", len(instances), err, nodeCount)
		}
		return requestCount
	}
	if singleCount, totalCount := countRequests(1), countRequests(destinationCount); singleCount != totalCount {
		t.Errorf("got %d requests for %d destinations, expected %d as for one", totalCount, destinationCount, singleCount)
	}
}

// testDefaultPolicy injects a later version and default_intention_policy through a proxy, because the lab's Consul
// predates that setting.
func (c catalog) testDefaultPolicy(t *testing.T) {
	const agentReadRules = catalogReadRules + `agent_prefix "" { policy = "read" }`
	for _, test := range []struct {
		build, policy, rules string
		expected             *bool
	}{
		{"1.17.4", "", catalogReadRules, new(false)},
		{"1.18.0", "allow", agentReadRules, new(true)},
		{"1.21.2+ent", "", agentReadRules, new(false)},
		{"2.0.1", "allow", catalogReadRules, nil},
	} {
		address := c.startProxy(t, func(_ *url.URL, body []byte) []byte {
			body = regexp.MustCompile(`"build":"[^:]*`).ReplaceAll(body, []byte(`"build":"`+test.build))
			withPolicy := fmt.Appendf(nil, `"DebugConfig":{"DefaultIntentionPolicy":%q,`, test.policy)
			return bytes.Replace(body, []byte(`"DebugConfig":{`), withPolicy, 1)
		})
		reader := newReader(address, c.createToken(t, test.rules))
		v := reader.Evaluate(t.Context(), Connection{Source: "us", To: jobspec.Destination{Name: "shop"}})
		if !cmp.Equal(test.expected, v.Allowed) || errors.Is(v.Err, ErrDefaultPolicy) != (test.expected == nil) {
			t.Errorf("Consul %s: got error %v, and Allowed (-expected +got):\n%s", test.build, v.Err, cmp.Diff(test.expected, v.Allowed))
		}
	}
}
