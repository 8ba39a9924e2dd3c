package chain

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Decode parses a stored record.
func Decode(data []byte) (*pb.Record, error) { return decodeInto(&pb.Record{}, data) }

func decodeInto(r *pb.Record, data []byte) (*pb.Record, error) {
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, r); err != nil {
		return nil, errors.New("the bytes are not a record")
	}
	if r.GetFormat() > Format {
		return nil, fmt.Errorf("the record has format %d, and this program knows %d: %w",
			r.GetFormat(), Format, ErrNewerFormat)
	}
	return r, nil
}

// Decoder is Decode for a run of records, in which most headers say the same. It parses what repeats only once, and
// leaves to protobuf whatever is not laid out as Purser writes it. Its zero value is ready, and is for one goroutine.
type Decoder struct {
	// Each has the record that a run of fields makes, by the fields' bytes.
	logs, transitions map[string]*pb.Record
}

// The numbers of Record's fields. Each range is written in this order.
const (
	fieldFormat, fieldLogID                           = 1, 2
	fieldSeq, fieldStream, fieldVersion, fieldPrevSeq = 3, 4, 5, 6
	fieldTime                                         = 7
	fieldActor, fieldToState                          = 8, 12

	fieldSeconds, fieldNanos = 1, 2
)

// Decode returns what the function Decode does, except that records share their actors, which nobody may change.
func (d *Decoder) Decode(data []byte) (*pb.Record, error) {
	if d.logs == nil {
		d.logs, d.transitions = map[string]*pb.Record{}, map[string]*pb.Record{}
	}
	in := fields(data)
	log := parsed(d.logs, in.run(fieldFormat, fieldLogID))
	r := &pb.Record{Format: log.GetFormat(), LogId: log.GetLogId(), Seq: in.number(fieldSeq)}
	stream := in.bytes(fieldStream)
	r.Stream, r.StreamVersion, r.PrevSeq = string(stream), in.number(fieldVersion), in.number(fieldPrevSeq)
	at := in.bytes(fieldTime)
	hasTime := len(at) > 0
	r.Time = &timestamppb.Timestamp{
		Seconds: int64(at.number(fieldSeconds)), Nanos: int32(at.number(fieldNanos)), //nolint:gosec // as protobuf does
	}
	t := parsed(d.transitions, in.run(fieldActor, fieldToState))
	if log == nil || t == nil || !hasTime || len(at) > 0 || !utf8.Valid(stream) {
		return Decode(data)
	}
	r.Machine, r.Event, r.FromState, r.ToState = t.GetMachine(), t.GetEvent(), t.GetFromState(), t.GetToState()
	if _, err := decodeInto(r, in); err != nil || r.GetActor() != nil { // a second actor merges into the first
		return Decode(data)
	}
	r.Actor = t.GetActor()
	return r, nil
}

// parsed returns nil unless the run is a record with no unknown field.
func parsed(known map[string]*pb.Record, run fields) *pb.Record {
	r, found := known[string(run)]
	if !found {
		if r = (&pb.Record{}); proto.Unmarshal(run, r) != nil || len(r.ProtoReflect().GetUnknown()) > 0 {
			r = nil
		}
		known[string(run)] = r
	}
	return r
}

// fields is the rest of a message. Each method takes what it asks for if that comes next, and otherwise nothing.
type fields []byte

func (f *fields) has(field protowire.Number, kind protowire.Type) bool {
	return len(*f) > 0 && uint64((*f)[0]) == protowire.EncodeTag(field, kind)
}

func (f *fields) number(field protowire.Number) uint64 {
	if f.has(field, protowire.VarintType) {
		if value, n := protowire.ConsumeVarint((*f)[1:]); n > 0 {
			*f = (*f)[1+n:]
			return value
		}
	}
	return 0
}

func (f *fields) bytes(field protowire.Number) fields {
	if f.has(field, protowire.BytesType) {
		if value, n := protowire.ConsumeBytes((*f)[1:]); n > 0 {
			*f = (*f)[1+n:]
			return value
		}
	}
	return nil
}

func (f *fields) run(first, last protowire.Number) fields {
	all := *f
	for field := first; field <= last; field++ {
		f.number(field)
		f.bytes(field)
	}
	return all[:len(all)-len(*f)]
}
