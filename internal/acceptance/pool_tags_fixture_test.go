package acceptance

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// observationPeriod is how long a response must stay the same. It exceeds the delay with which a tag takes effect.
const observationPeriod = 2 * time.Second

// A taggedPool is the direct pool "main" on one node, with consul_tags enabled. Tags are visible to every such pool in
// a cluster, so each taggedPool needs a dedicated cluster, and its subtests run sequentially.
type taggedPool struct{ dynamicConfigPool }

func newTaggedPool(t *testing.T, c *fixture.Cluster) taggedPool {
	return taggedPool{newDynamicConfigPool(newTestJob(t, c).register())}
}

// writePool replaces the configuration of the platform's workspace.
func (p taggedPool) writePool(dynamicConfig string, attributes ...string) *fixture.Workspace {
	return p.platform.Write(p.formatDynamicConfigPool(dynamicConfig, append(attributes, "consul_tags = {}")...))
}

// runSubtest passes test a copy of p that reports to the subtest.
func (p taggedPool) runSubtest(name string, test func(*testing.T, taggedPool)) {
	p.t.Run(name, func(t *testing.T) {
		subtestSite := &testJob{Cluster: p.ForTest(t), t: t, job: p.job}
		test(t, taggedPool{dynamicConfigPool{webJob{subtestSite, p.sharedPorts}, p.platform.ForTest(t)}})
	})
}

// registerInstance adds or replaces the only instance of a Consul service.
func (p taggedPool) registerInstance(name, address string, tags ...string) error {
	parsed := netip.MustParseAddrPort(address)
	return p.Consul.Agent().ServiceRegister(&consul.AgentServiceRegistration{
		Name: name, Address: parsed.Addr().String(), Port: int(parsed.Port()), Tags: tags,
	})
}

// registerDestination starts an untagged backend that reports its requests, and returns the attributes that route to it.
func (p taggedPool) registerDestination(name string) string {
	fixture.NoError(p.t, p.registerInstance(name, p.startUnregisteredBackend(name)))
	return formatDestination(name) + "\ndiscovery = \"consul\"\n" + shortTimeouts
}

// registerTaggedApp starts a backend that reports its requests, and deregisters it when the test ends. It adds a router
// by which waitForTaggedApp detects that the tags are in effect.
func (p taggedPool) registerTaggedApp(name string, tags ...string) {
	tags = formatTraefikTags(append(tags, fmt.Sprintf("http.routers.%s-marker.rule=Host(`%[1]s.marker.test`)", name))...)
	fixture.NoError(p.t, p.registerInstance(name, p.startUnregisteredBackend(name), tags...))
	p.t.Cleanup(func() { fixture.NoError(p.t, p.Consul.Agent().ServiceDeregister(name)) })
}

func (p taggedPool) waitForTaggedApp(name string) {
	p.t.Helper()
	p.waitForResponse("http://"+name+".marker.test/", name+" /")
}

// addTaggedApp returns when the app's tags are in effect.
func (p taggedPool) addTaggedApp(name string, tags ...string) {
	p.t.Helper()
	p.registerTaggedApp(name, tags...)
	p.waitForTaggedApp(name)
}

// getURL sends one request with the options of client.
func (p taggedPool) getURL(client webClient, url string) webResponse {
	client.addr = p.Nodes()[0].Address(p.http)
	if strings.HasPrefix(url, "https:") {
		client.addr = p.Nodes()[0].Address(p.https)
	}
	return client.get(p.t.Context(), url)
}

// waitForResponse returns the time until url had the expected response, and ends the test if that exceeds a minute.
func (p taggedPool) waitForResponse(url, expected string) time.Duration {
	p.t.Helper()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		actual := p.getURL(webClient{}, url).String()
		if actual == expected {
			return time.Since(start)
		}
		if time.Since(start) > time.Minute {
			p.t.Fatalf("after a minute %s returns %q, expected %q", url, actual, expected)
		}
	}
}

// noBackend is the expected response of a request that must reach no backend, whether its handshake fails or it gets an error.
const noBackend = "no backend"

// assertResponses requests each URL repeatedly for observationPeriod, and reports the first unexpected response of each.
func (p taggedPool) assertResponses(client webClient, expectedByURL map[string]string) {
	p.t.Helper()
	failedURLs := map[string]bool{}
	for start := time.Now(); time.Since(start) < observationPeriod; time.Sleep(100 * time.Millisecond) {
		for url, expected := range expectedByURL {
			actual := p.getURL(client, url)
			if actual.String() == expected || expected == noBackend && actual.status != http.StatusOK || failedURLs[url] {
				continue
			}
			failedURLs[url] = true
			p.t.Errorf("%s returns %q, expected %q", url, actual, expected)
		}
	}
}
