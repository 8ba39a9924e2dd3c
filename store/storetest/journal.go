package storetest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// journal keeps what it was given to apply.
type journal struct {
	*store.Journal
	mu      sync.Mutex
	applied []*pb.Record
	runs    []int // the number of records in each call
}

func (f *fixture) journal(t *testing.T, now func() time.Time) *journal {
	j := &journal{}
	var err error
	j.Journal, err = store.OpenJournal(t.Context(), f, now, nil, func(records []*pb.Record) error {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.applied, j.runs = append(j.applied, records...), append(j.runs, len(records))
		return nil
	})
	must(t, err)
	return j
}

// summary gives each record as stream, version and prev_seq.
func (j *journal) summary() string {
	var parts []string
	for _, r := range j.applied {
		parts = append(parts, fmt.Sprintf("%s%d<%d", r.GetStream(), r.GetStreamVersion(), r.GetPrevSeq()))
	}
	return fmt.Sprint(parts)
}

func record(stream string, version uint64) *pb.Record {
	return &pb.Record{Stream: stream, StreamVersion: version}
}

func testNumbering(t *testing.T, f *fixture) {
	clock := time.Unix(2_000_000_000, 0)
	backwards := func() time.Time {
		clock = clock.Add(-time.Hour)
		return clock
	}
	j := f.journal(t, backwards)
	must(t, j.Append(t.Context(), record("a", 1), record("b", 1), record("a", 2)))
	must(t, j.Append(t.Context(), record("b", 2)))
	f.reopen(t)
	j = f.journal(t, backwards)
	must(t, j.Append(t.Context(), record("a", 3)))

	if got, want := j.summary(), "[a1<0 b1<0 a2<1 b2<2 a3<3]"; got != want {
		t.Errorf("the log is %s, want %s", got, want)
	}
	for i, r := range j.applied {
		sameTime := r.GetTime().AsTime().Equal(j.applied[0].GetTime().AsTime())
		if r.GetSeq() != uint64(i)+1 || r.GetFormat() != 1 || r.GetLogId() != f.head(t).LogID || !sameTime {
			t.Errorf("record %d is %v", i+1, r)
		}
	}
	var seqs []uint64
	for r, err := range j.History(t.Context(), 1, 5) {
		must(t, err)
		seqs = append(seqs, r.GetSeq())
	}
	if !slices.Equal(seqs, []uint64{3, 5}) {
		t.Errorf("the history of a after record 1 is %v", seqs)
	}
}

func testExpectedVersions(t *testing.T, f *fixture) {
	j := f.journal(t, time.Now)
	must(t, j.Append(t.Context(), record("a", 1)))
	for _, stale := range []*pb.Record{record("a", 1), record("a", 3), record("b", 1), record("c", 0)} {
		if err := j.Append(t.Context(), record("b", 1), stale); !errors.Is(err, store.ErrConflict) {
			t.Errorf("an append of %s at %d gives %v", stale.GetStream(), stale.GetStreamVersion(), err)
		}
	}
	if f.head(t).Size != 1 {
		t.Errorf("the log is %s", j.summary())
	}
}

func testTwoJournals(t *testing.T, f *fixture) {
	one, other := f.journal(t, time.Now), f.journal(t, time.Now)
	must(t, one.Append(t.Context(), record("a", 1)))
	if err := other.Append(t.Context(), record("a", 1)); !errors.Is(err, store.ErrConflict) || other.Size() != 1 {
		t.Errorf("the loser gets %v, and has caught up to %d", err, other.Size())
	}
	must(t, other.Append(t.Context(), record("a", 2)))
	must(t, one.Append(t.Context(), record("b", 1)))
	must(t, other.CatchUp(t.Context()))
	if want := "[a1<0 a2<1 b1<0]"; one.summary() != want || other.summary() != want {
		t.Errorf("they hold %s and %s", one.summary(), other.summary())
	}

	restore := func() error {
		r := record("log", 1)
		r.Payload = &pb.Record_Logbook{Logbook: &pb.LogbookEvent{Backup: other.Tree().Proto()}}
		return other.Append(t.Context(), r)
	}
	must(t, one.Append(t.Context(), record("b", 2)))
	if err := restore(); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a restore that another stream has overtaken gets %v", err)
	}
	must(t, restore())
}

