//go:build linux

// Package nodes drives the built binary on a real kubeadm cluster, as the guide for a plain cluster does.
package nodes

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/purser/purser/test/lab"
	"github.com/purser/purser/test/nodelab"
)

var enabled = flag.Bool("nodes", false, "start a kubeadm cluster in Linux namespaces, which takes minutes")

func TestMain(m *testing.M) {
	nodelab.Reexec()
	if servers := os.Getenv(callerEnv); servers != "" {
		runCaller(strings.Fields(servers))
	}
	os.Exit(m.Run())
}

func newWorld(t testing.TB, init nodelab.Init) *world {
	if !*enabled {
		t.Skip("it takes minutes, and needs root: run make test-nodes")
	}
	cluster, err := nodelab.Start(t.Context(), init, 2)
	lab.Need(t, err)
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	return &world{Cluster: cluster, ctx: t.Context(), socket: cluster.Path("data/purser.sock"),
		agents: map[*nodelab.Node]*nodelab.Process{}}
}

type step struct {
	name string
	run  func(story)
}

// tell runs one story, since a cluster takes minutes to start. Each step needs those before it.
func tell(t *testing.T, init nodelab.Init, steps []step) {
	w := newWorld(t, init)
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(story{w, t}) }) {
			w.logDaemons(t)
			return
		}
	}
}

func TestACluster(t *testing.T) {
	tell(t, nodelab.Supervisor, []step{
		{"init finds both nodes", story.initialize},
		{"install refuses another node's directory", story.refuseWrongNode},
		{"install rolls back if the API server does not return", story.rollBack},
		{"install rolls back on SIGTERM", story.interrupt},
		{"install finishes after kill -9", story.installAfterKill},
		{"the last install edits kubeadm-config", story.installLast},
		{"a second install changes nothing", story.installAgain},
		{"doctor is green", story.serve},
		{"a revocation gets the holder out", story.revoke},
		{"a leaked admin.conf is contained", story.containAdmin},
		{"kubeadm upgrade keeps the flags", story.upgrade},
		{"the new admin.conf outlives its renewals", story.renewAdmin},
		{"a revocation gets the holder out after the upgrade", story.revoke},
		{"a node joins later", story.join},
		{"uninstall leaves the cluster as it was", story.uninstall},
	})
}

// world is what the steps share.
type world struct {
	*nodelab.Cluster
	ctx    context.Context
	socket string
	server *nodelab.Process
	// serverHost runs the server as a unit, and server is then nil.
	serverHost *nodelab.Node
	agents     map[*nodelab.Node]*nodelab.Process
	// original has each node before any install.
	original map[*nodelab.Node]snapshot
	// leakedAdmin is the first node's first admin.conf.
	leakedAdmin lab.Pair
	// retired has a certificate of each CA that a rotation has replaced.
	retired []lab.Pair
}

func (w *world) logDaemons(t testing.TB) {
	if w.server != nil {
		t.Log("the server's log ends:\n" + lab.Tail(w.server.Output()))
	}
	if w.serverHost != nil {
		t.Log("the server's log ends:\n" + w.serverHost.Log("purser"))
		for _, n := range w.Nodes {
			t.Logf("the log of %s's agent ends:\n%s", n.Name(), n.Log(agentUnit))
		}
	}
	for n, agent := range w.agents {
		t.Logf("the log of %s's agent ends:\n%s", n.Name(), lab.Tail(agent.Output()))
	}
}

// story ends its step at the first error.
type story struct {
	*world
	t testing.TB
}

func (s story) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s story) eventually(check func() error) {
	s.t.Helper()
	s.must(lab.Eventually(s.ctx, check))
}

// words splits a command line that has no quotes.
func (s story) words(line string) (program string, args []string) {
	words := strings.Fields(line)
	if words[0] == "purser" {
		return s.Purser, append(words[1:], "--server", "unix://"+s.socket)
	}
	return words[0], words[1:]
}

func (s story) try(n *nodelab.Node, line string) lab.Result {
	program, args := s.words(line)
	return n.Run(s.ctx, program, args...)
}

// run runs a command line that must exit with this status and print each part. It returns the output.
func (s story) run(n *nodelab.Node, exit int, line string, parts ...string) string {
	s.t.Helper()
	result := s.try(n, line)
	out := result.Stdout + result.Stderr
	if result.Exit != exit {
		s.t.Fatalf("on %s, %s exits %d, want %d\n%s", n.Name(), line, result.Exit, exit, out)
	}
	if strings.HasPrefix(line, "purser") {
		s.t.Logf("%s# %s\n%s", n.Name(), line, out)
	}
	s.must(contains(out, parts...))
	return result.Stdout
}

// await repeats a command line until it succeeds.
func (s story) await(n *nodelab.Node, line string) {
	s.t.Helper()
	s.eventually(func() error {
		if result := s.try(n, line); result.Exit != 0 {
			return fmt.Errorf("%s exits %d\n%s%s", line, result.Exit, result.Stdout, result.Stderr)
		}
		return nil
	})
}

func (s story) spawn(n *nodelab.Node, line string) *nodelab.Process {
	s.t.Helper()
	program, args := s.words(line)
	p, err := n.Spawn(s.ctx, program, args...)
	s.must(err)
	return p
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}
