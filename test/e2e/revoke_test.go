package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/test/lab"
)

func TestRevoke(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, config, class, signer, leaf, otherLeaf string
		flags, states, says                          []string
	}{
		{
			name: "graceful", config: hyperShift, class: customer, signer: customerSigner, leaf: customerLeaf,
			otherLeaf: sreLeaf,
			flags:     []string{"--routine"},
			says:      []string{"does not stop a holder", "keeps running, and can read Secrets"},
			states: []string{"Requested", "Started", "SignerRegenerated", "SignerTrusted", "LeavesRegenerated", "Pruned",
				"Revoked"},
		},
		{
			name: "emergency", config: plain, class: "on-call", signer: "on-call-signer", leaf: "on-call-admin",
			otherLeaf: "ci-user",
			flags:     []string{"--emergency"},
			says:      []string{"Open sessions have ended"},
			states: []string{"Requested", "Started", "SignerRegenerated", "Pruned", "LeavesRegenerated", "SignerTrusted",
				"Revoked"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := serving(t, c.config+clearKeys)
			leaked, other := s.pair(c.leaf), s.pair(c.otherLeaf)
			forged, err := s.pair(c.signer).Client("thief", "system:masters")
			s.must(errors.Join(err, s.answers(accepted, leaked), s.answers(accepted, forged)))

			// A client tries again when its connection is closed, but a refusal is final.
			stop := s.keepChecking(func() error {
				err := s.answers(accepted, other)
				if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNABORTED) {
					return failUnless(c.name == "emergency", err.Error())
				}
				return err
			})
			result := s.revoke(0, "r1", c.class, append(c.flags, "--reason", "laptop stolen", "--wait")...)
			// No retry: when the command exits, it must be true.
			s.must(errors.Join(s.answers(refused, leaked), s.answers(refused, forged), s.answers(accepted, s.pair(c.leaf)),
				stop()))

			var states []string
			for line := range strings.Lines(result.Stderr) {
				if words := strings.Fields(line); len(words) > 1 && slices.Contains(c.states, words[1]) {
					states = append(states, words[1])
				}
			}
			if !slices.Equal(states, c.states) {
				t.Errorf("it showed the steps %v, want %v", states, c.states)
			}
			s.contains(result.Stdout, "proven on 3 replicas", "401 refused", "get secret "+c.leaf)
			s.contains(result.Stdout, c.says...)
			me, err := user.Current()
			s.must(err)
			if r := s.revocation("r1"); r.GetRequester().GetName() != me.Username || r.GetReason() != "laptop stolen" {
				t.Errorf("the request is recorded as by %v, for %q", r.GetRequester(), r.GetReason())
			}
		})
	}
}

// keepChecking repeats check until its result is called, which returns the first error.
func (s site) keepChecking(check func() error) func() error {
	ctx, cancel := context.WithCancel(s.ctx)
	var group errgroup.Group
	group.Go(func() error {
		for {
			if err := check(); err != nil || ctx.Err() != nil {
				return err
			}
		}
	})
	return func() error {
		cancel()
		return group.Wait()
	}
}

func TestStaleReplica(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	leaked := s.pair(customerLeaf)
	fresh, stale := s.Lab.Replicas[:2], s.Lab.Replicas[2]
	s.StopAgent(stale)

	s.contains(s.revoke(1, "r1", customer, "--routine", "--wait", "--timeout", "300ms").Stderr, "not proven: timed out")
	s.awaitExplained("r1", "replica "+stale.Address()+" does not accept the new signer yet")
	s.must(s.answers(accepted, leaked))
	s.contains(s.purser(1, "revocation", "cancel", "r1").Stderr, "can no longer be cancelled")

	s.purser(0, "revocation", "force", "r1", "--reason", "the leak is in use")
	s.eventually(func() error { return s.answers(refused, leaked, fresh...) })
	s.awaitExplained("r1", "replica "+stale.Address()+" still accepts the old signer")
	s.must(s.answers(accepted, leaked, stale))
	if r := s.revocation("r1"); r.GetState() != "LeavesRegenerated" ||
		!strings.Contains(r.GetWait().GetMessage(), stale.Address()) {
		t.Fatalf("with a stale replica it is %s: %v", r.GetState(), r.GetWait())
	}

	s.must(s.StartAgent(stale))
	s.purser(0, "revocation", "wait", "r1")
	s.must(s.answers(refused, leaked))
}

