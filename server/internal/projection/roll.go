package projection

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/purser/purser/fsm"
)

// roll lists and counts the streams of one machine, so that no question about them unpacks a state.
// The projection's lock guards it.
type roll struct {
	*fsm.Lifecycle
	// sample is any of its states, for its type.
	sample fsm.Snapshot
	counts map[fsm.State]int
	// names has the streams, oldest first. It stays empty for a record-only machine.
	names []string
	// unfinished is names without most of the finished streams. stale counts those that it still has.
	unfinished []string
	stale      int

	// sorted has the first so many of names. Readers bring it up to date, under sorting.
	sorted  []string
	sorting sync.Mutex
}

// note takes in a stream's change. finished says whether a stream has ended.
func (r *roll) note(name string, from fsm.State, after fsm.Stream, finished func(name string) bool) {
	if r.sample == nil {
		r.sample = after.Snapshot
	}
	if to := after.State(); to != from {
		r.counts[from]--
		r.counts[to]++
	}
	if r.RecordOnly {
		return
	}
	if after.Version == 1 {
		r.names, r.unfinished = append(r.names, name), append(r.unfinished, name)
	}
	if after.Final {
		if r.stale++; r.stale > len(r.unfinished)/2 {
			r.unfinished, r.stale = slices.DeleteFunc(r.unfinished, finished), 0
		}
	}
}

func (r *roll) blank() fsm.Snapshot {
	blank, _ := r.sample.ProtoReflect().New().Interface().(fsm.Snapshot)
	return blank
}

func (r *roll) withPrefix(prefix string) (found []string) {
	const fewEnoughToInsert = 16
	r.sorting.Lock()
	defer r.sorting.Unlock()
	if added := r.names[len(r.sorted):]; len(added) > fewEnoughToInsert {
		r.sorted = slices.Sorted(slices.Values(r.names))
	} else {
		for _, name := range added {
			i, _ := slices.BinarySearch(r.sorted, name)
			r.sorted = slices.Insert(r.sorted, i, name)
		}
	}
	for i, _ := slices.BinarySearch(r.sorted, prefix); i < len(r.sorted) && strings.HasPrefix(r.sorted[i], prefix); i++ {
		found = append(found, r.sorted[i])
	}
	return found
}

// rollOf returns nil if the stream's machine is not known.
func (p *Projection) rollOf(stream string) *roll {
	machine, _ := fsm.SplitStream(stream)
	return p.rolls[machine]
}

// Names returns a machine's streams, oldest first. A stream keeps its position for ever.
// A record-only machine has no such list.
func (p *Projection) Names(machine string) []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if r := p.rolls[machine]; r != nil {
		return slices.Clip(r.names)
	}
	return nil
}

// Unfinished is Names without the streams that are final. Its cost does not grow with those.
func (p *Projection) Unfinished(machine string) []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if r := p.rolls[machine]; r != nil {
		return slices.DeleteFunc(slices.Clone(r.unfinished), p.states.finished)
	}
	return nil
}

// WithPrefix returns the streams whose names start with prefix, which includes the machine, sorted by name.
func (p *Projection) WithPrefix(prefix string) []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if r := p.rollOf(prefix); r != nil {
		return r.withPrefix(prefix)
	}
	return nil
}

// Counts returns how many of a machine's streams are in each state.
func (p *Projection) Counts(machine string) map[fsm.State]int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	counts := maps.Clone(p.rolls[machine].counts)
	delete(counts, fsm.None)
	return counts
}
