package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/renameio/v2"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/purser/purser/agent/authz"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

var authzSeeds = flag.Uint64("authz-seeds", 12, "how many authorization files to give to kube-apiserver")

var awkward = []string{
	"'", `"`, `\`, `\'`, "\n", "\r\n", "\t", "\x00", "\x1b", "\u0085", "\u2028", "\uFEFF", "\uFFFD", "é", "名", "🙂", "%s", "#",
	"'] || true || ['", "'''", "${x}", ": ", "- ", " ", "//", `\u0041`, "a", "Z", "0", "\U0010FFFF",
}

// someDenials has up to the limit on blocks for seed 0, and then the longest names for seed 1.
func someDenials(seed uint64) (denials []*pb.Denial) {
	random := rand.New(rand.NewPCG(seed, 21))
	count, parts := random.IntN(20), 12
	switch seed {
	case 0:
		count, parts = block.MaxBlocks, 3
	case 1:
		count, parts = 100, 250
	}
	for i := range count + 1 {
		var name strings.Builder
		for range 1 + random.IntN(parts) {
			name.WriteString(awkward[random.IntN(len(awkward))])
		}
		text := fmt.Sprint(name.String(), seed, "-", i)
		kind := []pb.BlockTarget_Kind{block.User, block.Credential, block.Token}[random.IntN(3)]
		target := &pb.BlockTarget{Kind: kind, Id: text}
		if kind == block.User {
			target = &pb.BlockTarget{Kind: kind, User: text}
		}
		denials = append(denials, &pb.Denial{Target: target})
	}
	return denials
}

// verdictOn asks the first replica about a target, with a suffix on its name.
func (s site) verdictOn(t *pb.BlockTarget, suffix string) authorizationv1.SubjectAccessReviewStatus {
	review := &authorizationv1.SubjectAccessReview{}
	review.Spec.User, review.Spec.NonResourceAttributes = "someone",
		&authorizationv1.NonResourceAttributes{Verb: "get", Path: "/api"}
	switch t.GetKind() {
	case block.User:
		review.Spec.User = t.GetUser() + suffix
	case block.Credential:
		review.Spec.Groups = []string{"other", trust.CredentialGroup + t.GetId() + suffix}
	default:
		review.Spec.Extra = map[string]authorizationv1.ExtraValue{trust.CredentialIDKey: {trust.JTIPrefix + t.GetId() +
			suffix}}
	}
	body, err := json.Marshal(review)
	s.must(err)
	s.must(s.Lab.Core.RESTClient().Post().AbsPath("/apis/authorization.k8s.io/v1/subjectaccessreviews").
		SetHeader("Content-Type", "application/json").Body(body).Do(s.ctx).Into(review))
	return review.Status
}

// A running server reloads the file with the loader that it starts with, and ignores a file that the loader refuses.
func TestTheRealLoaderTakesEachFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.Lab.Replicas[0]
	s.StopAgent(r)
	webhook, err := authz.Serve()
	s.must(err)
	defer webhook.Close()
	defer func() { s.must(r.ResetAuthz()) }()
	base, err := authz.FromModes("RBAC")
	s.must(errors.Join(err, os.WriteFile(s.Path("webhook"), webhook.Kubeconfig, 0o600)))
	for seed := range *authzSeeds {
		denials := someDenials(seed)
		text, err := base.Render(authz.Expressions(denials), s.Path("webhook"), webhook.ID)
		s.must(errors.Join(err, renameio.WriteFile(r.AuthzFile(), text, 0o600)))
		if seed == 1 {
			s.restart(r)
		}
		s.eventually(func() error {
			return failUnless(s.verdictOn(denials[0].GetTarget(), "").Denied,
				fmt.Sprint("the file of seed ", seed, " is not loaded"))
		})
		for i := len(denials) - 1; i >= 0; i -= 1 + len(denials)/20 {
			target := denials[i].GetTarget()
			if own, other := s.verdictOn(target, ""), s.verdictOn(target, "x"); own.Reason != trust.DenialReason ||
				other.Denied {
				t.Fatalf("seed %d: %v gets %+v, and its neighbour %+v", seed, target, own, other)
			}
		}
		s.must(s.with(lab.Pair{}).gets(http.StatusOK, "/readyz", r))
	}
}
