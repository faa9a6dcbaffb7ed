package testenv

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	consul "github.com/hashicorp/consul/api"
)

// Backend is a mesh service: a listener in this process behind Consul's built-in proxy.
type Backend struct {
	Name string

	// Close deregisters and stops the backend. [Cluster.Close] also calls it.
	Close func()
}

// StartBackend starts a TCP mesh service that writes name and a newline to each connection, then echoes its input.
func (c *Cluster) StartBackend(ctx context.Context, name string) (*Backend, error) {
	listener, err := listen(ctx, joinHostPort(c.SourceAddresses()[0], 0))
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = fmt.Fprintln(conn, name)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return c.addToMesh(ctx, name, listener.Addr().String(), func() { _ = listener.Close() })
}

// StartHTTPBackend starts a mesh service that serves handler over HTTP.
func (c *Cluster) StartHTTPBackend(ctx context.Context, name string, handler http.Handler) (*Backend, error) {
	return c.startServerBackend(ctx, name, &http.Server{Handler: handler})
}

// StartH2CBackend starts a mesh service that accepts only cleartext HTTP/2, like a gRPC server.
func (c *Cluster) StartH2CBackend(ctx context.Context, name string, handler http.Handler) (*Backend, error) {
	return c.startServerBackend(ctx, name, &http.Server{Handler: handler, Protocols: H2CProtocols()})
}

// StartHTTPSBackend starts a mesh service that terminates TLS with keyPair.
func (c *Cluster) StartHTTPSBackend(ctx context.Context, name string, handler http.Handler, keyPair tls.Certificate) (*Backend, error) {
	tlsConfig := &tls.Config{Certificates: []tls.Certificate{keyPair}}
	return c.startServerBackend(ctx, name, &http.Server{Handler: handler, TLSConfig: tlsConfig})
}

// H2CProtocols returns the Protocols value that restricts an http.Server or http.Transport to cleartext HTTP/2.
func H2CProtocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func (c *Cluster) startServerBackend(ctx context.Context, name string, server *http.Server) (*Backend, error) {
	addr, stop, err := c.serve(ctx, server)
	if err != nil {
		return nil, err
	}
	return c.addToMesh(ctx, name, addr, stop)
}

// serveHandler serves handler on an address that is reachable from every server and node.
func (c *Cluster) serveHandler(ctx context.Context, handler http.Handler) (addr string, stop func(), err error) {
	return c.serve(ctx, &http.Server{Handler: handler})
}

func (c *Cluster) serve(ctx context.Context, server *http.Server) (addr string, stop func(), err error) {
	listener, err := listen(ctx, joinHostPort(c.SourceAddresses()[0], 0))
	if err != nil {
		return "", nil, err
	}
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), func() { _ = server.Close() }, nil
}

// backendCount is the number of backends started. It determines the unique port of each backend's proxy.
var backendCount atomic.Int32

// addToMesh starts a Connect proxy for addr, and returns once the proxy is registered in the Consul catalog.
func (c *Cluster) addToMesh(ctx context.Context, name, addr string, stop func()) (*Backend, error) {
	port := 21000 + int(backendCount.Add(1))
	proxyID := fmt.Sprintf("%s-proxy-%d", name, port)
	proxyAddr := joinHostPort(c.Host(), port)
	proxy, err := c.StartProgram(ctx, c.ConsulPath, "connect", "proxy", "-service", name, "-service-addr", addr, "-listen", proxyAddr)
	if err != nil {
		stop()
		return nil, err
	}
	backend := &Backend{Name: name, Close: sync.OnceFunc(func() {
		_ = c.Consul.Agent().ServiceDeregister(proxyID) // Fails only if Consul has stopped, which also removes the service.
		proxy.Kill()
		stop()
	})}
	c.onClose(backend.Close)

	return backend, proxy.waitUntil(ctx, "backend "+name, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxyAddr)
		if err != nil {
			return err
		}
		// The agent updates the catalog before it responds.
		return errors.Join(conn.Close(), c.Consul.Agent().ServiceRegisterOpts(&consul.AgentServiceRegistration{
			Kind: consul.ServiceKindConnectProxy, ID: proxyID, Name: name + "-proxy", Address: c.Host(), Port: port,
			Proxy: &consul.AgentServiceConnectProxyConfig{DestinationServiceName: name},
		}, consul.ServiceRegisterOpts{}.WithContext(ctx)))
	})
}
