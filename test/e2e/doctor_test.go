package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// unwell waits until doctor fails, and says each part.
func (s site) unwell(parts ...string) {
	s.t.Helper()
	if result := s.awaitSaid("doctor --cluster prod", parts...); result.Exit != 1 {
		s.t.Errorf("doctor exits %d:\n%s", result.Exit, result.Stdout)
	}
}

func (s site) well() { s.t.Helper(); s.awaitSaid("doctor", "A revocation could finish now") }

func TestDoctorNamesEachCause(t *testing.T) {
	t.Parallel()
	lab.Need(t, lab.AgentsEndSessions())
	s := newSite(t)
	ports, err := lab.FreePorts(1)
	s.must(err)
	metrics := fmt.Sprintf("127.0.0.1:%d", ports[0])
	s.serve(oneClass() + "metrics: {address: '" + metrics + "'}\n")
	r := s.Lab.Replicas[1]
	s.well()
	s.says("doctor", "never been backed up", "is sealed", "agent "+r.AgentName()+" answers, and can end sessions")
	s.says("backup log.backup")
	leaf, bundle := s.pair("ci-user"), s.configMap("total-client-ca").Data["ca-bundle.crt"]
	found := &pb.Diagnosis{}
	s.must(protojson.Unmarshal([]byte(s.says("doctor --drill -l env=prod -o json", "the last backup is from",
		"refused it once it was removed")), found))
	if !found.GetReady() || !bytes.Equal(s.pair("ci-user").Cert, leaf.Cert) ||
		s.configMap("total-client-ca").Data["ca-bundle.crt"] != bundle {
		t.Errorf("the drill has changed something, or the diagnosis is %v", found)
	}
	s.purser(1, "doctor", "-l", "env=none")

	// A dead agent, and the drill that it fails.
	s.StopAgent(r)
	s.interruptDrill("the drill of prod waits, for up to 15s: replica " + r.Address() + " does not accept")
	s.contains(s.purser(1, "doctor", "--drill").Stdout, "agent "+r.AgentName()+" does not answer",
		"the drill has failed: replica "+r.Address()+" does not accept")
	s.says("history class/prod/ci", "fail-drill")
	response, err := http.Get("http://" + metrics + "/metrics")
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	s.contains(string(body), "purser_failed_drills 1\n")

	// An agent that writes a file which the replica does not read.
	command := s.AgentCommand(r, r.AgentFlags()...)
	command[slices.Index(command, r.ClientCAFile())] = s.Path("unused.crt")
	s.must(errors.Join(s.StartAgentAs(r, command...), renameio.WriteFile(r.ClientCAFile(), s.Lab.BaseCA.Cert, 0o600)))
	s.unwell("the replica does not use the agent's file", s.Path("unused.crt"))

	// An agent that cannot write.
	command[slices.Index(command, s.Lab.Path("base-ca.crt"))] = s.Path("base.crt")
	s.write("base.crt", string(s.Lab.BaseCA.Cert))
	s.must(s.StartAgentAs(r, command...))
	s.unwell("the replica does not use the agent's file")
	s.write("base.crt", "")
	s.unwell("agent "+r.AgentName()+" cannot deliver a change", "base.crt")

	// An agent's token that expires, and then Purser's own.
	withToken := func(file, account string, until time.Time) {
		token, err := s.Lab.SignToken(s.ctx, s.Namespace, account, time.Now().Add(-time.Hour), until)
		s.must(err)
		text, err := s.Lab.Kubeconfig(&clientcmdapi.AuthInfo{Token: token})
		s.must(errors.Join(err, renameio.WriteFile(s.Path(file), text, 0o600)))
	}
	const leeway = time.Minute // an API server takes a token for that long after its expiry
	withToken("short.kubeconfig", "purser-agent", time.Now().Add(5*time.Second-leeway))
	command = s.AgentCommand(r, r.AgentFlags()...)
	command[slices.Index(command, s.Path("agent.kubeconfig"))] = s.Path("short.kubeconfig")
	s.must(s.StartAgentAs(r, command...))
	s.unwell("the token or client certificate of agent " + r.AgentName() + " expired at")
	s.must(s.StartAgent(r))
	s.well()

	// A right that only the end of a revocation needs.
	roles := s.Lab.Dynamic.Resource(rbacv1.SchemeGroupVersion.WithResource("rolebindings")).Namespace("kube-system")
	s.must(roles.Delete(s.ctx, "purser", metav1.DeleteOptions{}))
	s.unwell("would go on accepting the old certificates", "forbidden")
	s.must(s.Grant(s.ctx))
	s.well()

	s.Server.Kill()
	withToken("purser.kubeconfig", "purser", time.Now().Add(-2*leeway))
	s.must(s.Serve(s.ctx))
	s.unwell("Purser's token in kubeconfig", "expired at")
}

func TestDoctorFailsWithPursersKeyInTheCluster(t *testing.T) {
	t.Parallel()
	lab.Need(t, lab.AgentsEndSessions())
	s := serving(t, oneClass())
	key, err := os.ReadFile(s.Path("data/signing.key"))
	s.must(err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "purser-key"}, Data: map[string][]byte{"key": key}}
	_, err = s.Lab.Core.Secrets(s.Namespace).Create(s.ctx, secret, metav1.CreateOptions{})
	s.must(err)
	said := "Purser's signing key is in Secret " + s.Namespace + "/purser-key"
	s.unwell(said)
	s.contains(firstLine(s.revoke(0, "r1", "ci", "--wait").Stdout), said)
}

// interruptDrill presses Ctrl-C once a drill says why it waits. That must not read as a failed check.
func (s site) interruptDrill(says string) {
	var stdout strings.Builder
	doctor := s.Command(s.ctx, "doctor", "--drill")
	doctor.Stdout = &stdout
	pipe, err := doctor.StderrPipe()
	s.must(errors.Join(err, doctor.Start()))
	stderr := bufio.NewReader(pipe)
	first, err := stderr.ReadString('\n')
	s.must(errors.Join(err, doctor.Process.Signal(os.Interrupt)))
	rest, err := io.ReadAll(stderr)
	s.must(err)
	s.contains(first+string(rest), says, "interrupted, so there is no result")
	if doctor.Wait() == nil || stdout.Len() > 0 {
		s.t.Errorf("it ends with %v, and prints %q", doctor.ProcessState, &stdout)
	}
}
