package traefik_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

func newBasicAuthHeader(user, password string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

// formatResponse returns the backend's name and the URI that it received, or else the status and any Location header.
func formatResponse(r response) string {
	switch {
	case r.err != nil:
		return r.err.Error()
	case r.received.Backend != "":
		return r.received.Backend + " " + r.received.URI
	}
	return strings.TrimSpace(fmt.Sprint(r.status, " ", r.header.Get("Location")))
}

func TestRouting_ByHostAndPrefix(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{PublicHTTPSPort: 8443}, func(t *testing.T, p *proxy) {
		api, plain := newWebRoute(t, "api", "/api/", "app.test"), newWebRoute(t, "plain", "", "plain.test")
		api.StripPathPrefix, plain.TLS = true, traefik.NoTLS
		passthrough := traefik.Route{
			Name: "passthrough", Protocol: traefik.TCP, UpstreamPort: startTLSServer(t, newEchoHandler("passthrough")),
			Web: traefik.Web{TLS: traefik.Passthrough, Hosts: []string{"passthrough.any.test"}},
		}
		routes := []traefik.Route{newWebRoute(t, "app", "", "App.Test"), newWebRoute(t, "any", "", "*.any.test"), api, plain, passthrough}
		p.loadRoutes(routes...)
		for address, expected := range map[string]string{
			"https://app.test/":             "app /",
			"https://APP.test:8443/x":       "app /x",
			"https://app.test./x":           "app /x",
			"https://app.test/api":          "api /",
			"https://app.test/api/v1?q=":    "api /v1?q=",
			"https://app.test/apix":         "app /apix",
			"https://app.test/a%2Fb":        "app /a%2Fb",
			"http://app.test/api?q=1":       "301 https://app.test:8443/api?q=1",
			"https://a.any.test/":           "any /",
			"https://A.Any.Test:8443/":      "any /",
			"https://a.any.test./":          "any /",
			"http://a.any.test/":            "301 https://a.any.test:8443/",
			"https://a.b.any.test/":         "404",
			"https://any.test/":             "404",
			"https://a.anyxtest/":           "404",
			"https://a.any.test.other/":     "404",
			"http://plain.test/":            "plain /",
			"https://plain.test/":           "404",
			"https://passthrough.any.test/": "passthrough /",
			"https://PASSTHROUGH.any.test/": "passthrough /",
			"http://passthrough.any.test/":  "404",
			"https://unknown.test/":         "404",
			"http://unknown.test/":          "404",
		} {
			if got := formatResponse(p.sendRequest(address)); got != expected {
				t.Errorf("%s: got %q, expected %q", address, got, expected)
			}
		}
		misdirected := request{port: p.HTTPSPort, url: "https://passthrough.any.test/", sni: "a.any.test"}
		if got := misdirected.send(t.Context()); formatResponse(got) != "421" {
			t.Errorf("passthrough host over another host's connection: got %q, expected 421", formatResponse(got))
		}

		p.PublicHTTPSPort = 443
		p.loadRoutes(routes...)
		if got, expected := formatResponse(p.sendRequest("http://app.test:80/x")), "301 https://app.test/x"; got != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	})
}

// listTraversalPaths returns paths of up to three segments that a backend may resolve to other paths.
func listTraversalPaths() []string {
	paths, last := []string{}, []string{""}
	for depth := range 3 {
		var next []string
		for _, start := range last {
			for _, segment := range []string{"/admin", "/open", "/", "/..", "/%2e", "%2Fadmin", "%2f%2E."} {
				if depth > 0 || segment[0] == '/' {
					next = append(next, start+segment)
				}
			}
		}
		paths, last = append(paths, next...), next
	}
	return append(paths, "/%61dmin", "/open/./../admin/x?a=//b", "/open/..%2F/other.test", `//\other.test`, "/open/../admin?x")
}

// checkNoBypass requests variant on host without a password. If a backend receives it, the cleaned path must belong to
// that backend's route, which must be unprotected.
func checkNoBypass(p *proxy, routes []traefik.Route, host, variant string) {
	t := p.t
	got := p.sendRequest("http://" + host + variant)
	if to := got.header.Get("Location"); to != "" {
		t.Errorf("%s%s: got a redirect to %q, expected none", host, variant, to)
	}
	fixture.NoError(t, got.err)
	if got.received.Backend == "" {
		return
	}
	u, err := url.ParseRequestURI(got.received.URI)
	fixture.NoError(t, err)
	resolved, _ := traefik.MatchRoute(routes, host, path.Clean(u.Path))
	if resolved.Name != got.received.Backend || len(resolved.BasicAuthUsers) > 0 {
		t.Errorf("%s%s without a password: got %q, expected a rejection or the route %q",
			host, variant, formatResponse(got), resolved.Name)
	}
}

