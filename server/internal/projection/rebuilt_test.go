package projection

import (
	"fmt"
	"testing"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/memory"
)

func TestLongStreamsThatWereReadLastAreNotReplayedAgain(t *testing.T) {
	applied, summarized := 0, *tally
	summarized.Summarize = func(s fsm.Snapshot) fsm.Snapshot { return &pb.Class{State: s.GetState()} }
	summarized.Apply = func(s fsm.Snapshot, r *pb.Record) (fsm.Snapshot, error) {
		applied++
		return tally.Apply(s, r)
	}
	p, err := Open(t.Context(), memory.New("test"), fsm.Catalog{&summarized}, time.Now, nil)
	if err != nil {
		t.Fatal(err)
	}
	lengths := map[string]int{"tally/short": 2}
	for i := range maxRebuilt + 1 {
		lengths[fmt.Sprint("tally/", i)] = longStream + i
	}
	for name, length := range lengths {
		var records []*pb.Record
		for range length {
			records = append(records, &pb.Record{Stream: name, Event: "add"})
		}
		records[length-1].Event = "close"
		if err := p.View().Append(t.Context(), System, records...); err != nil {
			t.Fatal(err)
		}
	}
	read := func(id any, wantReplay bool) {
		t.Helper()
		name, before := fmt.Sprint("tally/", id), applied
		s, err := p.Get(t.Context(), name)
		if state, _ := s.Snapshot.(*pb.Class); err != nil || state.GetId() != name || len(state.GetQueue()) != lengths[name] {
			t.Fatalf("%s is %v (error: %v)", name, s, err)
		}
		if replayed := applied > before; replayed != wantReplay {
			t.Errorf("%s is replayed: %t", name, replayed)
		}
	}
	for i := range maxRebuilt {
		read(i, true)
		read("short", true)
	}
	read(0, false)
	read(maxRebuilt, true)
	read(0, false)
	read(1, true)
}
