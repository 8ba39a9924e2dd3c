package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/test/lab"
)

// leak returns a holder of the class on-call, whose leaf is in system:masters. The leaf of ci may read nothing.
func (s site) leak() *lab.Holder {
	s.t.Helper()
	lab.Need(s.t, lab.AgentsEndSessions())
	holder, err := s.Lab.NewHolder(s.ctx, s.pair("on-call-admin"))
	s.must(err)
	s.t.Cleanup(holder.Stop)
	s.holds(holder, "Secret ci-user", "the leaked certificate")
	return holder
}

// holds waits until exactly these of the holder's certificates work.
func (s site) holds(holder *lab.Holder, want ...string) {
	s.t.Helper()
	s.eventually(func() error {
		working, err := holder.Working(s.ctx)
		if err == nil && !slices.Equal(working, want) {
			err = fmt.Errorf("the holder has %q, want %q", working, want)
		}
		return err
	})
}

// isOut checks, at once, that only the holder's powerless leaves work, and then that its watches close.
func (s site) isOut(holder *lab.Holder, but ...string) {
	s.t.Helper()
	if working, err := holder.Working(s.ctx); err != nil || !slices.Equal(working, but) {
		s.t.Fatalf("the holder has %q, want %q (error: %v)", working, but, err)
	}
	s.eventually(func() error {
		if open := holder.Watches(); len(open) > 0 {
			return fmt.Errorf("the holder still has %q", open)
		}
		return nil
	})
}

func (s site) configMap(name string) *corev1.ConfigMap {
	s.t.Helper()
	configMap, err := s.Lab.Core.ConfigMaps(s.Namespace).Get(s.ctx, name, metav1.GetOptions{})
	s.must(err)
	return configMap
}

// editData changes a ConfigMap, whoever else writes it meanwhile.
func (s site) editData(name string, edit func(data map[string]string)) {
	s.t.Helper()
	s.eventually(func() error {
		configMap := s.configMap(name)
		edit(configMap.Data)
		_, err := s.Lab.Core.ConfigMaps(s.Namespace).Update(s.ctx, configMap, metav1.UpdateOptions{})
		return err
	})
}

// awaitSaid waits until a command's output has each part, whatever its exit status.
func (s site) awaitSaid(line string, parts ...string) (result lab.Result) {
	s.t.Helper()
	s.eventually(func() error {
		result = s.Run(s.ctx, strings.Fields(line)...)
		for _, part := range parts {
			if !strings.Contains(result.Stdout, part) {
				return fmt.Errorf("%q is missing from:\n%s%s", part, result.Stdout, result.Stderr)
			}
		}
		return nil
	})
	return result
}

func (s site) restart(r *lab.Replica) {
	s.t.Helper()
	r.Stop()
	s.must(r.Start(s.ctx))
}

func firstLine(text string) string { return strings.SplitN(text, "\n", 2)[0] }

func TestTheHolderIsOut(t *testing.T) {
	t.Parallel()
	s := serving(t, plain)
	holder := s.leak()
	bystander, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer func() { _ = bystander.Close() }()
	other, err := net.Dial("tcp", bystander.Addr().String())
	s.must(err)
	defer func() { _ = other.Close() }()

	s.awaitSaid("revoke --cluster prod --class on-call --dry-run", "leaves are withheld",
		"by agent "+s.Lab.Replicas[2].AgentName(), "Secret ci-user")
	said := firstLine(s.revoke(0, "r1", "on-call", "--wait").Stdout)
	s.isOut(holder, "Secret ci-user")
	s.contains(said, "Open sessions have ended", "Secret ci-user",
		"purser revoke --cluster prod --class on-call,ci --wait")
	s.must(s.answers(accepted, s.pair("on-call-admin")))
	if _, err := other.Write([]byte("still here")); err != nil {
		t.Errorf("a connection to another port was closed: %v", err)
	}
	s.says("revocation get r1", "SessionsEnded                True", "has closed every connection")

	// The command that the result names ends the other class's leaf too.
	holder = s.leak()
	var both []json.RawMessage
	s.must(json.Unmarshal([]byte(s.revoke(0, "r2", "on-call,ci", "--wait", "-o", "json").Stdout), &both))
	if s.isOut(holder); len(both) != 2 {
		t.Errorf("the output has %d revocations", len(both))
	}
	s.lacks(s.says("revocation explain r2")+s.says("revocation explain r2.ci"), "may have been read")

	holder = s.leak()
	s.contains(firstLine(s.revoke(0, "r3", "on-call", "--wait", "--routine").Stdout), "does not stop a holder")
	s.holds(holder, "Secret ci-user", "Secret on-call-admin")
	s.must(os.WriteFile(s.Path("key"), []byte(s.says("audit key")), 0o600))
	s.must(os.WriteFile(s.Path("receipt"), []byte(s.says("audit receipt r2")), 0o600))
	s.says("audit verify receipt --key key", "Open sessions have ended")
}