func TestPathVariants_TraversalRequiresPassword(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		// Each host has a protected /admin and an unprotected /open, through a different combination of routes.
		routes := []traefik.Route{
			newWebRoute(t, "protected-prefix", "/admin", "prefix.test", "exact.any.test", "*.wild.test"),
			newWebRoute(t, "protected-root", "/", "root.test"),
			newWebRoute(t, "open-root", "/", "prefix.test", "*.any.test"),
			newWebRoute(t, "open-prefix", "/open", "root.test", "exact.wild.test"),
		}
		for i := range routes {
			if routes[i].TLS = traefik.NoTLS; i < 2 {
				routes[i].BasicAuthUsers = []string{aliceCredentials}
			}
		}
		p.loadRoutes(routes...)
		for _, host := range []string{"prefix.test", "root.test", "exact.any.test", "exact.wild.test"} {
			for _, variant := range listTraversalPaths() {
				checkNoBypass(p, routes, host, variant)
			}
		}
		for _, host := range []string{
			"EXACT.any.test.", "exact.any.test..", "exact.any.test.:80", "exact.any.test:", "exact.any.test:80:80", "exact.any.test:x",
		} {
			if got := p.sendRequest("http://" + host + "/admin"); got.received.Backend != "" || got.err != nil {
				t.Errorf("%s without a password: got %q, expected a rejection", host, formatResponse(got))
			}
		}
		for address, expected := range map[string]string{
			"http://prefix.test/open/a.b/..c/?to=//a/../b%2F": "open-root /open/a.b/..c/?to=//a/../b%2F",
			"http://prefix.test/open%2Fx?q=1":                 p.getEncodedSlashStatus(),
			"http://other.any.test/a%2Fb":                     "open-root /a%2Fb",
			"http://prefix.test/admin":                        "401",
		} {
			if got := formatResponse(p.sendRequest(address)); got != expected {
				t.Errorf("%s: got %q, expected %q", address, got, expected)
			}
		}
	})
}

func TestAccessControl_EnforcedDuringReloads(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{}, func(t *testing.T, p *proxy) {
		protected, other := newWebRoute(t, "protected", "/admin", "app.test"), newWebRoute(t, "other", "", "other.test")
		protected.TLS, other.TLS = traefik.NoTLS, traefik.NoTLS
		p.loadRoutes()
		done := make(chan struct{})
		var client sync.WaitGroup
		defer client.Wait()
		defer close(done)
		client.Go(func() {
			for range 20_000 {
				select {
				case <-done:
					return
				default:
				}
				if got := p.sendRequest("http://app.test/admin"); got.received.Backend != "" || got.err != nil {
					t.Errorf("without a password: got %q, expected a rejection", formatResponse(got))
				}
			}
		})
		for i := range 6 {
			user := fmt.Sprint("user", i)
			protected.BasicAuthUsers = []string{user + strings.TrimPrefix(aliceCredentials, "alice")}
			p.loadRoutes([]traefik.Route{protected, other}[:1+i%2]...)
			sendAs := func(name string) string {
				return formatResponse(p.sendRequest("http://app.test/admin", newBasicAuthHeader(name, "secret")...))
			}
			if got := sendAs(user); got != "protected /admin" {
				t.Errorf("new user: got %q, expected the protected backend", got)
			}
			if got := sendAs(fmt.Sprint("user", i-1)); got != "401" {
				t.Errorf("removed user: got %q, expected 401", got)
			}
		}
	})
}

func TestRoutes_EscapeUserInput(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{LogLevel: "debug", AccessLog: true}, func(t *testing.T, p *proxy) {
		r := newWebRoute(t, "007", "/a.b_c~d-E", "xn--bcher-kva.a_b.test")
		r.RequestHeaders, r.ResponseHeaders = map[string]string{"Cookie": "", "usersFile": "x"}, map[string]string{"x-powered-by": ""}
		values := []string{
			`{{ env "NOMAD_TASK_DIR" }}`, "{{{", "}}", "${NOMAD_JOB_ID} $$ $(id) `id`", `"usersFile":"`,
			`\u007b \n \\ ' "`, "a, b: #c", "a\tb",
			"true", "null", "007", "1e3", "<&>", "é \u2028 \ufeff 😀 x", "║24║a║b", "%s %2F",
		}
		for i, value := range values {
			name := fmt.Sprintf("X-a.b$'`%d", i)
			r.RequestHeaders[name], r.ResponseHeaders[name] = value, value
		}
		hashes := map[string]string{
			"{{.}} ${x} é": strings.TrimPrefix(aliceCredentials, "alice:"),
			"apache":       "$apr1$pepper12$cUp/BgaDaXwv5xBsnQG3J.",
			"crypt":        "$1$pepper12$Og8bpt8WKmfku2a8Dm79l0",
			"bcrypt":       "$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW",
		}
		for user, hash := range hashes {
			r.BasicAuthUsers = append(r.BasicAuthUsers, user+":"+hash)
		}
		for _, err := range []error{
			validation.CheckHost(r.Hosts[0]), validation.CheckPathPrefix(r.PathPrefix),
			validation.CheckHeaders(r.RequestHeaders), validation.CheckBasicAuthUsers(r.BasicAuthUsers),
		} {
			fixture.NoError(t, err)
		}
		p.loadRoutes(r)

		address := "https://" + r.Hosts[0] + r.PathPrefix
		got := p.sendRequest(address, append(newBasicAuthHeader("bcrypt", "secret"), "Cookie", "a=b")...)
		for name, expected := range r.RequestHeaders {
			if sent := got.received.Header.Get(name); sent != expected {
				t.Errorf("the backend got %s: %q, expected %q", name, sent, expected)
			}
		}
		for name, expected := range r.ResponseHeaders {
			if sent := got.header.Get(name); sent != expected {
				t.Errorf("the client got %s: %q, expected %q", name, sent, expected)
			}
		}
		exposedText := p.get(p.DashboardPort, "/api/rawdata").body + p.readLog()
		if strings.Contains(exposedText, "PRIVATE KEY") {
			t.Error("the dashboard or the log contains the key of the default certificate")
		}
		for user, hash := range hashes {
			withPassword := p.sendRequest(address, newBasicAuthHeader(user, "secret")...)
			withHash := p.sendRequest(address, newBasicAuthHeader(user, hash)...)
			if withPassword.status != http.StatusOK || withHash.status != http.StatusUnauthorized {
				t.Errorf("%s: got %q with the password and %q with its hash, expected 200 and 401",
					user, formatResponse(withPassword), formatResponse(withHash))
			}
			if strings.Contains(exposedText, hash) {
				t.Errorf("the dashboard or the log contains the hash of %s", user)
			}
		}
	})
}
