package plugin_test

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// newBackend returns an HTTP backend with one destination.
func newBackend(service, discovery, name string) protocol.Backend {
	return protocol.Backend{Service: service, Scheme: "http", Shares: []protocol.Share{{Discovery: discovery, Name: name}}}
}

// An instance is a server in this process, and its entry in Consul's catalog. It responds with its ID.
type instance struct {
	task     *task
	server   *httptest.Server
	entry    consul.CatalogRegistration
	requests atomic.Int64
	// client is the certificate of the last request's client, in the mesh.
	client atomic.Pointer[x509.Certificate]
}

func (k *task) newInstance(service, id string, tags []string) *instance {
	i := &instance{task: k}
	i.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.requests.Add(1)
		if r.TLS != nil {
			i.client.Store(r.TLS.PeerCertificates[0])
		}
		_, _ = fmt.Fprint(w, id, " ", r.Proto)
	}))
	i.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	k.t.Cleanup(i.server.Close)
	i.entry = consul.CatalogRegistration{
		Node: service + "-" + id, Address: "127.0.0.1",
		Service: &consul.AgentService{ID: id, Service: service, Tags: tags, Port: getPort(i.server.Listener)},
	}
	return i
}

// startInstance starts an instance outside the mesh.
func (k *task) startInstance(service, id string, tags ...string) *instance {
	i := k.newInstance(service, id, tags)
	i.server.Start()
	i.setHealth(consul.HealthPassing)
	return i
}

// startMeshInstance starts a Connect-native instance of a service, which has the current certificate of an identity. It accepts
// only clients with a certificate of the mesh, and closes a connection after each request, so that each has to present one.
func (k *task) startMeshInstance(service, identity, id string) *instance {
	i, agent := k.newInstance(service, id, nil), k.cluster.Consul.Agent()
	i.entry.Service.Connect = &consul.AgentServiceConnect{Native: true}
	i.server.Config.SetKeepAlivesEnabled(false)
	i.server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		leaf, _, err := agent.ConnectCALeaf(identity, nil)
		if err != nil {
			return nil, err
		}
		roots, _, err := agent.ConnectCARoots(nil)
		if err != nil {
			return nil, err
		}
		config := &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
			NextProtos: []string{"h2", "http/1.1"}}
		for _, root := range roots.Roots {
			config.ClientCAs.AppendCertsFromPEM([]byte(root.RootCertPEM))
		}
		pair, err := tls.X509KeyPair([]byte(leaf.CertPEM), []byte(leaf.PrivateKeyPEM))
		config.Certificates = []tls.Certificate{pair}
		return config, err
	}}
	i.server.EnableHTTP2 = true
	i.server.StartTLS()
	i.setHealth(consul.HealthPassing)
	return i
}

// setHealth sets the status of the instance's only check.
func (i *instance) setHealth(status string) {
	i.entry.Check = &consul.AgentCheck{CheckID: "alive", Name: "alive", Status: status, ServiceID: i.entry.Service.ID}
	_, err := i.task.cluster.Consul.Catalog().Register(&i.entry, nil)
	fixture.NoError(i.task.t, err)
}

func (i *instance) deregister() {
	_, err := i.task.cluster.Consul.Catalog().Deregister(&consul.CatalogDeregistration{Node: i.entry.Node}, nil)
	fixture.NoError(i.task.t, err)
}

func getPort(l net.Listener) int { return int(netip.MustParseAddrPort(l.Addr().String()).Port()) }

// storeCertificate writes one of the job's certificates, and returns its expected status.
func (k *task) storeCertificate(name string, issued testenv.IssuedCertificate) protocol.CertificateStatus {
	return k.storeItems(name, nomad.VariableItems{"mark": "mark", "certificate_pem": issued.ChainPEM, "private_key_pem": issued.KeyPEM})
}

// storeDefault writes the job's default certificate, as the provider does.
func (k *task) storeDefault(name string, issued testenv.IssuedCertificate) protocol.CertificateStatus {
	chain, err := certificate.ParseChain(issued.ChainPEM)
	fixture.NoError(k.t, err)
	key, err := certificate.ParseKey(issued.KeyPEM)
	fixture.NoError(k.t, err)
	pair, err := certificate.NewPair(chain, key)
	fixture.NoError(k.t, err)
	pair.Default = true
	stored, err := certificate.Create(name, "mark", pair)(nil)
	fixture.NoError(k.t, err)
	return k.storeItems(name, stored.Items)
}

func (k *task) storeItems(name string, items nomad.VariableItems) protocol.CertificateStatus {
	v := k.writeVariable(certificate.Prefix(k.job)+name, items)
	return protocol.CertificateStatus{Path: v.Path, Index: v.Index, InstanceID: "mark"}
}

func (k *task) waitForCertificates(expected ...protocol.CertificateStatus) {
	k.t.Helper()
	k.waitForPrefix("the certificates' status", func() string { return fmt.Sprint(k.ReadStatus().Certificates) }, fmt.Sprint(expected))
}

// getCertificate returns the certificate that the HTTPS port presents for name.
func (k *task) getCertificate(name string) *x509.Certificate {
	var seen *x509.Certificate
	dialer := tls.Dialer{Config: &tls.Config{ServerName: name, InsecureSkipVerify: true,
		VerifyConnection: func(s tls.ConnectionState) error {
			seen = s.PeerCertificates[0]
			return nil
		}}}
	conn, err := dialer.DialContext(k.t.Context(), "tcp", k.websecure)
	fixture.NoError(k.t, err)
	fixture.NoError(k.t, conn.Close())
	return seen
}

// runUnderLoad sends requests to some hosts while a step runs, and fails the test if one is not served.
func (k *task) runUnderLoad(hosts []string, step func()) {
	k.t.Helper()
	var done atomic.Bool
	var clients sync.WaitGroup
	for _, host := range hosts {
		clients.Go(func() {
			for sent := 0; sent == 0 || !done.Load() && sent < 100_000; sent++ {
				if got := k.getHost(host); got[:3] != "200" {
					k.t.Errorf("request %d to %s returns %q", sent, host, got)
					return
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	defer clients.Wait()
	defer done.Store(true)
	step()
}
