package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// Options configures a cluster. The zero value is a control plane: one Nomad server and one Consul server.
type Options struct {
	Nodes        int    // Number of client nodes. A nonzero value requires Linux and root.
	Servers      int    // Number of Nomad servers. Defaults to 1.
	Secure       bool   // Enables default-deny ACLs and mutual TLS in Nomad and Consul.
	Docker       bool   // Runs a Docker engine on each node, with TraefikImage and ConsulImage loaded.
	NoConsul     bool   // Starts no Consul agent, and configures Nomad without one.
	ServerConfig string // Additional HCL for the Nomad servers, which overrides the defaults.
	ClientConfig string // Additional HCL for the Nomad clients, which overrides the defaults.
}

// Cluster is a running Nomad and Consul cluster in datacenter dc1.
type Cluster struct {
	Nomad        *nomad.Client  // Client of the first Nomad server, with all permissions.
	Consul       *consul.Client // Client of the Consul server, with all permissions.
	Servers      []*Server
	ConsulServer *Consul
	Security     Security // Empty unless Options.Secure is set.

	// TraefikPath and ConsulPath are the paths on the nodes of the executables for raw_exec and exec tasks.
	TraefikPath, ConsulPath string

	options    Options
	dir        string
	nomadPath  string
	network    *network // Nil if Options.Nodes is 0.
	newCommand commandFunc

	mu      sync.Mutex
	nodes   []*Node
	closers closers
}

// Start starts a cluster and returns once it can run a job. The caller must call Close.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	options.Servers = max(options.Servers, 1)
	c := &Cluster{options: options, newCommand: newDaemonCommand}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.findPrograms(ctx); err != nil {
		return err
	}
	dir, cleanupHook, err := process.TempDir()
	if err != nil {
		return err
	}
	c.dir = dir
	c.onClose(cleanupHook.Close)

	addrs, err := c.allocateServerAddresses(ctx)
	if err != nil {
		return err
	}
	if c.options.Secure {
		if c.Security, err = newSecurity(ctx, c.nomadPath, dir, addrs); err != nil {
			return err
		}
	}
	servers, serversCtx := errgroup.WithContext(ctx)
	if !c.options.NoConsul {
		if err := c.configureConsulServer(ctx, addrs[0]); err != nil {
			return err
		}
		servers.Go(func() error { return c.ConsulServer.Start(serversCtx) })
	}
	servers.Go(func() error { return c.startServers(serversCtx, addrs) })
	if err := servers.Wait(); err != nil {
		return err
	}
	if c.options.Secure && c.network != nil && !c.options.NoConsul {
		if err := c.enableWorkloadIdentity(ctx); err != nil {
			return err
		}
	}

	// A Nomad client that starts before a leader is elected waits 30 seconds before it retries.
	nodes, nodesCtx := errgroup.WithContext(ctx)
	for range c.options.Nodes {
		nodes.Go(func() error {
			_, err := c.AddNode(nodesCtx)
			return err
		})
	}
	return nodes.Wait()
}

func (c *Cluster) configureConsulServer(ctx context.Context, addr address) (err error) {
	c.ConsulServer, err = newConsul(ctx, c.dir, addr, ConsulOptions{
		Server: true, Name: "server", Token: c.Security.ConsulToken, tls: c.Security.TLS,
		Config: "connect { enabled = true }\n" + c.Security.consulACLConfig(),
	})
	if err != nil {
		return err
	}
	c.ConsulServer.newCommand = c.newCommand
	c.Consul = c.ConsulServer.API
	c.onClose(c.ConsulServer.Close)
	return nil
}

func (c *Cluster) findPrograms(ctx context.Context) error {
	var errs [5]error
	if c.options.Nodes > 0 {
		errs[0] = CheckNodeSupport(ctx)
	}
	if c.options.Docker {
		errs[1] = program.FindAll(ctx, program.Dockerd, program.Docker, program.Busybox)
	}
	c.nomadPath, errs[2] = program.Nomad.Find(ctx)
	c.ConsulPath, errs[3] = program.Consul.Find(ctx)
	c.TraefikPath, errs[4] = program.Traefik.Find(ctx)
	return errors.Join(errs[:]...)
}