// The log has each step before its effect, so a kill that follows a record comes in the middle of the next step.
func TestTheHolderIsOutAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	s := serving(t, plain)
	for i, event := range []string{
		"start", "intend-signer", "regenerate-signer", "intend-prune", "prune-early", "confirm-refusal", "end-sessions",
		"finish-sessions", "release-leaves", "regenerate-leaves",
	} {
		holder, id := s.leak(), fmt.Sprint("r", i)
		victim, before := s.Lab.Replicas[i%len(s.Lab.Replicas)], len(s.Server.Output())
		requested := make(chan lab.Result)
		go func() { requested <- s.Run(s.ctx, "revoke", "--cluster", "prod", "--class", "on-call", "--id", id) }()
		for deadline := time.Now().Add(time.Minute); !strings.Contains(s.Server.Output()[before:], `"message":"`+event+`"`); {
			if time.Sleep(time.Millisecond); time.Now().After(deadline) {
				t.Fatalf("%s never comes to %s", id, event)
			}
		}
		s.Server.Kill()
		s.StopAgent(victim)
		<-requested
		s.must(os.Truncate(s.Path("serve.log"), 0))
		s.must(errors.Join(s.StartAgent(victim), s.Serve(s.ctx)))
		s.contains(s.purser(0, "revocation", "wait", id).Stdout, "Open sessions have ended")
		s.isOut(holder, "Secret ci-user")
		holder.Stop()
	}
}

func TestADeadReplicaKeepsNoSessionOpenOnTheOthers(t *testing.T) {
	t.Parallel()
	s := serving(t, plain)
	holder, dead := s.leak(), s.Lab.Replicas[2]
	dead.Stop()
	s.revoke(0, "r1", "on-call")
	s.awaitHeld("r1", dead.Address()+" does not answer")
	s.eventually(func() error { return failUnless(len(holder.Watches()) == 0, fmt.Sprint(holder.Watches())) })
	// The responder can get in, since an issued key never enters the cluster.
	s.connects(s.out(0, "credential issue --cluster prod --class on-call --user alice"))
	s.must(dead.Start(s.ctx))
	s.says("revocation wait r1", "Open sessions have ended")
	s.isOut(holder, "Secret ci-user")
}

func TestWithoutMeansARestartEndsTheSessions(t *testing.T) {
	t.Parallel()
	s := serving(t, plain)
	holder, weak := s.leak(), s.Lab.Replicas[2]
	setpriv, err := lab.Find(s.ctx, "setpriv", "")
	lab.Need(t, err)
	s.must(s.StartAgentAs(weak, append([]string{setpriv, "--bounding-set", "-net_admin", "--inh-caps", "-net_admin"},
		s.AgentCommand(weak, weak.AgentFlags()...)...)...))
	advice := []string{"restart replica " + weak.Address(), "lacks CAP_NET_ADMIN"}
	s.awaitSaid("revoke --cluster prod --class on-call --dry-run", advice...)
	s.contains(s.purser(1, "doctor").Stdout, advice...)

	old := s.pair("on-call-admin")
	s.revoke(0, "r1", "on-call")
	s.contains(s.awaitHeld("r1", advice[0]), advice[1])
	s.must(s.answers(refused, old))
	if open := holder.Watches(); len(open) != 2 || !bytes.Equal(s.pair("on-call-admin").Cert, old.Cert) {
		t.Fatalf("the holder's watches are %q, or the leaf was written", open)
	}
	s.restart(weak)
	s.contains(s.purser(0, "revocation", "wait", "r1").Stdout, "the process that had the old sessions is gone")
	s.isOut(holder, "Secret ci-user")
}

