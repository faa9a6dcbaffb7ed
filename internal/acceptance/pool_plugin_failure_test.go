package acceptance

import (
	"fmt"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccPool_SidecarWithDynamicConfig(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newWebJob(t, oneNode.Get(t), `dynamic_config = "http: {middlewares: {strip: {stripPrefix: {prefixes: [/old]}}}}"`)
	s.NewWorkspace().Write(s.formatHTTPService("shop", s.startWebBackend("shop"), `middlewares = ["strip@file"]`)).Apply()
	s.expectResponses(s.sharedPorts, map[string]string{"http://shop.test/old/cart": "shop /cart"})
}

func TestAccPool_MissingAPISocket(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	const longDirectory = `client { alloc_dir = "/run/node/a-directory-whose-name-leaves-no-room-for-the-path-of-a-socket" }`
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, ClientConfig: longDirectory})).register()
	result := s.NewWorkspace().Write(s.formatPool("main", directAttribute, "spare_ports = 1", shortTimeouts)).TryRun("apply")
	s.requireDiagnostic(result.Errors, "Change did not become ready", "data_dir", "The change was rolled back.")
}

func TestAccPool_ThirdPartyPluginFailure(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	const module = "example.com/team/plugin"
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Docker: true}))
	// The image's tag has a version and the executable's path does not, so only the first Traefik gets abortOnPluginFailure.
	for _, driver := range []string{"docker", "raw_exec"} {
		s.job = s.NewJobName()
		s.NewWorkspace().Write(s.formatDirectJob(s.formatTraefikSettings(driver) +
			fmt.Sprintf(`, static_config = jsonencode({ experimental = { localPlugins = { team = { moduleName = %q } } } })`,
				module))).Apply()
		w := s.NewWorkspace().Write(s.formatPool("main", directAttribute, "spare_ports = 1", shortTimeouts))
		s.requireDiagnostic(w.TryRun("apply").Errors, "Change did not become ready", "cannot load the plugin "+module)

		w.Write(s.formatPool("main", directAttribute, "spare_ports = 1", "wait = false")).Apply()
		fixture.WaitUntil(t, func() error {
			for _, a := range s.listPoolAllocations() {
				if task := a.TaskStates[pool.TraefikTask]; task != nil && task.Restarts > 0 && a.DesiredStatus == "run" {
					return nil
				}
			}
			return fmt.Errorf("the %s task has not restarted", driver)
		})
	}
}

func TestAccPool_FullDiskKeepsServing(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 1, ClientConfig: `client { alloc_dir = "/run/node/small" }`}))
	node := s.Nodes()[0]
	_, err := node.RunShell(t.Context(), `mount -t tmpfs -o size=8m tmpfs /run/node/small`)
	fixture.NoError(t, err)
	web := webJob{s.register(useDedicatedPortRange), sharedPorts{}}
	web.sharedPorts = web.addWebPool("main", directAttribute)
	fixture.NoError(t, s.RegisterInConsul(t.Context(), "shop", s.startUnregisteredBackend("first")))
	s.NewWorkspace().Write(web.formatHTTPService("shop", `discovery = "consul"`)).Apply()

	_, err = node.RunShell(t.Context(), `cat /dev/zero >/run/node/small/filler || true`)
	fixture.NoError(t, err)
	s.requireNoRestart(func() {
		web.runUnderLoad("the disk is full and instances change", "shop.test", 0, func() {
			for i := range 10 {
				name := fmt.Sprint("instance", i)
				fixture.NoError(t, s.RegisterInConsul(t.Context(), "shop", s.startUnregisteredBackend(name)))
				fixture.WaitUntil(t, func() error {
					if got := web.getOverHTTP(node, "shop.test", nil).request.Backend; got != name {
						return fmt.Errorf("got the backend %q, expected %q", got, name)
					}
					return nil
				})
			}
		})
	})
	_, err = node.RunShell(t.Context(), `rm /run/node/small/filler`)
	fixture.NoError(t, err)
	s.NewWorkspace().Write(web.formatHTTPService("later", `discovery = "consul"`, formatDestination("shop"))).Apply()
}
