package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	pollEvery    = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// patience only ends a wait that would never end. Nothing is timed by it.
	patience = 2 * time.Minute
)

// Process is a program that the lab has started.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Spawn starts a program, and appends its output to a file. On Linux it dies
// with this process, even if that is killed.
func Spawn(logPath, program string, args ...string) (*Process, error) {
	return spawn(logPath, nil, program, args...)
}

func spawn(logPath string, env []string, program string, args ...string) (*Process, error) {
	cmd := command(context.Background(), program, args...)
	cmd.Env = append(cmd.Env, env...)
	return start(logPath, cmd)
}

func start(logPath string, cmd *exec.Cmd) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the death signal is tied to the thread that starts the child
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		if started <- err; err == nil {
			_ = p.cmd.Wait() // ExitCode tells
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = dieWithParent()
	// A program built with the race detector otherwise sleeps for a second as it exits.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), IsAWSSetting), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Env = append(cmd.Env, AWSEnv(deadEnd)...)
	return cmd
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(s syscall.Signal) error { return p.cmd.Process.Signal(s) }

// Kill is kill -9. p may be nil.
func (p *Process) Kill() {
	if p != nil {
		_ = p.cmd.Process.Kill() // it may have exited
		<-p.exited
	}
}

// Terminate sends SIGTERM, and returns the exit status.
func (p *Process) Terminate() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have exited
	return p.Wait()
}

// Wait returns the exit status, or -1 if the process had to be killed.
func (p *Process) Wait() int {
	defer time.AfterFunc(patience, p.Kill).Stop()
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Output returns all that was written to the process's file.
func (p *Process) Output() string {
	out, _ := os.ReadFile(p.logPath)
	return string(out)
}

// Until is Eventually, but gives up if the process exits.
func (p *Process) Until(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.exited:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Eventually(ctx, check); err != nil {
		return fmt.Errorf("%s: %w\n%s", p.cmd.Path, err, tail(p.Output()))
	}
	return nil
}

// Eventually repeats check until it returns nil. Otherwise it returns the last error.
func Eventually(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for tries := time.Duration(1); ; tries++ {
		began := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		// A check that starts a command must not keep a core from the servers. A cheap one stays prompt.
		select {
		case <-time.After(min(max(tries*time.Since(began), pollEvery), longestPause)):
		case <-ctx.Done():
			return err
		}
	}
}

func tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}
