package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// PrivateNetwork is the name of every node's second host_network.
const PrivateNetwork = "private"

// shellUtilities lists the commands available to scripts in exec tasks and in the test environment's Docker images.
var shellUtilities = []string{"sh", "cat", "grep", "ln", "mkdir", "mv", "rm", "sleep"}

// Node is a simulated host that runs a Nomad client and a Consul client agent.
type Node struct {
	Name        string // Node name in both Nomad and Consul: node-1, node-2 and so on.
	ID          string // Nomad node ID.
	Host        string // IP address on the default network.
	PrivateHost string // IP address on PrivateNetwork.
	Dir         string // Directory that contains the logs, and the allocations under nomad/alloc.
	Nomad       *Daemon
	Consul      *Consul

	sandbox *sandbox
	running atomic.Bool
}

// Address returns the host:port of a static port on the node's default network.
func (n *Node) Address(port int) string { return joinHostPort(n.Host, port) }

// RunShell runs script on the node with args as its positional parameters, and returns its standard output.
func (n *Node) RunShell(ctx context.Context, script string, args ...string) (string, error) {
	return n.sandbox.runShell(ctx, script, args...)
}

// Stop kills all processes of the node, simulating a power failure. Nomad reports the node as down when its heartbeat
// expires, after 20 to 30 seconds.
func (n *Node) Stop() {
	n.running.Store(false)
	if n.Nomad != nil {
		n.Nomad.Resume() // A paused process does not reap its children, which prevents the sandbox from terminating.
	}
	n.sandbox.close()
}

// LongHeartbeatGrace is an Options.ServerConfig that keeps a node ready while its Nomad client is paused. The scheduler
// places allocations on such a node, and they remain pending.
const LongHeartbeatGrace = `server { heartbeat_grace = "1h" }`

// NoCNI is an Options.ClientConfig that hides the CNI plugins, which disables bridge networking.
const NoCNI = `client { cni_path = "/run/node/none" }`

// Nodes returns the running nodes, ordered by name.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool { return !n.running.Load() })
}

// nodeSetupScript mounts a private /run, and a per-node subtree over the root of each cgroup hierarchy. It also
// bind-mounts the node's directory at /run/node, because the length of a Unix socket path is limited.
const nodeSetupScript = `
	hostname "$1"
	mount -t tmpfs tmpfs /run
	mkdir -p /run/node /run/cgroup /var/lib/cni "$(dirname "$(readlink -m /etc/resolv.conf)")"
	[ -e /etc/resolv.conf ] || touch /etc/resolv.conf
	mount --bind "$2" /run/node
	mount -t tmpfs tmpfs /var/lib/cni

	if [ -e /sys/fs/cgroup/cgroup.subtree_control ]; then
		echo +cpuset +cpu +io +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
	fi
	for root in $(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET | grep ^/sys/fs/cgroup); do
		mkdir "$root/$3"
		for file in cpuset.cpus cpuset.mems; do
			[ ! -e "$root/$file" ] || cat "$root/$file" >"$root/$3/$file"
		done
		mount --bind "$root/$3" /run/cgroup
		umount "$root" # Mounting over it is insufficient, because runc parses the mount table.
		mount --no-mtab --move /run/cgroup "$root"
	done
	mount --make-rshared /`

// removeCgroupsScript deletes the cgroups named $1. It retries because a cgroup cannot be deleted while it contains a
// process.
const removeCgroupsScript = `
	for dir in /sys/fs/cgroup/"$1" /sys/fs/cgroup/*/"$1"; do
		for _ in $(seq 300); do
			[ -d "$dir" ] || break
			find "$dir" -type d -delete || sleep 0.1
		done
	done`

// AddNode starts an additional node and returns once it can run a sidecar.
func (c *Cluster) AddNode(ctx context.Context) (*Node, error) {
	if c.network == nil {
		return nil, errors.New("the cluster has no node network: start it with Options.Nodes of at least 1")
	}
	c.mu.Lock()
	i := len(c.nodes)
	n := &Node{
		Name:        fmt.Sprintf("node-%d", i+1),
		Host:        c.network.publicAddress(firstNodeOctet + i),
		PrivateHost: c.network.privateAddress(firstNodeOctet + i),
	}
	n.Dir = filepath.Join(c.dir, n.Name)
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()

	if err := c.createNodeSandbox(ctx, n); err != nil {
		return nil, err
	}
	// Start Consul and Docker first: Nomad fingerprints them at startup, and only periodically afterward.
	dependencies, dependenciesCtx := errgroup.WithContext(ctx)
	if !c.options.NoConsul {
		dependencies.Go(func() error { return c.startConsulClient(dependenciesCtx, n) })
	}
	if c.options.Docker {
		dependencies.Go(func() error { return c.startDocker(dependenciesCtx, n) })
	}
	if err := dependencies.Wait(); err != nil {
		return nil, err
	}
	if err := c.startNomadClient(ctx, n); err != nil {
		return nil, err
	}
	n.running.Store(true)
	return n, nil
}

