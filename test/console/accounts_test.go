package console

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

func TestReleaseAClaimAndEndAQuarantine(t *testing.T) {
	t.Parallel()
	s, moto := newSite(t), lab.NewMoto(t)
	tenant, err := s.AddTenant(s.ctx)
	s.must(err)
	s.AWS = moto.URL
	s.serve(`aws: {emailTemplate: "aws+{name}@example.com", regions: [us-east-1], kubeconfig: purser.kubeconfig,
  accountLimit: 2, pools: [{name: sandbox, size: 1, maxTTL: 168h}]}`)
	tab, home := s.ui()
	tab.ClickText("Accounts")
	tab.WaitText("sandbox", "No account is claimed")
	claim := &pb.Claim{}
	s.must(protojson.Unmarshal([]byte(s.purser("claim", "create", "search", "--pool", "sandbox", "--legal-entity", "acme",
		"--secret", tenant+"/aws", "--ttl", "5h", "--wait", "-o", "json")), claim))
	aws := moto.As(claim.GetAwsAccountId())
	s.must(errors.Join(lab.FillBucket(s.ctx, aws, "search-index"), lab.LeaveRoleForStranger(s.ctx, aws)))
	tab.WaitText("4 h 5")

	tab.ClickText("search")
	tab.ClickText("Extend")
	tab.Type(`input[name="ttl"]`, "soon")
	tab.ClickText("Extend the claim")
	tab.WaitText("The request has failed", "such as 72h")
	tab.Type(`input[name="ttl"]`, "100h")
	tab.ClickText("Extend the claim")
	tab.WaitText("4 days")

	tab.ClickText("Release")
	tab.WaitText("search-index", "stacksets-exec-7", "Review")
	if buckets, err := lab.Buckets(s.ctx, aws); err != nil || !slices.Contains(buckets, "search-index") {
		t.Fatalf("after the dry run, the account has %v (error: %v)", buckets, err)
	}
	confirm(tab, "the project has ended", "Release the claim")
	awaitState(tab, "Released")
	tab.WaitText("may remain", "the project has ended")

	tab.Go(home)
	tab.WaitText("Quarantined")
	tab.ClickText("See the way out")
	tab.WaitText("stacksets-exec-7", "search-index", "not proven clean",
		"purser account retry "+claim.GetAccount()+" --remove")
	tab.Click(`a[href*="--remove"]`)
	confirm(tab, "nobody knows this role", "Retry the account")
	awaitState(tab, "Ready")
	tab.WaitText("What the last cleaning removed", "search-index", "nobody knows this role")
	if buckets, err := lab.Buckets(s.ctx, aws); err != nil || len(buckets) > 0 {
		t.Errorf("the account has %v (error: %v)", buckets, err)
	}
	s.fitsAPhone(tab, home, "/account", "/account/"+claim.GetAccount(), "/claim/search", "/pool/sandbox")
}
