package acceptance

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccPool_TagsAfterRestartWithoutConsul(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newWebJob(t, startDedicatedNode(t), directAttribute, "consul_tags = {}\nnomad_tags = {}\nhealth_port = 8082", shortTimeouts)
	s.registerTaggedInConsul("shop", "http.routers.admin.rule=Host(`shop.test`) && PathPrefix(`/admin`)",
		"http.routers.admin.middlewares=staff",
		"http.middlewares.staff.basicauth.users=ann:"+secretHash)
	s.registerTaggedInNomad("blog")
	s.NewWorkspace().Write(s.formatWebService("shop", "shop.test", `discovery = "consul"`, shortTimeouts)).Apply()
	s.expectResponses(s.sharedPorts, map[string]string{"https://shop.test/": "shop /", "https://shop.test/admin": "401"})

	s.ConsulServer.Stop()
	fixture.NoError(t, s.Nomad.Allocations().Signal(s.getPoolAllocation(s.Nodes()[0]), nil, pool.TraefikTask, "SIGKILL"))
	s.waitForResponseOnNodes(s.sharedPorts, "https://shop.test/admin", "404")
	s.waitForResponseOnNodes(s.sharedPorts, "https://blog/", "blog /")
	s.requireNoRestart(func() {
		// The watchdog would restart the task within one minute.
		for start := time.Now(); time.Since(start) < time.Minute && !t.Failed(); time.Sleep(time.Second) {
			s.expectResponses(s.sharedPorts, map[string]string{"https://shop.test/": "shop /", "https://shop.test/admin": "404"})
			s.expectResponses(sharedPorts{http: 8082}, map[string]string{"http://health/ping": "404"})
		}
		fixture.NoError(t, s.ConsulServer.Restart(t.Context()))
		s.waitForResponseOnNodes(s.sharedPorts, "https://shop.test/admin", "401")
		fixture.WaitUntil(t, func() error {
			response := webClient{addr: s.Nodes()[0].Address(8082)}.get(t.Context(), "http://health/ping")
			if response.status != http.StatusOK {
				return fmt.Errorf("/ping: got %s, expected 200", response)
			}
			return nil
		})
	})
}
