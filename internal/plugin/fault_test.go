package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// respondWith returns the fault of an agent that sends every request the same response, at once.
func respondWith(status int, index, body string) testenv.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("X-Consul-Index", index)
		w.Header().Set("X-Nomad-Index", index)
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}
}

func abortConnection(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func abortPathPrefix(prefix string) testenv.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, prefix) {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	}
}

// disableBlocking has the real agent respond at once, as it would when a blocking query times out.
func disableBlocking(w http.ResponseWriter, r *http.Request, next http.Handler) {
	query := r.URL.Query()
	query.Del("index")
	r.URL.RawQuery = query.Encode()
	next.ServeHTTP(w, r)
}

// injectFault sets the fault of both agents, which may be nil, and aborts the queries that are blocked.
func (k *task) injectFault(fault testenv.Fault) {
	for _, agent := range []*testenv.Proxy{k.consul, k.nomad} {
		agent.InjectFault(fault)
		agent.Reset()
		agent.Disconnect()
	}
}

func TestFault_AgentErrorsKeepInstances(t *testing.T) {
	t.Parallel()
	faults := map[string]testenv.Fault{
		"403":             respondWith(http.StatusForbidden, "", "ACL not found"),
		"404":             respondWith(http.StatusNotFound, "", "no such page"),
		"429":             respondWith(http.StatusTooManyRequests, "", "too many connections"),
		"a reset index":   respondWith(http.StatusOK, "1", "[]"),
		"no index":        respondWith(http.StatusOK, "", "[]"),
		"half a response": respondWith(http.StatusOK, "99999999", `[{"Node":`),
		"null":            respondWith(http.StatusOK, "99999999", "null"),
		"empty entries":   respondWith(http.StatusOK, "99999999", "[{}, null]"),
		"an object":       respondWith(http.StatusOK, "99999999", "{}"),
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			k := newTask(t, controlPlane.Get(t), program.Traefik)
			shop, wiki := fixture.UniqueName("shop"), fixture.UniqueName("wiki")
			k.startMeshInstance(shop, shop, "shop")
			first := k.startInstance(wiki, "first")
			k.storeCertificate("a", testenv.NewCertificateAuthority().Issue("a.test"))
			k.Start()
			k.loadBackends(newBackend("shop", protocol.Mesh, shop), newBackend("wiki", protocol.Consul, wiki))

			const faultDuration, queries = 1500 * time.Millisecond, 6
			start := time.Now()
			k.runUnderLoad([]string{"shop", "wiki"}, func() {
				k.injectFault(fault)
				time.Sleep(faultDuration)
			})
			requestCount := len(k.consul.Requests()) + len(k.nomad.Requests())
			if maxCount := queries * (6 + int(2*time.Since(start).Seconds())); requestCount < queries || requestCount > maxCount {
				t.Errorf("%d queries made %d requests, expected at maxCount %d", queries, requestCount, maxCount)
			}
			fixture.NoError(t, k.getCertificate("a.test").VerifyHostname("a.test"))

			k.startInstance(wiki, "second")
			first.deregister()
			k.injectFault(nil)
			k.waitForStableResponse("wiki", "200 second")
		})
	}
}

func TestFault_RestartDuringOutageUsesSavedState(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		shop, wiki, later := fixture.UniqueName("shop"), fixture.UniqueName("wiki"), fixture.UniqueName("later")
		k.startMeshInstance(shop, shop, "shop")
		k.startInstance(wiki, "wiki")
		k.startInstance(later, "later")
		k.storeCertificate("a", testenv.NewCertificateAuthority().Issue("a.test"))
		backends := []protocol.Backend{newBackend("shop", protocol.Mesh, shop), newBackend("wiki", protocol.Consul, wiki)}

		k.nomad.InjectFault(abortPathPrefix("/v1/vars"))
		k.Start()
		k.loadBackends(backends...)
		k.expectResponse("shop", "200")
		if got := k.getPing(); !strings.HasPrefix(got, "404") {
			t.Errorf("before the certificates are read, /ping returns %q", got)
		}
		k.injectFault(nil)
		k.waitForPrefix("/ping", k.getPing, "200")
		k.waitForPrefix("the saved keys", func() string { return fmt.Sprint(strings.Contains(k.readDirectory("secrets"), k.job)) }, "true")

		k.injectFault(abortConnection)
		k.Env = slices.DeleteFunc(k.Env, isConsulVariable)
		for _, stop := range []func(){func() { k.Kill() }, func() { k.Interrupt() }} {
			stop()
			<-k.Done()
			k.Start()
			k.waitForPrefix("/ping", k.getPing, "200")
			k.expectResponse("shop", "200 shop")
			k.expectResponse("wiki", "200 wiki")
			fixture.NoError(t, k.getCertificate("a.test").VerifyHostname("a.test"))
		}

		k.nomad.InjectFault(nil)
		k.runUnderLoad([]string{"shop", "wiki"},
			func() { k.loadBackends(append(backends, newBackend("later", protocol.Consul, later))...) })
		k.expectResponse("later", "503")
		if got := k.ReadStatus().Backends; !strings.Contains(got["later"].Error, "Consul: ") || got["shop"].Error != "" {
			t.Errorf("got the backends %+v, expected an error only for later", got)
		}
		k.injectFault(nil)
		k.waitForStableResponse("later", "200 later")
	})
}

// isConsulVariable matches the variables that Nomad omits at every second start of a task.
func isConsulVariable(variable string) bool { return strings.HasPrefix(variable, "CONSUL_") }

