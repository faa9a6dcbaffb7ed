package acceptance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// newCountingHandler returns a handler that reports each request and increments requestCount.
func newCountingHandler(name string, requestCount *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		newEchoHandler(name)(w, r)
	}
}

func TestAccDirectPool_MeshSecurity(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	c := fixture.Start(t, testenv.Options{Nodes: 1, Secure: true})
	s := webJob{testJob: newTestJob(t, c).register(useDedicatedPortRange, func(s *group.Settings) { s.Traefik.LogLevel = "DEBUG" })}
	_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{
		Name: "certificates", Rules: certificate.Policy(s.job, nomad.DefaultNamespace),
		JobACL: &nomad.JobACL{Namespace: nomad.DefaultNamespace, JobID: s.job},
	}, nil)
	fixture.NoError(t, err)
	dashboard := fixture.AllocatePort()
	s.sharedPorts = s.addWebPool("main", directAttribute, fmt.Sprint("dashboard_port = ", dashboard))
	s.allowPool()

	// "shop" closes each connection, so that every request needs a handshake. The catalog entry of "bank" has the
	// address of another service's proxy.
	var protectedRequestCount atomic.Int64
	s.AddHTTPBackend("shop", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		newEchoHandler("shop")(w, r)
	}))
	s.AddHTTPBackend("vault", newCountingHandler("vault", &protectedRequestCount))
	s.AddHTTPBackend("impostor", newCountingHandler("impostor", &protectedRequestCount))
	mismatchedProxy := s.listMeshProxies("impostor")[0]
	fixture.NoError(t, s.Consul.Agent().ServiceRegister(&consul.AgentServiceRegistration{
		Name: "bank", Address: mismatchedProxy.Address, Port: mismatchedProxy.Port, Connect: &consul.AgentServiceConnect{Native: true},
	}))
	pair := testCA.Issue("shop.test")
	s.NewWorkspace().Write(s.formatHTTPService("shop") + s.formatHTTPService("vault") + s.formatHTTPService("bank") +
		s.formatCertificate("shop", pair)).Apply()

	_, _, err = s.Consul.ConfigEntries().Set(&consul.ServiceIntentionsConfigEntry{
		Kind: consul.ServiceIntentions, Name: "vault",
		Sources: []*consul.SourceIntention{{Name: s.formatPoolIdentity("main"), Action: consul.IntentionActionDeny}},
	}, nil)
	fixture.NoError(t, err)
	time.Sleep(time.Second) // The proxy's Consul agent receives the intention asynchronously.
	for _, host := range []string{"vault.test", "bank.test"} {
		reply := s.getOverHTTP(s.Nodes()[0], host, nil)
		if reply.status < http.StatusInternalServerError || protectedRequestCount.Load() > 0 {
			t.Errorf("%s: got %s and %d backend requests, expected a 5xx status and 0", host, reply, protectedRequestCount.Load())
		}
	}

	dir := filepath.Join(s.Nodes()[0].Dir, "nomad", "alloc", s.getPoolAllocation(s.Nodes()[0]).ID)
	secrets := filepath.Join("/run/node/nomad/alloc", s.getPoolAllocation(s.Nodes()[0]).ID, pool.TraefikTask, "secrets")
	readSecret := func(name string) string {
		text, err := s.Nodes()[0].RunShell(t.Context(), `cat "$1"`, filepath.Join(secrets, name))
		fixture.NoError(t, err)
		return strings.TrimSpace(text)
	}
	readLeafKey := func() string {
		var saved struct{ Leaf consul.LeafCert }
		fixture.NoError(t, json.Unmarshal([]byte(readSecret("keys.json")), &saved))
		return strings.Split(saved.Leaf.PrivateKeyPEM, "\n")[1]
	}
	firstKey := readLeafKey()
	s.runUnderLoad("Consul rotates its CA and renews the leaves", "shop.test", 0, func() {
		config, _, err := s.Consul.Connect().CAGetConfig(nil)
		fixture.NoError(t, err)
		config.Config["PrivateKeyBits"] = 384
		_, err = s.Consul.Connect().CASetConfig(config, nil)
		fixture.NoError(t, err)
		time.Sleep(35 * time.Second) // Consul spreads leaf renewals over 30 s, including the backend's.
		fixture.WaitUntil(t, func() error {
			if readLeafKey() == firstKey {
				return errors.New("the pool's leaf certificate has not been renewed")
			}
			return nil
		})
	})

	s.requirePresentedCertificate(s.https, "shop.test", pair)
	for location, text := range map[string]string{
		"the log":       readDirectoryTree(t, filepath.Join(dir, "alloc", "logs")),
		"local/":        readDirectoryTree(t, filepath.Join(dir, pool.TraefikTask, "local")),
		"the dashboard": s.fetchPage(dashboard, "/api/rawdata"),
	} {
		if !strings.Contains(text, "shop") {
			t.Errorf("%s: got %.200q, expected it to name the service shop", location, text)
		}
		s.assertNoPrivateKeys(location, text, pair)
		for name, value := range map[string]string{
			"the first leaf's key": firstKey, "the second leaf's key": readLeafKey(), "Consul's token": readSecret("si_token"),
			"Nomad's token": readSecret("nomad_token"),
		} {
			if strings.Contains(text, value) {
				t.Errorf("%s is in %s", name, location)
			}
		}
	}

	_, _, err = s.Nomad.Jobs().Deregister(s.job, false, nil)
	fixture.NoError(t, err)
	fixture.WaitUntil(t, func() error {
		if strings.Contains(readSecret("keys.json"), "PRIVATE KEY") {
			return errors.New("the stopped allocation still has a key")
		}
		return nil
	})
}

// listMeshProxies returns the Connect proxies of the named service, healthy or not.
func (s *testJob) listMeshProxies(name string) (proxies []*consul.AgentService) {
	s.t.Helper()
	entries, _, err := s.Consul.Health().Connect(name, "", false, nil)
	fixture.NoError(s.t, err)
	for _, entry := range entries {
		proxies = append(proxies, entry.Service)
	}
	return proxies
}

// readDirectoryTree returns the concatenated contents of all regular files under dir.
func readDirectoryTree(t *testing.T, dir string) string {
	var all strings.Builder
	fixture.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		all.Write(text)
		return err
	}))
	return all.String()
}
