package machine

import (
	"fmt"
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
)

// The leader is frozen in each write in turn. The next one takes some steps, or all, and then that write lands.
func TestALateWriteMakesNoSecondSigner(t *testing.T) {
	for _, c := range faultCases {
		t.Run(c.signing+"/"+c.name, func(t *testing.T) {
			t.Parallel()
			for number, hit := 0, true; hit; number++ {
				for _, steps := range []int{0, 1, 3, 1000} {
					t.Run(fmt.Sprintf("write %d, %d steps", number, steps), func(t *testing.T) { hit = c.failOver(t, number, steps) })
				}
				if !hit && number < 10 {
					t.Errorf("there are only %d writes", number)
				}
			}
		})
	}
}

func (c faultCase) failOver(t *testing.T, number, steps int) (hit bool) {
	w := newWorld(t, c.signing, 1)
	w.addForeignCA()
	w.run(time.Second)
	leaked := w.cluster.Secret("ops-leaf")["tls.crt"]
	c.prepare(w)
	w.must(w.revoke("r1", "ops", c.emergency))
	var writes, sizeAtThaw int
	w.Intercept = func(call fake.Call) fake.Fault {
		if call.Write && !hit {
			if hit = writes == number; hit {
				w.must(w.Restart())
				for until := w.Now().Add(time.Minute); steps > 0 && w.step(until); {
					steps--
				}
				w.readLog()
				sizeAtThaw = len(w.records)
			}
			writes++
		}
		return fake.None
	}
	for until := w.Now().Add(time.Minute); !hit && w.step(until); {
		continue
	}
	if hit && len(w.records) != sizeAtThaw {
		t.Errorf("the deposed leader has appended %v", w.records[sizeAtThaw:])
	}
	w.run(time.Minute)

	r := w.Revocation("r1")
	if keys := w.signers["ops-signer"]; r.GetState() != "Revoked" || len(keys) != 2 ||
		keys[1] != r.GetNewSigner().GetKeyId() {
		t.Errorf("it is %s (%v), and the signer Secret has held %q", r.GetState(), r.GetWait(), keys)
	}
	for _, replica := range w.cluster.Replicas() {
		if replica.Accepts(leaked) || !replica.Accepts(w.cluster.Secret("ops-leaf")["tls.crt"]) {
			t.Errorf("replica %s accepts the leaked leaf, or refuses the new one", replica.Address())
		}
	}
	w.checkReplay()
	return hit
}
