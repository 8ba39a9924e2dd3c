//go:build linux

package nodelab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// role is a job for which the lab starts its own binary again. It is that process's os.Args[0].
type role string

const (
	roleJanitor    role = "nodelab-janitor"
	roleWatchdog   role = "nodelab-watchdog"
	roleSupervisor role = "nodelab-supervisor"
	roleBoot       role = "nodelab-boot"
	rolePID1       role = "nodelab-pid1"
	roleKubelet    role = "nodelab-kubelet"

	self = "/proc/self/exe"
)

// Reexec does the job of a helper process and exits, if the lab started this process as one. Call it first in TestMain.
func Reexec() {
	job := map[role]func(args []string) error{
		roleJanitor: runJanitor, roleBoot: runBoot, rolePID1: runPID1, roleKubelet: runKubelet,
		roleWatchdog: runWatchdog, roleSupervisor: runSupervisor,
	}[role(os.Args[0])]
	if job == nil {
		return
	}
	if err := job(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
	os.Exit(0)
}

// command has a session of its own, so that Ctrl-C does not end it before it has cleaned up.
func (r role) command(args ...string) *exec.Cmd {
	args = append([]string{string(r)}, args...)
	return &exec.Cmd{Path: self, Args: args, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

// helper is a process that ends when its stdin closes. That also happens if this process is killed.
type helper struct {
	cmd   *exec.Cmd
	stdin io.Closer
}

func startHelper(cmd *exec.Cmd) (*helper, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &helper{cmd, stdin}, cmd.Start()
}

func (h *helper) stop() error {
	_ = h.stdin.Close() // Wait reports what matters
	return h.cmd.Wait()
}

func awaitStop() { _, _ = io.Copy(io.Discard, os.Stdin) }
