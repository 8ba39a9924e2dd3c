// Command limits runs each reader of a built purser on the costliest files, under a cap on memory, and prints its peak
// of memory and its processor time. It needs GNU time and prlimit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/purser/purser/test/lab"
)

var (
	binary = flag.String("purser", "bin/purser", "the program")
	only   = flag.String("run", "", "a regular expression for READER/SHAPE")
	mib    = flag.Float64("size", 0, "the size of each file in MiB, if that is below its reader's limit")
)

const memoryCap = "--data=2147483648"

// reader is a command that reads the file named last.
type reader struct {
	name, command string
	limit         int
	shapes        []shape
	// inServer says that the server parses the file, so the figures are the server's.
	inServer bool
}

var readers = []reader{
	{"manifest", "validate", 32 << 20, manifests(), false},
	{"config", "serve --data-dir /dev/null/none --config", 8 << 20, configs(), false},
	{"accounts", "account import -f", 32 << 20, accounts(), true},
	{"kubeconfig", "init --name a --dir unused --kubeconfig", 16 << 20, kubeconfigs(), false},
	{"leak", "identify", 16 << 20, leaks(), false},
	{"audit log", "incident trace leak --audit-log", 32 << 20, auditLogs(), false},
	{"agent config", "agent --config", 64 << 10, worstYAML(""), false},
	{"token", "whoami --server 127.0.0.1:1 --token-file", 8 << 20, []shape{repeated("one line", "", "x", "")}, false},
}

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

// site is a scratch directory with a server.
type site struct {
	dir    string
	server *exec.Cmd
}

func (s *site) command(words ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "PURSER_SERVER=unix://" + s.dir + "/data/purser.sock"}
	return cmd
}

func (s *site) restart() {
	s.stop()
	s.server = s.command("prlimit", memoryCap, *binary, "serve", "--data-dir", "data")
	check(s.server.Start())
	for s.command(*binary, "whoami").Run() != nil {
		time.Sleep(50 * time.Millisecond)
	}
}

func (s *site) stop() {
	if s.server != nil {
		check(s.server.Process.Signal(os.Interrupt))
		_ = s.server.Wait() // it may have run out of memory
	}
}

type result struct {
	exit          int
	peak, seconds float64
	lastLine      string
}

func (s *site) measure(r reader, file string) (got result) {
	if r.inServer {
		s.restart()
	}
	cmd := s.command(append(append([]string{"time", "-qo", "usage", "-f", "%M %U %S", "prlimit", memoryCap, *binary},
		strings.Fields(r.command)...), file)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = endless{}, &stderr
	_ = cmd.Run() // the status is part of the result
	var system float64
	usage, err := os.ReadFile(filepath.Join(s.dir, "usage"))
	_, scanErr := fmt.Sscan(string(usage), &got.peak, &got.seconds, &system)
	if check(err, scanErr); r.inServer {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.server.Process.Pid))
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err := fmt.Sscan(peak, &got.peak)
		check(err)
		s.stop()
		got.seconds += (s.server.ProcessState.UserTime() + s.server.ProcessState.SystemTime()).Seconds()
		s.server = nil
		s.restart()
	}
	lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
	return result{cmd.ProcessState.ExitCode(), got.peak / 1024, got.seconds + system, lines[len(lines)-1]}
}

// endless is a pipe without end.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("y\n", len(p)/2+1)), nil }

func main() {
	flag.Parse()
	dir, dirErr := os.MkdirTemp("", "purser-limits-")
	path, pathErr := filepath.Abs(*binary)
	ca, caErr := lab.NewCA("ca")
	alice, aliceErr := ca.Client("alice")
	check(dirErr, pathErr, caErr, aliceErr, os.WriteFile(filepath.Join(dir, "alice"), alice.Cert, 0o600))
	*binary = path
	s, wanted := &site{dir: dir}, regexp.MustCompile(*only)
	s.restart()
	defer func() { s.stop(); check(os.RemoveAll(dir)) }()
	_ = s.command(*binary, "contain", "alice", "--id", "leak").Run() // it opens an incident that has no remedy
	fmt.Printf("%-45s %6s %4s %6s %6s %6s\n", "READER/SHAPE", "MiB", "EXIT", "+MiB", "TIMES", "CPU s")
	for _, r := range readers {
		var idle result
		row := func(name, file string, size float64) {
			if idle.peak == 0 {
				idle = s.measure(r, os.DevNull)
			}
			got := s.measure(r, file)
			more := max(got.peak-idle.peak, 0)
			fmt.Printf("%-45s %6.2f %4d %6.0f %6.1f %6.2f  %.70s\n", name, size, got.exit, more, more/size, got.seconds,
				got.lastLine)
		}
		size := r.limit
		if *mib > 0 {
			size = min(size, int(*mib*(1<<20)))
		}
		for _, each := range r.shapes {
			if name := r.name + "/" + each.name; wanted.MatchString(name) {
				text := each.make(size)
				check(os.WriteFile(filepath.Join(dir, "file"), []byte(text), 0o600))
				row(name, "file", float64(len(text))/(1<<20))
			}
		}
		for _, file := range []string{"/dev/zero", "/dev/stdin"} {
			if name := r.name + "/without end: " + file; wanted.MatchString(name) {
				row(name, file, float64(r.limit)/(1<<20))
			}
		}
	}
}
