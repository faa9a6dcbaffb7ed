package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// CheckNodeSupport returns nil if the host can run client nodes. Otherwise it returns an error that wraps
// program.ErrUnavailable and names the missing requirement.
func CheckNodeSupport(ctx context.Context) error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return fmt.Errorf("client nodes are %w: Nomad's bridge networking requires Linux and root", program.ErrUnavailable)
	}
	if err := program.FindAll(ctx, program.IP, program.IPTables, program.Unshare, program.Nsenter, program.CNI); err != nil {
		return err
	}
	if err := runScript(ctx, "unshare --net --mount true"); err != nil && ctx.Err() == nil {
		return fmt.Errorf("client nodes are %w: root cannot create namespaces, as in an unprivileged container",
			program.ErrUnavailable)
	}
	return ctx.Err()
}

// sandbox is a set of network, mount, UTS and PID namespaces. When its init process exits, the kernel kills the
// remaining processes and removes the interfaces and mounts.
type sandbox struct{ init *Daemon }

// newSandbox creates a sandbox and runs the setup script in it, with args as its positional parameters.
func newSandbox(ctx context.Context, logPath, script string, args ...string) (*sandbox, error) {
	const readyMessage = "the sandbox is ready"
	// The shell keeps running as PID 1 to reap orphaned processes.
	script = "ip link set lo up\n" + script + "\necho " + readyMessage + "\nwhile :; do sleep 3600; done"
	cmd := newDaemonCommand(ctx, "unshare", append([]string{
		"--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-ec", script, "sh",
	}, args...)...)
	initProcess, err := startDaemon(cmd, logPath)
	if err != nil {
		return nil, err
	}
	err = initProcess.waitUntil(ctx, "new namespaces", func() error {
		if !strings.Contains(initProcess.Log(), readyMessage) {
			return errors.New("the setup script has not finished")
		}
		return nil
	})
	if err != nil {
		initProcess.Kill()
		return nil, err
	}
	return &sandbox{init: initProcess}, nil
}

func (s *sandbox) pid() string { return strconv.Itoa(s.init.PID()) }

// nsenterArgs returns the nsenter arguments that run the executable name with args in the sandbox.
func (s *sandbox) nsenterArgs(name string, args ...string) []string {
	return append([]string{
		"--target", s.pid(), "--net", "--mount", "--uts", "--pid=/proc/" + s.pid() + "/ns/pid_for_children", name,
	}, args...)
}

func (s *sandbox) newCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	return newDaemonCommand(ctx, "nsenter", s.nsenterArgs(name, args...)...)
}

// runShell runs script in the sandbox and returns its standard output.
func (s *sandbox) runShell(ctx context.Context, script string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "nsenter", s.nsenterArgs("sh", append([]string{"-ec", script, "sh"}, args...)...)...)
	cmd.Env = minimalEnv()
	return process.Output(cmd)
}

func (s *sandbox) close() { s.init.Kill() }
