package process

import (
	"os"
	"os/exec"
	"syscall"
)

// Windows has no process groups, SIGSTOP or SIGCONT. Only killing a single process is supported.
const (
	sigStop     = syscall.Signal(-1)
	sigContinue = syscall.Signal(-1)
)

func setProcessGroup(*exec.Cmd, int) {}

// RunAs is a no-op on Windows, which has no root user.
func RunAs(*exec.Cmd, uint32) {}

func signalGroup(_ int, program *os.Process, signal syscall.Signal) {
	_ = program.Signal(signal)
}