func testWholeCommits(t *testing.T, f *fixture) {
	const commit = 300 // so that no commit ends at a page boundary
	follower, writer := f.journal(t, time.Now), f.journal(t, time.Now)
	for version := range uint64(5) {
		var records []*pb.Record
		for stream := range commit {
			records = append(records, record(fmt.Sprint(stream), version+1))
		}
		must(t, writer.Append(t.Context(), records...))
	}
	must(t, follower.CatchUp(t.Context()))
	if follower.Size() != writer.Size() || slices.ContainsFunc(follower.runs, func(n int) bool { return n%commit != 0 }) {
		t.Errorf("the follower has applied runs of %v", follower.runs)
	}
}

func testTree(t *testing.T, f *fixture) {
	j := f.journal(t, time.Now)
	for version := range uint64(32) {
		must(t, j.Append(t.Context(), record("a", version+1)))
	}
	all := f.readAll(t, 100)
	for i, entry := range all {
		if want := 1 + bits.TrailingZeros(uint(i)+1); len(entry.Hashes) != want {
			t.Fatalf("record %d has %d hashes, want %d", i+1, len(entry.Hashes), want)
		}
		for level, hash := range entry.Hashes {
			if hash != subtree(all[i+1-1<<level:i+1]) {
				t.Errorf("record %d has the wrong hash at level %d", i+1, level)
			}
		}
	}
}

// subtree hashes a power of two of leaves, as the RFC defines it.
func subtree(leaves []store.Entry) [sha256.Size]byte {
	if len(leaves) == 1 {
		return sha256.Sum256(append([]byte{0}, leaves[0].Data...))
	}
	left, right := subtree(leaves[:len(leaves)/2]), subtree(leaves[len(leaves)/2:])
	return sha256.Sum256(slices.Concat([]byte{1}, left[:], right[:]))
}

// operation is an append of a version to a stream or, with version 0, a read of the stream's version.
type operation struct {
	stream  int
	version uint64
}

type outcome struct {
	stored  bool
	version uint64
}

const streams = 3

// versions is a log, as far as its clients can tell.
type versions [streams]uint64

var model = porcupine.Model{
	Init: func() any { return versions{} },
	Step: func(state, input, output any) (bool, any) {
		v, _ := state.(versions)
		op, _ := input.(operation)
		out, _ := output.(outcome)
		if op.version == 0 {
			return out.version == v[op.stream], v
		}
		fits := op.version == v[op.stream]+1
		if fits {
			v[op.stream]++
		}
		return fits == out.stored, v
	},
}

func testLinearizable(t *testing.T, f *fixture) {
	one, other := f.journal(t, time.Now).perform, f.journal(t, time.Now).perform
	checkLinearizable(t, one, other, one, other, one, other)
}

// performer is one client's way to the log.
type performer func(t *testing.T, op operation) outcome

func checkLinearizable(t *testing.T, performers ...performer) {
	const rounds = 25
	clients := len(performers)
	var clock atomic.Int64
	histories := make([][]porcupine.Operation, clients)
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			do := func(op operation) outcome {
				call := clock.Add(1)
				out := performers[client](t, op)
				done := porcupine.Operation{ClientId: client, Input: op, Call: call, Output: out, Return: clock.Add(1)}
				histories[client] = append(histories[client], done)
				return out
			}
			for round := range rounds {
				stream := (client + round) % streams
				do(operation{stream, do(operation{stream, 0}).version + 1})
			}
		})
	}
	wg.Wait()
	if !porcupine.CheckOperations(model, slices.Concat(histories...)) {
		t.Error("no order of the calls explains their results")
	}
	var size uint64
	for stream := range streams {
		size += performers[0](t, operation{stream, 0}).version
	}
	if size < rounds {
		t.Errorf("only %d appends got through", size)
	}
}

func (j *journal) perform(t *testing.T, op operation) (out outcome) {
	name := fmt.Sprint(op.stream)
	if op.version > 0 {
		err := j.Append(t.Context(), record(name, op.version))
		if err != nil && !errors.Is(err, store.ErrConflict) {
			t.Error(err)
		}
		return outcome{stored: err == nil}
	}
	if err := j.CatchUp(t.Context()); err != nil {
		t.Error(err)
	}
	for r, err := range j.Range(t.Context(), 0, j.Size()) {
		if err != nil {
			t.Error(err)
		} else if r.GetStream() == name {
			out.version = r.GetStreamVersion()
		}
	}
	return out
}
