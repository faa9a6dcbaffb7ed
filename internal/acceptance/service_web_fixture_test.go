package acceptance

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// secretHash is the hash of the password "secret".
const secretHash = "$apr1$pepper12$cUp/BgaDaXwv5xBsnQG3J."

// A webJob is a job with the pool "main", which has shared HTTP and HTTPS ports.
type webJob struct {
	*testJob
	sharedPorts
}

type sharedPorts struct{ http, https int }

func newWebJob(t *testing.T, c *fixture.Cluster, poolAttributes ...string) webJob {
	s := webJob{testJob: newTestJob(t, c).register(useDedicatedPortRange)}
	s.sharedPorts = s.addWebPool("main", poolAttributes...)
	return s
}

// newAppliedWebJob is like newWebJob, but the provider under test creates the job, so it works with earlier releases.
func newAppliedWebJob(t *testing.T, c *fixture.Cluster, poolAttributes ...string) webJob {
	s := webJob{testJob: newTestJob(t, c)}
	from, to := fixture.AllocatePortRange(4)
	s.NewWorkspace().Write(s.formatJob(fastUpdate, fmt.Sprintf("port_range = { from = %d, to = %d }", from, to))).Apply()
	s.sharedPorts = s.addWebPool("main", poolAttributes...)
	return s
}

func (s *testJob) addWebPool(name string, attributes ...string) sharedPorts {
	p := sharedPorts{fixture.AllocatePort(), fixture.AllocatePort()}
	ports := fmt.Sprintf("http_port = %d\nhttps_port = %d\nspare_ports = 2", p.http, p.https)
	s.NewWorkspace().Write(s.formatPool(name, append(attributes, ports)...)).Apply()
	return p
}

// forEachPoolKind runs test in parallel for a direct pool and, as a slow test, for a pool with a sidecar. kind is the
// pool attribute that selects it.
func forEachPoolKind(t *testing.T, test func(t *testing.T, kind string)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		test(t, directAttribute)
	})
	t.Run("sidecar", func(t *testing.T) {
		fixture.SkipUnlessSlow(t)
		t.Parallel()
		test(t, "direct = false")
	})
}

// formatWebService returns an ingress_service block with one host in the pool "main".
func (s webJob) formatWebService(name, host string, attributes ...string) string {
	return s.formatPooledService("main", name, append(attributes, formatHosts(host))...)
}

func formatHosts(host string) string { return fmt.Sprintf("hosts = [%q]", host) }

func formatPathPrefix(prefix string) string { return fmt.Sprintf("path_prefix = %q", prefix) }

func formatBasicAuthUsers(user string) string {
	return fmt.Sprintf("basic_auth_users = [%q]", user+":"+secretHash)
}

// A webRequest is a request as received by a handler from newEchoHandler.
type webRequest struct {
	Backend, URI string
	Header       http.Header
}

// newEchoHandler returns a handler that responds with the request, encoded as a JSON webRequest.
func newEchoHandler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Powered-By", "lab")
		_ = json.NewEncoder(w).Encode(webRequest{name, r.RequestURI, r.Header})
	}
}

// startWebBackend starts an echo backend, and returns the destination attribute that routes to it.
func (s *testJob) startWebBackend(name string) string {
	return formatDestination(s.AddHTTPBackend(fixture.UniqueName(name), newEchoHandler(name)))
}

type webResponse struct {
	status  int
	header  http.Header
	request webRequest
	err     error
}

// String returns the error, or the backend name and request URI, or else the status code and any Location header.
func (r webResponse) String() string {
	switch {
	case r.err != nil:
		return r.err.Error()
	case r.request.Backend != "":
		return r.request.Backend + " " + r.request.URI
	}
	return strings.TrimSpace(fmt.Sprint(r.status, " ", r.header.Get("Location")))
}

// A webClient sends every request to addr, regardless of the host in the URL.
type webClient struct {
	addr     string
	sourceIP string      // Optional source address, one of the cluster's SourceAddresses.
	tls      *tls.Config // If nil, the server certificate is not verified.
	header   http.Header
}

// get sends a GET request with the credentials in the URL, and does not follow redirects.
func (b webClient) get(ctx context.Context, address string) webResponse {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return webResponse{err: err}
	}
	if b.header != nil {
		req.Header = b.header.Clone()
	}
	if b.tls == nil {
		b.tls = &tls.Config{InsecureSkipVerify: true}
	}
	client := http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableKeepAlives: true, TLSClientConfig: b.tls,
			DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return testenv.NewDialerFrom(b.sourceIP).DialContext(ctx, network, b.addr)
			},
		},
	}
	resp, err := client.Do(req)
	if err != nil {
		return webResponse{err: err}
	}
	defer resp.Body.Close()
	response := webResponse{status: resp.StatusCode, header: resp.Header}
	if resp.StatusCode == http.StatusOK {
		response.err = json.NewDecoder(resp.Body).Decode(&response.request)
	}
	return response
}

// getFromNode requests address from node, on the shared port for the URL's scheme.
func (p sharedPorts) getFromNode(ctx context.Context, node *testenv.Node, address string) webResponse {
	port := p.http
	if strings.HasPrefix(address, "https:") {
		port = p.https
	}
	return webClient{addr: node.Address(port)}.get(ctx, address)
}

// expectResponses checks that, on every node, the first request for each URL returns the expected response.
func (s *testJob) expectResponses(p sharedPorts, expected map[string]string) {
	s.t.Helper()
	for _, node := range s.Nodes() {
		for address, response := range expected {
			if got := p.getFromNode(s.t.Context(), node, address).String(); got != response {
				s.t.Errorf("node %s, %s: got %q, expected %q", node.Name, address, got, response)
			}
		}
	}
}

// addCredentials returns address with user and the password that matches secretHash.
func addCredentials(user, address string) string {
	return strings.Replace(address, "://", "://"+url.UserPassword(user, "secret").String()+"@", 1)
}