// allocateServerAddresses returns one address per Nomad server: in a new network if Options.Nodes is nonzero, and
// otherwise on loopback.
func (c *Cluster) allocateServerAddresses(ctx context.Context) ([]address, error) {
	addrs := make([]address, c.options.Servers)
	if c.options.Nodes == 0 {
		for i := range addrs {
			addr, release, err := reserveLoopbackAddress(ctx)
			if err != nil {
				return nil, err
			}
			c.onClose(release)
			addrs[i] = addr
		}
		return addrs, nil
	}

	n, err := newNetwork(ctx, c.dir, len(addrs))
	if err != nil {
		return nil, err
	}
	c.onClose(func() { n.close(context.WithoutCancel(ctx)) })
	c.network = n
	c.newCommand = n.bridgeSandbox.newCommand
	for i := range addrs {
		addrs[i] = address{host: n.publicAddress(i + 1), dedicated: true}
	}
	return addrs, nil
}

// Env returns the standard NOMAD_* and CONSUL_* environment variables for the cluster, with management tokens.
func (c *Cluster) Env() []string {
	env := []string{"NOMAD_ADDR=" + c.Servers[0].URL()}
	if c.ConsulServer != nil {
		env = append(env, "CONSUL_HTTP_ADDR="+c.ConsulServer.URL())
	}
	if s := c.Security; c.options.Secure {
		env = append(env, "NOMAD_TOKEN="+s.NomadToken, "CONSUL_HTTP_TOKEN="+s.ConsulToken)
		for _, prefix := range []string{"NOMAD", "CONSUL"} {
			env = append(env, prefix+"_CACERT="+s.CAFile, prefix+"_CLIENT_CERT="+s.CertFile, prefix+"_CLIENT_KEY="+s.KeyFile)
		}
	}
	return env
}

// JobSettings returns the HCL attributes that run an ingress_job on the cluster's nodes. driver is "raw_exec" or
// "exec".
func (c *Cluster) JobSettings(driver string) string {
	return fmt.Sprintf("traefik = { driver = %q, command = %q }\nsidecar = { proxy = \"builtin\", driver = %[1]q, command = %[3]q }\n",
		driver, c.TraefikPath, c.ConsulPath)
}

// RunNomadCLI runs the nomad executable with args against the cluster, and returns its standard output.
func (c *Cluster) RunNomadCLI(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.nomadPath, args...)
	cmd.Env = append(minimalEnv(), c.Env()...)
	cmd.Stdin = strings.NewReader(stdin)
	return process.Output(cmd)
}

// RunJob registers a jobspec, with flags such as "-var=name=db". It does not wait for allocations.
func (c *Cluster) RunJob(ctx context.Context, jobspec string, flags ...string) error {
	_, err := c.RunNomadCLI(ctx, jobspec, slices.Concat([]string{"job", "run", "-detach"}, flags, []string{"-"})...)
	return err
}

// Host returns the IP address of the first server, on which a process started by StartProgram can listen.
func (c *Cluster) Host() string { return c.Servers[0].Host }

// StartProgram starts the executable at path, such as a load balancer, in the servers' network namespace and with the
// variables of Env. The process runs until it is killed or the cluster is closed.
func (c *Cluster) StartProgram(ctx context.Context, path string, args ...string) (*Daemon, error) {
	cmd := c.newCommand(ctx, path, args...)
	cmd.Env = append(cmd.Env, c.Env()...)
	daemon, err := startDaemon(cmd, filepath.Join(c.dir, filepath.Base(path)+"-"+rand.Text()+".log"))
	if err != nil {
		return nil, err
	}
	c.onClose(daemon.Kill)
	return daemon, nil
}

func (c *Cluster) onClose(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers.add(f)
}

// Close kills all processes of the cluster and removes its network interface, cgroups and files.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers.close()
}
