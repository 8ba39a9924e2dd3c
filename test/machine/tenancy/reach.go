package tenancy

import (
	"sync"
	"testing"

	pb "github.com/purser/purser/proto/purser/v1"
)

// MustReach fails t unless some seed reaches each "MACHINE STATE" or "MACHINE EVENT". Each seed passes its records to
// the result. Any request of a simulation may be refused, so it would otherwise pass if all were.
// A run of fewer than enoughSeeds is for repeating a failure, and need not reach anything.
func MustReach(t *testing.T, enoughSeeds int, states ...string) func([]*pb.Record) {
	var mu sync.Mutex
	seeds, reached := 0, map[string]bool{}
	t.Cleanup(func() {
		for _, state := range states {
			if seeds >= enoughSeeds && !reached[state] {
				t.Errorf("no seed reaches %s", state)
			}
		}
	})
	return func(records []*pb.Record) {
		mu.Lock()
		defer mu.Unlock()
		seeds++
		for _, r := range records {
			reached[r.GetMachine()+" "+r.GetToState()] = true
			reached[r.GetMachine()+" "+r.GetEvent()] = true
		}
	}
}
