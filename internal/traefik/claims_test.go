package traefik_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/claim"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

const maxRoutes = 7

var (
	claimedHosts    = []string{"a.x.test", "b.x.test", "*.x.test", "*.a.x.test", "*"}
	claimedPrefixes = []string{"/", "/a", "/ab", "/a/b"}
	requestHosts    = []string{"a.x.test", "b.x.test", "c.x.test", "b.a.x.test", "x.test"}
	requestPaths    = []string{"/", "/a", "/ab/c", "/a/b", "/a/bc", "/abc"}
)

// routeGenerator draws from few hosts and prefixes, so that most routes overlap.
var routeGenerator = rapid.Custom(func(t *rapid.T) traefik.Route {
	r := traefik.Route{
		Protocol: traefik.HTTP,
		Web:      traefik.Web{TLS: traefik.Terminate, PathPrefix: rapid.SampledFrom(claimedPrefixes).Draw(t, "prefix")},
	}
	r.Hosts = rapid.SliceOfNDistinct(rapid.SampledFrom(claimedHosts), 1, 2, rapid.ID).Draw(t, "hosts")
	switch rapid.SampledFrom([]string{"https", "https", "https", "https", "http", "passthrough", "tcp"}).Draw(t, "kind") {
	case "http":
		r.TLS = traefik.NoTLS
	case "passthrough":
		r.Protocol, r.TLS, r.PathPrefix = traefik.TCP, traefik.Passthrough, "/"
	case "tcp":
		r.Protocol, r.PathPrefix = traefik.TCP, "/"
	}
	if rapid.Bool().Draw(t, "protected") {
		r.AllowedCIDRs = []string{"127.0.0.0/8"}
	}
	return r
})

// poolGenerator draws routes, and keeps those whose claims do not conflict with an earlier route.
var poolGenerator = rapid.Custom(func(t *rapid.T) []traefik.Route {
	var routes []traefik.Route
	for i, r := range rapid.SliceOfN(routeGenerator, 3, maxRoutes).Draw(t, "routes") {
		if r.Name = fmt.Sprint("r", i); traefik.CheckClaims("main", r, routes) == nil {
			routes = append(routes, r)
		}
	}
	return routes
})

// matchModelRoutes is a reference implementation of routing, on labels and segments. It returns the names of all
// matching routes with the highest precedence.
func matchModelRoutes(routes []traefik.Route, host, path string) []string {
	segments := func(p string) []string { return strings.FieldsFunc(p, func(r rune) bool { return r == '/' }) }
	wildcard := strings.Join(append([]string{"*"}, strings.Split(host, ".")[1:]...), ".")
	names := []string{host, wildcard, "*"}
	best, matches := -1, []string{}
	for _, r := range routes {
		prefix, requested := segments(r.PathPrefix), segments(path)
		score := len(prefix)
		rank := slices.IndexFunc(names, func(name string) bool { return slices.Contains(r.Hosts, name) })
		if rank < 0 || len(prefix) > len(requested) || !slices.Equal(prefix, requested[:len(prefix)]) {
			continue
		}
		// A route does not apply if a route with a more specific host cannot share the host with it.
		if slices.ContainsFunc(routes, func(narrower traefik.Route) bool {
			return slices.ContainsFunc(names[:rank], func(name string) bool { return slices.Contains(narrower.Hosts, name) }) &&
				(narrower.TLS != r.TLS || narrower.Protocol == traefik.TCP || r.Protocol == traefik.TCP)
		}) {
			continue
		}
		score += 100 * (len(names) - rank)
		if score > best {
			best, matches = score, nil
		}
		if score == best {
			matches = append(matches, r.Name)
		}
	}
	return matches
}

func TestClaims_MatchIsUniqueAndOrderIndependent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		routes := poolGenerator.Draw(t, "pool")
		shuffled := rapid.Permutation(routes).Draw(t, "order")
		for i, r := range shuffled {
			if err := traefik.CheckClaims("main", r, shuffled[:i]); err != nil {
				t.Fatalf("after shuffling: got %v, expected no conflict", err)
			}
		}
		for _, host := range requestHosts {
			for _, path := range requestPaths {
				got, _ := traefik.MatchRoute(shuffled, host, path)
				if expected := strings.Join(matchModelRoutes(routes, host, path), " and "); got.Name != expected {
					t.Fatalf("%s%s: got %q, expected %q", host, path, got.Name, expected)
				}
			}
		}
	})
}

func TestTrafficShifts_ListEveryRoutePair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := poolGenerator.Draw(t, "pool")
		i := rapid.IntRange(0, len(before)-1).Draw(t, "changed")
		after := slices.Delete(slices.Clone(before), i, i+1)
		if rapid.Bool().Draw(t, "added") {
			before, after = after, before
		}
		var got, expected []string
		for _, h := range traefik.ListTrafficShifts(before, after) {
			got = append(got, h.From.Name+">"+h.To.Name)
		}
		for _, host := range requestHosts {
			for _, path := range requestPaths {
				from, to := strings.Join(matchModelRoutes(before, host, path), ""), strings.Join(matchModelRoutes(after, host, path), "")
				if from != "" && from != to {
					expected = append(expected, from+">"+to)
				}
			}
		}
		slices.Sort(expected)
		if expected = slices.Compact(expected); !slices.Equal(got, expected) {
			t.Fatalf("got %v, expected %v", got, expected)
		}
	})
}

