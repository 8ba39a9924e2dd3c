//go:build linux

package nodes

import (
	"errors"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/google/go-cmp/cmp"

	"github.com/purser/purser/test/nodelab"
)

func (s story) awaitStep(id string, parts ...string) {
	s.t.Helper()
	s.eventually(func() error { return contains(s.try(s.Nodes[0], "purser history rotation/"+id).Stdout, parts...) })
}

func (s story) awaitExplained(id string, parts ...string) {
	s.t.Helper()
	s.eventually(func() error { return contains(s.try(s.Nodes[0], "purser rotation explain "+id).Stdout, parts...) })
}

var logged = regexp.MustCompile(`"stream":"rotation/kills".*"message":"([a-z-]+)"`)

// rotateWithKills kills the server and each agent whenever the rotation has taken a step.
func (s story) rotateWithKills() {
	s.retired = append(s.retired, s.forge())
	containers := s.workloads()
	s.run(s.Nodes[0], 0, "purser rotation start --cluster prod --id kills")
	var killedAfter []string
	for !strings.Contains(strings.Join(killedAfter, " "), "prove") {
		s.eventually(func() error {
			for _, match := range logged.FindAllStringSubmatch(s.server.Output(), -1) {
				if match[1] != "wait" {
					return nil
				}
			}
			return errors.New("it takes no step: " + s.server.Output())
		})
		s.server.Stop(syscall.SIGKILL)
		for _, match := range logged.FindAllStringSubmatch(s.server.Output(), -1) {
			killedAfter = append(killedAfter, match[1])
		}
		for n, agent := range s.agents {
			agent.Stop(syscall.SIGKILL)
			s.startAgent(n)
		}
		s.startServer()
	}
	s.t.Log("killed after:", killedAfter)
	s.await(s.Nodes[0], "purser rotation wait kills")
	if now := s.workloads(); now != containers {
		s.t.Errorf("the containers were %s, and are %s", containers, now)
	}
	s.checkRotated()
}

func (s story) cancelRotations() {
	first, before, admin := s.Nodes[0], s.certificateFiles(), s.forge()
	isAsBefore := func() {
		s.t.Helper()
		if diff := cmp.Diff(before, s.certificateFiles()); diff != "" {
			s.t.Fatalf("files have changed (-before +now):\n%s", diff)
		}
	}
	cancel := func(id string) {
		s.run(first, 0, "purser rotation cancel "+id, "Cancel")
		for _, agent := range s.agents {
			s.must(agent.Signal(syscall.SIGCONT))
		}
		s.run(first, 1, "purser rotation wait --timeout 4m "+id, "is Cancelled")
		isAsBefore()
		s.must(s.eachServer(admin, http.StatusOK, s.Nodes...))
	}
	s.must(s.agents[first].Signal(syscall.SIGSTOP))
	s.run(first, 0, "purser rotation start --cluster prod --id requested")
	cancel("requested")

	// The first node has all its new files, and needs neither Purser nor its agent to put them back.
	s.run(first, 0, "purser rotation start --cluster prod --id by-hand")
	s.awaitExplained("by-hand", "n1 to use its new certificates: its kube")
	s.run(first, 1, "purser node restore", "first stop it")
	s.server.Stop(syscall.SIGKILL)
	s.agents[first].Stop(syscall.SIGKILL)
	s.run(first, 1, "purser node uninstall", "rotation")
	s.run(first, 0, "purser node restore", "restored "+clusterCA, "rotation cancel")
	isAsBefore()
	s.startServer()
	s.await(first, "purser rotation cancel by-hand")
	s.startAgent(first)
	cancel("by-hand")

	// Each node has its new certificates, and only the first has yet to confirm.
	s.run(first, 0, "purser rotation start --cluster prod --id last")
	s.awaitStep("last", "node n1 uses its new certificates")
	s.must(s.agents[s.Nodes[2]].Signal(syscall.SIGSTOP))
	s.awaitStep("last", "node n2 uses its new certificates")
	s.must(errors.Join(s.agents[s.Nodes[1]].Signal(syscall.SIGSTOP), s.agents[s.Nodes[2]].Signal(syscall.SIGCONT)))
	s.awaitExplained("last", "waiting for node n2 to confirm")
	cancel("last")
	s.checkRotated()
}

func (s story) unplug(n *nodelab.Node) { s.run(n, 0, "ip link set uplink down") }

func (s story) skipNodes() {
	first, second, worker := s.Nodes[0], s.Nodes[1], s.Nodes[2]
	old := s.forge()
	s.retired = append(s.retired, old)
	s.run(first, 0, "purser rotation start --cluster prod --id dead")
	s.awaitStep("dead", "create-ca")
	s.agents[second].Stop(syscall.SIGKILL)
	s.agents[worker].Stop(syscall.SIGKILL)

	s.awaitExplained("dead", "waiting for node n2 to use its new certificates")
	s.run(first, 0, "purser rotation skip dead --node n2 --reason burnt")
	s.awaitExplained("dead", "must leave first", "etcd", "kubectl delete node n2", "endpoint")
	s.run(second, 0, "kubeadm reset phase remove-etcd-member")
	s.unplug(second)
	s.must(os.Remove(second.Path("/etc/kubernetes/manifests/etcd.yaml")))
	s.await(first, "kubectl delete node n2")
	s.await(first, "kubectl -n kube-system delete pod --force --field-selector spec.nodeName=n2")
	s.await(first, "kubectl -n kube-system delete lease -l kubernetes.io/hostname=n2") // or it would count for 5 minutes
	config, err := os.ReadFile(s.Path("site/purser.yaml"))
	s.must(err)
	endpoint := regexp.MustCompile(`(?m)^ *- https://` + second.APIServer() + `\n`)
	s.must(os.WriteFile(s.Path("site/purser.yaml"), endpoint.ReplaceAll(config, nil), 0o600))
	s.must(s.server.Signal(syscall.SIGHUP))

	s.awaitExplained("dead", "waiting for node n3 to use its new certificates")
	s.run(first, 0, "purser rotation skip dead --node n3 --reason unplugged")
	s.awaitExplained("dead", "n3 is skipped, but its kubelet", "still accepts")
	s.run(first, 1, "purser rotation cancel dead", "only go forward")
	s.unplug(worker)
	s.run(first, 0, "purser rotation wait --timeout 3m dead", "is Rotated", "A skipped node", "n2; n3")
	s.must(s.eachServer(old, http.StatusUnauthorized, first))

	s.run(worker, 0, "ip link set uplink up")
	s.startAgent(worker)
	s.eventually(func() error { return s.eachServer(old, http.StatusUnauthorized, worker) })
	s.run(first, 0, "kubectl delete node n3")
	s.run(worker, 0, "kubeadm reset --force")
	s.restartKubelet(worker)
	s.must(worker.JoinWorker(s.ctx))
	s.must(errors.Join(s.eachServer(old, http.StatusUnauthorized, first, worker),
		s.eachServer(s.forge(), http.StatusOK, first, worker)))
	s.awaitRotatable()
}
