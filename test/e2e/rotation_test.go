package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// A whole rotation needs the node lab. These tests have the parts that need only an API server.

func TestARotationOfAClusterThatIsNotKubeadmsIsRejected(t *testing.T) {
	t.Parallel()
	s := serving(t, onCall)
	s.contains(s.out(1, "rotation start --cluster prod --dry-run"), "would be rejected", "purser init")
	s.must(failUnless(s.out(0, "rotation list -o json") == "[]\n", "a dry run is logged"))
	s.contains(s.out(1, "rotation start --cluster prod --id r --wait"), "is Rejected, and has changed nothing")
	s.contains(s.out(1, "rotation cancel r"), "has ended as Rejected")
	s.contains(s.out(1, "rotation skip r --node n1 --reason dead"), "it is Rejected")
	s.save("receipt.json", "audit receipt rotation/r")
	s.save("purser.pub", "audit key")
	s.contains(s.out(1, "audit verify receipt.json --key purser.pub"), "The receipt is intact", "rotation r is Rejected")

	admin, err := s.Lab.BaseCA.Client("kubernetes-super-admin", "system:masters")
	s.must(err)
	s.must(s.Lab.WriteKubeconfig(s.Path("super-admin.conf"), admin))
	s.contains(s.out(1, "contain super-admin.conf --rotate-ca --dry-run"), "The rotation would be rejected")
	s.contains(s.out(1, "contain super-admin.conf --rotate-ca --wait"), "is Open", "is Rejected")
	s.must(s.with(admin).works())
}

func TestAPurgeLeavesNothingToSign(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	requests := schema.GroupVersionResource{Group: "certificates.k8s.io", Version: "v1",
		Resource: "certificatesigningrequests"}
	secrets, configMaps := schema.GroupVersionResource{Version: "v1", Resource: "secrets"},
		schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	for i := range 20 {
		s.must(s.Lab.Apply(s.ctx, newCSR(t, fmt.Sprint("held-", i, ", finalizers: [example.com/keep]"), "thief")))
	}
	s.plant(secrets, "kube-system", "bootstrap-token-abcdef", `{apiVersion: v1, kind: Secret, type: bootstrap.kubernetes.io/token,
metadata: {name: bootstrap-token-abcdef, namespace: kube-system, finalizers: [example.com/keep]}}`)
	s.plant(secrets, "kube-system", "bystander", `{apiVersion: v1, kind: Secret, metadata: {name: bystander, namespace: kube-system}}`)
	s.plant(configMaps, "kube-public", "cluster-info", `{apiVersion: v1, kind: ConfigMap,
metadata: {name: cluster-info, namespace: kube-public},
data: {kubeconfig: "{apiVersion: v1, kind: Config, clusters: [{name: '', cluster: {server: 'https://lb', certificate-authority-data: b2xk}}]}"}}`)
	created, err := lab.NewCA("new")
	s.must(err)
	cas, _ := pki.ParseBundle(string(created.Cert))

	purged := &pb.Purge{}
	s.must(rotate.PurgeCluster(s.ctx, s.Lab.Dynamic, cas[0], purged))
	left, err := s.Lab.Dynamic.Resource(requests).List(s.ctx, metav1.ListOptions{})
	s.must(err)
	for _, request := range left.Items {
		s.must(failUnless(!strings.HasPrefix(request.GetName(), "held-"), request.GetName()+" is left"))
	}
	kept, err := s.Lab.Core.Secrets("kube-system").List(s.ctx, metav1.ListOptions{})
	if s.must(err); len(kept.Items) != 1 || purged.GetSigningRequests().GetTotal() < 20 ||
		!slices.Equal(purged.GetBootstrapTokens().GetNames(), []string{"kube-system/bootstrap-token-abcdef"}) {
		t.Errorf("%d Secrets are left after %v", len(kept.Items), purged)
	}
	info, err := s.Lab.Core.ConfigMaps("kube-public").Get(s.ctx, "cluster-info", metav1.GetOptions{})
	s.must(err)
	s.contains(info.Data["kubeconfig"], base64.StdEncoding.EncodeToString(created.Cert), "https://lb")
}
