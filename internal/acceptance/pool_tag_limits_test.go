package acceptance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

const tagsHaveNoEffect = "Some tags would have no effect"

// startMemoryLimitedPool fails the test unless a cgroup limits the pool's Traefik to the default memory. Without that
// limit, a regression would go undetected or exhaust the machine's memory.
func startMemoryLimitedPool(t *testing.T) taggedPool {
	p := newTaggedPool(t, fixture.Start(t, testenv.Options{Nodes: 1, ClientConfig: testenv.NoCNI}))
	p.writePool("").Apply()
	const script = `find /sys/fs/cgroup -path "*/$1*" '(' -name memory.limit_in_bytes -o -name memory.max ')' -exec cat {} + || true`
	limit, err := p.Nodes()[0].RunShell(t.Context(), script, p.listPoolAllocations()[0].ID+"."+pool.TraefikTask)
	fixture.NoError(t, err)
	if expected := strconv.Itoa(pool.DefaultMemory << 20); strings.TrimSpace(limit) != expected {
		t.Fatalf("the memory limit of Traefik's cgroup is %q, expected %s", limit, expected)
	}
	return p
}

// assertServedFor requests every URL in rounds for duration, and ends the test after a round with an unexpected response.
func (p taggedPool) assertServedFor(duration time.Duration, expectedByURL map[string]string) {
	p.t.Helper()
	for start := time.Now(); time.Since(start) < duration; time.Sleep(100 * time.Millisecond) {
		var failures []string
		for url, expected := range expectedByURL {
			if actual := p.getURL(webClient{}, url).String(); actual != expected {
				failures = append(failures, fmt.Sprintf("%s returns %q, expected %q", url, actual, expected))
			}
		}
		if len(failures) > 0 {
			p.t.Fatalf("%d of %d requests failed; the first: %s", len(failures), len(expectedByURL), failures[0])
		}
	}
}

// assertPromptInstanceChanges replaces the instance of the Consul service "probe", which probe.test routes to. The limit
// of a second is on the median, since the tests share their CPUs.
func (p taggedPool) assertPromptInstanceChanges() {
	p.t.Helper()
	var delays []time.Duration
	for range 5 {
		backend := fixture.UniqueName("probe")
		fixture.NoError(p.t, p.registerInstance("probe", p.startUnregisteredBackend(backend)))
		delay := p.waitForResponse("https://probe.test/", backend+" /")
		if delay > 5*time.Second {
			p.t.Errorf("an instance change took %v, expected at most 5s", delay)
			return
		}
		delays = append(delays, delay.Round(time.Millisecond))
		time.Sleep(200 * time.Millisecond)
	}
	p.t.Log("instance changes took", delays)
	if slices.Sort(delays); delays[len(delays)/2] > time.Second {
		p.t.Errorf("instance changes took %v, expected a median of at most 1s", delays)
	}
}

func nestRule(rule string, depth int) string {
	return strings.Repeat("(", depth) + rule + strings.Repeat(")", depth)
}

// joinPathPrefixes returns a rule with no host that matches /<name>-0/ and so on.
func joinPathPrefixes(name string, count int) string {
	var matchers []string
	for index := range count {
		matchers = append(matchers, fmt.Sprintf("PathPrefix(`/%s-%d/`)", name, index))
	}
	return strings.Join(matchers, "||")
}

// padRule returns a rule of byteCount bytes that matches host.
func padRule(host string, byteCount int) string {
	prefix, suffix := "Host(`"+host+"`)||Path(`/", "`)"
	return prefix + strings.Repeat("x", byteCount-len(prefix)-len(suffix)) + suffix
}

