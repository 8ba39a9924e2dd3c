package install

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/agent/authz"
	pb "github.com/purser/purser/proto/purser/v1"
)

const ownAuthorizers = `apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthorizationConfiguration
authorizers:
- {type: Webhook, name: policy, webhook: {timeout: 2s, failurePolicy: NoOpinion,
    subjectAccessReviewVersion: v1, connectionInfo: {type: KubeConfigFile, kubeConfigFile: /policy}}}
- {type: RBAC, name: rbac}
`

func TestInstallKeepsTheAuthorizers(t *testing.T) {
	const own = "/etc/kubernetes/pki/authz.yaml"
	for _, arg := range []string{defaultAuthz, "--authorization-mode=RBAC", "--authorization-config=" + own} {
		n := newNode(t)
		n.put(own, ownAuthorizers)
		n.replace(manifestPath, defaultAuthz, arg)
		before := n.state()
		n.succeeds(n.install)
		_, setting, _ := strings.Cut(arg, "=")
		want, err := n.readAuthorizers(setting)
		must(t, err)
		got, expressions, err := authz.Parse([]byte(n.text(AuthzOut)))
		must(t, err)
		if !got.Equal(want) || len(expressions) != 1 || !n.has(authz.KubeconfigPath(AuthzOut)) ||
			!strings.Contains(n.text(manifestPath), ownAuthz) || strings.Contains(n.text(manifestPath), arg) ||
			!strings.Contains(n.text(InstalledConfig), "authorizers: "+setting) ||
			!strings.Contains(n.kubeadm.Data[clusterConfigKey], AuthzOut) {
			t.Errorf("with %s, the node has:\n%s\n%s", arg, n.text(manifestPath), n.text(AuthzOut))
		}
		n.changesNothing(n.install)
		n.succeeds(n.uninstall)
		n.checkState(before)
	}
}

func TestInstallLeavesAuthorizersThatItCannotKeep(t *testing.T) {
	for says, change := range map[string]func(*node){
		"blocks need 1.32":      func(n *node) { n.version = "v1.31.4" },
		"neither Node nor RBAC": func(n *node) { n.replace(manifestPath, "Node,RBAC", "Node,Webhook,RBAC") },
		"must have one":         func(n *node) { n.replace(manifestPath, defaultAuthz, "--v=2") },
		"cannot read":           func(n *node) { n.replace(manifestPath, defaultAuthz, "--authorization-config=/missing") },
	} {
		n := newNode(t)
		n.locked(func() { change(n) })
		want := strings.Replace(n.text(manifestPath), "- --client-ca-file="+ClusterCA, "- --client-ca-file="+Out, 1)
		result, err := n.install()
		must(t, err)
		if !slices.ContainsFunc(result.Notes, func(note string) bool { return strings.Contains(note, says) }) ||
			n.text(manifestPath) != want || n.has(AuthzOut) || strings.Contains(n.kubeadm.Data[clusterConfigKey], AuthzOut) {
			t.Errorf("want %q in %q, and only the client CA changed:\n%s", says, result.Notes, n.text(manifestPath))
		}
	}
}

func TestUninstallRefusesWhileABlockHolds(t *testing.T) {
	n := newNode(t)
	n.succeeds(n.install)
	blockUntil := func(until time.Time) {
		denial := &pb.Denial{Block: "b1", Target: &pb.BlockTarget{Until: timestamppb.New(until)}}
		state, err := json.Marshal(orders.Follower{Signed: orders.Text(&pb.Order{Denials: []*pb.Denial{denial}})})
		must(t, err)
		n.put(Out+".state", string(state))
	}
	blockUntil(time.Now().Add(time.Hour))
	n.fails(n.uninstall, "block b1", "purser block lift")
	blockUntil(time.Now().Add(-time.Hour))
	n.succeeds(n.uninstall)
}
