package acceptance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAccImport_RouteServesAfterImportAndUpdate(t *testing.T) {
	t.Parallel()
	for _, style := range traefikConfigStyles {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			c := oneNode.Get(t)
			u, names := unmanagedJob{style: style}.startWithBackends(t, c, "wiki", "api")
			wiki, api := names[0], names[1]
			connections := c.OpenConnections(10, u.servicePorts[wiki])

			w := c.NewWorkspace().Write(u.formatImportBlock(wiki) + u.formatService(wiki))
			assertOnlyImports(t, w.Apply())
			u.assertVersion(0)
			c.RequireReachable(u.servicePorts[wiki], wiki)
			if n := connections.CountAlive(); n != len(connections) {
				t.Errorf("got %d open connections after the import, expected %d", n, len(connections))
			}
			connections.Close()

			// This update changes the port, the entrypoint, the router and the upstream.
			port, next := fixture.AllocatePort(), c.AddBackend(fixture.UniqueName("next"))
			w.Write(u.formatService(wiki, fmt.Sprintf("port = %d\ndestination = %q\nallowed_cidrs = [%q]", port, next,
				c.SourceAddresses()[0]))).Apply()
			c.RequireReachable(port, next)
			u.waitForServices(api)
			node := c.Nodes()[0]
			if conn, err := testenv.Dial(t.Context(), testenv.NewDialerFrom(c.SourceAddresses()[1]), node.Address(port)); err == nil {
				t.Errorf("a client outside allowed_cidrs reached %s", conn.Backend)
				_ = conn.Close()
			}
			if got, err := testenv.ReadGreeting(t.Context(), node.Address(u.servicePorts[wiki])); err == nil {
				t.Errorf("the old port still reaches %s", got)
			}
			for _, template := range findTraefikTask(u.getGroup()).Templates {
				if strings.Contains(*template.EmbeddedTmpl, "terminationDelay") {
					t.Errorf("the imported route was regenerated instead of edited:\n%s", *template.EmbeddedTmpl)
				}
			}
			w.RequireEmptyPlan()
		})
	}
}