func TestReplicaDownAtTheStart(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	leaked, down := s.pair(customerLeaf), s.Lab.Replicas[2]
	// Purser's own kubeconfig names that replica too.
	kubeconfig, err := os.ReadFile(s.Path("purser.kubeconfig"))
	s.must(err)
	s.Server.Kill()
	s.must(os.WriteFile(s.Path("purser.kubeconfig"), bytes.ReplaceAll(kubeconfig, []byte(s.Lab.Replicas[0].Address()),
		[]byte(down.Address())), 0o600))
	s.must(s.Serve(s.ctx))
	down.Stop()
	s.revoke(0, "r1", customer, "--emergency")
	s.awaitExplained("r1", "replica "+down.Address()+" does not answer: connection refused")
	s.eventually(func() error { return s.answers(refused, leaked, s.Lab.Replicas[:2]...) })

	s.must(down.Start(s.ctx))
	s.purser(0, "revocation", "wait", "r1")
	s.must(s.answers(refused, leaked))
}

func TestMissingSignerIsProvenByWitness(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	leaked, secrets := s.pair(customerLeaf), s.Lab.Core.Secrets(s.Namespace)
	s.Server.Kill()
	s.must(secrets.Delete(s.ctx, customerSigner, metav1.DeleteOptions{}))
	s.must(secrets.DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "purser/probe-of"}))
	s.must(s.Serve(s.ctx))

	s.contains(s.revoke(0, "r1", customer, "--wait").Stdout, "proven by witness: its key is gone")
	s.must(errors.Join(s.answers(refused, leaked), s.answers(accepted, s.pair(customerLeaf))))
}

func TestCopyOfALeafHoldsThePrune(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	leaked, secrets := s.pair(customerLeaf), s.Lab.Core.Secrets(s.Namespace)
	s.must(s.Lab.WriteKubeconfig(s.Path("copy"), leaked))
	kubeconfig, err := os.ReadFile(s.Path("copy"))
	s.must(err)
	_, err = secrets.Create(s.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ci"},
		Data: map[string][]byte{"config": kubeconfig}}, metav1.CreateOptions{})
	s.must(err)

	s.revoke(0, "r1", customer, "--routine")
	s.awaitExplained("r1", "cannot reissue the certificates in Secret ci (config)")
	s.must(s.answers(accepted, leaked))
	s.must(secrets.Delete(s.ctx, "ci", metav1.DeleteOptions{}))
	s.contains(s.purser(0, "revocation", "wait", "r1").Stderr, "the copies were fixed")
	s.must(s.answers(refused, leaked))
}

// killAtEachStep revokes, and kills the server as each step shows, while one client waits throughout.
func (s site) killAtEachStep() {
	client := s.Command(s.ctx, "revoke", "--cluster", "prod", "--class", customer, "--id", "r1", "--wait", "--timeout",
		"3m")
	steps, err := client.StderrPipe()
	s.must(errors.Join(err, client.Start()))
	var seen []string
	for lines := bufio.NewScanner(steps); lines.Scan(); {
		// A kill may lose a drafted signer, so only the first intent gets one.
		if words := strings.Fields(lines.Text()); len(words) > 1 && strings.HasSuffix(words[0], "Z") &&
			!slices.Contains(seen, words[1]) {
			seen = append(seen, words[1])
			s.Server.Kill()
			s.must(s.Serve(s.ctx))
		}
	}
	s.must(client.Wait())
	if len(seen) < 9 {
		s.t.Errorf("the client saw only %v", seen)
	}
}

func TestKill(t *testing.T) {
	t.Parallel()
	lab.Need(t, lab.AgentsEndSessions())
	s := serving(t, hyperShift)
	leaked, secrets := s.pair(customerLeaf), s.Lab.Core.Secrets(s.Namespace)
	before, err := secrets.Get(s.ctx, customerSigner, metav1.GetOptions{})
	s.must(err)

	s.killAtEachStep()
	s.must(errors.Join(s.answers(refused, leaked), s.answers(accepted, s.pair(customerLeaf))))

	// The deletion marks the end of the signer's changes.
	s.Server.Kill()
	s.must(secrets.Delete(s.ctx, customerSigner, metav1.DeleteOptions{}))
	watch, err := secrets.Watch(s.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + customerSigner,
		ResourceVersion: before.ResourceVersion})
	s.must(err)
	defer watch.Stop()
	var changes []string
	for event := range watch.ResultChan() {
		if changes = append(changes, string(event.Type)); event.Type == "DELETED" {
			break
		}
	}
	if !slices.Equal(changes, []string{"MODIFIED", "DELETED"}) {
		t.Errorf("the signer's Secret saw %v, and should have been written once", changes)
	}
}

