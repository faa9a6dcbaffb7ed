package testenv

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// StartHTTPServer starts an unregistered HTTP server and returns its address, which is reachable from every server and
// node. It serves TLS if certificate is given, and runs until the cluster is closed.
func (c *Cluster) StartHTTPServer(ctx context.Context, handler http.Handler, certificate ...tls.Certificate) (string, error) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)} // Tests cause handshake errors on purpose.
	if certificate != nil {
		server.TLSConfig = &tls.Config{Certificates: certificate}
	}
	addr, stop, err := c.serve(ctx, server)
	if err == nil {
		c.onClose(stop)
	}
	return addr, err
}

// RegisterInConsul registers addr in the Consul catalog as an instance of service name, outside the mesh.
func (c *Cluster) RegisterInConsul(ctx context.Context, name, addr string, tags ...string) error {
	addrPort := netip.MustParseAddrPort(addr)
	return c.Consul.Agent().ServiceRegisterOpts(&consul.AgentServiceRegistration{
		ID: name + "-" + rand.Text(), Name: name, Address: addrPort.Addr().String(), Port: int(addrPort.Port()), Tags: tags,
	}, consul.ServiceRegisterOpts{}.WithContext(ctx))
}

// RegisterInNomad registers addr as service name in Nomad's service registry, by running a job of the same name whose
// task only sleeps. It requires a node.
func (c *Cluster) RegisterInNomad(ctx context.Context, name, addr string, tags ...string) error {
	return c.RegisterInNamespace(ctx, nomad.DefaultNamespace, name, addr, tags...)
}

// RegisterInNamespace is [Cluster.RegisterInNomad] in an existing Nomad namespace.
func (c *Cluster) RegisterInNamespace(ctx context.Context, namespace, name, addr string, tags ...string) error {
	addrPort := netip.MustParseAddrPort(addr)
	tagsJSON, err := json.Marshal(append([]string{}, tags...))
	if err != nil {
		return err
	}
	err = c.RunJob(ctx, fmt.Sprintf(`job %q {
		group "app" {
		  service {
		    name     = %[1]q
		    provider = "nomad"
		    address  = %q
		    port     = "%d"
		    tags     = %s
		  }
		  task "app" {
		    driver = "raw_exec"
		    config {
		      command = "/bin/sleep"
		      args    = ["7200"]
		    }
		  }
		}
	}`, name, addrPort.Addr(), addrPort.Port(), tagsJSON), "-namespace="+namespace)
	if err != nil {
		return err
	}
	return WaitUntil(ctx, func() error {
		registrations, _, err := c.Nomad.Services().Get(name, (&nomad.QueryOptions{Namespace: namespace}).WithContext(ctx))
		if err == nil && len(registrations) == 0 {
			return fmt.Errorf("service %q is not registered", name)
		}
		return err
	})
}
