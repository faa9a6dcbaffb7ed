// Package process starts child processes that terminate when this process exits, even on SIGKILL.
//
// No Go code runs after SIGKILL, so cleanup is delegated to shell processes. Each blocks reading a pipe whose write end
// only this process holds, and runs its script when the pipe is closed for any reason.
package process

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// CleanupHook runs a shell script when Close is called or when this process exits.
type CleanupHook struct {
	cmd       *exec.Cmd
	pipe      io.Closer
	closeOnce sync.Once
}

// NewCleanupHook registers script, with args as its positional parameters.
func NewCleanupHook(script string, args ...string) (*CleanupHook, error) {
	args = append([]string{"-c", "trap '' HUP INT TERM; read -r _; " + script, "cleanup-hook"}, args...)
	cmd := exec.Command("sh", args...) //nolint:noctx // The script must run after all contexts are canceled.
	setProcessGroup(cmd, 0)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting a cleanup hook: %w", err)
	}
	return &CleanupHook{cmd: cmd, pipe: pipe}, nil
}

// Close runs the script and waits for it to exit.
func (h *CleanupHook) Close() {
	h.closeOnce.Do(func() {
		_ = h.pipe.Close()
		_ = h.cmd.Wait() // Some scripts exit by killing their own process group.
	})
}

// TempDir creates a temporary directory and a CleanupHook that removes it.
func TempDir() (string, *CleanupHook, error) {
	dir, err := os.MkdirTemp("", "ingress-lab-")
	if err != nil {
		return "", nil, err
	}
	// Retry the removal, because terminating processes may still write to the directory.
	hook, err := NewCleanupHook(`for _ in $(seq 50); do rm -rf "$1" && break; sleep 0.2; done`, dir)
	return dir, hook, err
}

// Process is a running process and its children, in a dedicated process group.
type Process struct {
	cmd  *exec.Cmd
	hook *CleanupHook
	done chan struct{}
	err  error
}

// Start starts cmd. When the process exits, the remaining processes of its group are killed.
func Start(cmd *exec.Cmd) (*Process, error) {
	// The hook is the group leader, which prevents reuse of the group ID while signals may still be sent to it.
	hook, err := NewCleanupHook("kill -KILL 0")
	if err != nil {
		return nil, err
	}
	setProcessGroup(cmd, hook.cmd.Process.Pid)
	if err := cmd.Start(); err != nil {
		hook.Close()
		return nil, err
	}
	p := &Process{cmd: cmd, hook: hook, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		hook.Close()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done returns a channel that is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the process exits, and returns the error from exec.Cmd.Wait.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Interrupt sends SIGINT to the process.
func (p *Process) Interrupt() { _ = p.cmd.Process.Signal(os.Interrupt) }

// Pause sends SIGSTOP to the process group.
func (p *Process) Pause() { p.signalGroup(sigStop) }

// Resume sends SIGCONT to the process group.
func (p *Process) Resume() { p.signalGroup(sigContinue) }

// Kill sends SIGKILL to the process group and waits for the process to exit.
func (p *Process) Kill() {
	p.signalGroup(syscall.SIGKILL)
	<-p.done
}

func (p *Process) signalGroup(signal syscall.Signal) {
	select {
	case <-p.done:
	default:
		signalGroup(p.hook.cmd.Process.Pid, p.cmd.Process, signal)
	}
}

// Output runs cmd and returns its standard output. On failure, the error includes standard output and standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

// ShellCommand returns a command that runs script with `sh -e`, with args as its positional parameters.
func ShellCommand(ctx context.Context, script string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "sh"}, args...)...)
}