// predictResponses returns the expected results of formatResponse for an HTTP and an HTTPS request.
func predictResponses(routes []traefik.Route, host, path string) [2]string {
	matched := strings.Join(matchModelRoutes(routes, host, path), " and ")
	expected := [2]string{"404", "404"}
	if i := slices.IndexFunc(routes, func(r traefik.Route) bool { return r.Name == matched }); i >= 0 {
		switch r := routes[i]; {
		case r.TLS == traefik.NoTLS:
			expected[0] = matched + " " + path
		case r.Protocol == traefik.TCP:
			expected[1] = matched + " " + path
		default:
			expected = [2]string{"301 https://" + host + path, matched + " " + path}
		}
	}
	return expected
}

func TestRouting_MatchesModel(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{PublicHTTPSPort: 443, ForwardedCIDRs: []string{"192.0.2.1"}}, func(t *testing.T, p *proxy) {
		plain, passthrough := map[string]int{}, map[string]int{}
		for i := range maxRoutes {
			name := fmt.Sprint("r", i)
			plain[name], passthrough[name] = startEcho(t, name), startTLSServer(t, newEchoHandler(name))
		}
		for seed := range 15 {
			routes := poolGenerator.Example(seed)
			for i, r := range routes {
				if routes[i].UpstreamPort = plain[r.Name]; r.TLS == traefik.Passthrough {
					routes[i].UpstreamPort = passthrough[r.Name]
				}
			}
			p.loadRoutes(routes...)
			for _, host := range requestHosts {
				for _, path := range requestPaths {
					expected := predictResponses(routes, host, path)
					got := [2]string{
						formatResponse(p.sendRequest("http://" + host + path)), formatResponse(p.sendRequest("https://" + host + path)),
					}
					if got != expected {
						t.Fatalf("%s%s: got %q, expected %q, with the routes\n%+v", host, path, got, expected, routes)
					}
				}
			}
		}
	})
}

func TestClaims_ConflictNamesHolder(t *testing.T) {
	existing := []traefik.Route{
		{Name: "api", Protocol: traefik.HTTP, Web: traefik.Web{Hosts: []string{"app.test"}, PathPrefix: "/api"}},
		{Name: "db", Protocol: traefik.TCP, Web: traefik.Web{Hosts: []string{"db.test"}}},
	}
	for _, tc := range []struct {
		route    traefik.Route
		expected string
	}{
		{
			traefik.Route{Web: traefik.Web{Hosts: []string{"new.test", "APP.test."}, PathPrefix: "/api/"}},
			`host "app.test/api" belongs to service "api"`,
		},
		{
			traefik.Route{Web: traefik.Web{Hosts: []string{"db.test"}, PathPrefix: "/x"}},
			`service "db", which is a TCP route and uses the entire host`,
		},
		{traefik.Route{Web: traefik.Web{Hosts: []string{"app.test"}, TLS: traefik.Passthrough}}, `service "api", which serves /api there`},
		{traefik.Route{Web: traefik.Web{Hosts: []string{"app.test"}, TLS: traefik.NoTLS}}, `service "api", which has tls = "terminate"`},
		{traefik.Route{Web: traefik.Web{Hosts: []string{"app.test", "*.test"}, PathPrefix: "/API"}}, ""},
	} {
		err := traefik.CheckClaims("main", tc.route, existing)
		_, rejected := errors.AsType[*claim.ConflictError](err)
		if rejected != (tc.expected != "") || !strings.Contains(fmt.Sprint(err), tc.expected) {
			t.Errorf("%+v: got %v, expected %q", tc.route, err, tc.expected)
		}
	}
}

func TestTrafficShifts_LostAccessControls(t *testing.T) {
	from := traefik.Route{
		Name: "from", AllowedCIDRs: []string{"10.0.0.0/16", "192.0.2.1"},
		Web: traefik.Web{TLS: traefik.Terminate, BasicAuthUsers: []string{"a:1", "b:2"}, RateLimit: 10},
	}
	for expected, routes := range map[string][]traefik.Route{
		"": {{}, from, {
			Name: "stricter", AllowedCIDRs: []string{"10.0.1.0/24", "192.0.2.1/32"},
			Web: traefik.Web{BasicAuthUsers: []string{"a:1"}, RateLimit: 5},
		}},
		"allowed_cidrs basic_auth_users rate_limit tls": {
			{Name: "open", Web: traefik.Web{TLS: traefik.NoTLS}},
			{
				Name: "looser", AllowedCIDRs: []string{"10.0.0.0/8"},
				Web: traefik.Web{TLS: traefik.NoTLS, BasicAuthUsers: []string{"a:1", "c:3"}, RateLimit: 11},
			},
		},
	} {
		for _, to := range routes {
			if got := strings.Join(traefik.TrafficShift{From: from, To: to}.ListLostAccessControls(), " "); got != expected {
				t.Errorf("to %q: got %q, expected %q", to.Name, got, expected)
			}
		}
	}
}
