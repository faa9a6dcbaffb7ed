package testenv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// ConsulOptions configures one Consul agent. The zero value is a client agent in dc1 that has not joined a cluster.
type ConsulOptions struct {
	Server bool
	// BootstrapExpect is the number of servers that elect the first leader. It defaults to 1; -1 disables bootstrapping.
	BootstrapExpect int
	// Name is the node name. It defaults to a random name.
	Name string
	// Datacenter defaults to dc1.
	Datacenter string
	// Host is a shared address, such as "::1", on which the agent binds unused ports. If it is empty, the agent gets a
	// dedicated address and Consul's default ports.
	Host string
	// Token is the ACL token of Consul.API, for use when Config enables ACLs.
	Token string
	// Config is additional HCL, which overrides the defaults.
	Config string

	tls TLS
}

// Consul is a Consul agent process and its API client.
type Consul struct {
	*Daemon // Nil until the first Start.

	// Options may be changed between Stop and Start, except for Host and Token.
	Options ConsulOptions
	Host    string
	Ports   struct{ HTTP, LAN, WAN, RPC, GRPC int }
	API     *consul.Client

	dir          string
	gossipConfig string
	newCommand   commandFunc
	closers      closers
}

// NewConsul reserves a loopback address for an agent without starting it. It does not require root.
func NewConsul(ctx context.Context, options ConsulOptions) (*Consul, error) {
	var cleanup closers
	addr := address{host: options.Host}
	if options.Host == "" {
		reserved, release, err := reserveLoopbackAddress(ctx)
		if err != nil {
			return nil, err
		}
		addr = reserved
		cleanup.add(release)
	}
	dir, cleanupHook, err := process.TempDir()
	if err != nil {
		cleanup.close()
		return nil, err
	}
	cleanup.add(cleanupHook.Close)

	c, err := newConsul(ctx, dir, addr, options)
	if err != nil {
		cleanup.close()
		return nil, err
	}
	// Shorten failure detection, so that a stopped agent is quickly reported as failed.
	const gossipTimings = `{ gossip_interval = "50ms", probe_interval = "500ms", probe_timeout = "300ms", suspicion_mult = 3 }`
	c.gossipConfig = "gossip_lan " + gossipTimings + "\ngossip_wan " + gossipTimings
	c.closers = cleanup
	return c, nil
}

func newConsul(ctx context.Context, dir string, addr address, options ConsulOptions) (*Consul, error) {
	options.Name = cmp.Or(options.Name, "agent-"+strings.ToLower(rand.Text()[:8]))
	options.Datacenter = cmp.Or(options.Datacenter, "dc1")
	options.BootstrapExpect = cmp.Or(options.BootstrapExpect, 1)
	c := &Consul{Options: options, Host: addr.host, dir: dir, newCommand: newDaemonCommand}
	ports := &c.Ports
	ports.HTTP, ports.LAN, ports.WAN, ports.RPC, ports.GRPC = 8500, 8301, 8302, 8300, 8502
	if err := addr.assignPorts(ctx, &ports.HTTP, &ports.LAN, &ports.WAN, &ports.RPC, &ports.GRPC); err != nil {
		return nil, err
	}
	var err error
	c.API, err = consul.NewClient(&consul.Config{Address: c.URL(), Token: options.Token, TLSConfig: *options.tls.consulTLSConfig()})
	return c, err
}

// URL returns the base URL of the agent's HTTP API.
func (c *Consul) URL() string {
	return c.Options.tls.scheme() + "://" + joinHostPort(c.Host, c.Ports.HTTP)
}

// LAN returns the host:port of the agent's LAN gossip listener.
func (c *Consul) LAN() string { return joinHostPort(c.Host, c.Ports.LAN) }

// WAN returns the host:port of a server's WAN gossip listener.
func (c *Consul) WAN() string { return joinHostPort(c.Host, c.Ports.WAN) }

// Start starts the agent with an empty data directory, and therefore with a new node ID and no known peers. It returns
// once the API responds and, for a server with BootstrapExpect 1, once the agent is the leader.
func (c *Consul) Start(ctx context.Context) error {
	c.Stop()
	if err := os.RemoveAll(filepath.Join(c.dir, "consul")); err != nil {
		return err
	}
	return c.Restart(ctx)
}

// Restart is like Start but preserves the data directory, as a restart by systemd does.
func (c *Consul) Restart(ctx context.Context) error {
	c.Stop()
	path, err := program.Consul.Find(ctx)
	if err != nil {
		return err
	}
	dataDir := filepath.Join(c.dir, "consul")
	cmd := c.newCommand(ctx, path, "agent", "-data-dir", dataDir,
		"-hcl", c.config(), "-hcl", c.gossipConfig+c.Options.tls.consulConfig(c.Ports.HTTP), "-hcl", c.Options.Config)
	if c.Daemon, err = startDaemon(cmd, dataDir+".log"); err != nil {
		return err
	}
	return c.waitUntil(ctx, "Consul agent "+c.Options.Name, func() error {
		if !c.Options.Server || c.Options.BootstrapExpect != 1 {
			_, err := c.API.Agent().Self()
			return err
		}
		// A leader registers itself in the catalog as the last step of its initialization.
		nodes, _, err := c.API.Catalog().Nodes(new(consul.QueryOptions).WithContext(ctx))
		if err == nil && len(nodes) == 0 {
			return errors.New("the catalog is empty")
		}
		return err
	})
}

func (c *Consul) config() string {
	options := c.Options
	ports := c.Ports
	bootstrapExpect := 0
	if options.Server {
		bootstrapExpect = max(options.BootstrapExpect, 0)
	}
	return fmt.Sprintf(`
		node_name            = %q
		datacenter           = %q
		server               = %t
		bootstrap_expect     = %d
		bind_addr            = %q
		client_addr          = %[5]q
		disable_update_check = true
		disable_coordinates  = true
		ports       { http = %d, serf_lan = %d, serf_wan = %d, server = %d, grpc = %d, grpc_tls = -1, dns = -1 }
		performance { raft_multiplier = 1, leave_drain_time = "100ms" }
		limits      { http_max_conns_per_client = 900 }
		autopilot   { server_stabilization_time = "100ms" }`,
		options.Name, options.Datacenter, options.Server, bootstrapExpect,
		c.Host, ports.HTTP, ports.LAN, ports.WAN, ports.RPC, ports.GRPC)
}

// Stop kills the agent without a graceful leave. Its address remains reserved.
func (c *Consul) Stop() {
	if c.Daemon != nil {
		c.Kill()
	}
}

// Close stops the agent, releases its address and removes its files.
func (c *Consul) Close() {
	c.Stop()
	c.closers.close()
}
