package testenv_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// clusterIdentity distinguishes the operating system resources of one cluster from those of other clusters.
type clusterIdentity struct {
	Dir     string
	Address string
	PIDs    []int // One process on a node and one in the servers' sandbox.

	namespaces []string
}

func TestCluster_NoResourceLeaks(t *testing.T) {
	if os.Getenv("LAB_DOOMED") != "" {
		runClusterUntilEOF(t)
		return
	}
	t.Parallel()
	fixture.NoError(t, testenv.CheckNodeSupport(t.Context()))
	for name, signal := range map[string]syscall.Signal{"closed": 0, "interrupted": syscall.SIGINT, "killed": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			if signal != syscall.SIGKILL {
				fixture.SkipUnlessSlow(t)
			}
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCluster_NoResourceLeaks$")
			cmd.Env = append(os.Environ(), "LAB_DOOMED=1")
			stdin, err := cmd.StdinPipe()
			fixture.NoError(t, err)
			stdout, err := cmd.StdoutPipe()
			fixture.NoError(t, err)
			fixture.NoError(t, cmd.Start())

			var output bytes.Buffer
			var identity clusterIdentity
			if err := json.NewDecoder(io.TeeReader(stdout, &output)).Decode(&identity); err != nil {
				_, _ = output.ReadFrom(stdout)
				t.Fatalf("the cluster failed to start: %s", &output)
			}
			identity.pinNamespaces(t)
			expected := []string{"cgroup", "directory", "interface", "process"}
			if got := slices.Sorted(maps.Keys(identity.listResources(t))); !slices.Equal(got, expected) {
				t.Errorf("got resource kinds %q for a running cluster, expected %q", got, expected)
			}

			fixture.NoError(t, cmd.Process.Signal(signal))
			if signal == 0 {
				fixture.NoError(t, stdin.Close())
			}
			_ = cmd.Wait() // The error only reports the signal sent above.
			fixture.WaitUntil(t, func() error {
				if leaked := identity.listResources(t); len(leaked) > 0 {
					return fmt.Errorf("got leaked resources %q, expected none", leaked)
				}
				return nil
			})
		})
	}
}

// runClusterUntilEOF starts a cluster, sends traffic through it, prints its clusterIdentity as JSON, and blocks until
// standard input is closed.
func runClusterUntilEOF(t *testing.T) {
	c := fixture.Start(t, testenv.Options{Nodes: 1})
	db := c.AddBackend("db")
	c.WaitUntilReachable(exposeBackend(c, "raw_exec", db), db)

	node := c.Nodes()[0]
	identity := clusterIdentity{
		Dir:     filepath.Dir(node.Dir),
		Address: c.SourceAddresses()[0],
		PIDs:    []int{node.Nomad.PID(), c.Servers[0].PID()},
	}
	fixture.NoError(t, json.NewEncoder(os.Stdout).Encode(identity))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// pinNamespaces records the cluster's PID namespaces and keeps them open, so that their inode numbers are not reused.
func (identity *clusterIdentity) pinNamespaces(t *testing.T) {
	for _, pid := range identity.PIDs {
		path := fmt.Sprintf("/proc/%d/ns/pid_for_children", pid)
		file, err := os.Open(path)
		fixture.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		ns, err := os.Readlink(path)
		fixture.NoError(t, err)
		identity.namespaces = append(identity.namespaces, ns)
	}
}

// listResources returns the cluster's operating system resources that exist on the host, grouped by kind.
func (identity *clusterIdentity) listResources(t *testing.T) map[string][]string {
	byKind := map[string][]string{}
	glob := func(pattern string) []string {
		paths, err := filepath.Glob(pattern)
		fixture.NoError(t, err)
		return paths
	}
	name := filepath.Base(identity.Dir)

	for _, proc := range glob("/proc/[0-9]*") {
		ns, _ := os.Readlink(proc + "/ns/pid_for_children")
		args, _ := os.ReadFile(proc + "/cmdline")
		if slices.Contains(identity.namespaces, ns) || bytes.Contains(args, []byte(name)) {
			byKind["process"] = append(byKind["process"], string(args))
		}
	}
	byKind["directory"] = glob(identity.Dir)
	byKind["cgroup"] = append(glob("/sys/fs/cgroup/"+name+"*"), glob("/sys/fs/cgroup/*/"+name+"*")...)

	addrs, err := net.InterfaceAddrs()
	fixture.NoError(t, err)
	for _, addr := range addrs {
		if addr.String() == identity.Address+"/24" {
			byKind["interface"] = append(byKind["interface"], addr.String())
		}
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	fixture.NoError(t, err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, name) {
			byKind["mount"] = append(byKind["mount"], line)
		}
	}
	maps.DeleteFunc(byKind, func(_ string, resources []string) bool { return len(resources) == 0 })
	return byKind
}
