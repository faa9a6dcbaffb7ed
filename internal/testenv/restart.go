package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// nomadStopFile is a file in the node's directory. While it exists, supervisorScript does not restart the Nomad client.
const nomadStopFile = "nomad.stop"

// supervisorScript runs a Nomad client and restarts it after StopNomad and StartNomad. It must remain the client's
// parent, because the exit of a Daemon kills its process group, which includes the log collectors of the tasks.
const supervisorScript = `
	while :; do
		sh -c 'echo $$ >/run/node/nomad.pid; exec "$@"' sh "$@"
		rm /run/node/nomad.pid
		[ -e /run/node/` + nomadStopFile + ` ] || exit
		touch /run/node/nomad.down
		while [ -e /run/node/` + nomadStopFile + ` ]; do sleep 0.1; done
	done`

func (n *Node) newSupervisedCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	return n.sandbox.newCommand(ctx, "sh", append([]string{"-c", supervisorScript, "supervisor", name}, args...)...)
}

// StopNomad stops the node's Nomad client with SIGTERM, like systemd. Its tasks keep running.
func (n *Node) StopNomad(ctx context.Context) error {
	if _, err := n.RunShell(ctx, `cd /run/node; touch "$1"; kill -TERM "$(cat nomad.pid)"`, nomadStopFile); err != nil {
		return err
	}
	return n.Nomad.waitUntil(ctx, "Nomad to stop on "+n.Name, func() error { return os.Remove(filepath.Join(n.Dir, "nomad.down")) })
}

// StartNomad restarts the client after StopNomad, and returns once it has restored its tasks and registered.
func (n *Node) StartNomad(ctx context.Context) error {
	return n.startNomadAndWaitForLog(ctx, "node registration complete")
}

// StartNomadWithoutServers is like StartNomad for use while no server is running. It returns once the client has
// restored its tasks.
func (n *Node) StartNomadWithoutServers(ctx context.Context) error {
	return n.startNomadAndWaitForLog(ctx, "started client")
}

func (n *Node) startNomadAndWaitForLog(ctx context.Context, message string) error {
	logOffset := len(n.Nomad.Log())
	if err := os.Remove(filepath.Join(n.Dir, nomadStopFile)); err != nil {
		return fmt.Errorf("the Nomad client of %s was not stopped: %w", n.Name, err)
	}
	return n.Nomad.waitUntil(ctx, "Nomad to start on "+n.Name, func() error {
		// Check the client's log, because the servers may not have detected that the node was down.
		if !strings.Contains(n.Nomad.Log()[logOffset:], message) {
			return fmt.Errorf("the log does not contain %q", message)
		}
		return nil
	})
}

// RestartNomad calls StopNomad and then StartNomad.
func (n *Node) RestartNomad(ctx context.Context) error {
	if err := n.StopNomad(ctx); err != nil {
		return err
	}
	return n.StartNomad(ctx)
}

// StopServers kills every Nomad server. Their data is preserved, and Consul keeps running.
func (c *Cluster) StopServers() {
	for _, s := range c.Servers {
		s.Kill()
	}
}

// StartServers restarts the servers after StopServers, and returns once a leader is elected. Nodes may take another 30
// seconds to reconnect.
func (c *Cluster) StartServers(ctx context.Context) error {
	if err := c.launchServers(ctx); err != nil {
		return err
	}
	return c.Servers[0].waitUntil(ctx, "Nomad's leader", func() error { return c.checkServersReady(ctx) })
}