func TestAccPool_RuleLimits(t *testing.T) {
	t.Parallel()
	p := startMemoryLimitedPool(t)
	p.NewWorkspace().Write(p.formatWebService("shop", "shop.test", p.registerDestination("shop")) +
		p.formatWebService("probe", "probe.test", p.registerDestination("probe"))).Apply()

	for _, test := range []struct{ kind, matcher string }{{"http", "Host"}, {"tcp", "HostSNI"}} {
		p.runSubtest("DeepNesting_"+test.kind, func(_ *testing.T, p taggedPool) {
			app := "nested-" + test.kind
			router := test.kind + ".routers." + app
			p.requireNoRestart(func() {
				p.registerTaggedApp(app, router+".rule="+nestRule(test.matcher+"(`nested.test`)", 15000), router+".tls=true")
				p.assertServedFor(5*time.Second, map[string]string{"https://shop.test/": "shop /"})
				p.waitForTaggedApp(app)
				p.assertPromptInstanceChanges()
				p.assertResponses(webClient{}, map[string]string{"https://nested.test/": "404"})
			})
			for range 2 {
				p.requireDiagnostic(p.platform.RequireEmptyPlan().Warnings, tagsHaveNoEffect, app)
			}
		})
	}

	p.runSubtest("Boundaries", func(t *testing.T, p taggedPool) {
		tests := []struct {
			app, rule, url string
			accepted       bool
		}{
			{"bytes-4096", padRule("bytes-4096.test", 4096), "https://bytes-4096.test/", true},
			{"bytes-4097", padRule("bytes-4097.test", 4097), "https://bytes-4097.test/", false},
			{"depth-15", nestRule("Host(`depth-15.test`)", 15), "https://depth-15.test/", true},
			{"depth-17", nestRule("Host(`depth-17.test`)", 17), "https://depth-17.test/", false},
			{"matchers-128", joinPathPrefixes("a", 128), "https://other.test/a-127/", true},
			{"matchers-129", joinPathPrefixes("b", 129), "https://other.test/b-0/", false},
		}
		expectedByURL := map[string]string{}
		for _, test := range tests {
			p.addTaggedApp(test.app, "http.routers."+test.app+".rule="+test.rule)
			expectedByURL[test.url] = "404"
			if _, path, _ := strings.Cut(test.url, ".test"); test.accepted {
				expectedByURL[test.url] = test.app + " " + path
			}
		}
		p.assertResponses(webClient{}, expectedByURL)
		warning := p.requireDiagnostic(p.platform.RequireEmptyPlan().Warnings, tagsHaveNoEffect)
		for _, test := range tests {
			if named := strings.Contains(warning.Detail, test.app); named == test.accepted {
				t.Errorf("%s is accepted: %t, and the warning names it: %t\n%s", test.app, test.accepted, named, warning)
			}
		}
	})
}

func TestAccPool_HostlessRuleWithManyHosts(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	const hostCount = 100
	const service = "count = %d\npool = \"main\"\nname = \"%s-${count.index}\"\nhosts = [\"host-${count.index}.test\"]\n%s"
	p := startMemoryLimitedPool(t)
	destination := p.registerDestination("app")
	p.NewWorkspace().Write(p.formatLabeledService("root", service, hostCount, "root", destination) +
		p.formatLabeledService("admin", service, hostCount/2, "admin",
			destination+"\n"+formatPathPrefix("/admin")+"\n"+formatBasicAuthUsers("ann")) +
		p.formatWebService("probe", "probe.test", p.registerDestination("probe"))).Apply("-parallelism=200")
	expectedByURL := map[string]string{}
	for index := range hostCount {
		expectedByURL[fmt.Sprintf("https://host-%d.test/", index)] = "app /"
	}

	// A rule may have at most 128 matchers.
	for _, alternativeCount := range []int{10, 128, 300} {
		p.runSubtest(fmt.Sprint(alternativeCount, "Alternatives"), func(_ *testing.T, p taggedPool) {
			app, prefix := fmt.Sprint("paths-", alternativeCount), fmt.Sprint(alternativeCount)
			p.requireNoRestart(func() {
				p.registerTaggedApp(app, "http.routers."+app+".rule="+joinPathPrefixes(prefix, alternativeCount))
				p.assertServedFor(observationPeriod, expectedByURL)
				p.assertPromptInstanceChanges()
				p.waitForTaggedApp(app)
				p.assertServedFor(5*time.Second, expectedByURL)
			})

			path := "/" + prefix + "-0/"
			expectedOnOtherHost := app + " " + path
			if alternativeCount > 128 {
				expectedOnOtherHost = "404"
			}
			p.assertResponses(webClient{}, map[string]string{
				"https://host-0.test/admin": "401", "https://host-0.test" + path: "app " + path,
				"https://other.test" + path: expectedOnOtherHost,
			})
			if alternativeCount > 128 {
				p.requireDiagnostic(p.platform.RequireEmptyPlan().Warnings, tagsHaveNoEffect, app)
			}
		})
	}
}
