package machine

import (
	"fmt"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
)

// faultCase is one revocation, with what comes before it.
type faultCase struct {
	name, signing string
	emergency     bool
	prepare       func(*world)
}

var faultCases = func() (cases []faultCase) {
	for _, signing := range signings {
		cases = append(cases,
			faultCase{name: "graceful", signing: signing, prepare: func(*world) {}},
			faultCase{name: "emergency", signing: signing, emergency: true, prepare: func(*world) {}},
			faultCase{name: "witness", signing: signing, prepare: func(w *world) { w.dropSigner("ops") }})
	}
	return cases
}()

// isEffect leaves out the reads of a snapshot, which fail in the simulation.
func isEffect(call fake.Call) bool {
	return call.Write || call.Name == "list Secrets" || call.Name == "probe b:6443" ||
		call.Name == "get EndpointSlice kubernetes"
}

// TestEachFault fails each effect and each append of a revocation in turn: lost,
// and done but reported as failed. It also kills the server at each, both ways.
func TestEachFault(t *testing.T) {
	faults := map[string]fake.Fault{"lost": fake.Lost, "done but failed": fake.DoneButFailed}
	for _, c := range faultCases {
		calls := c.run(t, -1, fake.None, false)
		if len(calls) < 15 {
			t.Fatalf("%s has only these calls: %q", c.name, calls)
		}
		for name, fault := range faults {
			for _, kill := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%s/%s/kill=%t", c.signing, c.name, name, kill), func(t *testing.T) {
					t.Parallel()
					for i, call := range calls {
						t.Run(fmt.Sprint(i, " ", call), func(t *testing.T) {
							if got := c.run(t, i, fault, kill); got[i] != call {
								t.Errorf("the fault hit %q", got[i])
							}
						})
					}
				})
			}
		}
	}
}

// run gives the call with this number the fault, and returns all calls.
func (c faultCase) run(t *testing.T, number int, fault fake.Fault, kill bool) (calls []string) {
	w := newWorld(t, c.signing, 1)
	w.addForeignCA()
	w.run(time.Second)
	leaked, other := w.cluster.Secret("ops-leaf")["tls.crt"], w.cluster.Secret("sre-leaf")["tls.crt"]
	c.prepare(w)
	leafWrites := 1
	if w.operator != nil {
		leafWrites, w.operator.delay = 0, 20*time.Millisecond
		w.operator.onWrite = func(name string) {
			if name == "ops-leaf" {
				leafWrites++
			}
		}
	}

	var failing bool
	w.Intercept = func(call fake.Call) fake.Fault {
		switch {
		// so that the journal cannot find out what became of its append
		case failing && (kill || call.Name == "read the log"):
			return fake.Lost
		case !isEffect(call):
			return fake.None
		}
		if calls = append(calls, call.Name); len(calls)-1 != number {
			return fake.None
		}
		failing = true
		return fault
	}
	recoverFromFault := func() {
		if failing && kill {
			w.must(w.Restart())
		}
		failing = false
	}
	if w.revoke("r1", "ops", c.emergency) != nil {
		recoverFromFault()
		w.must(w.revoke("r1", "ops", c.emergency)) // a client repeats its request, with the same id
	}
	for until := w.Now().Add(time.Minute); w.step(until); {
		recoverFromFault()
	}

	if r := w.Revocation("r1"); r.GetState() != "Revoked" {
		t.Fatalf("it is %s: %v", r.GetState(), r.GetWait())
	}
	if keys := w.signers["ops-signer"]; len(keys) != 2 || keys[1] != w.Revocation("r1").GetNewSigner().GetKeyId() {
		t.Errorf("the signer Secret has held %q, and should have held the old key and the new", keys)
	}
	if leafWrites != 1 {
		t.Errorf("the operator reissued the leaf %d times", leafWrites)
	}
	if bundle := parse(w.cluster.Bundle("ops-ca")); len(bundle) != 1 || len(parse(w.cluster.Bundle(total))) != 3 {
		t.Errorf("the class bundle has %s, and the total bundle %s", bundle, parse(w.cluster.Bundle(total)))
	}
	for _, r := range w.cluster.Replicas() {
		if r.Accepts(leaked) || !r.Accepts(other) || !r.Accepts(w.cluster.Secret("ops-leaf")["tls.crt"]) {
			t.Errorf("replica %s accepts the leaked leaf, or refuses a good one", r.Address())
		}
	}
	w.checkReplay()
	return calls
}
