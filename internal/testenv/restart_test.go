package testenv_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestCluster_TasksSurviveNomadRestart(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1})
	db := c.AddBackend("db")
	port := exposeBackend(c, "raw_exec", db)
	c.WaitUntilReachable(port, db)
	conns := c.OpenConnections(1, port)

	fixture.NoError(t, c.Nodes()[0].RestartNomad(t.Context()))
	c.StopServers()
	if _, err := c.Leader(); err == nil {
		t.Error("got a leader after StopServers, expected an error")
	}
	c.RequireReachable(port, db)
	fixture.NoError(t, c.StartServers(t.Context()))
	if count := conns.CountAlive(); count != 1 {
		t.Errorf("got %d live connections after the restarts, expected 1", count)
	}

	web := c.AddH2CBackend("web", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }))
	url := "http://" + c.Nodes()[0].Address(exposeBackend(c, "raw_exec", web))
	fixture.WaitUntil(t, func() error {
		got, err := httpGet(t, &http.Client{Transport: &http.Transport{Protocols: testenv.H2CProtocols()}}, url)
		if err == nil && got != "HTTP/2.0" {
			return fmt.Errorf("got protocol %q, expected HTTP/2.0", got)
		}
		return err
	})
}

func TestWatchSidecar_AddedAndRemovedListeners(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Secure: true})
	node := c.Nodes()[0]
	registerProxy := func(upstreams ...consul.Upstream) {
		fixture.NoError(t, node.Consul.API.Agent().ServiceRegister(&consul.AgentServiceRegistration{
			Kind: consul.ServiceKindConnectProxy, Name: "edge-proxy", Port: 21000,
			Proxy: &consul.AgentServiceConnectProxyConfig{DestinationServiceName: "edge", Upstreams: upstreams},
		}))
	}
	registerProxy(consul.Upstream{DestinationName: "db", LocalBindPort: 9000})
	sidecar := c.WatchSidecar(node, "edge")
	registerProxy(consul.Upstream{DestinationName: "web", LocalBindPort: 9001})
	fixture.WaitUntil(t, func() error {
		got, err := sidecar.History()
		fixture.NoError(t, err)
		if !slices.Contains(got.Listeners, "web:127.0.0.1:9001") || !slices.Equal(got.Removed, []string{"db:127.0.0.1:9000"}) {
			return fmt.Errorf("got %+v, expected listener web added and db removed", got)
		}
		return nil
	})
}

func TestNode_ShellUtilitiesInEveryDriver(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Docker: true})
	for driver, image := range map[string]string{"exec": "", "docker": fmt.Sprintf("image = %q", testenv.TraefikImage)} {
		job := c.NewJobName()
		c.RunJob(fmt.Sprintf(`job %q {
			type = "batch"
			group "g" {
				restart { attempts = 0 }
				task "t" {
					driver = %q
					config {
						%s
						command = "/bin/sh"
						args    = ["-ec", "cd $NOMAD_TASK_DIR; mkdir d; echo x >a; mv a d/b; ln -s d/b c; sleep 0.1; cat c | grep x; rm c"]
					}
				}
			}
		}`, job, driver, image))
		fixture.WaitUntil(t, func() error {
			summary, _, err := c.Nomad.Jobs().Summary(job, nil)
			if err == nil && summary.Summary["g"].Complete != 1 {
				return fmt.Errorf("driver %s: got %+v, expected 1 complete allocation", driver, summary.Summary["g"])
			}
			return err
		})
	}
}
