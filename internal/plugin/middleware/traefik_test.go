package middleware_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/middleware"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// The routers of file.test disagree on TLS options, so its handshakes use the default ones, which trust both CAs.
const fileConfiguration = `
tls:
  options:
    default: {clientAuth: {clientAuthType: VerifyClientCertIfGiven, caFiles: [trusted.pem, other.pem]}}
    mtls: {clientAuth: {caFiles: [trusted.pem]}}
http:
  routers:
    mtls: {rule: 'Host("file.test")', service: backend@rest, middlewares: [all], tls: {options: mtls}}
    docs: {rule: 'Host("file.test") && Path("/docs")', service: backend@rest, tls: {}}
    empty: {rule: 'Host("empty-file.test")', service: backend@rest, middlewares: [empty]}
  middlewares:
    empty: {plugin: {ingress-middleware: {}}}
    all:
      plugin:
        ingress-middleware:
          clientCertificate: {caFiles: [trusted.pem], allowPlaintext: false}
          rateLimit: {bucket: file, average: 3, trustedCIDRs: [10.0.0.0/8, 127.0.0.1]}
          headerAliases: {names: [Other, Remote-User], patterns: ["^X-Other-", "^X-Auth-"]}
`

const tagPrefix = "traefik.http.middlewares.all.plugin.ingress-middleware."

var tags = []string{
	"traefik.enable=true", "traefik.http.routers.app.rule=Host(`tags.test`)", "traefik.http.routers.app.tls=true",
	"traefik.http.routers.app.middlewares=all",
	tagPrefix + "clientcertificate.cafiles=trusted.pem", tagPrefix + "clientCertificate.allowPlaintext=false",
	tagPrefix + "rateLimit.bucket=tags", tagPrefix + "rateLimit.average=3", tagPrefix + "rateLimit.trustedCIDRs=10.0.0.0/8, 127.0.0.1",
	tagPrefix + "headerAliases.names=Other, Remote-User", tagPrefix + "headerAliases.patterns=^X-Other-,^X-Auth-",
}

// serveBackend responds with the request's headers, except on the paths of the streaming tests.
func serveBackend(writer http.ResponseWriter, request *http.Request) {
	controller := http.NewResponseController(writer)
	switch request.URL.Path {
	case "/stream", "/abort":
		fmt.Fprintln(writer, "first")
		if controller.Flush() != nil || request.URL.Path == "/abort" {
			panic(http.ErrAbortHandler)
		}
		<-request.Context().Done()
	case "/trailer":
		writer.Header().Set("Trailer", "Grpc-Status")
		fmt.Fprintln(writer, "first")
		writer.Header().Set("Grpc-Status", "0")
	case "/upgrade":
		connection, buffer, err := controller.Hijack()
		if err != nil {
			panic(err)
		}
		defer connection.Close()
		fmt.Fprint(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(connection, buffer)
	default:
		_ = request.Header.Write(writer)
	}
}

func issueClientCertificate(t *testing.T, authority *testenv.CertificateAuthority) *tls.Certificate {
	issued := authority.Issue("client")
	certificate, err := tls.X509KeyPair([]byte(issued.ChainPEM), []byte(issued.KeyPEM))
	fixture.NoError(t, err)
	return &certificate
}

func TestMiddleware_InsideTraefik(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(serveBackend))
	defer backend.Close()
	catalog := fixture.StartConsul(t, testenv.ConsulOptions{Server: true})
	fixture.NoError(t, catalog.API.Agent().ServiceRegister(&consul.AgentServiceRegistration{
		Name: "app", Address: "127.0.0.1", Port: int(netip.MustParseAddrPort(backend.Listener.Addr().String()).Port()), Tags: tags,
	}))
	trusted, other := testenv.NewCertificateAuthority(), testenv.NewCertificateAuthority()
	files := map[string]string{"dynamic.yml": fileConfiguration, "trusted.pem": trusted.RootPEM, "other.pem": other.RootPEM}
	for _, version := range []program.Program{program.Traefik3, program.Traefik} {
		t.Run(version.Version, func(t *testing.T) {
			p := startTraefik(t, version, catalog.URL(), backend.URL, files)
			t.Run("EveryProvider", func(t *testing.T) { testEveryProvider(t, p, trusted, other) })
			t.Run("InvalidConfig", func(t *testing.T) { testInvalidConfig(t, p) })
			t.Run("BucketsSurviveReloads", func(t *testing.T) { testBucketsSurviveReloads(t, p) })
			t.Run("Streaming", func(t *testing.T) { testStreaming(t, p) })
		})
	}
}

