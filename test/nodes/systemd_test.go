//go:build linux

package nodes

import (
	"errors"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/purser/purser/test/nodelab"
)

// TestUnderSystemd has the shipped units, with their sandboxes, do all that needs a right on a node.
func TestUnderSystemd(t *testing.T) {
	tell(t, nodelab.Systemd, []step{
		{"init finds both nodes", story.initialize},
		{"an agent runs by flags as the manual says", story.installByFlags},
		{"install starts each agent's unit", story.installUnits},
		{"the server installs as the manual says", story.installServer},
		{"each unit returns after kill -9", story.killUnits},
		{"root restores the log, and replaces the key", story.restoreAsRoot},
		{"a revocation gets the holder out", story.revoke},
		{"a leaked admin.conf is contained", story.containAdmin},
		{"a rotation ends super-admin.conf", story.rotateUnderSystemd},
		{"uninstall removes the unit", story.uninstallUnits},
	})
}

const agentUnit, agentUnitFile = "purser-agent", "/etc/systemd/system/purser-agent.service"

// follow runs the commands under a heading of the manual, in a directory that also gets the binary and deploy/.
func (s story) follow(n *nodelab.Node, page, heading, dir string) {
	s.t.Helper()
	text, err := os.ReadFile("../../docs/how-to/" + page)
	s.must(errors.Join(err, os.CopyFS(s.Path(dir+"/deploy"), os.DirFS("../../deploy")),
		os.Link(s.Purser, s.Path(dir+"/purser"))))
	commands := regexp.MustCompile("(?s)# " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(text)[1]
	s.await(n, "systemctl is-system-running")
	s.must(n.Run(s.ctx, "sh", "-exc", "PATH=/usr/local/bin:$PATH; cd "+dir+"\n"+string(commands)).Err())
}

// installByFlags leaves the next step a unit to replace.
func (s story) installByFlags() {
	n := s.Nodes[1]
	s.follow(n, "set-up-a-plain-cluster.md", "Without init", "site/nodes/"+n.Name())
	s.eventually(func() error { return contains(n.Log(agentUnit), "wrote the client CA file") })
	if s.read(n, agentFile) != s.read(n, clusterCA) || strings.Contains(n.Log(agentUnit), "cannot end sessions") {
		s.t.Errorf("the agent's file is wrong, or it lacks a right:\n%s", n.Log(agentUnit))
	}
}

func (s story) installUnits() {
	for _, n := range s.Nodes {
		line := "purser node install --from site/nodes/" + n.Name()
		s.run(n, 0, line, "restarted the API server")
		s.run(n, 0, "systemctl is-enabled "+agentUnit)
		before := s.mainPID(n, agentUnit)
		if s.changesNothing(n, line); s.mainPID(n, agentUnit) != before {
			s.t.Error("a second install has restarted the agent")
		}
	}
}

// mainPID is of a unit that must be running.
func (s story) mainPID(n *nodelab.Node, unit string) string {
	s.t.Helper()
	s.await(n, "systemctl is-active "+unit)
	return strings.TrimSpace(s.run(n, 0, "systemctl show --property MainPID --value "+unit))
}

func (s story) installServer() {
	var err error
	s.serverHost, err = s.BootApart(s.ctx)
	s.must(err)
	s.follow(s.serverHost, "install.md", "With systemd", "site")
	s.socket = s.serverHost.Shared("/var/lib/purser/purser.sock")
	s.run(s.Nodes[0], 0, "kubectl create clusterrolebinding on-call --clusterrole cluster-admin --group on-call")
	s.awaitGreen()

	before := s.mainPID(s.serverHost, "purser")
	s.run(s.serverHost, 0, "systemctl reload purser")
	s.eventually(func() error { return contains(s.serverHost.Log("purser"), "reloaded") })
	if s.mainPID(s.serverHost, "purser") != before {
		s.t.Error("a reload has restarted the server")
	}
}

func (s story) killUnits() {
	for n, unit := range map[*nodelab.Node]string{s.Nodes[0]: agentUnit, s.serverHost: "purser"} {
		before := s.mainPID(n, unit)
		s.run(n, 0, "systemctl kill --signal KILL "+unit)
		s.eventually(func() error {
			if s.mainPID(n, unit) == before {
				return errors.New(unit + " has not restarted")
			}
			return nil
		})
	}
	s.awaitGreen()
}

func (s story) restoreAsRoot() {
	const offline = " --data-dir /var/lib/purser --config /etc/purser/purser.yaml"
	s.run(s.serverHost, 0, "purser backup backup.jsonl")
	for _, lines := range [][]string{
		{"rm /var/lib/purser/log.db", "purser restore backup.jsonl" + offline},
		{"purser replace-key --reason rehearsal" + offline},
	} {
		for _, line := range slices.Concat([]string{"systemctl stop purser"}, lines, []string{"systemctl start purser"}) {
			s.run(s.serverHost, 0, line)
		}
		s.awaitGreen()
	}
}

func (s story) rotateUnderSystemd() {
	leaked := s.pairIn(s.Nodes[0], superAdminConf)
	s.must(s.eachServer(leaked, http.StatusOK, s.Nodes...))
	s.awaitRotatable()
	s.run(s.Nodes[0], 0, "purser rotation start --cluster prod --wait --timeout 8m", "Rotated")
	s.must(errors.Join(s.eachServer(leaked, http.StatusUnauthorized, s.Nodes...),
		s.eachServer(s.pairIn(s.Nodes[0], superAdminConf), http.StatusOK, s.Nodes...)))
	s.checkWorks()
}

func (s story) uninstallUnits() {
	s.liftBlocks()
	for _, n := range s.Nodes {
		s.run(n, 0, "purser node uninstall", "restarted the API server")
		s.run(n, 3, "systemctl is-active "+agentUnit, "inactive")
		gone := []string{agentUnitFile, "/etc/purser/node.key", agentFile, "/var/lib/purser-agent"}
		if n == s.Nodes[0] { // the other had these before
			gone = append(gone, "/usr/local/bin/purser", "/etc/purser")
		}
		for _, path := range gone {
			if _, err := os.Stat(n.Path(path)); !errors.Is(err, os.ErrNotExist) {
				s.t.Errorf("%s still has %s (%v)", n.Name(), path, err)
			}
		}
	}
	s.checkWorks()
}
