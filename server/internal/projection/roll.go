package projection

import (
	"iter"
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
	// states has the state of each of names, and positions the place in both of each stream that has not ended.
	states    []fsm.State
	positions map[string]int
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
	to := after.State()
	if to != from {
		r.counts[from]--
		r.counts[to]++
	}
	if r.RecordOnly {
		return
	}
	if after.Version == 1 {
		r.positions[name], r.states = len(r.names), append(r.states, fsm.None)
		r.names, r.unfinished = append(r.names, name), append(r.unfinished, name)
	}
	if to != from {
		r.states[r.positions[name]] = to
	}
	if after.Final {
		delete(r.positions, name)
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

// Walk yields the streams that are in one of these states, each with its position in Names. It starts at a position,
// and step is 1 or -1. It unpacks no state, so the streams that it passes cost next to nothing.
func (p *Projection) Walk(machine string, from, step int, in ...fsm.State) iter.Seq2[int, string] {
	seek := func(i int) (position int, name string) {
		p.mu.RLock()
		defer p.mu.RUnlock()
		for r := p.rolls[machine]; r != nil && 0 <= i && i < len(r.states); i += step {
			if slices.Contains(in, r.states[i]) {
				return i, r.names[i]
			}
		}
		return i, ""
	}
	return func(yield func(int, string) bool) {
		for i, name := seek(from); name != "" && yield(i, name); {
			i, name = seek(i + step)
		}
	}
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