func TestAHolderGainsNothingFromTheAgentsObjects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The last replica's agent has a key of its own, and a config file as people save them.
	last := s.Lab.Replicas[2]
	private, public, err := note.GenerateKey(rand.Reader, "purser-agent")
	s.must(errors.Join(err, os.WriteFile(s.Path("node.key"), []byte(private+"\r\n"), 0o600)))
	s.must(os.WriteFile(s.Path("agent.yaml"), []byte(strings.ReplaceAll(fmt.Sprintf("\uFEFF# n3\n---\n"+
		"name: n3\nnodeKeyFile: node.key\nkubeconfig: agent.kubeconfig\nnamespace: %s\nconfigMap: total-client-ca\n"+
		"baseCA: %s\nout: %s\napiServerPort: %d\n", s.Namespace, s.Lab.Path("base-ca.crt"), last.ClientCAFile(), last.Port),
		"\n", "\r\n")), 0o600))
	startLast := func() { s.must(s.StartAgentAs(last, s.Lab.Purser, "agent", "--config", s.Path("agent.yaml"))) }
	startLast()
	s.serve(plain + fmt.Sprintf("    agents: [{name: n3, endpoint: %q, key: %q}]\n", last.URL(), public))
	holder := s.leak()

	ca, err := lab.NewCA("the holder's")
	s.must(err)
	holder.Take("its own CA", ca)
	oldTotal := s.configMap("total-client-ca").Data
	s.editData("total-client-ca", func(data map[string]string) { data["ca-bundle.crt"] += string(ca.Cert) })
	s.awaitSaid("class list", "ConfigMap total-client-ca holds CN=the holder's", "otherCAs")
	s.contains(s.purser(1, "doctor").Stdout, "CN=the holder's")
	s.contains(s.revoke(0, "r1", "on-call", "--wait").Stdout, "No replica trusts it",
		"agent n3 has closed every connection, and the sentinel watch was reset\n")
	s.isOut(holder, "Secret ci-user")

	// An agent that starts with a replayed order in the cluster keeps the one on its disk.
	s.Server.Kill()
	s.editData("total-client-ca", func(data map[string]string) { maps.Copy(data, oldTotal) })
	startLast()
	s.eventually(func() error {
		if log, _ := os.ReadFile(s.Path("agents.log")); bytes.Count(log, []byte("older than the order in force")) < 3 {
			return fmt.Errorf("not every agent has seen the order:\n%s", log)
		}
		return nil
	})
	s.isOut(holder, "Secret ci-user")
	s.must(s.Serve(s.ctx))
	s.awaitSaid("history --machine class", "says: ignored the order", "prove-refusal")
	s.isOut(holder, "Secret ci-user")
	s.must(s.answers(accepted, s.pair("on-call-admin")))

	// A report that the node's key has not signed counts for nothing.
	s.StopAgent(last)
	s.editData("total-client-ca-reports", func(data map[string]string) {
		id := orders.AgentID("n3", uint32(last.Port))
		data[id] = strings.Join(strings.SplitAfter(data[id], "\n")[:2], "")
	})
	s.awaitSaid("class list", "had a report as n3.", "did not sign")
	s.contains(s.purser(1, "doctor").Stdout, "agent n3 has sent no report that Purser can verify")
}

func TestAnOrderCanBeHandedToAgentsWithoutRights(t *testing.T) {
	t.Parallel()
	s := serving(t, plain)
	holder := s.leak()
	s.contains(s.purser(1, "order", "--cluster", "prod").Stderr, "first run purser revoke")
	bindings := s.Lab.Dynamic.Resource(rbacv1.SchemeGroupVersion.WithResource("rolebindings")).Namespace(s.Namespace)
	s.must(bindings.DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	if result := s.awaitSaid("doctor", "grant that right, as deploy/rbac.yaml does"); result.Exit != 1 {
		t.Errorf("doctor exits %d", result.Exit)
	}
	s.revoke(0, "r1", "on-call")
	s.awaitHeld("r1", "grant that right")

	order := strings.ReplaceAll(s.says("order --cluster prod"), "\n", "\r\n")
	for _, r := range s.Lab.Replicas {
		s.must(os.WriteFile(r.ClientCAFile()+".order", []byte(order), 0o600))
		t.Cleanup(func() { _ = os.Remove(r.ClientCAFile() + ".order") })
	}
	s.holds(holder, "Secret ci-user")
	s.isOut(holder, "Secret ci-user")
	s.awaitHeld("r1", "grant that right")

	s.must(s.Grant(s.ctx))
	s.purser(0, "revocation", "wait", "r1")
	s.isOut(holder, "Secret ci-user")
	s.must(s.answers(accepted, s.pair("on-call-admin")))
}

func TestANewSigningKeySealsAgainAndMovesTheAgents(t *testing.T) {
	t.Parallel()
	s := serving(t, plain)
	lab.Need(t, lab.AgentsEndSessions())
	before := s.pair("on-call-signer")
	s.Server.Terminate()
	key := strings.TrimSpace(s.says("replace-key --data-dir data"))
	s.must(s.Serve(s.ctx))
	s.awaitSaid("doctor", "under a replaced key", "--class on-call once")
	s.eventually(func() error {
		for _, r := range s.Lab.Replicas {
			if state, _ := os.ReadFile(r.ClientCAFile() + ".state"); !strings.Contains(string(state), `"key":"`+key) {
				return fmt.Errorf("an agent's state is %s", state)
			}
		}
		if after := s.pair("on-call-signer"); bytes.Equal(after.Key, before.Key) || !bytes.Equal(after.Cert, before.Cert) {
			return errors.New("the signer is not sealed again")
		}
		return nil
	})
	s.revoke(0, "r1", "on-call", "--wait")

	// With the old key lost, Purser says what has become of the signers and the agents, and the advice works.
	s.Server.Terminate()
	s.must(os.Remove(s.Path("data/signing.key")))
	s.says("replace-key --data-dir data")
	s.must(s.Serve(s.ctx))
	s.awaitSaid("class list", "has a sealed key that Purser cannot open", "follows another signing key",
		s.Lab.Replicas[0].ClientCAFile()+".state")
	old := s.pair("on-call-admin")
	s.must(s.answers(accepted, old))
	for _, r := range s.Lab.Replicas {
		s.StopAgent(r)
		s.must(errors.Join(os.Remove(r.ClientCAFile()+".state"), s.StartAgent(r)))
	}
	s.revoke(0, "r2", "on-call,ci", "--wait")
	s.must(errors.Join(s.answers(refused, old), s.answers(accepted, s.pair("on-call-admin"))))
	s.awaitSaid("doctor", "A revocation could finish now")
}
