package rpc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/memory"
)

func TestWhatACallersCredentialMaySay(t *testing.T) {
	log, err := projection.Open(t.Context(), memory.New("test"), catalog.All(), time.Now, nil)
	if err != nil {
		t.Fatal(err)
	}
	list, hours := strings.Fields, func(n time.Duration) *durationpb.Duration { return durationpb.New(n * time.Hour) }
	member := func(group, selector, class, gives string, ttl time.Duration) *pb.Grant {
		return &pb.Grant{Role: auth.Member, Groups: list(group), ClusterSelector: selector, Classes: list(class),
			KubernetesGroups: list(gives), MaxTtl: hours(ttl)}
	}
	policy := auth.NewPolicy(log)
	if err := policy.Set(t.Context(), []*pb.Grant{
		member("staff", "", "ops", "view", 8), member("sre", "env=prod", "ops", "edit", 1),
		member("sre", "env=dev", "ops", "root", 24), member("sre", "", "ci", "deploy", 24),
		{Role: "admin", Groups: list("admins")}, {Role: "admin", Groups: list("dev-admins"), ClusterSelector: "env=dev"},
		{Role: "viewer", Groups: list("viewers")},
	}, func() {}); err != nil {
		t.Fatal(err)
	}
	type request = pb.IssueCredentialRequest
	for _, c := range []struct {
		caller  string
		request *request
		want    string
	}{
		{"ann staff", &request{}, "{ann [view] 8h true}"},
		{"ann staff", &request{User: "ann", Ttl: hours(2)}, "{ann [view] 2h true}"},
		{"ann staff", &request{Ttl: hours(9)}, "{ann [view] 8h true}"},
		{"ann staff sre", &request{Ttl: hours(8)}, "{ann [edit view] 1h true}"},
		{"ann staff sre", &request{Groups: list("view")}, "{ann [view] 8h true}"},
		{"ann staff", &request{User: "bob"}, "only in its own name"},
		{"ann staff viewers dev-admins", &request{User: "bob"}, "only in its own name"},
		{"ann staff", &request{Groups: list("view system:masters")}, "only the groups [view]"},
		{"ann sre", &request{Groups: list("root")}, "only the groups [edit]"},
		{"ann sre", &request{Groups: list("deploy")}, "only the groups [edit]"},
		{"ann dev-admins", &request{}, "no grant makes you a member"},
		{"system:serviceaccount:a:b staff", &request{}, "Kubernetes' own"},
		{"purser:probe staff", &request{}, "Purser's own"},
		{"ann staff", &request{Ttl: durationpb.New(time.Second)}, "1m0s at least"},
		{"ann admins staff", &request{Groups: list("x")}, "{ann [x] 1h false}"},
		{"ann admins", &request{}, "{ann [] 1h false}"},
		{"ann admins staff", &request{}, "{ann [view] 8h true}"},
		{"ann admins staff", &request{User: "bob", Groups: list("x"), Ttl: hours(99)}, "{bob [x] 24h false}"},
	} {
		names := list(c.caller)
		caller := auth.Caller{Actor: &pb.Actor{Kind: pb.Actor_KIND_CERTIFICATE, Name: names[0]}, Groups: names[1:]}
		rights, err := policy.Judge(caller, "IssueCredential", auth.Rule{Roles: auth.Members})
		if err != nil {
			t.Fatal(err)
		}
		c.request.SignerClass = "ops"
		terms, err := termsFor(rights, labels.Set{"env": "prod"}, c.request)
		got := fmt.Sprintf("{%s %v %gh %t}", terms.user, terms.groups, terms.ttl.Hours(), terms.member)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s asks for %v, and gets %s, want %s", c.caller, c.request, got, c.want)
		}
	}
}