func TestFault_MissingConsulAddressExits(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		k.Env = slices.DeleteFunc(k.Env, isConsulVariable)
		k.Start()
		k.waitForLog("the task has no CONSUL_HTTP_ADDR")
		if k.Wait() == nil {
			t.Error("Traefik ended with success")
		}
	})
}

func TestFault_CorruptFilesAndVariablesAreIsolated(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		shop, authority := fixture.UniqueName("shop"), testenv.NewCertificateAuthority()
		k.startMeshInstance(shop, shop, "shop")
		mismatched := authority.Issue("b.test")
		mismatched.KeyPEM = authority.Issue("c.test").KeyPEM
		k.storeCertificate("b", mismatched)
		k.storeCertificate("a", authority.Issue("a.test"))
		k.WriteFile("local/instances.json", "null")
		k.WriteFile("secrets/keys.json", `{"Leaf":`)
		k.WriteFile("local/"+protocol.SavedVariableFile, "{")
		k.Start()
		k.waitForStatus("0 missing: ")
		k.loadBackends(newBackend("shop", protocol.Mesh, shop))
		k.expectResponse("shop", "200")
		fixture.NoError(t, k.getCertificate("a.test").VerifyHostname("a.test"))
		k.waitForLog("/b is skipped")
	})
}

// Traefik drops a configuration with a value of the wrong type, and only logs that.
func TestFault_UndecodableRoutesAreRejected(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	k := newTask(t, controlPlane.Get(t), program.Traefik)
	k.publish(nil, `"wrong": {"rule": 1}`)
	k.Start()
	k.waitForStatus("0 invalid: generation 1 was not loaded")
	k.loadBackends()
}

// Consul responds to a token that has lost a permission with an empty list, not with an error.
func TestFault_RevokedPermissionsKeepInstances(t *testing.T) {
	t.Parallel()
	k := newTask(t, controlPlane.Get(t), program.Traefik)
	shop, wiki := fixture.UniqueName("shop"), fixture.UniqueName("wiki")
	meshed, plain := k.startMeshInstance(shop, shop, "shop"), k.startInstance(wiki, "wiki")
	acl := k.cluster.Consul.ACL()
	token, _, err := acl.TokenCreate(&consul.ACLToken{ServiceIdentities: []*consul.ACLServiceIdentity{{ServiceName: "pool"}}}, nil)
	fixture.NoError(t, err)
	k.Env = append(k.Env, "CONSUL_HTTP_TOKEN="+token.SecretID)
	k.Start()
	k.loadBackends(newBackend("shop", protocol.Mesh, shop), newBackend("wiki", protocol.Consul, wiki))

	k.runUnderLoad([]string{"shop", "wiki"}, func() {
		token.ServiceIdentities = nil
		_, _, err = acl.TokenUpdate(token, nil)
		fixture.NoError(t, err)
		meshed.setHealth(consul.HealthWarning)
		plain.setHealth(consul.HealthWarning)
		k.injectFault(disableBlocking)
		k.waitForLog("the last known value stays in effect")
		time.Sleep(2 * time.Second)
	})
}

func TestFault_MissingConsulTokenIsReported(t *testing.T) {
	t.Parallel()
	k, wiki := newTask(t, controlPlane.Get(t), program.Traefik), fixture.UniqueName("wiki")
	k.startInstance(wiki, "wiki")
	k.Env = append(k.Env, "CONSUL_HTTP_TOKEN=")
	k.Start()
	k.loadBackends(newBackend("wiki", protocol.Consul, wiki))
	if got := k.ReadStatus().Backends["wiki"].Error; !strings.Contains(got, "the task has no token") {
		t.Errorf("got the backend error %q, expected one about the token", got)
	}
}

// A server alone has no way to register a service of Nomad's, so the response is given here, and is real in the acceptance tests.
func TestFault_NomadStateLossKeepsInstances(t *testing.T) {
	runOnEachTraefik(t, func(t *testing.T, k *task) {
		name := fixture.UniqueName("app")
		listed, err := json.Marshal([]map[string]any{{"ServiceName": name, "Address": "127.0.0.1",
			"Port": k.startInstance(name, "app").entry.Service.Port}})
		fixture.NoError(t, err)
		k.nomad.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path == "/v1/service/"+name {
				respondWith(http.StatusOK, "99999999", string(listed))(w, r, next)
				return
			}
			next.ServeHTTP(w, r)
		})
		k.Start()
		k.loadBackends(newBackend("app", protocol.Nomad, name))
		k.runUnderLoad([]string{"app"}, func() {
			k.injectFault(disableBlocking) // The real server has a lower index, and no such service.
			k.waitForLog("its index has decreased")
		})
	})
}

func TestMesh_CARotationFailsNoRequest(t *testing.T) {
	t.Parallel()
	k, shop := newTask(t, fixture.Start(t, testenv.Options{}), program.Traefik), fixture.UniqueName("shop")
	backend := k.startMeshInstance(shop, shop, "shop")
	k.Start()
	k.loadBackends(newBackend("shop", protocol.Mesh, shop))
	k.expectResponse("shop", "200")
	issuer := func() string { return fmt.Sprintf("%x", backend.client.Load().AuthorityKeyId) }
	before := issuer()

	k.runUnderLoad([]string{"shop", "shop"}, func() {
		ca := k.cluster.Consul.Connect()
		config, _, err := ca.CAGetConfig(nil)
		fixture.NoError(t, err)
		config.Config["PrivateKeyBits"] = 384
		_, err = ca.CASetConfig(config, nil)
		fixture.NoError(t, err)
		// Consul spreads the renewals that follow over half a minute.
		fixture.WaitUntil(t, func() error {
			if issuer() == before {
				return fmt.Errorf("the pool's leaf is still from %s", before)
			}
			return nil
		})
	})
}
