package store_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/memory"
)

// hooked runs its own code in place of each append.
type hooked struct {
	store.Log
	append func(do func() error, entries []store.Entry) error
}

func (h hooked) Append(ctx context.Context, size uint64, entries []store.Entry) error {
	return h.append(func() error { return h.Log.Append(ctx, size, entries) }, entries)
}

func open(t *testing.T, log store.Log) *store.Journal {
	t.Helper()
	j, err := store.OpenJournal(t.Context(), log, time.Now, nil, func([]*pb.Record) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func first(stream string) *pb.Record { return &pb.Record{Stream: stream, StreamVersion: 1} }

func TestAppendsThatWaitShareOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var commits []int
		release := make(chan struct{})
		j := open(t, hooked{memory.New("test"), func(do func() error, entries []store.Entry) error {
			commits = append(commits, len(entries))
			<-release
			return do()
		}})
		errs := make([]error, 12)
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { errs[i] = j.Append(t.Context(), first(fmt.Sprint(min(i, 10)))) })
			synctest.Wait()
		}
		close(release)
		wg.Wait()
		if !slices.Equal(commits, []int{1, 10}) || errors.Join(errs[:11]...) != nil ||
			!errors.Is(errs[11], store.ErrConflict) {
			t.Errorf("the commits had %v records, and the appends gave %v", commits, errs)
		}
	})
}

func TestFailedCommit(t *testing.T) {
	failure := errors.New("failed")
	for name, c := range map[string]struct {
		append func(do func() error) error
		err    error
		size   uint64
		halts  bool
	}{
		"lost":            {append: func(func() error) error { return failure }, err: failure},
		"saved but fails": {append: func(do func() error) error { return errors.Join(do(), failure) }, size: 1},
		"outcome unknown": {append: func(func() error) error { return store.ErrBroken }, err: store.ErrBroken, halts: true},
	} {
		t.Run(name, func(t *testing.T) {
			next := c.append
			j := open(t, hooked{memory.New("test"), func(do func() error, _ []store.Entry) error { return next(do) }})
			if err := j.Append(t.Context(), first("a")); !errors.Is(err, c.err) || j.Size() != c.size {
				t.Errorf("it gives %v, with %d records applied", err, j.Size())
			}
			next = func(do func() error) error { return do() }
			if err := j.Append(t.Context(), first("b")); (err != nil) != c.halts {
				t.Errorf("the next append gives %v", err)
			}
			if c.halts && !errors.Is(j.Follow(t.Context()), store.ErrBroken) {
				t.Error("Follow does not report the halt")
			}
		})
	}
}

func TestOversizedRecordIsRefused(t *testing.T) {
	j, r := open(t, memory.New("test")), first("a")
	r.Event = strings.Repeat("x", 3<<20)
	if err := j.Append(t.Context(), r); err == nil || j.Size() != 0 || j.Append(t.Context(), first("a")) != nil {
		t.Errorf("it gives %v", err)
	}
}

// TestEachDamageIsFound flips a bit in each byte of each record, and in each hash.
func TestEachDamageIsFound(t *testing.T) {
	good := memory.New("test")
	if err := open(t, good).Append(t.Context(), first("a"), first("b"), first("c"), first("d")); err != nil {
		t.Fatal(err)
	}
	entries, _ := good.Read(t.Context(), 1, 10)
	check := func(seq int, entries []store.Entry) {
		t.Helper()
		log := memory.New("test")
		err := log.Append(t.Context(), 0, entries)
		if err == nil {
			_, err = store.OpenJournal(t.Context(), log, time.Now, nil, func([]*pb.Record) error { return nil })
		}
		if !errors.Is(err, store.ErrDamaged) || !strings.Contains(err.Error(), fmt.Sprintf("at record %d:", seq)) {
			t.Errorf("damage to record %d gives %v", seq, err)
		}
	}
	for i, entry := range entries {
		flip := func(b *byte) {
			*b ^= 1
			check(i+1, entries)
			*b ^= 1
		}
		for at := range entry.Data {
			flip(&entry.Data[at])
		}
		for at := range entry.Hashes {
			flip(&entry.Hashes[at][0])
		}
	}
	check(2, []store.Entry{entries[0], entries[2]})
	check(2, []store.Entry{entries[0], entries[0]})
}