// testEveryProvider checks all features with the configuration decoded from JSON, from a file and from tags.
func testEveryProvider(t *testing.T, p *traefikProcess, trusted, other *testenv.CertificateAuthority) {
	p.loadRoutes(t, map[string]middleware.Config{"json.test": {
		ClientCertificate: &middleware.ClientCertificate{CAFiles: []string{trusted.RootPEM}},
		RateLimit:         &middleware.RateLimit{Bucket: "json", Average: 3, TrustedCIDRs: []string{"10.0.0.0/8", "127.0.0.1"}},
		HeaderAliases:     &middleware.HeaderAliases{Names: []string{"Other", "Remote-User"}, Patterns: []string{"^X-Other-", "^X-Auth-"}},
	}})
	p.waitForStatus(t, "http://"+p.webAddress, "json.test", http.StatusForbidden)
	p.waitForStatus(t, "http://"+p.webAddress, "empty-file.test", http.StatusOK)
	url := "https://" + p.webAddress
	trustedCertificate, otherCertificate := issueClientCertificate(t, trusted), issueClientCertificate(t, other)
	for _, host := range []string{"json.test", "file.test", "tags.test"} {
		p.waitForStatus(t, url, host, http.StatusForbidden)
		if result := sendRequest(newRequest(t, url, host), otherCertificate); result.status != http.StatusForbidden {
			t.Errorf("%s with a certificate of another CA: %+v, expected 403", host, result)
		}

		request := newRequest(t, url, host)
		request.Header = http.Header{"Remote_User": {"alias"}, "x.auth_role": {"alias"}, "Remote-User": {"kept"}, "Un_related": {"kept"}}
		result := sendRequest(request, trustedCertificate)
		if result.status != http.StatusOK || strings.Contains(result.body, "alias") || strings.Count(result.body, "kept") != 2 {
			t.Errorf("%s with header aliases: %+v, expected 200 with only the other two headers", host, result)
		}

		request.Header = http.Header{"X-Forwarded-For": {"192.0.2.1, 10.0.0.1"}}
		for range 200 {
			if result = sendRequest(request, trustedCertificate); result.status != http.StatusOK {
				break
			}
		}
		if result.status != http.StatusTooManyRequests || result.header.Get("Retry-After") != "1" {
			t.Errorf("%s above its rate: %+v, expected 429 with Retry-After", host, result)
		}
		request.Header.Set("X-Forwarded-For", "192.0.2.2, 10.0.0.1")
		if result = sendRequest(request, trustedCertificate); result.status != http.StatusOK {
			t.Errorf("%s for another client of the same proxy: %+v, expected 200", host, result)
		}
	}
}

func testInvalidConfig(t *testing.T, p *traefikProcess) {
	configByHost := map[string]middleware.Config{
		"missing-ca.test":   {ClientCertificate: &middleware.ClientCertificate{CAFiles: []string{"missing.pem"}}},
		"directory.test":    {ClientCertificate: &middleware.ClientCertificate{CAFiles: []string{"plugins-local"}}},
		"not-pem.test":      {ClientCertificate: &middleware.ClientCertificate{CAFiles: []string{"traefik.yml"}}},
		"unknown-type.test": {ClientCertificate: &middleware.ClientCertificate{ClientAuthType: "Always"}},
		"range.test":        {RateLimit: &middleware.RateLimit{Bucket: "range", Average: 1, TrustedCIDRs: []string{"10.0.0.0/33"}}},
		"pattern.test":      {HeaderAliases: &middleware.HeaderAliases{Patterns: []string{"("}}},
	}
	p.loadRoutes(t, configByHost)
	for host := range configByHost {
		if result := sendRequest(newRequest(t, "http://"+p.webAddress, host), nil); result.status != http.StatusNotFound {
			t.Errorf("%s: %+v, expected 404", host, result)
		}
		status := sendRequest(newRequest(t, "http://"+p.adminAddress+"/api/http/routers/"+host+"@rest", ""), nil)
		if !strings.Contains(status.body, "middleware "+host+"@rest: ") {
			t.Errorf("the router of %s does not report the error of New: %+v", host, status)
		}
	}
}

