//go:build unix

package process

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
)

const (
	sigStop     = syscall.SIGSTOP
	sigContinue = syscall.SIGCONT
)

// setProcessGroup configures cmd to start in process group groupID, or in a new group if groupID is 0.
func setProcessGroup(cmd *exec.Cmd, groupID int) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, groupID
}

// RunAs configures cmd to start with id as its UID and GID. Starting the command then requires root.
func RunAs(cmd *exec.Cmd, id uint32) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
}

func signalGroup(groupID int, _ *os.Process, signal syscall.Signal) {
	_ = syscall.Kill(-groupID, signal) // Fails only if the group has already exited.
}
