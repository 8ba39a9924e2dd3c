package rpc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/mod/sumdb/note"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/memory"
)

func TestIdentifyAndTheDryRunKeepToTheCallersClusters(t *testing.T) {
	ctx, start := t.Context(), time.Now()
	now := func() time.Time { return start }
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, err := projection.Open(ctx, memory.New("test"), catalog.All(), now, nil)
	must(err)
	n, fakes, replicas := controller.New(l, accounts.Env{}, now, zerolog.Nop()), map[string]*fake.Cluster{},
		[]string{"a:6443"}
	n.Fleet.Sequential = true
	private, _, err := note.GenerateKey(pki.SystemEntropy{}, "purser")
	must(err)
	signer, err := evidence.ReadSigner(strings.NewReader(private))
	must(err)
	for _, name := range []string{"mine", "hidden"} {
		c := fake.NewCluster(name, "total", replicas, fake.Env{Now: now, Intercept: func(fake.Call) fake.Fault {
			return fake.None
		}})
		spec := trust.Spec{Cluster: name, Name: "ops", Namespace: name, SignerSecret: "signer", BundleConfigMap: "ca",
			TotalBundleConfigMap: "total", SignerLifetime: time.Hour}
		cluster := clusters.NewCluster(name, []trust.Spec{spec}, c.Objects(), c.APIServers(replicas),
			signing.Env{Entropy: pki.SystemEntropy{}, Keys: signer.Keyring(), Now: now, Sequential: true})
		fakes[name], cluster.Labels = c, labels.Set{"team": name}
		n.Add(cluster)
	}
	engine := n.Lead()
	settle := func() {
		for due, _ := engine.Due(); len(due) > 0; due, _ = engine.Due() {
			engine.Step(ctx, due[0])
		}
	}
	policy := auth.NewPolicy(l)
	err = policy.Set(ctx, []*pb.Grant{{Role: "operator", Users: []string{"alice"}, ClusterSelector: "team=mine"}},
		func() {})
	a := &API{Dispatcher: &command.Dispatcher{Projection: l, Rights: auth.From}, Fleet: n.Fleet, Now: now}
	rules, method := a.Install(Services), pb.CredentialService_IdentifyCertificates_FullMethodName
	limited, judgeErr := policy.Judge(auth.Caller{Actor: &pb.Actor{Kind: pb.Actor_KIND_TOKEN, Name: "alice"}}, method,
		rules[method])
	must(errors.Join(err, judgeErr))
	asAlice, asOwner := auth.With(ctx, limited),
		auth.With(ctx, auth.Owner(&pb.Actor{Kind: pb.Actor_KIND_OS_USER, Name: "owner"}))

	settle()
	old := fakes["mine"].Bundle("ca")
	for name := range fakes {
		_, err := a.Revocations().CreateRevocation(asOwner,
			&pb.CreateRevocationRequest{Id: "x." + name, Cluster: name, SignerClass: "ops"})
		must(err)
	}
	settle()
	identify := func(ctx context.Context) string {
		signers, _ := pki.ParseBundle(old)
		found, err := a.Credentials().IdentifyCertificates(ctx,
			&pb.IdentifyCertificatesRequest{Certificates: [][]byte{signers[0].Raw}})
		must(err)
		return fmt.Sprint(found)
	}
	before := identify(asAlice)
	fakes["hidden"].SetBundle("total", fakes["hidden"].Bundle("total")+old)
	if after := identify(asAlice); after != before || !strings.Contains(after, `"Revoked"`) ||
		!strings.Contains(identify(asOwner), `"TrustedElsewhere"`) {
		t.Errorf("alice is told %s, and the owner %s", after, identify(asOwner))
	}
	preview := &pb.PreviewRevocationRequest{Id: "x.hidden", Cluster: "mine", SignerClass: "ops"}
	_, aliceErr := a.Revocations().PreviewRevocation(asAlice, preview)
	if _, ownerErr := a.Revocations().PreviewRevocation(asOwner, preview); aliceErr != nil || ownerErr == nil {
		t.Errorf("for an id of the other cluster, alice is told %v, and the owner %v", aliceErr, ownerErr)
	}
}
