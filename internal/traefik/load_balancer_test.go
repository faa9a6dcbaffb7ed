package traefik_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

const loadBalancerIP, allowedIP, deniedIP = "127.0.0.2", "127.0.0.3", "127.0.0.4"

// startLoadBalancer starts an HAProxy that terminates TLS and forwards to the HTTP port of p. It returns HAProxy's
// port.
func startLoadBalancer(t *testing.T, p *proxy) int {
	certificateSource := httptest.NewTLSServer(nil)
	certificateSource.Close()
	pair := certificateSource.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	fixture.NoError(t, err)
	p.WriteFile("pair.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	port := findFreePort(t)
	p.WriteFile("haproxy.cfg", fmt.Sprintf(`global
  maxconn 100
listen web
  mode http
  bind %s ssl crt %s
  timeout connect 30s
  timeout client 30s
  timeout server 30s
  option forwardfor
  http-request set-header X-Forwarded-Proto https
  server pool %s source %s
`, formatLoopbackAddress(port), filepath.Join(p.Directory, "pair.pem"), formatLoopbackAddress(p.HTTPPort), loadBalancerIP))
	binary := fixture.RequireProgram(t, program.HAProxy)
	haproxy, err := process.Start(exec.CommandContext(t.Context(), binary, "-f", filepath.Join(p.Directory, "haproxy.cfg")))
	fixture.NoError(t, err)
	t.Cleanup(haproxy.Kill)
	fixture.WaitUntil(t, func() error { return request{port: port, url: "https://unknown.test/"}.send(t.Context()).err })
	return port
}

func TestLoadBalancer_AccessControlUsesClientIP(t *testing.T) {
	if runtime.GOOS != "linux" {
		fixture.NoError(t, fmt.Errorf("%w: only Linux routes all of 127.0.0.0/8", program.ErrUnavailable))
	}
	runOnEachTraefik(t, traefik.Pool{ForwardedCIDRs: []string{"192.0.2.0/24", loadBalancerIP}}, func(t *testing.T, p *proxy) {
		private, limited := newWebRoute(t, "private", "", "private.test"), newWebRoute(t, "limited", "", "limited.test")
		private.TLS, private.AllowedCIDRs = traefik.NoTLS, []string{allowedIP + "/32"}
		limited.TLS, limited.RateLimit = traefik.NoTLS, 2
		p.loadRoutes(private, limited)
		loadBalancerPort := startLoadBalancer(t, p)

		for _, entry := range []struct {
			scheme string
			port   int
		}{{"https", loadBalancerPort}, {"http", p.HTTPPort}} {
			send := func(host, from, spoofedIP string) response {
				headers := []string{"X-Forwarded-For", spoofedIP, "X-Real-Ip", spoofedIP, "X-Forwarded-Proto", "https"}
				return request{port: entry.port, url: entry.scheme + "://" + host + "/", sourceIP: from, headers: headers}.send(t.Context())
			}
			expected := map[string]string{"https": deniedIP + ", " + allowedIP + ", " + loadBalancerIP, "http": allowedIP}[entry.scheme]
			got := send("private.test", allowedIP, deniedIP).received.Header
			if strings.Join(got.Values("X-Forwarded-For"), ", ") != expected || got.Get("X-Forwarded-Proto") != entry.scheme {
				t.Errorf("%s: got the headers %v, expected X-Forwarded-For %s", entry.scheme, got, expected)
			}
			if got := send("private.test", deniedIP, allowedIP); got.status != http.StatusForbidden {
				t.Errorf("%s: denied client with a spoofed X-Forwarded-For: got %q, expected 403", entry.scheme, formatResponse(got))
			}

			rejected := false
			for i := 0; i < 100 && !rejected; i++ {
				rejected = send("limited.test", deniedIP, fmt.Sprint("198.51.100.", i)).status == http.StatusTooManyRequests
			}
			if !rejected {
				t.Errorf("%s: got no 429, expected the rate limit to ignore a spoofed X-Forwarded-For", entry.scheme)
			}
			if got := send("limited.test", allowedIP, deniedIP); got.status != http.StatusOK {
				t.Errorf("%s: client below its rate limit: got %q, expected 200", entry.scheme, formatResponse(got))
			}
		}
	})
}

func TestLoadBalancer_TerminatesTLSBeforeHTTPPort(t *testing.T) {
	if runtime.GOOS != "linux" {
		fixture.NoError(t, fmt.Errorf("%w: only Linux routes all of 127.0.0.0/8", program.ErrUnavailable))
	}
	runOnEachTraefik(t, traefik.Pool{PublicHTTPSPort: 443, ForwardedCIDRs: []string{loadBalancerIP}}, func(t *testing.T, p *proxy) {
		app, admin := newWebRoute(t, "app", "", "app.test"), newWebRoute(t, "admin", "/admin", "app.test")
		admin.AllowedCIDRs = []string{allowedIP}
		p.loadRoutes(app, admin)
		loadBalancerPort := startLoadBalancer(t, p)

		for _, tc := range []struct{ from, path, expected string }{
			{deniedIP, "/x", "app /x"},
			{allowedIP, "/admin", "admin /admin"},
			{allowedIP, "/Admin", "app /Admin"},
			{deniedIP, "/admin", "403"},
			{deniedIP, "/Admin", "403"},
			{deniedIP, "/x/..;/admin", "403"},
		} {
			r := request{port: loadBalancerPort, url: "https://app.test" + tc.path, sourceIP: tc.from}
			if got := formatResponse(r.send(t.Context())); got != tc.expected {
				t.Errorf("%s from %s through the load balancer: got %q, expected %q", tc.path, tc.from, got, tc.expected)
			}
		}
		send := func(from, scheme string) string {
			headers := []string{"X-Forwarded-Proto", scheme, "X-Forwarded-For", allowedIP + ":40000"}
			r := request{port: p.HTTPPort, url: "http://app.test/admin", sourceIP: from, headers: headers}
			return formatResponse(r.send(t.Context()))
		}
		if got := send(loadBalancerIP, "http"); got != "301 https://app.test/admin" {
			t.Errorf("X-Forwarded-Proto http from the load balancer: got %q, expected a redirect", got)
		}
		if got := send(deniedIP, "https"); got != "301 https://app.test/admin" {
			t.Errorf("X-Forwarded-Proto https from an untrusted client: got %q, expected a redirect", got)
		}
		if got := send(loadBalancerIP, "wss"); got != "admin /admin" {
			t.Errorf("X-Forwarded-Proto wss with a port in X-Forwarded-For: got %q, expected the admin backend", got)
		}

		p.PublicHTTPSPort = 8443
		p.loadRoutes(app, admin)
		if got := send(loadBalancerIP, "https"); got != "admin /admin" {
			t.Errorf("PublicHTTPSPort differs from the load balancer's port: got %q, expected the admin backend", got)
		}
	})
}
