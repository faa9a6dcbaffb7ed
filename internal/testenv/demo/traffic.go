package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

// rootCAFile is the path, relative to the workspace, of the root CA certificate for the apps' certificates.
const rootCAFile = "tls/ca.pem"

var greetings = map[string]string{shop: "Hello from the shop, inside the mesh.\n", blog: "Hello from the blog, outside the mesh.\n"}

// ports holds the pool's ports. They are unprivileged ports, so that the demo does not require root.
type ports struct{ http, https, tcp int }

func findUnusedPorts(ctx context.Context, host string) (p ports, err error) {
	for _, port := range []*int{&p.http, &p.https, &p.tcp} {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
		if err != nil {
			return p, err
		}
		defer l.Close()
		*port = int(netip.MustParseAddrPort(l.Addr().String()).Port())
	}
	return p, nil
}

func startBackends(ctx context.Context, cluster *testenv.Cluster) error {
	newGreetingHandler := func(app string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, greetings[app]) }
	}
	if _, err := cluster.StartHTTPBackend(ctx, shop, newGreetingHandler(shop)); err != nil {
		return err
	}
	if _, err := cluster.StartBackend(ctx, tcpService); err != nil {
		return err
	}
	addr, err := cluster.StartHTTPServer(ctx, newGreetingHandler(blog))
	if err != nil {
		return err
	}
	return cluster.RegisterInConsul(ctx, blog, addr)
}

func startACMEServer(ctx context.Context, cluster *testenv.Cluster, nodeIP string, httpPort int) (*testenv.ACMEServer, error) {
	server, err := cluster.StartACMEServer(ctx, testenv.ACMEOptions{HTTPPort: httpPort})
	if err != nil {
		return nil, err
	}
	for _, app := range apps {
		err = errors.Join(err, server.AddHost(ctx, appHost(app), nodeIP))
	}
	return server, err
}

func (d demo) writeRootCA(context.Context) error {
	return d.workspace.WriteFile(rootCAFile, d.acmeServer.RootPEM)
}

func (d demo) checkHTTPRoutes(ctx context.Context) error {
	printStep("Port %d serves each app by host name, with a verified certificate. Port %d redirects to it.",
		d.ports.https, d.ports.http)
	// The host names have no DNS records, so the dialer connects to the node's address.
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: d.acmeServer.Roots},
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(addr)
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(d.node.Host, port))
		},
	}}
	for _, app := range apps {
		httpsURL := fmt.Sprintf("https://%s:%d", appHost(app), d.ports.https)
		httpURL := fmt.Sprintf("http://%s:%d", appHost(app), d.ports.http)
		for _, url := range []string{httpsURL, httpURL} {
			if err := checkResponse(ctx, client, url, greetings[app]); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkResponse(ctx context.Context, client *http.Client, url, expected string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	if redirected := response.Request.Response != nil; redirected {
		url += " -> " + response.Request.URL.String()
	}
	if string(body) != expected || response.TLS == nil {
		return fmt.Errorf("GET %s: got %s with body %q, expected body %q over TLS", url, response.Status, body, expected)
	}
	fmt.Printf("GET %s: %s: %s", url, response.Status, body)
	return nil
}

func (d demo) checkTCPRoute(ctx context.Context) error {
	printStep("Port %d forwards TCP into the mesh, through the same Traefik.", d.ports.tcp)
	greeting, err := testenv.ReadGreeting(ctx, d.node.Address(d.ports.tcp))
	if err != nil {
		return err
	}
	if greeting != tcpService {
		return fmt.Errorf("port %d: got backend %q, expected %q", d.ports.tcp, greeting, tcpService)
	}
	fmt.Printf("The backend responded with %q.\n", greeting)
	return nil
}
