package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
)

// Server is a Nomad server.
type Server struct {
	*Daemon
	Host string
	API  *nomad.Client

	scheme                      string
	httpPort, rpcPort, serfPort int
}

// URL returns the base URL of the server's HTTP API.
func (s *Server) URL() string { return s.scheme + "://" + joinHostPort(s.Host, s.httpPort) }

func (s *Server) rpcAddress() string  { return joinHostPort(s.Host, s.rpcPort) }
func (s *Server) serfAddress() string { return joinHostPort(s.Host, s.serfPort) }

func (c *Cluster) startServers(ctx context.Context, addrs []address) error {
	for _, addr := range addrs {
		s := &Server{Host: addr.host, scheme: c.Security.scheme(), httpPort: 4646, rpcPort: 4647, serfPort: 4648}
		if err := addr.assignPorts(ctx, &s.httpPort, &s.rpcPort, &s.serfPort); err != nil {
			return err
		}
		var err error
		s.API, err = nomad.NewClient(&nomad.Config{
			Address: s.URL(), SecretID: c.Security.NomadToken,
			TLSConfig: &nomad.TLSConfig{CACert: c.Security.CAFile, ClientCert: c.Security.CertFile, ClientKey: c.Security.KeyFile},
		})
		if err != nil {
			return err
		}
		c.Servers = append(c.Servers, s)
	}
	firstServer := c.Servers[0]
	c.Nomad = firstServer.API

	if err := c.launchServers(ctx); err != nil {
		return err
	}
	if c.options.Secure {
		err := firstServer.waitUntil(ctx, "Nomad's ACL bootstrap", func() error {
			_, _, err := c.Nomad.ACLTokens().BootstrapOpts(c.Security.NomadToken, new(nomad.WriteOptions).WithContext(ctx))
			return err
		})
		if err != nil {
			return err
		}
	}
	return firstServer.waitUntil(ctx, "Nomad's leader", func() error { return c.checkServersReady(ctx) })
}

func (c *Cluster) launchServers(ctx context.Context) error {
	for i, s := range c.Servers {
		dir := filepath.Join(c.dir, fmt.Sprintf("server-%d", i+1))
		daemon, err := c.startNomad(ctx, c.newCommand, dir, c.serverConfig(s, dir), c.options.ServerConfig)
		if err != nil {
			return err
		}
		s.Daemon = daemon
		c.onClose(daemon.Kill)
	}
	return nil
}

// checkServersReady returns nil once the servers have a leader and a keyring. With multiple servers it also transfers
// leadership away from the first, so that the address in Env remains available when a test kills the leader.
func (c *Cluster) checkServersReady(ctx context.Context) error {
	// Variables, including locks, require the root key that a new leader generates.
	keys, _, err := c.Nomad.Keyring().List(new(nomad.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return errors.New("the keyring is empty")
	}
	leader, err := c.Leader()
	if err != nil || len(c.Servers) == 1 || leader != c.Servers[0] {
		return err
	}
	err = c.Nomad.Operator().RaftTransferLeadershipByAddress(c.Servers[1].rpcAddress(), new(nomad.WriteOptions).WithContext(ctx))
	return errors.Join(errors.New("the first server is still the leader"), err)
}

// Leader returns the current Nomad leader. With multiple servers, it is not Servers[0] when Start returns.
func (c *Cluster) Leader() (*Server, error) {
	addr, err := c.Nomad.Status().Leader()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(c.Servers, func(s *Server) bool { return s.rpcAddress() == addr })
	if i < 0 {
		return nil, fmt.Errorf("no Nomad server has the leader address %q", addr)
	}
	return c.Servers[i], nil
}

func (c *Cluster) serverConfig(s *Server, dir string) string {
	peers := ""
	if len(c.Servers) > 1 {
		peers = c.formatServerAddresses((*Server).serfAddress)
	}
	return fmt.Sprintf(`
		data_dir  = %q
		bind_addr = %q
		ports     { http = %d, rpc = %d, serf = %d }
		advertise { http = %[2]q, rpc = %[2]q, serf = %[2]q }
		limits    { http_max_conns_per_client = 0 } # All tests connect from the same address.
		server {
		  enabled          = true
		  bootstrap_expect = %[6]d
		  server_join { retry_join = [%s], retry_interval = "500ms" }
		}
		`, dir, s.Host, s.httpPort, s.rpcPort, s.serfPort, len(c.Servers), peers) +
		c.Security.nomadConfig("server") + c.Security.nomadConsulConfig(c.ConsulServer)
}

// formatServerAddresses returns address(server) for each server, quoted and comma-separated for use in an HCL list.
func (c *Cluster) formatServerAddresses(address func(*Server) string) string {
	var quoted []string
	for _, s := range c.Servers {
		quoted = append(quoted, strconv.Quote(address(s)))
	}
	return strings.Join(quoted, ", ")
}

// startNomad starts a Nomad agent with the HCL fragments in configs. Later fragments override earlier ones.
func (c *Cluster) startNomad(ctx context.Context, newCommand commandFunc, dir string, configs ...string) (*Daemon, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	args := []string{"agent", "-node", filepath.Base(dir)}
	for i, config := range append(configs, "disable_update_check = true") {
		path := filepath.Join(dir, fmt.Sprintf("nomad-%d.hcl", i))
		if err := os.WriteFile(path, []byte(config), 0o644); err != nil {
			return nil, err
		}
		if config != "" {
			args = append(args, "-config", path)
		}
	}
	cmd := newCommand(ctx, c.nomadPath, args...)
	// Nomad executes `consul` from PATH to bootstrap a sidecar.
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(c.ConsulPath)+string(os.PathListSeparator)+os.Getenv("PATH"))
	return startDaemon(cmd, filepath.Join(dir, "nomad.log"))
}
