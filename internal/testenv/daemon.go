package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
)

// waitTimeout is the timeout of WaitUntil. It is long because parallel tests compete for few CPU cores.
const waitTimeout = 2 * time.Minute

// WaitUntil polls check every 100 ms until it returns nil. After waitTimeout (2 minutes) it returns the last error.
func WaitUntil(ctx context.Context, check func() error) error {
	var lastErr error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		lastErr = check()
		return struct{}{}, lastErr
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(waitTimeout))
	if err != nil && ctx.Err() != nil {
		return errors.Join(err, lastErr)
	}
	return err
}

// Daemon is a long-running process that logs to a file.
type Daemon struct {
	*process.Process
	logPath string
}

func startDaemon(cmd *exec.Cmd, logPath string) (*Daemon, error) {
	file, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	p, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	return &Daemon{Process: p, logPath: logPath}, nil
}

// Log returns the combined standard output and standard error of the process.
func (d *Daemon) Log() string {
	text, err := os.ReadFile(d.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// waitUntil polls check until it returns nil, and fails immediately if the process exits. The error includes
// description and the last 25 lines of the log.
func (d *Daemon) waitUntil(ctx context.Context, description string, check func() error) error {
	err := WaitUntil(ctx, func() error {
		select {
		case <-d.Done():
			return backoff.Permanent(errors.New("the process has exited"))
		default:
			return check()
		}
	})
	if err != nil {
		lines := strings.Split(d.Log(), "\n")
		return fmt.Errorf("waiting for %s: %w\n%s", description, err, strings.Join(lines[max(0, len(lines)-25):], "\n"))
	}
	return nil
}
