package testenv

import (
	"context"
	"os"
	"os/exec"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
)

// newDaemonCommand returns a command with a minimal environment that is not killed when ctx is canceled.
func newDaemonCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), name, args...)
	cmd.Env = minimalEnv()
	return cmd
}

// commandFunc is the signature of newDaemonCommand and of its equivalents that run in a sandbox.
type commandFunc func(ctx context.Context, name string, args ...string) *exec.Cmd

// minimalEnv returns an environment that inherits only PATH, because other variables may refer to a production cluster.
func minimalEnv() []string { return []string{"PATH=" + os.Getenv("PATH"), "CHECKPOINT_DISABLE=1"} }

// runScript runs a shell script to completion outside any sandbox.
func runScript(ctx context.Context, script string, args ...string) error {
	_, err := process.Output(process.ShellCommand(ctx, script, args...))
	return err
}
