package access

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

const reloaded, kept = "reloaded the config", "the old one stays"

func TestTakingAGrantAwayEndsItsStreams(t *testing.T) {
	s := serve(t, "", "access: [{role: viewer, users: [gone, narrowed, stays]}]")
	s.must(s.revoke(s.owner, "first", "dev"))
	gone, errGone := s.follow(s.as("gone"))
	narrowed, errNarrowed := s.follow(s.as("narrowed"))
	stays, errStays := s.follow(s.as("stays"))
	s.must(errors.Join(errGone, errNarrowed, errStays))

	s.reload(s.config(
		"access: [{role: viewer, users: [stays]}, {role: viewer, users: [narrowed], clusterSelector: env=dev}]"), reloaded)
	s.wantCode("the stream of a grant that is gone", drain(gone), codes.PermissionDenied)
	s.wantCode("the stream of a grant that is narrower", drain(narrowed), codes.Unavailable)
	s.must(s.revoke(s.owner, "later", "prod"))
	for r := (&pb.Record{}); r.GetStream() != "revocation/later"; {
		var err error
		r, err = stays.Recv()
		s.must(err)
	}
}

func TestAStreamEndsWithItsCertificate(t *testing.T) {
	s := serve(t, "", twoViewers)
	var err error
	for life := 2 * time.Second; ; life *= 2 { // a slow machine may need longer to open it
		stream, openErr := s.follow(s.with(s.pair(s.ca.Until(time.Now().Add(life), "ann"))))
		if err = openErr; err == nil {
			err = drain(stream)
			break
		} else if life > time.Minute {
			t.Fatal(err)
		}
	}
	if s.wantCode("the stream", err, codes.Unauthenticated); !strings.Contains(err.Error(), "expired") {
		t.Error(err)
	}
}

func TestABadFileLeavesTheOldConfig(t *testing.T) {
	const operator = "access: [{role: operator, users: [ann]}]"
	s := serve(t, "", operator)
	ann := s.as("ann")
	for i, bad := range []string{
		"", "clusters: [", s.config("access: [{role: root, users: [ann]}]"),
		s.config("access: [{role: admin, users: [ann], clusterSelector: }]"),
		strings.Replace(s.config(""), "kubeconfig: dead, namespace", "kubeconfig: missing, namespace", 1),
	} {
		s.reload(bad, kept)
		s.must(s.revoke(ann, fmt.Sprint(i), "prod"))
	}
	if !strings.Contains(s.get("/metrics"), "\npurser_config_reload_successful 0\n") ||
		s.logged("purser.yaml:7: access[0].role") != 1 {
		t.Errorf("the failure is not reported:\n%s", s.log.String())
	}

	s.reload(strings.Replace(s.config(operator), "name: prod", "name: staging", 1), reloaded)
	s.must(s.revoke(ann, "added", "staging"))
	s.wantCode("a cluster that has left", s.revoke(ann, "removed", "prod"), codes.NotFound)
	if !strings.Contains(s.get("/metrics"), "\npurser_config_reload_successful 1\n") {
		t.Error("the failure is still reported")
	}
}

func TestCertificatesFollowTheirFiles(t *testing.T) {
	s := serve(t, "", twoViewers)
	old := s.as("ann")
	stream, err := s.follow(old)
	s.must(err)
	s.write("tls.key", "half a file")
	s.must(s.whoami(s.as("bob")))

	s.ca = s.pair(lab.NewCA("next"))
	s.must(errors.Join(s.pair(s.ca.Server()).Save(s.path("tls")), s.ca.Save(s.path("ca"))))
	s.must(s.whoami(s.as("bob")))
	s.wantCode("a stream under the old CA", drain(stream), codes.Unauthenticated)
	s.wantCode("a connection under the old CA", s.whoami(old), codes.Unauthenticated)
}

