package projection

import (
	"fmt"

	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
)

// generation is how many states of machines with PackIdle change before those that have not changed are packed.
const generation = 1024

// states holds the streams in memory. A finished or idle stream is packed: its state is a fraction of the size, and
// holds no pointer for the garbage collector to follow. The projection's lock guards it.
type states struct {
	// A stream is in one of the two maps.
	open   map[string]fsm.Stream
	packed map[string]packed
	// idling has the streams of this generation, and idle those of the one before that have not changed since.
	idling, idle map[string]struct{}
	// wire and squeezed are reused from one state to the next.
	wire, squeezed []byte
}

// packed is a stream whose state is compressed protobuf.
type packed struct {
	version, lastSeq uint64
	final, summary   bool
	state            string
}

func newStates() *states {
	return &states{
		open: map[string]fsm.Stream{}, packed: map[string]packed{},
		idling: map[string]struct{}{}, idle: map[string]struct{}{},
	}
}

func (s *states) get(name string, of *roll) fsm.Stream {
	if stream, open := s.open[name]; open {
		return stream
	}
	p, known := s.packed[name]
	if !known {
		return fsm.Stream{}
	}
	stream := fsm.Stream{Version: p.version, LastSeq: p.lastSeq, Final: p.final, Summary: p.summary, Snapshot: of.blank()}
	wire, err := s2.Decode(nil, []byte(p.state))
	if err == nil {
		err = proto.Unmarshal(wire, stream.Snapshot)
	}
	if err != nil {
		panic(fmt.Sprintf("the state of %s has changed in memory: %v", name, err))
	}
	return stream
}

func (s *states) position(name string) (version, seq uint64) {
	if stream, open := s.open[name]; open {
		return stream.Version, stream.LastSeq
	}
	return s.packed[name].version, s.packed[name].lastSeq
}

func (s *states) finished(name string) bool { return s.packed[name].final || s.open[name].Final }

func (s *states) put(name string, stream fsm.Stream, of *roll) {
	s.open[name] = stream
	delete(s.packed, name)
	switch {
	case stream.Final:
		s.pack(name)
	case of.PackIdle:
		s.age(name)
	}
}

func (s *states) age(changed string) {
	if _, known := s.idling[changed]; known {
		return
	}
	delete(s.idle, changed)
	if s.idling[changed] = struct{}{}; len(s.idling) < generation {
		return
	}
	for name := range s.idle {
		if s.open[name].Wait() == nil {
			s.pack(name)
		}
	}
	clear(s.idle)
	s.idle, s.idling = s.idling, s.idle
}

// pack leaves a state as it is if protobuf refuses it, as for a text that is not UTF-8.
func (s *states) pack(name string) {
	stream, open := s.open[name]
	var err error
	if s.wire, err = (proto.MarshalOptions{}).MarshalAppend(s.wire[:0], stream.Snapshot); err != nil || !open {
		return
	}
	s.squeezed = s2.Encode(s.squeezed[:cap(s.squeezed)], s.wire)
	s.packed[name] = packed{stream.Version, stream.LastSeq, stream.Final, stream.Summary, string(s.squeezed)}
	delete(s.open, name)
}