// testBucketsSurviveReloads sends concurrent requests to two routers of one bucket. A bucket for each router, or a new
// one at any reload, would exceed the maximum.
func testBucketsSurviveReloads(t *testing.T, p *traefikProcess) {
	const average, reloadCount = 5, 10
	config := middleware.Config{RateLimit: &middleware.RateLimit{Bucket: "shared", Average: average}}
	configByHost := map[string]middleware.Config{"a.test": config, "b.test": config}
	p.loadRoutes(t, configByHost)

	var allowedCount, deniedCount atomic.Int64
	var stopped atomic.Bool
	var clients sync.WaitGroup
	stopClients := func() { stopped.Store(true); clients.Wait() }
	defer stopClients()
	start := time.Now()
	for _, host := range []string{"a.test", "a.test", "b.test", "b.test"} {
		request := newRequest(t, "http://"+p.webAddress, host)
		clients.Go(func() {
			for count := 0; count < 10000 && !stopped.Load(); count++ {
				switch result := sendRequest(request, nil); result.status {
				case http.StatusOK:
					allowedCount.Add(1)
				case http.StatusTooManyRequests:
					deniedCount.Add(1)
				default:
					t.Errorf("%s: %+v, expected 200 or 429", host, result)
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	for range reloadCount {
		time.Sleep(200 * time.Millisecond)
		p.loadRoutes(t, configByHost)
	}
	stopClients()
	maximum := average + int64(time.Since(start).Seconds()*average)
	t.Logf("%d requests allowed and %d denied, with a maximum of %d", allowedCount.Load(), deniedCount.Load(), maximum)
	if allowedCount.Load() > maximum || allowedCount.Load() <= average || deniedCount.Load() == 0 {
		t.Errorf("expected more than %d and at most %d allowed requests, and some denied", average, maximum)
	}
}

func testStreaming(t *testing.T, p *traefikProcess) {
	p.loadRoutes(t, map[string]middleware.Config{
		"empty.test":    {},
		"disabled.test": {ClientCertificate: &middleware.ClientCertificate{}, HeaderAliases: &middleware.HeaderAliases{}},
		"enabled.test":  {HeaderAliases: &middleware.HeaderAliases{Names: []string{"Remote-User"}}},
	})
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	openResponse := func(request *http.Request) *http.Response {
		result, err := client.Do(request)
		fixture.NoError(t, err)
		timeout := time.AfterFunc(time.Minute, func() { _ = result.Body.Close() })
		t.Cleanup(func() { timeout.Stop() })
		return result
	}

	// The streams stay open, so the stacks show whether a request passes through the interpreter.
	for _, host := range []string{"empty.test", "disabled.test", "enabled.test"} {
		stream := openResponse(newRequest(t, "http://"+p.webAddress+"/stream", host))
		defer stream.Body.Close()
		if line, err := bufio.NewReader(stream.Body).ReadString('\n'); line != "first\n" {
			t.Fatalf("%s: the stream starts with %q: %v", host, line, err)
		}
		stacks := sendRequest(newRequest(t, "http://"+p.adminAddress+"/debug/pprof/goroutine?debug=1", ""), nil)
		if interpreted := strings.Contains(stacks.body, "yaegi/interp"); interpreted != (host == "enabled.test") {
			t.Errorf("%s: a stack has interpreted frames: %t (status %d)", host, interpreted, stacks.status)
		}
	}

	request := newRequest(t, "http://"+p.webAddress+"/upgrade", "enabled.test")
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	upgraded := openResponse(request)
	defer upgraded.Body.Close()
	connection, ok := upgraded.Body.(io.ReadWriter)
	if !ok {
		t.Fatalf("the upgrade has status %d, expected 101", upgraded.StatusCode)
	}
	fmt.Fprintln(connection, "echo")
	if line, err := bufio.NewReader(connection).ReadString('\n'); line != "echo\n" {
		t.Errorf("the upgraded connection returns %q: %v", line, err)
	}

	withTrailer := openResponse(newRequest(t, "https://"+p.webAddress+"/trailer", "enabled.test"))
	defer withTrailer.Body.Close()
	if _, err := io.ReadAll(withTrailer.Body); err != nil || withTrailer.ProtoMajor != 2 || withTrailer.Trailer.Get("Grpc-Status") != "0" {
		t.Errorf("the %s response has the trailers %v: %v", withTrailer.Proto, withTrailer.Trailer, err)
	}

	// Traefik aborts a response by a panic, which must pass through the interpreter. 3.0.0 hides it from the client in any case.
	baseline := sendRequest(newRequest(t, "http://"+p.webAddress+"/abort", "empty.test"), nil)
	if result := sendRequest(newRequest(t, "http://"+p.webAddress+"/abort", "enabled.test"), nil); !errors.Is(result.err, baseline.err) {
		t.Errorf("a response that the backend aborts is %+v, and %+v without the interpreter", result, baseline)
	}
}