func TestMetricsNameNoClusterOrCaller(t *testing.T) {
	s := serve(t, "", "access: [{role: operator, users: [olga]}]")
	s.must(s.revoke(s.as("olga"), "leak-42", "prod"))
	var page string
	s.must(lab.Eventually(s.ctx, func() error {
		page = s.get("/metrics")
		if strings.Contains(page, `purser_oldest_wait_seconds{machine="revocation"} 0`+"\n") ||
			!strings.Contains(page, `purser_pool_accounts{level="ready",pool="small"} 0`) {
			return errors.New(page)
		}
		return nil
	}))
	for _, line := range []string{`purser_grpc_calls_total{code="OK",method="CreateRevocation"} 1`, "purser_clusters 2",
		"purser_ready 1", "purser_log_append_failures_total 0"} {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("%s is missing", line)
		}
	}
	for _, word := range []string{`"prod`, "olga", "leak-42"} {
		if strings.Contains(page, word) {
			t.Errorf("a label has %s", word)
		}
	}
	if got := s.get("/healthz") + s.get("/readyz"); got != "200 OK\nok\n200 OK\nok\n" {
		t.Errorf("with its clusters down, it answers %q", got)
	}
}

const devOperator = "access: [{role: operator, users: [dana], clusterSelector: env=dev}]"

func allDev(config string) string { return strings.Replace(config, "{env: prod}", "{env: dev}", 1) }

func TestNewGrantsNeverMeetOldLabels(t *testing.T) {
	s := serve(t, ", requestsPerSecond: 1000000", "access: []")
	dana := pb.NewClassServiceClient(s.as("dana"))
	for range 30 {
		s.reload(allDev(s.config("access: []")), reloaded)
		asking, stop := context.WithCancel(s.ctx)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for asking.Err() == nil {
					if _, err := dana.ListClasses(s.ctx, &pb.ListClassesRequest{Cluster: "prod"}); err == nil {
						t.Error("she has seen a cluster that neither config shows her")
					}
				}
			})
		}
		s.reload(s.config(devOperator), reloaded)
		stop()
		callers.Wait()
	}
	// A call that always failed would pass too.
	s.reload(allDev(s.config(devOperator)), reloaded)
	_, err := dana.ListClasses(s.ctx, &pb.ListClassesRequest{Cluster: "prod"})
	s.wantCode("the new grant with the old labels", err, codes.OK)
}

func (s *served) awaitCampaign(id string, done func(*pb.Campaign) bool) (c *pb.Campaign) {
	s.t.Helper()
	s.must(lab.Eventually(s.ctx, func() (err error) {
		if c, err = pb.NewCampaignServiceClient(s.owner).GetCampaign(s.ctx, &pb.GetCampaignRequest{Id: id}); err == nil &&
			!done(c) {
			err = fmt.Errorf("the campaign is %v", c)
		}
		return err
	}))
	return c
}

func TestACampaignStaysWithinItsGrant(t *testing.T) {
	s := serve(t, "", devOperator)
	s.reload(allDev(s.config(devOperator)), reloaded)
	dana := s.as("dana")
	_, err := pb.NewCampaignServiceClient(dana).CreateCampaign(s.ctx, &pb.CreateCampaignRequest{Id: "hers",
		Request: &pb.CampaignRequest{Selector: "env", SignerClass: class, Concurrency: 1}})
	s.must(err)
	s.awaitCampaign("hers", func(c *pb.Campaign) bool { return c.GetClusters()[0].GetState() == "Running" })
	s.reload(s.config(devOperator), reloaded)

	// The campaign now has a cluster that is not hers, as an admin's would.
	cancel := &pb.CancelRevocationRequest{Id: "hers.dev"}
	_, err = pb.NewRevocationServiceClient(dana).CancelRevocation(s.ctx, cancel)
	s.wantCode("cancelling a part of a wider campaign", err, codes.PermissionDenied)
	_, err = pb.NewRevocationServiceClient(s.owner).CancelRevocation(s.ctx, cancel)
	s.must(err)
	if prod := s.awaitCampaign("hers", func(c *pb.Campaign) bool {
		return c.GetState() == "Incomplete"
	}).GetClusters()[1]; len(prod.GetRevocations()) > 0 {
		t.Errorf("it has gone on to %v", prod)
	}

	s.must(s.revoke(s.owner, "sweep.prod", "prod"))
	if taken, free := s.revoke(dana, "sweep.prod", "x"), s.revoke(dana, "sweep.nope", "x"); taken.Error() != free.Error() {
		t.Errorf("a guess at an id costs nothing: %v, and %v", taken, free)
	}
}
