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
}

func newShelf(scratch Scratch) shelf { return shelf{scratch: scratch, recent: map[string]fsm.Stream{}} }

func (s shelf) get(name string, of *roll) fsm.Stream {
	stream, found := s.recent[name]
	if found || s.scratch == nil {
		return stream
	}
	value, err := s.scratch.Get(name)
	if value != nil {
		stream.Version, stream.LastSeq = binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])
		stream.Snapshot = of.blank()
		err = proto.Unmarshal(value[16:], stream.Snapshot)
	}
	if err != nil { // to go on would number the stream's next record wrongly, for good
		panic(fmt.Sprintf("cannot read %s from the scratch file, and a restart makes a new one: %v", name, err))
	}
	return stream
}

func (s shelf) put(name string, stream fsm.Stream) {
	_, known := s.recent[name]
	if s.recent[name] = stream; !known && len(s.recent)%maxRecent == 0 {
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
