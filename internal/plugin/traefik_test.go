package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/plugintest"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"encoding/json"
	"fmt"
	"io/fs"
	"net/http/cookiejar"
	"os"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

func TestBackend_EachKindServesFirstRequest(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		shop, wiki, bank := fixture.UniqueName("shop"), fixture.UniqueName("wiki"), fixture.UniqueName("bank")
		meshed, wrongIdentity := k.startMeshInstance(shop, shop, "shop"), k.startMeshInstance(bank, shop, "wrongIdentity")
		k.startInstance(wiki, "blue", "blue")
		green := k.startInstance(wiki, "green", "green")
		green.server.Config.SetKeepAlivesEnabled(false)
		grpc, raw, tagged := newBackend("grpc", protocol.Mesh, shop), newBackend("raw", protocol.Mesh, shop),
			newBackend("tagged", protocol.Consul, wiki)
		grpc.Scheme, raw.Scheme, tagged.Shares[0].Tag = "h2c", protocol.TCP, "green"
		backends := []protocol.Backend{
			newBackend("shop", protocol.Mesh, shop), newBackend("wiki", protocol.Consul, wiki), newBackend("bank", protocol.Mesh, bank),
			newBackend("absent", protocol.Consul, "absent"), newBackend("unregistered", protocol.Nomad, "absent"), grpc, tagged,
		}
		k.useConsulTLS()
		k.Start()
		k.loadBackends(append(backends, raw)...)

		for host, expected := range map[string]string{
			"shop": "200 shop HTTP/1.1", "grpc": "200 shop HTTP/2.0", "wiki": "200", "tagged": "200 green",
			"bank": "5", "absent": "503", "unregistered": "503",
		} {
			k.expectResponse(host, expected)
		}
		if got := k.get(k.tcp, "any", "/"); got != "200 shop HTTP/1.1" {
			t.Errorf("TCP into the mesh returns %q", got)
		}
		if id := meshed.client.Load().URIs[0].Path; id != "/ns/default/dc/dc1/svc/pool" {
			t.Errorf("the backend saw the client %s", id)
		}
		k.waitForStableResponse("tagged", "200 green")

		raw.Shares[0].Name = bank
		k.loadBackends(append(backends, raw)...)
		k.client.CloseIdleConnections()
		if got := k.get(k.tcp, "any", "/"); strings.HasPrefix(got, "200") || wrongIdentity.requests.Load() > 0 {
			t.Errorf("a backend with another service's certificate got %d requests, and TCP returns %q", wrongIdentity.requests.Load(), got)
		}

		green.setHealth(consul.HealthCritical)
		k.waitForStableResponse("wiki", "200 blue")
		k.waitForStableResponse("tagged", "503")
		green.setHealth(consul.HealthWarning)
		k.waitForStableResponse("tagged", "200 green")
		meshed.deregister()
		k.waitForStableResponse("shop", "503")
		green.server.Close() // Consul does not know yet.
		for range 10 {
			k.expectResponse("wiki", "200 blue")
		}
		if strings.Contains(k.ReadFile(plugintest.LogFile), "cannot") {
			t.Error("the plugin logged a failure")
		}
	})
}

func TestBackend_SplitKeepsWeightsAndStickiness(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		app := fixture.UniqueName("app")
		k.startInstance(app, "old-1", "old")
		k.startInstance(app, "old-2", "old")
		canary := k.startInstance(app, "new", "new")
		split := func(old, fresh int) protocol.Backend {
			return protocol.Backend{
				Service: "app", Scheme: "http",
				LoadBalancer: json.RawMessage(`{"sticky": {"cookie": {"name": "stay"}}, "healthCheck": {"path": "/", "interval": "1h"}}`),
				Shares: []protocol.Share{
					{Discovery: protocol.Consul, Name: app, Tag: "old", Weight: old}, {Discovery: protocol.Consul, Name: app, Tag: "new",
						Weight: fresh},
					{Discovery: protocol.Consul, Name: "absent", Weight: 50},
				},
			}
		}
		k.Start()
		k.loadBackends(split(90, 10))
		fresh := 0
		for range 200 {
			got := k.getHost("app")
			if !strings.HasPrefix(got, "200") {
				t.Fatalf("the split returns %q", got)
			}
			fresh += strings.Count(got, "new")
		}
		if fresh < 14 || fresh > 26 {
			t.Errorf("a share of a tenth got %d of 200 requests", fresh)
		}
		k.runUnderLoad([]string{"app"}, func() { k.loadBackends(split(50, 50)) })

		other := newTask(t, k.cluster, program.Traefik)
		other.Binary = k.Binary
		other.Start()
		other.loadBackends(split(10, 90))
		for range 4 {
			jar, err := cookiejar.New(nil)
			fixture.NoError(t, err)
			k.client.Jar, other.client.Jar = jar, jar
			first := k.getHost("app")
			for range 5 {
				k.expectResponse("app", first)
				other.expectResponse("app", first)
			}
		}

		k.client.Jar = nil
		canary.deregister()
		k.waitForStableResponse("app", "200 old")
	})
}

