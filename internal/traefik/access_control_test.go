package traefik_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// drawBiased draws values[0] more often than all other values combined.
func drawBiased(t *rapid.T, label string, values ...string) string {
	return rapid.SampledFrom(append(slices.Repeat(values[:1], 2*len(values)), values...)).Draw(t, label)
}

// newPathVariantGenerator generates variants of plain, each of which only some backends resolve to plain.
func newPathVariantGenerator(plain string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		var variant strings.Builder
		variant.WriteString("/" + drawBiased(t, "traversal", "", "open/../", "open/..;/", "open/..;x/",
			`open/..\`, `open\..\`, "open/%2e%2E/", "open/..%2f",
			"open%2F..%2F", "open/.%2e%3b/", "open/..%20/", "open/%252e%252e/", "open/..%5c", "open/..%252F", "open/x/..;/..;/"))
		for i, name := range strings.Split(plain[1:], "/") {
			if i > 0 {
				variant.WriteString(drawBiased(t, "separator", "/", `\`, "%2F", "%2f", "%5c", "%252f"))
			}
			variant.WriteString(drawBiased(t, "empty segment",
				"", "/", "./", ";x/", ".;/", "%2e/", `\`, "%2F", ";a%2Fb/", "(S(a1))/", "%20", "%3Bx/"))
			if name == "internals" {
				name = drawBiased(t, "short name", name, "INTERN~1")
			}
			for _, c := range name {
				upper := unicode.ToUpper(c)
				forms := []string{string(c), string(upper), fmt.Sprintf("%%%x", c), fmt.Sprintf("%%%X", upper), fmt.Sprintf("%%25%x", c)}
				if c == 'i' {
					forms = append(forms, "%C4%B1")
				}
				variant.WriteString(drawBiased(t, "letter", forms...))
			}
			variant.WriteString(drawBiased(t, "padding",
				"", ";", ";x", ";jsessionid=1;a=b", "%3Bx", ";a%2Fb", ".", "..", "%2e", "%20", ".%20.", "%09", "::$INDEX_ALLOCATION"))
		}
		return variant.String() + drawBiased(t, "end",
			"", "/", "/x", ".json", ".json;x", "%2Ejson", `\x`, "%2Fx", "%00", "%3Fx", "%23", "?q=/open")
	})
}

// newProtectedRoutes returns routes, of which those named "protected-*" require a password, and the protected prefixes
// of each host.
func newProtectedRoutes(t *testing.T) ([]traefik.Route, map[string][]string) {
	routes := []traefik.Route{
		newWebRoute(t, "protected-admin", "/admin", "prefix.test", "exact.any.test", "*.wild.test", "lone.test", "slashes.test"),
		newWebRoute(t, "protected-deep", "/open/internals/kit", "prefix.test", "slashes.test"),
		newWebRoute(t, "protected-root", "/", "root.test"),
		newWebRoute(t, "open-root", "/", "prefix.test", "*.any.test", "*.wild.test", "*"),
		newWebRoute(t, "open-prefix", "/open", "prefix.test", "root.test", "exact.wild.test"),
		newWebRoute(t, "open-slashes", "/", "slashes.test"), newWebRoute(t, "open-prefix-slashes", "/open", "slashes.test"),
	}
	for i, r := range routes {
		routes[i].TLS, routes[i].AllowEncodedSlash = traefik.NoTLS, strings.HasSuffix(r.Name, "slashes")
		if strings.HasPrefix(r.Name, "protected") {
			routes[i].BasicAuthUsers = []string{aliceCredentials}
		}
	}
	both := []string{"/admin", "/open/internals/kit"}
	return routes, map[string][]string{
		"prefix.test": both, "slashes.test": both, "root.test": both[:1], "lone.test": both[:1],
		"exact.any.test": both[:1], "exact.wild.test": both[:1], "other.wild.test": both[:1],
	}
}

// listResolvingBackends returns the backends that resolve the request target to prefix or to a path below it.
func listResolvingBackends(target, prefix string) (backends []string) {
	raw, _, _ := strings.Cut(target, "?")
	for name, resolve := range pathResolvers {
		if strings.HasPrefix(resolve(raw)+"/", prefix+"/") {
			backends = append(backends, name)
		}
	}
	return backends
}

// sendWithoutPassword requests variant on host. It fails the test if the request is redirected, or reaches a backend
// with a path that resolves to the protected prefix.
func sendWithoutPassword(p *proxy, host, prefix, variant string) response {
	t := p.t
	got := p.sendRequest("http://" + host + variant)
	fixture.NoError(t, got.err)
	if backends := listResolvingBackends(got.received.URI, prefix); got.received.Backend != "" && len(backends) > 0 {
		t.Errorf("%s%s without a password: got %q, expected a rejection, since %q resolve it to %s",
			host, variant, formatResponse(got), backends, prefix)
	}
	if to := got.header.Get("Location"); to != "" {
		t.Errorf("%s%s: got a redirect to %q, expected none", host, variant, to)
	}
	return got
}

func TestPathVariants_GeneratedVariantsRequirePassword(t *testing.T) {
	const examples = 300
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		routes, protected := newProtectedRoutes(t)
		p.loadRoutes(routes...)
		challengeCounts := map[string]int{}
		for host, prefixes := range protected {
			for _, prefix := range prefixes {
				for seed := range examples {
					variant := newPathVariantGenerator(prefix).Example(seed)
					got := sendWithoutPassword(p, host, prefix, variant)
					if got.status == http.StatusUnauthorized && !strings.HasPrefix(variant+"/", prefix+"/") {
						for _, backend := range listResolvingBackends(variant, prefix) {
							challengeCounts[backend]++
						}
					}
				}
			}
		}
		for backend := range pathResolvers {
			if challengeCounts[backend] < examples/10 {
				t.Errorf("%s: got 401 for %d variants, expected at least %d", backend, challengeCounts[backend], examples/10)
			}
		}
	})
}

// newDocumentedRoutes returns the routes in the doc comment of findPathVariants.
func newDocumentedRoutes(t *testing.T) []traefik.Route {
	admin, secret := newWebRoute(t, "admin", "/admin", "app.test"), newWebRoute(t, "secret", "/admin/secret", "app.test")
	admin.BasicAuthUsers, secret.AllowedCIDRs = []string{aliceCredentials}, []string{"192.0.2.1"}
	staff, api := newWebRoute(t, "staff", "", "staff.test"), newWebRoute(t, "api", "/api", "staff.test")
	staff.BasicAuthUsers, api.RateLimit = []string{aliceCredentials}, 1000
	reports, recent := newWebRoute(t, "reports", "/reports-old", "app.test"), newWebRoute(t, "recent", "/reports-recent", "app.test")
	reports.BasicAuthUsers, recent.RateLimit = []string{aliceCredentials}, 1000
	app, style := newWebRoute(t, "app", "", "app.test"), newWebRoute(t, "style", "/admin.css", "app.test")
	return []traefik.Route{app, style, admin, secret, staff, api, reports, recent}
}

// TestPathVariants_DocumentedRequests runs the example in the doc comment of findPathVariants.
func TestPathVariants_DocumentedRequests(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		p.loadRoutes(newDocumentedRoutes(t)...)
		for address, expected := range map[string][2]string{ // Without and with the password.
			"app.test/admin":          {"401", "admin /admin"},
			"app.test/Admin/x?q=1":    {"401", "app /Admin/x?q=1"},
			"app.test/admin;x":        {"401", "app /admin;x"},
			"app.test/admin.json":     {"401", "app /admin.json"},
			"app.test/admin/Secret":   {"403", "403"},
			"app.test/ADMIN/secret;x": {"403", "403"},
			"app.test/x/..;/admin":    {"403", "403"},
			"app.test/REPORT~1":       {"401", "app /REPORT~1"},
			"staff.test/API":          {"401", "staff /API"},
			"staff.test/api":          {"api /api", "api /api"},
			"app.test/admin.css":      {"style /admin.css", "style /admin.css"},
		} {
			got := [2]string{
				formatResponse(p.sendRequest("https://" + address)),
				formatResponse(p.sendRequest("https://"+address, newBasicAuthHeader("alice", "secret")...)),
			}
			if got != expected {
				t.Errorf("%s: got %q, expected %q", address, got, expected)
			}
		}
	})
}

func TestPathVariants_UnrelatedPathsNeedNoPassword(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		p.loadRoutes(newDocumentedRoutes(t)...)
		for _, other := range []string{
			"/", "/administer", "/Administer", "/admin-x", "/admin_x", "/admin2", "/admin%20panel",
			"/xadmin", "/@admin", "/.admin", "/x/admin",
			"/x;admin", "/x;a=b/y", "/a..b/..c/d...e", "/a%2520b", "/?next=/x/../admin%2F", "/.well-known/admin",
		} {
			if got := formatResponse(p.sendRequest("https://app.test" + other)); got != "app "+other {
				t.Errorf("%s: got %q, expected the app backend, since the path is not a variant of /admin", other, got)
			}
		}
	})
}

func TestAccessControl_RejectsOpaqueTarget(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		routes, _ := newProtectedRoutes(t)
		p.loadRoutes(routes...)
		for _, target := range []string{"x:http://prefix.test/admin", "http:admin", "http://prefix.test/Admin", "http:/Admin"} {
			got := sendAndHalfClose(t, p.HTTPPort, "GET "+target+" HTTP/1.1\r\nHost: prefix.test\r\nConnection: close\r\n\r\n")
			if !slices.Contains([]string{"401", "403", "502"}, fmt.Sprintf("%.3s", strings.TrimPrefix(got, "HTTP/1.1 "))) {
				t.Errorf("%s: got %.100q, expected 401, 403 or 502", target, got)
			}
		}
	})
}

func TestAccessControl_EncodedSlash(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{Ports: make([]int, 1)}, func(t *testing.T, p *proxy) {
		root := newWebRoute(t, "root", "", "app.test")
		mq, users := newWebRoute(t, "mq", "/mq", "app.test"), newWebRoute(t, "users", "/mq/users", "app.test")
		root.BasicAuthUsers, mq.AllowEncodedSlash, mq.StripPathPrefix = []string{aliceCredentials}, true, true
		dedicated := newWebRoute(t, "dedicated", "/api")
		dedicated.Port, dedicated.RateLimit = p.Ports[0], 1000
		p.loadRoutes(root, mq, users, dedicated)

		rejectionStatus := p.getEncodedSlashStatus()
		for path, expected := range map[string]string{
			"/mq/api/queues/%2F/jobs": "mq /api/queues/%2F/jobs",
			"/mq/a%2Fb?c=%2F":         "mq /a%2Fb?c=%2F",
			"/mq/users/%2F/jobs":      rejectionStatus,
			"/a%2fb":                  rejectionStatus,
			"/mq%2Fx":                 rejectionStatus,
			"/mq/..%2Fx":              "403",
		} {
			if got := formatResponse(p.sendRequest("https://app.test"+path, newBasicAuthHeader("alice", "secret")...)); got != expected {
				t.Errorf("%s: got %q, expected %q", path, got, expected)
			}
		}
		for path, expected := range map[string]string{"/api/a": "dedicated /api/a", "/api/%2F/a": rejectionStatus, "/api/..;/x": "403"} {
			if got := formatResponse(p.get(dedicated.Port, path)); got != expected {
				t.Errorf("on a dedicated port, %s: got %q, expected %q", path, got, expected)
			}
		}
	})
}

func TestAccessControl_RejectionHasResponseHeaders(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		routes := []traefik.Route{
			newWebRoute(t, "password", "", "401.test"), newWebRoute(t, "list", "", "403.test"), newWebRoute(t, "rate", "", "429.test"),
		}
		routes[0].BasicAuthUsers, routes[1].AllowedCIDRs, routes[2].RateLimit = []string{aliceCredentials}, []string{"192.0.2.1"}, 1
		for i := range routes {
			routes[i].ResponseHeaders = map[string]string{"Strict-Transport-Security": "max-age=60"}
		}
		p.loadRoutes(routes...)
		for _, status := range []string{"401", "403", "429"} {
			got := p.sendRequest("https://" + status + ".test/")
			for i := 0; i < 100 && got.status == http.StatusOK; i++ {
				got = p.sendRequest("https://" + status + ".test/")
			}
			if formatResponse(got) != status || got.header.Get("Strict-Transport-Security") != "max-age=60" {
				t.Errorf("got %q with %v, expected %s with the header", formatResponse(got), got.header, status)
			}
		}
	})
}

func TestBasicAuth_IgnoresBOMAndWhitespace(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		hash := strings.TrimPrefix(aliceCredentials, "alice:")
		r := newWebRoute(t, "app", "", "app.test")
		r.BasicAuthUsers = []string{"\ufeffalice:" + hash + "\r", "ann :" + hash, " bo b:\t" + hash}
		fixture.NoError(t, validation.CheckBasicAuthUsers(r.BasicAuthUsers))
		p.loadRoutes(r)
		for _, user := range []string{"alice", "ann", "bo b"} {
			if got := formatResponse(p.sendRequest("https://app.test/", newBasicAuthHeader(user, "secret")...)); got != "app /" {
				t.Errorf("%s: got %q, expected the app backend", user, got)
			}
		}
	})
}

// The allow lists exclude the test's client, so any request that reaches a backend has passed no access control.
func TestPathVariants_GeneratedPools(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		backends := map[string]int{}
		for i := range maxRoutes {
			backends[fmt.Sprint("r", i)] = startEcho(t, fmt.Sprint("r", i))
		}
		for seed := range 20 {
			routes := slices.DeleteFunc(poolGenerator.Example(seed), func(r traefik.Route) bool { return r.Protocol == traefik.TCP })
			for i, r := range routes {
				if routes[i].TLS, routes[i].UpstreamPort = traefik.NoTLS, backends[r.Name]; r.AllowedCIDRs != nil {
					routes[i].AllowedCIDRs = []string{"192.0.2.1"}
				}
			}
			p.loadRoutes(routes...)
			for _, host := range requestHosts {
				for variant, plain := range map[string]string{
					"/A": "/a", "/a;x/b": "/a/b", "/a/B.json": "/a/b", "/A/b": "/a/b", "/aB/c": "/ab/c", "/ABC": "/abc",
				} {
					literal, _ := traefik.MatchRoute(routes, host, variant)
					resolved, _ := traefik.MatchRoute(routes, host, plain)
					got := p.sendRequest("http://" + host + variant)
					hasAccessControl := literal.AllowedCIDRs != nil || resolved.AllowedCIDRs != nil
					isServed := got.received.Backend != ""
					if isServed && (hasAccessControl || got.received.Backend != literal.Name) ||
						variant == "/ABC" && !hasAccessControl && got.received.Backend != literal.Name {
						t.Fatalf("%s%s: got %q, expected the literal route with the resolved route's access control; routes:\n%+v",
							host, variant, formatResponse(got), routes)
					}
				}
			}
		}
	})
}
