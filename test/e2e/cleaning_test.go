package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-cmp/cmp"

	"github.com/purser/purser/test/lab"
)

const oneAccount = "accountLimit: 2, pools: [{name: default, size: 1}]"

func (s *awsSite) inventory(id string) map[string][]string {
	s.t.Helper()
	found, err := s.moto.Inventory(s.ctx, id, lab.MotoRegion, lab.SecondRegion)
	s.must(err)
	return found
}

func (s *awsSite) addRole(id, name, trusted string) {
	s.t.Helper()
	trust := fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", `+
		`"Principal": {"AWS": "arn:aws:iam::%s:root"}}]}`, trusted)
	_, err := iam.NewFromConfig(s.moto.As(id)).CreateRole(s.ctx,
		&iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust})
	s.must(err)
}

// furnish adds the organisation's bucket, role and stack.
func (s *awsSite) furnish(id string) {
	s.t.Helper()
	s.must(lab.FillBucket(s.ctx, s.moto.As(id), "org-logs"))
	s.addRole(id, "org-audit", lab.MotoManagement)
	template := `{"Resources": {"Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "org-events"}}}}`
	_, err := cloudformation.NewFromConfig(s.moto.As(id)).CreateStack(s.ctx,
		&cloudformation.CreateStackInput{StackName: new("org-baseline"), TemplateBody: &template})
	s.must(err)
}

// isAsBefore compares an account with an earlier inventory, and counts the versions in the organisation's bucket.
func (s *awsSite) isAsBefore(id string, before map[string][]string) {
	s.t.Helper()
	if diff := cmp.Diff(before, s.inventory(id)); diff != "" {
		s.t.Errorf("the account has changed (-before +after):\n%s", diff)
	}
	logs, err := s3.NewFromConfig(s.moto.As(id)).ListObjectVersions(s.ctx,
		&s3.ListObjectVersionsInput{Bucket: new("org-logs")})
	if s.must(err); len(logs.Versions) != 3 {
		s.t.Errorf("the organisation's bucket has %d versions", len(logs.Versions))
	}
}

func (s *awsSite) release(exit int) lab.Result {
	s.t.Helper()
	return s.purser(exit, "claim", "release", "c", "--wait", "--timeout", "5m")
}

func TestAReleaseRemovesTheTenantAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newAWSSite(t, oneAccount+", keep: [{kind: bucket, name: finops-*}]")
	id := s.awaitOne("account", "list", "--state", "Ready").AWSAccountID
	s.furnish(id)
	before := s.inventory(id)
	delete(before, "user") // it goes with the first claim
	s.purser(0, s.create("c", "acme", "--wait")...)
	s.must(errors.Join(s.moto.MoveIn(s.ctx, id, "tenant", lab.MotoRegion, lab.SecondRegion),
		lab.FillBucket(s.ctx, s.moto.As(id), "finops-reports")))
	s.addRole(id, "stacksets-exec-7", "999999999999")
	before["bucket"] = append([]string{"finops-reports"}, before["bucket"]...)

	during := s.inventory(id)
	preview := strings.Join(strings.Fields(s.purser(0, "claim", "release", "c", "--dry-run").Stdout), " ")
	s.contains(preview, "Delete lambda-function "+lab.SecondRegion+" tenant", "Review role - stacksets-exec-7",
		"Keep bucket - org-logs it was there at binding", "Keep bucket - finops-reports it matches keep")
	s.isAsBefore(id, during)

	s.moto.Intercept(func(call lab.AWSCall, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if call.Region == lab.SecondRegion {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward(w)
	})
	s.purser(0, "claim", "release", "c")
	s.eventually(func() error {
		// A VPC goes after nearly all else.
		if out := s.out(0, "account explain "+id); !strings.Contains(out, lab.SecondRegion) {
			return fmt.Errorf("the region is not named:\n%s", out)
		} else if left := s.inventory(id); left["vpc "+lab.MotoRegion] != nil || left["vpc "+lab.SecondRegion] == nil {
			return fmt.Errorf("the account has %v:\n%s", left, out)
		}
		return nil
	})
	s.moto.Intercept(nil)

	s.contains(s.release(1).Stderr, "may remain")
	s.says("account explain "+id, "Quarantined", "role stacksets-exec-7", "trusts 999999999999")
	s.purser(0, "account", "retry", id, "--remove")
	s.awaitOne("account", "list", "--state", "Ready")
	s.isAsBefore(id, before)
}

func TestAKindWithNoSweeperQuarantinesTheAccount(t *testing.T) {
	t.Parallel()
	s := newAWSSite(t, oneAccount)
	id := decode[resource](s.site, s.create("c", "acme", "--wait")...).AWSAccountID
	stream := "arn:aws:kinesis:" + lab.SecondRegion + ":" + id + ":stream/clicks"
	s.moto.Intercept(func(call lab.AWSCall, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if call.Service != "tagging" || call.Region != lab.SecondRegion {
			forward(w)
			return
		}
		w.Header().Set("Content-Type", "application/x-amz-json-1.1")
		_, _ = io.WriteString(w,
			`{"ResourceTagMappingList": [{"ResourceARN": "`+stream+`", "Tags": [{"Key": "a", "Value": "b"}]}]}`)
	})
	s.contains(s.release(1).Stderr, "may remain")
	s.says("account explain "+id, "Quarantined", stream)
	s.moto.Intercept(nil)
	s.purser(0, "account", "retry", id)
	s.awaitOne("account", "list", "--state", "Ready")
}

func TestALeaseEndsByItself(t *testing.T) {
	t.Parallel()
	s := newAWSSite(t, oneAccount)
	id := decode[resource](s.site, s.create("c", "acme", "--wait", "--ttl", "1h")...).AWSAccountID
	s.must(lab.FillBucket(s.ctx, s.moto.As(id), "tenant"))
	s.says("claim extend c --ttl 2h", "Expires")
	s.release(0)
	s.purser(0, s.create("brief", "acme", "--wait", "--ttl", "1s")...)
	s.awaitSaid("claim get brief", "Claim brief is Released")
	if len(s.keys(id)) > 0 || s.buckets(id) != "" {
		t.Errorf("it has the keys %q and the buckets %q", s.keys(id), s.buckets(id))
	}
}

func TestUpgradeOfAClaimedAccount(t *testing.T) {
	t.Parallel()
	if *released == "" {
		t.Skip("make check-upgrade runs this")
	}
	s := unservedAWSSite(t, oneAccount)
	built := s.Lab.Purser
	t.Cleanup(func() { s.Lab.Purser = built })
	s.Lab.Purser = *released + "/purser"
	s.must(s.Serve(s.ctx))
	id := s.awaitOne("account", "list", "--state", "Ready").AWSAccountID
	s.furnish(id)
	before := s.inventory(id)
	delete(before, "user") // it goes with the first claim
	s.purser(0, s.create("c", "acme", "--wait")...)
	s.Server.Terminate()

	s.Lab.Purser = built
	s.must(s.Serve(s.ctx))
	// AWS gives whole seconds, so only a later second is known to be the claim's.
	later := time.Now().Truncate(time.Second).Add(time.Second)
	s.eventually(func() error {
		if time.Now().Before(later) {
			return errors.New("it is still the second of the claim")
		}
		return lab.FillBucket(s.ctx, s.moto.As(id), "tenant")
	})
	s.release(0)
	s.isAsBefore(id, before)
}