func TestControllerManagerRefusesToo(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	program := s.Lab.Program("kube-controller-manager")
	if _, err := os.Stat(program); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("there is no %s: conda-forge's kubernetes-server has it", program)
	}
	leaked := s.pair(customerLeaf)
	admin, adminErr := s.Lab.BaseCA.Client("controller-manager", "system:masters")
	ports, err := lab.FreePorts(1)
	kubeconfig := s.Path("admin.kubeconfig")
	s.must(errors.Join(adminErr, err, s.Lab.WriteKubeconfig(kubeconfig, admin)))
	manager, err := lab.Spawn(s.Path("manager.log"), program, "--kubeconfig", kubeconfig,
		"--authentication-kubeconfig", kubeconfig, "--authorization-kubeconfig", kubeconfig, "--controllers=ttl",
		"--leader-elect=false",
		"--bind-address=127.0.0.1", "--secure-port", strconv.Itoa(ports[0]), "--tls-cert-file", s.Lab.Path("tls.crt"),
		"--tls-private-key-file", s.Lab.Path("tls.key"))
	s.must(err)
	defer manager.Kill()
	gets := func(want int, client lab.Pair) {
		t.Helper()
		s.must(manager.Until(s.ctx, func() error {
			got, err := s.Lab.Request(s.ctx, client, http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/metrics", ports[0]), nil)
			if err == nil && got != want {
				err = fmt.Errorf("it answers %d, want %d", got, want)
			}
			return err
		}))
	}

	gets(http.StatusOK, leaked)
	s.revoke(0, "r1", customer, "--wait")
	gets(http.StatusUnauthorized, leaked)
	gets(http.StatusOK, s.pair(customerLeaf))
}

func TestOwnKubeconfigIsNotRevoked(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	leaf := s.pair(customerLeaf)
	s.Server.Kill()
	s.must(s.Lab.WriteKubeconfig(s.Path("purser.kubeconfig"), leaf))
	s.must(s.Serve(s.ctx))
	s.contains(s.revoke(1, "r1", customer, "--wait").Stderr, "is Rejected", "Purser's own kubeconfig")
	s.must(s.answers(accepted, leaf))
}

func TestNoPrivateKeyIsKept(t *testing.T) {
	t.Parallel()
	s := serving(t, plain+clearKeys)
	var keys [][]byte
	collect := func() {
		secrets, err := s.Lab.Core.Secrets(s.Namespace).List(s.ctx, metav1.ListOptions{})
		s.must(err)
		for _, secret := range secrets.Items {
			keys = append(keys, append(secret.Data[corev1.TLSPrivateKeyKey], secret.Data["probe-key"]...))
		}
	}
	collect()
	// A key in the wrong places, so that errors are made of it.
	signer := s.pair("ci-signer")
	_, err := s.Lab.Core.Secrets(s.Namespace).Update(s.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "ci-signer"}, Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{"tls.crt": signer.Key, "tls.key": signer.Key},
	}, metav1.UpdateOptions{})
	s.must(err)
	s.eventually(func() error {
		if !strings.Contains(s.purser(0, "class", "list").Stdout, "has no readable certificate") {
			return errors.New("the broken signer is not reported")
		}
		return nil
	})
	places := map[string][]byte{"commands": fmt.Append(nil,
		s.revoke(2, "r0", "ci", "--reason", string(signer.Key)),
		s.revoke(0, "r1", "ci", "--wait"),
		s.revoke(0, "r2", "on-call", "--wait", "-o", "yaml"),
		s.purser(0, "history", "class/prod/ci", "-o", "json"),
	)}
	collect()
	s.Server.Terminate()
	for _, name := range []string{"data/log.db", "serve.log", "agents.log"} {
		places[name], err = os.ReadFile(s.Path(name))
		s.must(err)
	}

	if len(keys) < 12 || !leaks(signer.Key, signer.Key) ||
		!leaks([]byte(base64.StdEncoding.EncodeToString(signer.Key)), signer.Key) {
		t.Fatalf("the search is not sound: it has %d keys, or misses one in plain view", len(keys))
	}
	for name, content := range places {
		if bytes.Contains(content, []byte("PRIVATE KEY")) || slices.ContainsFunc(keys, func(key []byte) bool {
			return leaks(content, key)
		}) {
			t.Errorf("%s holds a private key", name)
		}
	}
}

// leaks looks for a secret part of a key: in DER, in PEM, and in base64 of the PEM.
func leaks(content, keyPEM []byte) bool {
	block, _ := pem.Decode(keyPEM)
	offset := 36 // of the scalar in PKCS #8
	if block.Type == "RSA PRIVATE KEY" {
		offset = 300 // within the private exponent
	}
	secret := block.Bytes[offset : offset+12]
	inPEM := []byte(base64.StdEncoding.EncodeToString(secret))
	at := (bytes.Index(keyPEM, inPEM) + 2) / 3 * 3
	twice := []byte(base64.StdEncoding.EncodeToString(keyPEM[at : at+12]))
	return bytes.Contains(content, secret) || bytes.Contains(content, inPEM) || bytes.Contains(content, twice)
}
