package acceptance

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

func TestAccService_ClientAddressBehindHAProxy(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testClientAddressBehindHAProxy)
}

func testClientAddressBehindHAProxy(t *testing.T, kind string) {
	c := oneNode.Get(t)
	s := newWebJob(t, c, fmt.Sprintf("forwarded_headers_trusted_cidrs = [%q]", c.Host()), kind)
	allowedIP, deniedIP := s.SourceAddresses()[0], s.SourceAddresses()[1]
	blue := s.startWebBackend("blue")
	s.NewWorkspace().Write(s.formatWebService("private", "private.test", `tls = "none"`,
		fmt.Sprintf("allowed_cidrs = [%q]", allowedIP), blue) +
		s.formatWebService("limited", "limited.test", `tls = "none"`, "rate_limit = 2", blue)).Apply()

	dir := t.TempDir()
	haproxyAddress, poolAddress := net.JoinHostPort(s.Host(), strconv.Itoa(fixture.AllocatePort())), s.Nodes()[0].Address(s.http)
	pair := testenv.NewCertificateAuthority().Issue("private.test", "limited.test")
	fixture.NoError(t, os.WriteFile(filepath.Join(dir, "pair.pem"), []byte(pair.ChainPEM+pair.KeyPEM), 0o600))
	fixture.NoError(t, os.WriteFile(filepath.Join(dir, "haproxy.cfg"), fmt.Appendf(nil, `global
  maxconn 100
listen web
  mode http
  bind %s ssl crt %s/pair.pem
  timeout connect 30s
  timeout client 30s
  timeout server 30s
  option forwardfor
  http-request set-header X-Forwarded-Proto https
  server pool %s
`, haproxyAddress, dir, poolAddress), 0o600))
	haproxy, err := s.StartProgram(t.Context(), fixture.RequireProgram(t, program.HAProxy), "-f", filepath.Join(dir, "haproxy.cfg"))
	fixture.NoError(t, err)
	t.Cleanup(haproxy.Kill)
	fixture.WaitUntil(t, func() error { return webClient{addr: haproxyAddress}.get(t.Context(), "https://unknown.test").err })

	for _, route := range []struct{ scheme, addr, chain string }{
		{"https", haproxyAddress, strings.Join([]string{deniedIP, allowedIP, s.Host()}, ", ")}, {"http", poolAddress, allowedIP},
	} {
		sendRequest := func(host, from, spoofedIP string) webResponse {
			header := http.Header{"X-Forwarded-For": {spoofedIP}, "X-Real-Ip": {spoofedIP}, "X-Forwarded-Proto": {"https"}}
			return webClient{addr: route.addr, sourceIP: from, header: header}.get(t.Context(), route.scheme+"://"+host)
		}
		got := sendRequest("private.test", allowedIP, deniedIP).request.Header
		if strings.Join(got.Values("X-Forwarded-For"), ", ") != route.chain || got.Get("X-Forwarded-Proto") != route.scheme {
			t.Errorf("%s: got the request headers %v, expected X-Forwarded-For %s", route.scheme, got, route.chain)
		}
		if got := sendRequest("private.test", deniedIP, allowedIP); got.status != http.StatusForbidden {
			t.Errorf("%s: got %q for a spoofed allowed address, expected 403", route.scheme, got)
		}
		limited := false
		for i := 0; i < 100 && !limited; i++ {
			limited = sendRequest("limited.test", deniedIP, fmt.Sprint("198.51.100.", i)).status == http.StatusTooManyRequests
		}
		if got := sendRequest("limited.test", allowedIP, deniedIP); !limited || got.status != http.StatusOK {
			t.Errorf("%s: got limited = %t for a spoofing client and %q for another client, expected true and 200", route.scheme,
				limited, got)
		}
	}
}
