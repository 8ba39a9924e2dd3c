// Package storetest is the contract that every backend of the log must keep.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/store"
)

// Run checks a backend, alone and beneath a store.Journal. backend makes an empty log, and returns
// the function that opens it. The suite closes each Log before it opens the next.
func Run(t *testing.T, backend func(t *testing.T) (open func() store.Log)) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, *fixture)
	}{
		{"an empty log", testEmpty},
		{"entries come back whole, in pages, after reopening", testRoundTrip},
		{"an append names the size that it expects", testConflict},
		{"wait", testWait},
		{"records are numbered and chained", testNumbering},
		{"a batch with one stale version stores nothing", testExpectedVersions},
		{"two journals share a log", testTwoJournals},
		{"a follower never sees half of a commit", testWholeCommits},
		{"the stored hashes are an RFC 6962 tree", testTree},
		{"concurrent appends and reads are linearizable", testLinearizable},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{open: backend(t)}
			f.Log = f.open()
			defer func() { must(t, f.Close()) }()
			test.run(t, f)
		})
	}
}

type fixture struct {
	store.Log
	open func() store.Log
}

func (f *fixture) reopen(t *testing.T) {
	must(t, f.Close())
	f.Log = f.open()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) head(t *testing.T) store.Head {
	head, err := f.Head(t.Context())
	must(t, err)
	return head
}

func (f *fixture) readAll(t *testing.T, pageSize int) []store.Entry {
	var all []store.Entry
	for {
		page, err := f.Read(t.Context(), uint64(len(all))+1, pageSize)
		must(t, err)
		if len(page) > pageSize {
			t.Fatalf("a page of %d has %d entries", pageSize, len(page))
		}
		if len(page) == 0 {
			return all
		}
		all = append(all, page...)
	}
}

func entries(n int) []store.Entry {
	made := make([]store.Entry, n)
	for i := range made {
		data := fmt.Appendf(nil, "entry\x00%d", i)
		made[i] = store.Entry{Data: data, Hashes: slices.Repeat([]tlog.Hash{tlog.RecordHash(data)}, 1+i%4)}
	}
	return made
}

func testEmpty(t *testing.T, f *fixture) {
	if head := f.head(t); head.LogID == "" || head.Size != 0 || len(f.readAll(t, 10)) != 0 {
		t.Errorf("its head is %+v", head)
	}
}

func testRoundTrip(t *testing.T, f *fixture) {
	want := entries(300)
	want[7].Data = bytes.Repeat([]byte{0xff}, 3<<20)
	must(t, f.Append(t.Context(), 0, want[:1]))
	must(t, f.Append(t.Context(), 1, want[1:]))
	before := f.head(t)
	f.reopen(t)
	if after := f.head(t); after != before || after.Size != 300 {
		t.Errorf("the head was %+v, and is %+v", before, after)
	}
	for _, pageSize := range []int{1, 7, 1000} {
		if !reflect.DeepEqual(f.readAll(t, pageSize), want) {
			t.Errorf("pages of %d do not give the entries back", pageSize)
		}
	}
}

func testConflict(t *testing.T, f *fixture) {
	must(t, f.Append(t.Context(), 0, entries(2)))
	for _, size := range []uint64{0, 1, 3} {
		if err := f.Append(t.Context(), size, entries(5)); !errors.Is(err, store.ErrConflict) {
			t.Errorf("an append at size %d gives %v", size, err)
		}
	}
	if !reflect.DeepEqual(f.readAll(t, 10), entries(2)) {
		t.Error("a refused append changed the log")
	}
}

func testWait(t *testing.T, f *fixture) {
	woken := make(chan error)
	go func() { woken <- f.Wait(t.Context(), 0) }()
	must(t, f.Append(t.Context(), 0, entries(1)))
	must(t, <-woken)
	must(t, f.Wait(t.Context(), 0))

	ctx, cancel := context.WithCancel(t.Context())
	go func() { woken <- f.Wait(ctx, 1) }()
	cancel()
	if err := <-woken; !errors.Is(err, context.Canceled) {
		t.Errorf("a wait for an entry that never comes gives %v", err)
	}
}
