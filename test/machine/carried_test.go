package machine

import (
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The target is back in the total bundle before the last round, no notice comes, and no replica has loaded it yet.
func TestTheLastRoundCountsOnlyWithReadsAfterIt(t *testing.T) {
	w := newWorld(t, managed, 1)
	w.run(time.Minute)
	target := w.cert("ops-signer")
	w.DropNotices = true
	w.Intercept = func(call fake.Call) fake.Fault {
		if call.Name == "update ConfigMap extension-apiserver-authentication" {
			w.Intercept = nil
			for _, r := range w.cluster.Replicas() {
				r.SetLag(time.Second)
			}
			w.addToBundle(total, target)
		}
		return fake.None
	}
	w.onRecord = func(r *pb.Record) {
		if r.GetEvent() == "prove" && parse(w.cluster.Bundle(total)).HasKey(target.KeyID) {
			t.Error("it is Revoked while the total bundle has its target")
		}
	}
	w.must(w.revoke("r1", "ops", false))
	for until := w.Now().Add(time.Minute); w.Step(until); {
		w.readLog()
	}
	if r := w.Revocation("r1"); w.Intercept != nil || r.GetState() != "Revoked" || r.GetWitness() == nil {
		t.Errorf("it is %s, with the witness %v", r.GetState(), r.GetWitness())
	}
}
