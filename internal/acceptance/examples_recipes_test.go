package acceptance

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// newRecipeJob registers the job that the examples refer to, on a dedicated cluster where ports 80 and 443 are free.
func newRecipeJob(t *testing.T, nodes int) *testJob {
	return (&testJob{Cluster: fixture.Start(t, testenv.Options{Nodes: nodes}), t: t, job: address.DefaultJob}).register()
}

// A rawResponse is an HTTP response with an unparsed body.
type rawResponse struct {
	status int
	header http.Header
	body   string
}

// sendRawRequest sends a request to addr, regardless of the host in url, and does not follow redirects. headers
// alternates names and values.
func sendRawRequest(t *testing.T, addr, method, url, body string, headers ...string) rawResponse {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	fixture.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := (&http.Transport{
		DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		ResponseHeaderTimeout: 30 * time.Second, ExpectContinueTimeout: 30 * time.Second,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}).RoundTrip(request)
	fixture.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	fixture.NoError(t, err)
	return rawResponse{response.StatusCode, response.Header, string(text)}
}

// startExternalServer serves handler on an address that the nodes can reach, without registering it in Consul.
func (s *testJob) startExternalServer(handler http.HandlerFunc) *httptest.Server {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", net.JoinHostPort(s.SourceAddresses()[0], "0"))
	fixture.NoError(s.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	s.t.Cleanup(server.Close)
	return server
}

func TestAccExample_Recipes(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newRecipeJob(t, 1)
	statusServer := s.startExternalServer(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "status ", r.URL.Path) })
	authServer := s.startExternalServer(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") != "session=alice" {
			http.Redirect(w, r, "https://auth.example.test/login", http.StatusFound)
		}
		w.Header().Set("Remote-User", "alice")
	})
	var uploads atomic.Int32
	for name, handler := range map[string]http.HandlerFunc{
		"blog": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat("words ", 1000)) },
		"api":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "api") },
		"uploads": func(w http.ResponseWriter, r *http.Request) {
			uploads.Add(1)
			size, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, size)
		},
		"grafana": func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header["Remote-User"], r.Header["Remote-Groups"])
		},
		"shop":        func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "shop") },
		"shop-canary": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "canary") },
	} {
		s.AddHTTPBackend(name, handler)
	}

	readRecipe := func(file string) string {
		return readExample(t, "recipes/"+file, "https://status.example.com", statusServer.URL, "https://auth.example.com", authServer.URL,
			"example.com", "example.test")
	}
	platform, team := s.NewWorkspace(), s.NewWorkspace()
	applyRecipe := func(recipe string) {
		t.Helper()
		fixture.NoError(t, platform.WriteFile("dynamic.yml", readRecipe(recipe+"/dynamic.yml")))
		platform.Write(readRecipe("pool.tf")).Apply()
		team.Write(readRecipe(recipe + "/main.tf")).Apply()
	}
	sendRequest := func(method, host, body string, headers ...string) rawResponse {
		t.Helper()
		return sendRawRequest(t, s.Nodes()[0].Address(443), method, "https://"+host+".example.test/", body, headers...)
	}
	expectResponse := func(description string, got rawResponse, status int, body string, headers ...string) {
		t.Helper()
		if got.status != status || body != "" && got.body != body {
			t.Errorf("%s: got %d %.80q, expected %d %q", description, got.status, got.body, status, body)
		}
		for i := 0; i < len(headers); i += 2 {
			if value := got.header.Get(headers[i]); value != headers[i+1] {
				t.Errorf("%s: header %s: got %q, expected %q", description, headers[i], value, headers[i+1])
			}
		}
	}

	fixture.NoError(t, platform.WriteFile("dynamic.yml", readRecipe("dynamic.yml")))
	platform.Write(readRecipe("pool.tf") + readRecipe("compression.tf")).Apply()
	expectResponse("a client with gzip", sendRequest("GET", "blog", "", "Accept-Encoding", "gzip"), 200, "", "Content-Encoding", "gzip")
	expectResponse("a client without gzip", sendRequest("GET", "blog", ""), 200, strings.Repeat("words ", 1000))

	s.requireNoRestart(func() {
		applyRecipe("cors")
		const app, allow = "https://app.example.test", "Access-Control-Allow-Origin"
		expectResponse("a preflight", sendRequest("OPTIONS", "api", "", "Origin", app, "Access-Control-Request-Method", "PUT"), 200, "",
			allow, app, "Access-Control-Allow-Methods", "GET,POST,PUT,DELETE")
		expectResponse("a request from the allowed origin", sendRequest("GET", "api", "", "Origin", app), 200, "api", allow, app)
		expectResponse("a request from another origin", sendRequest("GET", "api", "", "Origin", "https://other.example.test"), 200,
			"api", allow, "")

		applyRecipe("body-limit")
		expectResponse("a body at the limit", sendRequest("POST", "uploads", strings.Repeat("x", 10_000_000)), 200, "10000000")
		expectResponse("a body over the limit",
			sendRequest("POST", "uploads", strings.Repeat("x", 10_000_001), "Expect", "100-continue"), 413, "")
		if got := uploads.Load(); got != 1 {
			t.Errorf("got %d uploads at the backend, expected 1", got)
		}

		applyRecipe("maintenance")
		expectResponse("a wiki with no instance", sendRequest("GET", "wiki", ""), 503, "status /maintenance.html")
		s.AddHTTPBackend("wiki", newEchoHandler("wiki"))
		fixture.WaitUntil(t, func() error {
			if got := sendRequest("GET", "wiki", ""); got.status != http.StatusOK {
				return fmt.Errorf("got status %d after the wiki recovered, expected 200", got.status)
			}
			return nil
		})

		applyRecipe("single-sign-on")
		expectResponse("an unauthenticated client", sendRequest("GET", "grafana", "", "Remote-User", "admin"), 302, "",
			"Location", "https://auth.example.test/login")
		expectResponse("an authenticated client",
			sendRequest("GET", "grafana", "", "Cookie", "session=alice", "Remote-User", "admin", "Remote-Groups",
				"admins"), 200, "[alice] []")
		authServer.Close()
		expectResponse("an authenticated client while the authentication server is down",
			sendRequest("GET", "grafana", "", "Cookie", "session=alice"), 500, "")

		team.Write(readRecipe("canary/main.tf")).Apply()
		var canaries []rawResponse
		for range 200 {
			if got := sendRequest("GET", "shop", ""); got.body == "canary" {
				canaries = append(canaries, got)
			}
		}
		if len(canaries) < 15 || len(canaries) > 25 {
			t.Fatalf("got %d of 200 requests at the canary, expected about 20", len(canaries))
		}
		var cookies []string
		for _, c := range (&http.Response{Header: canaries[0].header}).Cookies() {
			cookies = append(cookies, c.Name+"="+c.Value)
		}
		for range 10 {
			expectResponse("a client with the canary's cookie", sendRequest("GET", "shop", "", "Cookie", strings.Join(cookies, "; ")),
				200, "canary")
		}
	})
}
