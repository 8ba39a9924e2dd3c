package chain

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

func sampleRecords(tb testing.TB) (samples [][]byte) {
	full := &pb.Record{
		Format: 1, LogId: "log", Seq: 300, Stream: "class/a/b", StreamVersion: 2, PrevSeq: 7,
		Time:    &timestamppb.Timestamp{Seconds: 1 << 31, Nanos: 5},
		Actor:   &pb.Actor{Kind: pb.Actor_KIND_SYSTEM, Name: "purser"},
		Machine: "class", Event: "wait", FromState: "New", ToState: "New",
		Payload: &pb.Record_Wait{Wait: &pb.Wait{Reason: "Slow"}}, Consent: &pb.Consent{Approval: "a"},
	}
	records := []*pb.Record{full, {Format: Format + 1, Time: full.GetTime()}, {Time: &timestamppb.Timestamp{}}}
	for field := range full.ProtoReflect().Range {
		lacking := proto.CloneOf(full)
		lacking.ProtoReflect().Clear(field)
		records = append(records, lacking)
	}
	for _, r := range records {
		data, err := proto.Marshal(r)
		if err != nil {
			tb.Fatal(err)
		}
		samples = append(samples, data)
	}
	return samples
}

// sameAsProtobuf decodes twice, so that the second time uses what the decoder has kept.
func sameAsProtobuf(t *testing.T, d *Decoder, data []byte) {
	t.Helper()
	want, wantErr := Decode(data)
	for range 2 {
		got, err := d.Decode(data)
		if (err == nil) != (wantErr == nil) || !proto.Equal(got, want) {
			t.Fatalf("%x is %v (%v), and to protobuf %v (%v)", data, got, err, want, wantErr)
		}
	}
}

func TestTheDecoderAgreesWithProtobufOnEachChangeOfOneByte(t *testing.T) {
	var d Decoder
	samples := sampleRecords(t)
	for i := range samples[0] {
		sameAsProtobuf(t, &d, samples[0][:i])
		for value := range 256 {
			changed := slices.Clone(samples[0])
			changed[i] = byte(value)
			sameAsProtobuf(t, &d, changed)
		}
	}
	for _, first := range samples {
		for _, second := range samples { // a later field replaces an earlier one, or merges into it
			sameAsProtobuf(t, &d, slices.Concat(first, second))
		}
	}
}

func FuzzDecoder(f *testing.F) {
	for _, sample := range sampleRecords(f) {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, data []byte) { sameAsProtobuf(t, &Decoder{}, data) })
}
