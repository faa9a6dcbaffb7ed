package testenv_test

import (
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

//go:embed testdata/traefik.nomad.hcl
var jobspec string

// exposeBackend runs a job that routes a newly allocated port to backend, and returns the port.
func exposeBackend(c *fixture.Cluster, driver, backend string, flags ...string) int {
	configKey := "command"
	traefik, proxy := c.TraefikPath, c.ConsulPath
	if driver == "docker" {
		configKey = "image"
		traefik, proxy = testenv.TraefikImage, testenv.ConsulImage
	}
	port := fixture.AllocatePort()
	c.RunJob(strings.NewReplacer("JOB", c.NewJobName(), "RUN", configKey).Replace(jobspec), append(flags,
		"-var=driver="+driver, "-var=backend="+backend, "-var=port="+strconv.Itoa(port), "-var=traefik="+traefik, "-var=consul="+proxy)...)
	return port
}

func TestCluster_AddAndStopNode(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1})
	db := c.AddBackend("db")
	port := exposeBackend(c, "raw_exec", db)
	c.WaitUntilReachable(port, db)

	secondNode, err := c.AddNode(t.Context())
	fixture.NoError(t, err)
	c.WaitUntilReachable(port, db)
	conns := c.OpenConnections(100, port)
	if count := conns.CountAlive(); count != 100 {
		t.Errorf("got %d live connections, expected 100", count)
	}
	secondNode.Stop()
	if count := conns.CountAlive(); count != 50 {
		t.Errorf("got %d live connections after stopping one of two nodes, expected 50", count)
	}
	c.RequireReachable(port, db)
}

func TestCluster_ExecAndDockerDrivers(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Docker: true})
	for _, driver := range []string{"exec", "docker"} {
		t.Run(driver, func(t *testing.T) {
			c := c.ForTest(t)
			c.WaitUntilReachable(exposeBackend(c, driver, c.AddBackend(driver)), driver)
		})
	}
}

func TestCluster_LoadBalancerOnPrivateNetwork(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1})
	web := c.AddHTTPBackend("web", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Forwarded-For"))
	}))
	port := exposeBackend(c, "raw_exec", web, "-var=host_network="+testenv.PrivateNetwork)

	configPath := filepath.Join(t.TempDir(), "haproxy.cfg")
	config := fmt.Sprintf("listen web\n mode http\n option forwardfor\n bind %s:80\n server node %s:%d\n",
		c.Host(), c.Nodes()[0].PrivateHost, port)
	fixture.NoError(t, os.WriteFile(configPath, []byte(config), 0o600))
	_, err := c.StartProgram(t.Context(), fixture.RequireProgram(t, program.HAProxy), "-f", configPath)
	fixture.NoError(t, err)

	for _, source := range c.SourceAddresses() {
		client := &http.Client{Transport: &http.Transport{DialContext: testenv.NewDialerFrom(source).DialContext}, Timeout: 2 * time.Second}
		fixture.WaitUntil(t, func() error {
			got, err := httpGet(t, client, "http://"+c.Host())
			if err == nil && got != source {
				return fmt.Errorf("got X-Forwarded-For %q, expected %q", got, source)
			}
			return err
		})
	}
	if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", c.Nodes()[0].Address(port)); err == nil {
		_ = conn.Close()
		t.Error("got a connection on the default network, expected the port to be closed")
	}
}

func httpGet(t *testing.T, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	fixture.NoError(t, err)
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestCluster_SecureDeniesByDefault(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Secure: true})
	anonymousClient := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for _, url := range []string{c.Servers[0].URL(), c.ConsulServer.URL()} {
		if _, err := httpGet(t, anonymousClient, url+"/v1/agent/self"); err == nil {
			t.Errorf("%s: got a response without a client certificate, expected a TLS error", url)
		}
		proxy, err := c.NewProxy(url)
		fixture.NoError(t, err)
		if got, _ := httpGet(t, http.DefaultClient, proxy.URL+"/v1/agent/self"); !strings.Contains(got, "Permission denied") {
			t.Errorf("%s: got %.100q without a token, expected Permission denied", url, got)
		}
		proxy.Close()
	}

	db := c.AddBackend("db")
	port := exposeBackend(c, "raw_exec", db, "-var=acls=true")
	intention := &consul.ServiceIntentionsConfigEntry{
		Kind: consul.ServiceIntentions, Name: db,
		Sources: []*consul.SourceIntention{{Name: "traefik-db", Action: consul.IntentionActionAllow}},
	}
	_, _, err := c.Consul.ConfigEntries().Set(intention, nil)
	fixture.NoError(t, err)
	c.WaitUntilReachable(port, db)

	_, err = c.Consul.ConfigEntries().Delete(intention.Kind, intention.Name, nil)
	fixture.NoError(t, err)
	fixture.WaitUntil(t, func() error {
		if _, err := testenv.ReadGreeting(t.Context(), c.Nodes()[0].Address(port)); err == nil {
			return errors.New("got a connection without an intention, expected it to be denied")
		}
		return nil
	})
}

func TestCluster_DroppedResponseAndLeaderFailure(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Servers: 3})
	proxy := c.StartNomadProxy()
	proxy.InjectFault(testenv.DropResponse)
	client, err := nomad.NewClient(&nomad.Config{Address: proxy.URL})
	fixture.NoError(t, err)
	if _, err := client.Namespaces().Register(&nomad.Namespace{Name: "committed"}, nil); err == nil {
		t.Error("got a response, expected a connection error")
	}
	requestCount, bodyBytes := proxy.CountRequests(func(r testenv.Request) bool { return r.Path == "/v1/namespace" })
	if requestCount != 1 || bodyBytes == 0 {
		t.Errorf("got %d requests with %d body bytes, expected 1 request with a body", requestCount, bodyBytes)
	}

	leader, err := c.Leader()
	fixture.NoError(t, err)
	leader.Kill()
	fixture.WaitUntil(t, func() error {
		_, _, err := c.Nomad.Namespaces().Info("committed", nil)
		return err
	})
}
