package machine

import (
	"iter"
	"time"

	"github.com/purser/purser/test/platform"
)

// operator is the platform's stand-in, run one write at a time on the harness's clock.
type operator struct {
	platform.Operator
	// delay comes before each write.
	delay time.Duration
	down  bool
	// onWrite hears the name of each object that it writes.
	onWrite func(string)

	write func() (string, bool) // of the pass under way
	stop  func()
	due   time.Time // zero while it has nothing to do
	// restedAt is the cluster's version at the last pass that wrote nothing.
	restedAt int
}

func (w *world) startOperator() {
	w.operator = &operator{stop: func() {}, onWrite: func(string) {}, Operator: platform.Operator{
		Objects: w.cluster.Objects(), Entropy: w.entropy, Now: w.Now,
		Classes: []platform.Class{
			{Signer: "ops-signer", Bundle: "ops-ca", Leaves: []string{"ops-leaf"}},
			{Signer: "sre-signer", Bundle: "sre-ca", Leaves: []string{"sre-leaf"}},
		},
	}}
	o := w.operator
	w.t.Cleanup(func() {
		o.stop()
		o = nil // a test keeps its last cleanup, and ten thousand worlds would fill the memory
	})
}

// stepWithOperator takes the next step of Purser or of the operator. Purser wins a tie, so that it sees each write.
func (w *world) stepWithOperator(until time.Time) bool {
	o := w.operator
	if o.due.IsZero() && o.restedAt != w.cluster.Version() {
		o.due = w.Now().Add(o.delay)
	}
	operatorDue := !o.down && !o.due.IsZero() && !o.due.After(until)
	if operatorDue {
		until = o.due
	}
	if stepped := w.stepOnPlatformsObjects(until); stepped || !operatorDue {
		return stepped
	}

	intercept := w.Intercept
	w.Intercept = nil
	defer func() { w.Intercept = intercept }()
	fresh := o.write == nil
	if fresh {
		o.write, o.stop = iter.Pull(o.Sync(w.t.Context()))
	}
	written, wrote := o.write()
	switch o.due = (time.Time{}); {
	case wrote:
		o.onWrite(written)
	case fresh:
		o.write, o.restedAt = nil, w.cluster.Version()
	default:
		o.write = nil
	}
	return true
}

// stepOnPlatformsObjects checks that a step of Purser's leaves the platform's own alone.
func (w *world) stepOnPlatformsObjects(until time.Time) bool {
	theirs := func() (all string) {
		for _, secret := range []string{"ops-signer", "ops-leaf", "sre-signer", "sre-leaf"} {
			all += string(w.cluster.Secret(secret)["tls.key"])
		}
		return all + w.cluster.Bundle(total)
	}
	before := theirs()
	w.steps++
	outermost := w.steps
	stepped := w.Step(until)
	if theirs() != before && w.steps == outermost { // else the operator has had turns within this one
		w.broke("Purser wrote a signer, a leaf or the total bundle under delegated signing")
	}
	return stepped
}
