package plugin_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/plugintest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"

	nomad "github.com/hashicorp/nomad/api"

	consul "github.com/hashicorp/consul/api"
)

func newFixedBackend(service string, i *instance) protocol.Backend {
	return protocol.Backend{Service: service, Scheme: "http", Addresses: []string{i.server.Listener.Addr().String()}}
}

func TestVariable_ErrorsKeepRoutes(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		k.publish([]protocol.Backend{newFixedBackend("app", k.startInstance(fixture.UniqueName("app"), "app"))})
		k.Start()
		k.waitUntilLoaded()
		writeItems := func(text string, chunkPaths ...string) {
			k.writeVariable(k.variablePath(), nomad.VariableItems{protocol.TextItem: text,
				protocol.ChunksItem: strings.Join(chunkPaths, "\n")})
		}
		k.runUnderLoad([]string{"app"}, func() {
			writeItems("garbled.")
			k.waitForStatus("1 invalid: it is not gzip")
			_, err := k.cluster.Nomad.Variables().Delete(k.variablePath(), nil)
			fixture.NoError(t, err)
			k.waitForStatus("1 missing: ")

			routes := k.routes
			routes.Generation = 2
			text, first, second := plugintest.EncodeText(t, routes), k.job+"/1", k.job+"/2"
			writeItems(text[:10], first, second, k.job+"/state")
			k.writeVariable(first, nomad.VariableItems{protocol.TextItem: text[10:20]})
			k.waitForStatus("1 invalid: its chunk " + second + " does not exist")
			k.writeVariable(second, nomad.VariableItems{protocol.TextItem: text[20:]})
			k.waitForStatus("2 loaded") // The missing chunk has only state.

			writeItems(text + "new-state")
			k.waitForPrefix("the saved state", func() string {
				return fmt.Sprint(strings.Contains(k.ReadFile("local/"+protocol.SavedVariableFile), text+"new-state"))
			}, "true")

			routes.Generation, routes.SpecID = 3, "other"
			writeItems(plugintest.EncodeText(t, routes))
			k.waitForStatus("2 other_spec: ")
			routes.Generation, routes.SpecID = 1, ""
			items := nomad.VariableItems{protocol.TextItem: plugintest.EncodeText(t, routes)}
			k.injectFault(respondWith(http.StatusOK, "1", string(jobspec.Encode(nomad.Variable{Path: k.variablePath(), Items: items}))))
			k.waitForStatus("2 outdated: ")
			k.injectFault(respondWith(http.StatusForbidden, "", "Permission denied"))
			k.waitForStatus("2 forbidden: ")
			fixture.NoError(t, os.Remove(k.Path(plugintest.SocketFile)))
			k.injectFault(abortConnection)
			k.waitForStatus("2 no_socket: ")
		})
	})
}

func TestStatus_ReportsMissingPermissions(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		wiki := fixture.UniqueName("wiki")
		k.startInstance(wiki, "wiki")
		consulToken, _, err := k.cluster.Consul.ACL().TokenCreate(&consul.ACLToken{}, nil)
		fixture.NoError(t, err)
		policy := &nomad.ACLPolicy{
			Name: k.job, Rules: fmt.Sprintf(`namespace "default" { variables { path %q { capabilities = ["read"] } } }`, k.variablePath()),
		}
		_, err = k.cluster.Nomad.ACLPolicies().Upsert(policy, nil)
		fixture.NoError(t, err)
		nomadToken, _, err := k.cluster.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{k.job}}, nil)
		fixture.NoError(t, err)
		k.Env = append(k.Env, "CONSUL_HTTP_TOKEN="+consulToken.SecretID, "NOMAD_TOKEN="+nomadToken.SecretID)
		k.Start()
		k.loadBackends(newBackend("wiki", protocol.Consul, wiki), newBackend("shop", protocol.Mesh, "shop"))
		status := k.ReadStatus()
		if !strings.Contains(status.Backends["wiki"].Error, "may not read its instances") ||
			!strings.Contains(status.Backends["shop"].Error, "403") || !strings.Contains(status.CertificatesError, "403") {
			t.Errorf("got %+v, expected errors for both backends and for the certificates", status)
		}
		k.waitForPrefix("/ping", k.getPing, "200")
	})
}

func TestSidecar_WaitsForUpstreamPort(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		address := netip.MustParseAddrPort(findFreeAddress(t))
		k.Env = slices.DeleteFunc(k.Env, isConsulVariable)
		k.configure("ERROR", "")
		k.publish([]protocol.Backend{{Service: "app", Scheme: "http", UpstreamPort: int(address.Port())}})
		k.Start()
		k.waitUntilLoaded()
		if message, ping := k.ReadStatus().Backends["app"].Error, k.getPing(); message == "" || !strings.HasPrefix(ping, "404") {
			t.Errorf("before the port listens: got the error %q and /ping %q, expected an error and 404", message, ping)
		}
		upstream := k.newInstance("app", "app", nil).server
		fixture.NoError(t, upstream.Listener.Close())
		var err error
		upstream.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", address.String())
		fixture.NoError(t, err)
		upstream.Start()
		k.waitForPrefix("/ping", k.getPing, "200")
		k.expectResponse("app", "200 app")
		k.waitForPrefix("the backend's error", func() string { return k.ReadStatus().Backends["app"].Error + "none" }, "none")
	})
}

func TestFault_FullDiskKeepsServing(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		app := fixture.UniqueName("app")
		first := k.startInstance(app, "first")
		reader, writer, err := os.Pipe()
		fixture.NoError(t, err)
		k.StartWithOutput(writer)
		k.loadBackends(newBackend("app", protocol.Consul, app))
		fixture.NoError(t, errors.Join(reader.Close(), writer.Close()))
		// Permissions do not restrict root, so a missing directory makes the writes fail.
		fixture.NoError(t, os.Rename(k.Path("local"), k.Path("moved")))

		k.startInstance(app, "second")
		first.setHealth(consul.HealthCritical)
		k.waitForStableResponse("app", "200 second")
		k.publish([]protocol.Backend{newBackend("app", protocol.Consul, app), newBackend("added", protocol.Consul, app)})
		k.waitForStableResponse("added", "200 second")

		fixture.NoError(t, os.Rename(k.Path("moved"), k.Path("local")))
		k.waitUntilLoaded()
		instances := k.ReadStatus().Backends["app"].Instances
		if len(instances) != 2 || strings.Count(fmt.Sprint(instances), "critical") != 1 {
			t.Errorf("got the instances %+v, expected a healthy and a critical one", instances)
		}
	})
}
