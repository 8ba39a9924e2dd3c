// Package e2e drives the built binary against real etcd and kube-apiserver
// replicas, and tries the certificates itself.
package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

var shared = lab.Shared{Replicas: 3, Thrifty: true}

func TestMain(m *testing.M) { os.Exit(shared.Main(m)) }

const (
	accepted = 201
	refused  = 401

	hyperShift = `clusters:
  - name: prod
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    layout: hypershift
    signing: managed
    apiServers: {endpoints: $ENDPOINTS}
`
	customer       = "customer-break-glass"
	customerSigner = "customer-system-admin-signer"
	customerLeaf   = "customer-system-admin-client-cert-key"
	sreLeaf        = "sre-system-admin-client-cert-key"

	plain = `clusters:
  - name: prod
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses:
      - {name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca, keyType: rsa-2048,
         leaves: [{secret: on-call-admin, commonName: on-call, groups: ["system:masters"]}]}
      - {name: ci, signerSecret: ci-signer, bundleConfigMap: ci-ca, leaves: [{secret: ci-user, commonName: ci}]}
    apiServers: {endpoints: $ENDPOINTS}
`
)

// site ends its test at the first error.
type site struct {
	*lab.Site
	t   *testing.T
	ctx context.Context
}

func newSite(t *testing.T) site { return site{shared.Site(t), t, t.Context()} }

// serving returns a site whose classes all replicas accept.
func serving(t *testing.T, config string) site {
	s := newSite(t)
	s.serve(config)
	return s
}

func (s site) serve(config string) {
	s.t.Helper()
	s.must(s.Configure(config))
	s.must(s.Serve(s.ctx))
	s.must(s.AwaitTrusted(s.ctx, "prod"))
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) eventually(check func() error) {
	s.t.Helper()
	s.must(lab.Eventually(s.ctx, check))
}

// purser runs a command that must exit with this status.
func (s site) purser(exit int, args ...string) lab.Result {
	s.t.Helper()
	if args[0] == "revoke" && exit == 0 && !slices.Contains(args, "--routine") {
		lab.Need(s.t, lab.AgentsEndSessions())
	}
	result := s.Run(s.ctx, args...)
	if result.Exit != exit {
		s.t.Fatalf("purser %q exits %d, want %d\n%s%s", args, result.Exit, exit, result.Stdout, result.Stderr)
	}
	return result
}

func (s site) revoke(exit int, id, class string, flags ...string) lab.Result {
	s.t.Helper()
	return s.purser(exit, append([]string{"revoke", "--cluster", "prod", "--class", class, "--id", id}, flags...)...)
}

func (s site) revocation(id string) *pb.Revocation {
	s.t.Helper()
	r := &pb.Revocation{}
	s.must(protojson.Unmarshal([]byte(s.purser(0, "revocation", "get", id, "-o", "json").Stdout), r))
	return r
}

// awaitExplained waits until explain says this of a revocation.
func (s site) awaitExplained(id, text string) {
	s.t.Helper()
	s.eventually(func() error {
		if out := s.purser(0, "revocation", "explain", id).Stdout; !strings.Contains(out, text) {
			return fmt.Errorf("explain lacks %q:\n%s", text, out)
		}
		return nil
	})
}

func (s site) pair(secret string) lab.Pair {
	s.t.Helper()
	pair, err := s.ReadPair(s.ctx, secret)
	s.must(err)
	return pair
}

// answers checks that each replica gives a certificate this status. With none named, it asks all.
func (s site) answers(want int, client lab.Pair, replicas ...*lab.Replica) error {
	if len(replicas) == 0 {
		replicas = s.Lab.Replicas
	}
	for _, r := range replicas {
		if got, err := r.Try(s.ctx, client); err != nil || got != want {
			return fmt.Errorf("replica %s answers %d, want %d (error: %w)", r.Address(), got, want, err)
		}
	}
	return nil
}

func (s site) contains(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (s site) lacks(text, part string) {
	s.t.Helper()
	if strings.Contains(text, part) {
		s.t.Errorf("%q should not be in:\n%s", part, text)
	}
}

// says runs a command line that must succeed and print each part, and returns its output.
func (s site) says(line string, parts ...string) string {
	s.t.Helper()
	out := s.out(0, line)
	s.contains(out, parts...)
	return out
}

// awaitHeld waits until a revocation waits for this cause, and returns what explain says. It must not end meanwhile.
func (s site) awaitHeld(id, cause string) (explained string) {
	s.t.Helper()
	s.eventually(func() error {
		explained = s.purser(0, "revocation", "explain", id).Stdout
		if !strings.Contains(explained, "not proven yet") {
			s.t.Fatalf("it should wait for %q:\n%s", cause, explained)
		}
		if !strings.Contains(explained, cause) {
			return fmt.Errorf("explain lacks %q:\n%s", cause, explained)
		}
		return nil
	})
	return explained
}

// oneClass is a config with the class ci, and these replicas.
func oneClass(addresses ...string) string {
	endpoints := "$ENDPOINTS"
	if len(addresses) > 0 {
		endpoints = "[https://" + strings.Join(addresses, ", https://") + "]"
	}
	return `clusters:
  - name: prod
    labels: {env: prod}
    kubeconfig: purser.kubeconfig
    namespace: $NAMESPACE
    signerClasses: [{name: ci, signerSecret: ci-signer, bundleConfigMap: ci-ca, leaves: [{secret: ci-user, commonName: ci}]}]
    apiServers: {endpoints: ` + endpoints + "}\n"
}

const dryRun = "revoke --cluster prod --class ci --dry-run"

// clearKeys is a line for the end of a config, which lets a test sign with a class's key.
const clearKeys = "    sealKey: false\n"

// otherCAs is a line for the end of a config.
func otherCAs(cas ...lab.Pair) string {
	var fingerprints []string
	for _, ca := range cas {
		block, _ := pem.Decode(ca.Cert)
		fingerprints = append(fingerprints, fmt.Sprintf(`"%x"`, sha256.Sum256(block.Bytes)))
	}
	return "    otherCAs: [" + strings.Join(fingerprints, ", ") + "]\n"
}
