package evidence

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
)

// This file decodes a record from a file that may be hostile. Two bytes can stand for a message that takes hundreds.

const (
	// maxGrowth bounds a decoded record's memory, as a multiple of its text in the file.
	maxGrowth = 8
	// spareWeight is for an honest list whose items have few fields set, since every stored record must verify.
	spareWeight = 4 << 20
	// fieldWeight is a slice's header, which is the most that an item of a list takes beside its content.
	fieldWeight = 24
	// unweighedSize is too small to exceed spareWeight, and spares most records the check.
	unweighedSize = 8 << 10
	// maxRespeltValues bounds a record whose keys must be sorted to compare it.
	maxRespeltValues = 200_000
)

// decodeRecord decodes bytes that came with this much text.
func decodeRecord(data []byte, text int) (*pb.Record, error) {
	if len(data) > chain.MaxRecordSize {
		return nil, unreadablef("the record is larger than %d MiB, the limit", chain.MaxRecordSize>>20)
	}
	if len(data) > unweighedSize && recordShape.spend(data, maxGrowth*text+spareWeight) < 0 {
		return nil, unreadablef("the record has too many values: in memory, it would exceed the limit of "+
			"%d MiB and %d times its text", spareWeight>>20, maxGrowth)
	}
	return chain.Decode(data)
}

// decodeBoth decodes the record in data, and checks that the compact JSON is its readable copy. Keys may be in any
// order and strings escaped in any way, as jq or another release writes them.
func decodeBoth(readable jsontext.Value, data []byte) (*pb.Record, error) {
	r, err := decodeRecord(data, len(readable)+len(data))
	if err != nil {
		return nil, err
	}
	var usual jsontext.Value
	if usual, err = wholeJSON(r, data); err == nil && bytes.Equal(usual, readable) {
		return r, nil
	}
	values, repeats := bytes.Count(readable, []byte(",")), jsontext.AllowDuplicateNames(true)
	switch {
	case err != nil || values > bytes.Count(usual, []byte(",")):
	case values > maxRespeltValues:
		return nil, unreadablef("the record was edited or reformatted, and has more than %d values, the limit for that: "+
			"use the file as Purser wrote it", maxRespeltValues)
	case usual.Canonicalize() == nil && readable.Canonicalize(repeats) == nil && bytes.Equal(usual, readable):
		return r, nil
	}
	return nil, errors.New("the record's readable part is not its bytes as Purser spells them, " +
		"so one was edited, or the file is from a newer Purser")
}

var errUnknownField = errors.New("the record has a field that this program does not know")

// wholeJSON is appendRecord, but refuses a record with unknown fields, which its JSON would leave out.
func wholeJSON(r *pb.Record, data []byte) ([]byte, error) {
	if quick, ok := recordLayout.appendMessage(nil, data); ok {
		return quick, nil
	}
	err := protorange.Range(r.ProtoReflect(), func(at protopath.Values) error {
		if at.Index(-1).Step.Kind() == protopath.UnknownAccessStep {
			return errUnknownField
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return AppendJSON(nil, r)
}

// shape is what a message takes in memory, with the shapes of the messages in it, by field number.
type shape struct {
	size   int
	fields []*shape
}

var recordShape = shapeOf((*pb.Record)(nil).ProtoReflect().Descriptor(), map[protoreflect.FullName]*shape{})

func shapeOf(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]*shape) *shape {
	if s, ok := known[message.FullName()]; ok {
		return s
	}
	s := &shape{}
	known[message.FullName()] = s
	if goType, err := protoregistry.GlobalTypes.FindMessageByName(message.FullName()); err == nil { // not a map's entry
		s.size = int(reflect.TypeOf(goType.Zero().Interface()).Elem().Size())
	}
	for i := range message.Fields().Len() {
		if f := message.Fields().Get(i); f.Message() != nil {
			s.fields = append(s.fields, make([]*shape, max(0, int(f.Number())+1-len(s.fields)))...)
			s.fields[f.Number()] = shapeOf(f.Message(), known)
		}
	}
	return s
}

// spend returns what decoding data would leave of a budget of memory. It leaves malformed data to the decoder.
// Each level costs, so the budget bounds the depth too.
func (s *shape) spend(data []byte, budget int) int {
	for budget -= s.size; len(data) > 0 && budget >= 0; budget -= fieldWeight {
		number, wireType, tag := protowire.ConsumeTag(data)
		if tag < 0 {
			break
		}
		data = data[tag:]
		n := protowire.ConsumeFieldValue(number, wireType, data)
		if n < 0 {
			break
		}
		if wireType == protowire.BytesType && int(number) < len(s.fields) && s.fields[number] != nil {
			inner, _ := protowire.ConsumeBytes(data)
			budget = s.fields[number].spend(inner, budget)
		}
		data = data[n:]
	}
	return budget
}
