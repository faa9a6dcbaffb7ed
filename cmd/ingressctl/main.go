// Command ingressctl is the provider's command-line companion. It reads the same NOMAD_* and CONSUL_* environment variables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set at link time by the release build and by make install.
var version string

// Exit codes.
const (
	exitSuccess       = 0
	exitAccessControl = 1
	exitFailure       = 2
)

// errAccessControl is the result of a command that ran, and whose output may lack access control.
var errAccessControl = errors.New("the output may lack access control. Resolve each line above that starts with \"access control\"")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	exitCode := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(exitCode)
}

// run executes the command line args, and returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "ingressctl",
		Short:         "Work with Traefik on Nomad, using the Terraform provider's NOMAD_* and CONSUL_* variables",
		Version:       getVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newGenerateCommand(), newStatusCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitSuccess
	}
	fmt.Fprintln(stderr, "ingressctl:", err)
	if errors.Is(err, errAccessControl) {
		return exitAccessControl
	}
	return exitFailure
}

// getVersion falls back to the module's version, which go install records.
func getVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "dev"
}
