package machine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/adapters/fake"
	pb "github.com/purser/purser/proto/purser/v1"
)

func TestAPreviewChangesNothing(t *testing.T) {
	f := newFleet(t, 4)
	f.must(errOf(f.issue(time.Hour)))
	f.Cluster("c0").SetSecret("copy", f.Cluster("c0").Secret("leaf"))
	f.Cluster("c2").OwnCerts = parse(string(f.leaked["c2"]))
	f.Run(time.Second)
	before := len(f.Records(0))
	f.Intercept = func(call fake.Call) fake.Fault {
		if call.Write {
			t.Errorf("it calls %v", call)
		}
		return map[bool]fake.Fault{true: fake.Lost}[call.Cluster == "c1" || call.Cluster == "c3" &&
			call.Name == "probe b:6443"]
	}
	response, err := f.Revocations().PreviewRevocation(f.ctx,
		&pb.PreviewRevocationRequest{Selector: "env!=dev", SignerClass: "ops"})
	f.must(err)
	for i, want := range []string{"1 [leaf] 1 1 2 [the certificates in Secret copy", "cannot be read",
		"Purser's own kubeconfig", "replica b:6443 does not answer", "no such class"} {
		p := response.GetClusters()[i]
		if got := fmt.Sprint(len(p.GetSigners()), p.GetLeafSecrets(), len(p.GetCredentials()), len(p.GetCopies()),
			len(p.GetReplicas()), p.GetBlockers(), p.GetRejection()); !strings.Contains(got, want) {
			t.Errorf("%s has %s, want %q", p.GetCluster(), got, want)
		}
		if p.GetIncomplete() != (p.GetCluster() == "c1") {
			t.Errorf("whether %s is incomplete: %t", p.GetCluster(), p.GetIncomplete())
		}
	}
	if len(f.Records(0)) != before {
		t.Error("it records something")
	}
}

func TestAPreviewChecksTheID(t *testing.T) {
	f := newFleet(t, 1)
	f.revoke("r", "dev", false)
	f.must(f.start(&pb.CampaignRequest{}))
	pace := &pb.CampaignRequest{StallAfter: durationpb.New(time.Minute)}
	for want, request := range map[string]*pb.PreviewRevocationRequest{
		"must start with a letter":     {Id: "a b", Cluster: "c0"},
		"the reason has":               {Reason: strings.Repeat("x", 2000), Cluster: "c0"},
		"is for class dev/ops":         {Id: "r", Cluster: "c0"},
		"purser revocation force r --": {Id: "r", Cluster: "dev", Emergency: true},
		"has another reason":           {Id: "r", Cluster: "dev", Emergency: true, Reason: "other"},
		"purser campaign force x --":   {Id: "x", Selector: "env=prod", Pace: pace, Emergency: true},
		"for another request":          {Id: "x", Selector: "env=dev", Pace: pace, Emergency: true},
	} {
		request.SignerClass = "ops"
		f.refused(errOf(f.Revocations().PreviewRevocation(f.ctx, request)), want)
	}
	for id, repeat := range map[string]bool{"x": true, "r": false, "": false} {
		response, err := f.Revocations().PreviewRevocation(f.ctx,
			&pb.PreviewRevocationRequest{Id: id, Selector: "env=prod", SignerClass: "ops", Pace: pace})
		if err != nil || response.GetRepeat() != repeat {
			t.Errorf("whether %q is a repeat: %t (%v)", id, response.GetRepeat(), err)
		}
	}
	f.refused(f.start(&pb.CampaignRequest{Emergency: true}), "purser campaign force x --")
	f.Run(time.Minute)
	f.refused(f.start(&pb.CampaignRequest{Emergency: true}), "choose another id") // it is too late to force
}
