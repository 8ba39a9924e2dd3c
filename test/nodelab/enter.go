//go:build linux

package nodelab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/purser/purser/test/lab"
)

// enter calls f on a thread that is in some of the node's namespaces. Its children and sockets stay there.
func (n *Node) enter(kinds int, f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and /proc/self shows its namespaces. Hold it while another thread works.
			defer runtime.UnlockOSThread()
			done <- n.enter(kinds, f)
			return
		}
		pidfd, err := unix.PidfdOpen(n.pid(), 0)
		if err == nil {
			// A thread that shares its root and working directory cannot change its mount namespace.
			err = errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(pidfd, kinds), unix.Close(pidfd))
		}
		if err != nil {
			done <- fmt.Errorf("cannot enter node %s: %w", n.Name(), err)
			return
		}
		done <- f()
	}()
	return <-done
}

// Dial connects from the node to an IP address and port.
func (n *Node) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// For a host name, Go would dial on other threads, which are in the host's network.
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("%q is not an IP address and port", address)
	}
	err = n.enter(unix.CLONE_NEWNET, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (n *Node) start(ctx context.Context, stdout, stderr io.Writer, program string, args []string) (*exec.Cmd, error) {
	for _, dir := range filepath.SplitList(n.cluster.programs.path()) {
		if path := filepath.Join(dir, program); !filepath.IsAbs(program) && exists(path) {
			program = path
		}
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = n.cluster.Dir, n.env(), stdout, stderr
	return cmd, n.enter(namespaces, cmd.Start)
}

// Run runs a program on the node, as root, in the cluster's Dir.
func (n *Node) Run(ctx context.Context, program string, args ...string) lab.Result {
	var stdout, stderr strings.Builder
	cmd, err := n.start(ctx, &stdout, &stderr, program, args)
	if err != nil {
		return lab.Result{Stderr: err.Error(), Exit: -1}
	}
	_ = cmd.Wait() // ExitCode tells
	return lab.Result{Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}

// Process is a program that runs on a node. It ends with the node at the latest.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Spawn is Run in the background.
func (n *Node) Spawn(ctx context.Context, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(n.file(""), filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd, err := n.start(ctx, log, log, program, args)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd, log.Name(), make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode tells
		close(p.exited)
	}()
	return p, nil
}

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Wait returns the exit status, or -1 if a signal ended the process.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Stop is Signal and Wait.
func (p *Process) Stop(signal syscall.Signal) int {
	_ = p.Signal(signal) // it may have exited
	return p.Wait()
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Output returns what the process has written to stdout and stderr.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func hostCommand(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, args, err, out)
	}
	return nil
}

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
}
