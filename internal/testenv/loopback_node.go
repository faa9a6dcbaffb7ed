package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// nobodyID is the UID and GID of a loopback node when this process runs as root.
const nobodyID = 65534

// killTasksScript kills every process whose environment contains the entry $1, which all tasks of a Nomad client
// inherit. Nomad starts each task in a new session, so killing the client does not kill its tasks.
const killTasksScript = `
	for environment in $(grep -lsz "^$1\$" /proc/[0-9]*/environ); do
		pid=${environment#/proc/}
		kill -KILL "${pid%/environ}"
	done`

// AddLoopbackNode adds one node on 127.0.0.1 to a control plane. It requires Linux, but not root, namespaces or CNI
// plugins. The node supports only raw_exec, host networking and ports above 1023. The call may change c.TraefikPath.
func (c *Cluster) AddLoopbackNode(ctx context.Context) (*Node, error) {
	switch {
	case runtime.GOOS != "linux":
		return nil, fmt.Errorf("a loopback node is %w: it requires Linux", program.ErrUnavailable)
	case c.network != nil || len(c.nodes) > 0:
		return nil, errors.New("a loopback node requires a cluster with no other nodes")
	}
	addr, release, err := reserveLoopbackAddress(ctx)
	if err != nil {
		return nil, err
	}
	c.onClose(release)
	// Directory names are short because the path of a Unix socket in a task directory is limited to 107 bytes.
	n := &Node{Name: "node", Host: "127.0.0.1", Dir: filepath.Join(c.dir, "node"), Consul: c.ConsulServer}
	if err := c.prepareNodeDir(ctx, n.Dir); err != nil {
		return nil, err
	}
	clusterEnvEntry := "INGRESS_LAB=" + filepath.Base(c.dir)
	cleanupHook, err := process.NewCleanupHook(killTasksScript, clusterEnvEntry)
	if err != nil {
		return nil, err
	}
	c.onClose(cleanupHook.Close)

	// Nomad running as root would leak mounts and cgroups on the host.
	newUnprivilegedCommand := func(ctx context.Context, name string, args ...string) *exec.Cmd {
		cmd := newDaemonCommand(ctx, name, args...)
		cmd.Dir = n.Dir
		cmd.Env = append(cmd.Env, clusterEnvEntry)
		if os.Geteuid() == 0 {
			process.RunAs(cmd, nobodyID)
		}
		return cmd
	}
	n.Nomad, err = c.startNomad(ctx, newUnprivilegedCommand, n.Dir, fmt.Sprintf(`
		data_dir  = %q
		bind_addr = %q
		advertise { http = %[2]q, rpc = %[2]q, serf = %[2]q }
		client {
		  enabled           = true
		  servers           = [%s]
		  alloc_dir         = "%[1]s/a"
		  alloc_mounts_dir  = "%[1]s/m"
		  network_interface = "lo"
		  cni_path          = "%[1]s/none"
		  cpu_total_compute = 10000
		  gc_disk_usage_threshold  = 100
		  gc_inode_usage_threshold = 100
		  options {
		    "driver.allowlist"     = "raw_exec"
		    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,vault"
		  }
		}
		plugin "raw_exec" { config { enabled = true } }
		`, n.Dir, addr.host, c.formatServerAddresses((*Server).rpcAddress))+c.Security.nomadConsulConfig(n.Consul))
	if err != nil {
		return nil, err
	}
	c.onClose(n.Nomad.Kill)
	if err := c.waitForNode(ctx, n); err != nil {
		return nil, err
	}
	n.running.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n, nil
}

// prepareNodeDir creates dir. When running as root, it also copies the Nomad and Traefik executables into dir and makes
// nobodyID the owner, because the original paths may be accessible only to root.
func (c *Cluster) prepareNodeDir(ctx context.Context, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil || os.Geteuid() != 0 {
		return err
	}
	err := runScript(ctx, `cp "$3" "$1/nomad"; cp "$4" "$1/traefik"; chown -R "$2:$2" "$1"; chmod a+x "$1/.."`,
		dir, fmt.Sprint(nobodyID), c.nomadPath, c.TraefikPath)
	c.nomadPath, c.TraefikPath = filepath.Join(dir, "nomad"), filepath.Join(dir, "traefik")
	return err
}