func TestStatus_ReportsRouterErrors(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		wiki := fixture.UniqueName("wiki")
		k.startInstance(wiki, "wiki")
		valid := []protocol.Backend{newBackend("wiki", protocol.Consul, wiki)}
		k.publish(valid)
		k.Start()
		k.waitUntilLoaded()
		for path, expected := range map[string]string{
			"/ping": "200", protocol.AlivePath: "200", "/api/rawdata": "404",
		} {
			if got := k.get(k.admin, "admin", path); !strings.HasPrefix(got, expected) {
				t.Errorf("%s returns %q, expected %s", path, got, expected)
			}
		}

		k.publish(valid, `"shop_1": {"entryPoints": ["web"], "rule": "Host(\"shop\")", "service": "wiki", "middlewares": ["sso@file"]}`)
		k.waitForStatus(`2 router shop_1: middleware "sso@file" does not exist`)
		k.expectResponse("wiki", "200")

		routes := k.routes
		routes.UsersFiles = map[string]string{"0a.htpasswd": "alice:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n"}
		routes.Traefik = []byte(strings.NewReplacer("sso@file", "auth", middlewares,
			middlewares+`, "auth": {"basicAuth": {"usersFile": "0a.htpasswd"}}`).Replace(string(routes.Traefik)))
		k.publishRoutes(routes)
		k.waitUntilLoaded()
		k.expectResponse("shop", "401")

		text := protocol.Compress([]byte(`{"generation": 4, "traefik": {}, "later": true}`)) + protocol.Separator
		k.writeVariable(k.variablePath(), map[string]string{protocol.TextItem: text})
		const unknown = `3 invalid: json: unknown field "later"`
		k.waitForStatus(unknown)
		k.expectResponse("wiki", "200")
		k.Kill()
		k.Start()
		k.waitForStableResponse("wiki", "200")
		k.waitForStatus(unknown)
		k.expectResponse("shop", "401")
		k.loadBackends(valid...)
		k.waitForPrefix("the unused htpasswd file", func() string { return k.ReadFile("local/0a.htpasswd") + "deleted" }, "deleted")
	})
}

func TestStart_RejectsTraefik2(t *testing.T) {
	t.Parallel()
	p := newTaggedPool(newTask(t, controlPlane.Get(t), program.Traefik2))
	p.pool.ConsulTags, p.pool.NomadTags = nil, nil
	p.startPool()
	if p.Wait() == nil || !strings.Contains(p.ReadFile(plugintest.LogFile), "asDefault") {
		t.Error("Traefik 2 did not fail on the key asDefault")
	}
}

func TestKeys_StoredOnlyInSecretsDirectory(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		shop, authority := fixture.UniqueName("shop"), testenv.NewCertificateAuthority()
		k.startMeshInstance(shop, shop, "shop")
		raw := newBackend("raw", protocol.Mesh, shop)
		raw.Scheme = protocol.TCP
		first, renewed := authority.Issue("a.test"), authority.Issue("a.test", "b.test")
		firstStatus := k.storeCertificate("a", first)
		k.configure("DEBUG", "pool")
		k.Start()
		k.publish([]protocol.Backend{newBackend("shop", protocol.Mesh, shop), raw},
			`"dashboard": {"entryPoints": ["ingress_dashboard"], "rule": "Host(\"dashboard\")", "service": "api@internal"}`)
		k.waitUntilLoaded()
		k.expectResponse("shop", "200")
		if got := k.ReadStatus().Certificates; len(got) != 1 || got[0] != firstStatus ||
			k.getCertificate("a.test").VerifyHostname("a.test") != nil {
			t.Errorf("the certificate is not in effect with the routes: its status is %v", got)
		}
		if fallback := k.getCertificate("b.test"); fallback.PublicKeyAlgorithm.String() != "ECDSA" ||
			fallback.VerifyHostname("b.test") == nil {
			t.Errorf("a name without a certificate gets one of %s for %v", fallback.PublicKeyAlgorithm, fallback.DNSNames)
		}

		k.waitForCertificates(k.storeDefault("a", renewed))
		fixture.NoError(t, k.getCertificate("").VerifyHostname("b.test"))

		leaf, _, err := k.cluster.Consul.Agent().ConnectCALeaf("pool", nil)
		fixture.NoError(t, err)
		line := func(pem string) string { return strings.Split(pem, "\n")[2] }
		public := k.ReadFile(plugintest.LogFile) + k.get(k.api, "dashboard", "/api/rawdata") + k.readDirectory("local")
		for description, secret := range map[string]string{
			"the leaf's key": line(leaf.PrivateKeyPEM), "a certificate's key": line(renewed.KeyPEM), "a key": "PRIVATE KEY-----\\n",
			"Consul's token": k.cluster.Security.ConsulToken, "Nomad's token": k.cluster.Security.NomadToken,
		} {
			if strings.Contains(public, secret) {
				t.Errorf("%s is in the log, the dashboard or the local directory", description)
			}
		}

		containsKey := func(key string) func() string {
			return func() string { return fmt.Sprint(strings.Contains(k.readDirectory("secrets"), line(key))) }
		}
		k.waitForPrefix("the renewed key in secrets", containsKey(renewed.KeyPEM), "true")
		_, err = k.cluster.Nomad.Variables().Delete(certificate.Prefix(k.job)+"a", nil)
		fixture.NoError(t, err)
		k.waitForCertificates()
		k.waitForPrefix("the deleted key in secrets", containsKey(renewed.KeyPEM), "false")

		k.storeCertificate("a", first)
		k.waitForPrefix("the key in secrets", containsKey(first.KeyPEM), "true")
		k.Interrupt()
		<-k.Done()
		if strings.Contains(k.readDirectory("secrets"), "PRIVATE KEY") {
			t.Error("a key outlasts a stop")
		}
	})
}

// readDirectory joins the files of a directory of the task.
func (k *task) readDirectory(dir string) string {
	entries, err := fs.ReadDir(os.DirFS(k.Directory), dir)
	fixture.NoError(k.t, err)
	var all strings.Builder
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			all.WriteString(k.ReadFile(dir + "/" + entry.Name()))
		}
	}
	return all.String()
}