func (c *Cluster) createNodeSandbox(ctx context.Context, n *Node) error {
	if err := os.Mkdir(n.Dir, 0o755); err != nil {
		return err
	}
	cgroup := filepath.Base(c.dir) + "-" + n.Name
	cleanupHook, err := process.NewCleanupHook(removeCgroupsScript, cgroup)
	if err != nil {
		return err
	}
	c.onClose(cleanupHook.Close)
	if n.sandbox, err = newSandbox(ctx, filepath.Join(n.Dir, "init.log"), nodeSetupScript, n.Name, n.Dir, cgroup); err != nil {
		return err
	}
	c.onClose(n.Stop)
	return errors.Join(c.network.attach(ctx, n.sandbox, "eth0", n.Host), c.network.attach(ctx, n.sandbox, "eth1", n.PrivateHost))
}

func (c *Cluster) startConsulClient(ctx context.Context, n *Node) error {
	var err error
	n.Consul, err = newConsul(ctx, n.Dir, address{host: n.Host, dedicated: true}, ConsulOptions{
		Name: n.Name, Token: c.Security.ConsulToken,
		Config: fmt.Sprintf("retry_join = [%q]\nretry_interval = \"500ms\"\n", c.ConsulServer.LAN()) + c.Security.consulACLConfig(),
	})
	if err != nil {
		return err
	}
	n.Consul.newCommand = n.sandbox.newCommand
	if err := n.Consul.Start(ctx); err != nil {
		return err
	}
	return n.Consul.waitUntil(ctx, n.Name+" to join Consul", func() error {
		node, _, err := n.Consul.API.Catalog().Node(n.Name, new(consul.QueryOptions).WithContext(ctx))
		if err == nil && node == nil {
			return errors.New("the node is not in the Consul catalog")
		}
		return err
	})
}

func (c *Cluster) startNomadClient(ctx context.Context, n *Node) error {
	config, err := c.clientConfig(ctx, n)
	if err != nil {
		return err
	}
	if n.Nomad, err = c.startNomad(ctx, n.newSupervisedCommand, n.Dir, config, c.options.ClientConfig); err != nil {
		return err
	}
	return c.waitForNode(ctx, n)
}

func (c *Cluster) waitForNode(ctx context.Context, n *Node) error {
	return n.Nomad.waitUntil(ctx, n.Name+" to join Nomad", func() error {
		stubs, _, err := c.Nomad.Nodes().List(new(nomad.QueryOptions).WithContext(ctx))
		if err != nil {
			return err
		}
		for _, stub := range stubs {
			if stub.Name == n.Name && stub.Status == nomad.NodeStatusReady {
				n.ID = stub.ID
				return nil
			}
		}
		return errors.New("the node status is not ready")
	})
}

func (c *Cluster) clientConfig(ctx context.Context, n *Node) (string, error) {
	cni, err := program.CNI.Find(ctx)
	if err != nil {
		return "", err
	}
	// Set chroot_env explicitly, because by default the exec driver copies all of /usr for each task.
	var chroot strings.Builder
	programs := []string{c.TraefikPath, c.ConsulPath}
	for _, tool := range shellUtilities {
		programs = append(programs, "/bin/"+tool)
	}
	for _, path := range slices.Concat(programs, listSharedLibraries(ctx, programs...), []string{"/etc/passwd", "/etc/group"}) {
		source, err := filepath.EvalSymlinks(path)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&chroot, "%q = %q\n", source, path)
	}
	drivers := "raw_exec,exec"
	if c.options.Docker {
		drivers += ",docker"
	}
	return fmt.Sprintf(`
		data_dir  = "/run/node/nomad"
		bind_addr = %q
		advertise { http = %[1]q, rpc = %[1]q, serf = %[1]q }
		client {
		  enabled           = true
		  servers           = [%s]
		  network_interface = "eth0"
		  host_network %q { interface = "eth1" }
		  cni_path          = %q
		  cpu_total_compute = 1000000
		  memory_total_mb   = 1000000
		  gc_max_allocs            = 10000
		  gc_disk_usage_threshold  = 100
		  gc_inode_usage_threshold = 100
		  chroot_env { %s }
		  options {
		    "driver.allowlist"     = %q
		    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,vault"
		  }
		}
		plugin "raw_exec" { config { enabled = true } }
		plugin "docker" { config { infra_image = %q, gc { image = false } } }
		`, n.Host, c.formatServerAddresses((*Server).rpcAddress), PrivateNetwork,
		filepath.Dir(cni), &chroot, drivers, pauseImage) +
		c.Security.nomadConfig("client") + c.Security.nomadConsulConfig(n.Consul), nil
}

var libraryPathPattern = regexp.MustCompile(`(/\S+) \(0x`)

// listSharedLibraries returns the sorted paths of the shared libraries that programs load.
func listSharedLibraries(ctx context.Context, programs ...string) []string {
	// ldd omits the dynamic loader of an executable with no other dependency, such as Traefik. /bin/sh uses the same
	// loader.
	programs = append([]string{"/bin/sh"}, programs...)
	out, _ := process.Output(process.ShellCommand(ctx, `ldd "$@"`, programs...)) // ldd fails for a static executable.
	var paths []string
	for _, match := range libraryPathPattern.FindAllStringSubmatch(out, -1) {
		paths = append(paths, filepath.Clean(match[1]))
	}
	return sets.Sorted(paths)
}
