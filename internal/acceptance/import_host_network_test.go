package acceptance

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

//go:embed testdata/import/host.nomad.hcl
var hostNetworkJobspec string

// waitForPageText polls url until the response body contains text, and returns the body.
func waitForPageText(t *testing.T, url, text string) (page string) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Second}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	fixture.NoError(t, err)
	fixture.WaitUntil(t, func() error {
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if page = string(body); err == nil && !strings.Contains(page, text) {
			err = fmt.Errorf("%s: got status %s, expected a body that contains %q", url, response.Status, text)
		}
		return err
	})
	return page
}

func TestAccImport_HostNetworkTraefik(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := oneNode.Get(t)
	u := &unmanagedJob{name: c.NewJobName(), t: t, c: c}
	unmanagedPort, managedPort := fixture.AllocatePort(), fixture.AllocatePort()
	db := c.AddBackend(fixture.UniqueName("db"))
	c.RunJob(strings.NewReplacer("JOB", u.name, "TRAEFIK", c.TraefikPath).Replace(hostNetworkJobspec),
		fmt.Sprint("-var=port=", unmanagedPort))
	api := "http://" + c.Nodes()[0].Address(unmanagedPort) + "/api"
	initialVersionPage := waitForPageText(t, api+"/version", "startDate")

	w := c.NewWorkspace().Write(u.formatService(db, fmt.Sprint("port = ", unmanagedPort)))
	assertAnyDiagnostic(t, tf.Diagnostics{w.RequireError("Port already in use", "apply")}, `an entrypoint of group "edge"`)
	u.assertVersion(0)

	w.Write(u.formatAllImportBlocks()+`
		resource "ingress_job" "this" {
			name    = %q
			sidecar = { proxy = "builtin", driver = "raw_exec", command = %q }
		}
		`+u.formatService(db, fmt.Sprint("port = ", managedPort), "depends_on = [ingress_job.this]"), u.name, c.ConsulPath).Apply()
	c.RequireReachable(managedPort, db)
	w.RequireEmptyPlan()

	// Once Traefik has a router for a service registered later, it has also processed the managed services.
	sentinelService := fixture.UniqueName("later")
	fixture.NoError(t, c.Consul.Agent().ServiceRegister(&consul.AgentServiceRegistration{Name: sentinelService, Port: managedPort}))
	routers := waitForPageText(t, api+"/http/routers?per_page=1000", sentinelService)
	for _, service := range []string{"traefik-" + db, "ingress-metrics"} {
		if strings.Contains(routers, service) {
			t.Errorf("the unmanaged Traefik has a router for the managed service %s", service)
		}
	}

	w.Destroy()
	if groups := u.getJob().TaskGroups; len(groups) != 1 || waitForPageText(t, api+"/version", "startDate") != initialVersionPage {
		t.Errorf("got %d groups, expected 1 and an unchanged Traefik startDate", len(groups))
	}
}
