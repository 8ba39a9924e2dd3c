package projection

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
)

// maxRecent is how many record-only streams stay in memory.
const maxRecent = 512

// Scratch is a map outside the process's memory. It starts empty.
type Scratch interface {
	// Get returns nil for a key that was never put.
	Get(key string) ([]byte, error)
	// Put may have stored some of the values if it fails.
	Put(values map[string][]byte) error
}

// shelf holds the streams of the record-only machines. Callers name such streams, so their number has no bound.
// The projection's lock guards it.
type shelf struct {
	// scratch is nil if all streams stay in recent.
	scratch Scratch
	recent  map[string]fsm.Stream
	// machines does not change once it is made.
	machines map[string]*shelved
}

// shelved is what stays in memory of one machine.
type shelved struct {
	counts map[fsm.State]int
	// sample is any of its states, for its type.
	sample fsm.Snapshot
}

func newShelf(catalog fsm.Catalog, scratch Scratch) shelf {
	s := shelf{scratch: scratch, recent: map[string]fsm.Stream{}, machines: map[string]*shelved{}}
	for _, machine := range catalog {
		if machine.RecordOnly {
			s.machines[machine.Name()] = &shelved{counts: map[fsm.State]int{}}
		}
	}
	return s
}

// machineOf returns nil for a stream that is not kept here.
func (s shelf) machineOf(stream string) *shelved {
	machine, _ := fsm.SplitStream(stream)
	return s.machines[machine]
}

func (s shelf) get(name string) fsm.Stream {
	stream, found := s.recent[name]
	if found || s.scratch == nil {
		return stream
	}
	value, err := s.scratch.Get(name)
	if value != nil {
		stream.Version, stream.LastSeq = binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])
		stream.Snapshot, _ = s.machineOf(name).sample.ProtoReflect().New().Interface().(fsm.Snapshot)
		err = proto.Unmarshal(value[16:], stream.Snapshot)
	}
	if err != nil { // to go on would number the stream's next record wrongly, for good
		panic(fmt.Sprintf("cannot read %s from the scratch file, and a restart makes a new one: %v", name, err))
	}
	return stream
}

func (s shelf) put(name string, from fsm.State, stream fsm.Stream) {
	machine := s.machineOf(name)
	machine.counts[from]--
	machine.counts[stream.State()]++
	_, known := s.recent[name]
	if s.recent[name], machine.sample = stream, stream.Snapshot; !known && len(s.recent)%maxRecent == 0 {
		s.spill()
	}
}

// spill loses nothing if it fails, as on a full disk: the streams stay in memory until the next try.
func (s shelf) spill() {
	if s.scratch == nil {
		return
	}
	values := make(map[string][]byte, len(s.recent))
	for name, stream := range s.recent {
		position := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, stream.Version), stream.LastSeq)
		value, err := proto.MarshalOptions{}.MarshalAppend(position, stream.Snapshot)
		if err != nil {
			return
		}
		values[name] = value
	}
	if s.scratch.Put(values) == nil {
		clear(s.recent)
	}
}

// positions is the shelf as a store.Positions.
type positions struct{ *Projection }

func (p positions) Keeps(stream string) bool { return p.shelf.machineOf(stream) != nil }

func (p positions) Position(stream string) (version, seq uint64) {
	s := p.Peek(stream)
	return s.Version, s.LastSeq
}

// Count returns how many streams of a record-only machine are in a state.
func (p *Projection) Count(machine string, state fsm.State) int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.shelf.machines[machine].counts[state]
}
