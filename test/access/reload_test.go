package access

import (
	"errors"
	"fmt"
	"strings"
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

	s.reload(s.config("access: [{role: viewer, users: [stays]}, {role: viewer, users: [narrowed], clusterSelector: env=dev}]"), reloaded)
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
		"", "clusters: [", s.config("access: [{role: root, users: [ann]}]"), s.config("access: [{role: admin, users: [ann], clusterSelector: }]"),
		strings.Replace(s.config(""), "kubeconfig: dead, namespace", "kubeconfig: missing, namespace", 1),
	} {
		s.reload(bad, kept)
		s.must(s.revoke(ann, fmt.Sprint(i), "prod"))
	}
	if !strings.Contains(s.get("/metrics"), "\npurser_config_reload_successful 0\n") || s.logged("purser.yaml:7: access[0].role") != 1 {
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
	s.must(s.revoke(s.as("olga"), "incident", "prod"))
	var page string
	s.must(lab.Eventually(s.ctx, func() error {
		page = s.get("/metrics")
		if strings.Contains(page, `purser_oldest_wait_seconds{machine="revocation"} 0`+"\n") || !strings.Contains(page, `purser_pool_accounts{level="ready",pool="small"} 0`) {
			return errors.New(page)
		}
		return nil
	}))
	for _, line := range []string{`purser_grpc_calls_total{code="OK",method="CreateRevocation"} 1`, "purser_clusters 2", "purser_ready 1", "purser_log_append_failures_total 0"} {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("%s is missing", line)
		}
	}
	for _, word := range []string{`"prod`, "olga", "incident"} {
		if strings.Contains(page, word) {
			t.Errorf("a label has %s", word)
		}
	}
	if got := s.get("/healthz") + s.get("/readyz"); got != "200 OK\nok\n200 OK\nok\n" {
		t.Errorf("with its clusters down, it answers %q", got)
	}
}
