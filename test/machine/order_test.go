package machine

import (
	"testing"
	"time"
)

// The restart gives the other class a turn between the intent to prune and the writes, as a slow server would.
func TestAnotherClassDoesNotDisturbAPrune(t *testing.T) {
	for _, class := range []string{"ops", "sre"} {
		w := newWorld(t, managed, 1)
		w.run(time.Minute)
		w.must(w.revoke("r1", class, false))
		for w.Revocation("r1").GetPrune() == nil {
			if !w.step(w.Now().Add(time.Minute)) {
				t.Fatal("the revocation does not prune")
			}
		}
		w.Jump(time.Second)
		w.must(w.Restart())
		w.run(5 * time.Minute)
		if r := w.Revocation("r1"); r.GetState() != "Revoked" || r.GetPruneCount() != 1 || r.GetWitness() != nil {
			t.Errorf("class %s is %s after %d prunes, with the witness %v", class, r.GetState(), r.GetPruneCount(),
				r.GetWitness().GetCertificate().GetSubject())
		}
	}
}
