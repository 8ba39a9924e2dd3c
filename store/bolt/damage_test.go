package bolt_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
)

// fill opens and verifies a log, appends to it, and reads each record by itself.
func fill(t *testing.T, path string, commits int) (before store.Tree, err error) {
	log, err := bolt.Open(path)
	if err != nil {
		return before, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	now := func() time.Time { return time.Unix(2e9, 0) }
	j, err := store.OpenJournal(t.Context(), log, now, nil, func([]*pb.Record) error { return nil })
	if err != nil {
		return before, err
	}
	before = j.Tree()
	for range commits {
		var records []*pb.Record
		for i := range 10 {
			records = append(records, &pb.Record{Stream: fmt.Sprint(j.Size(), "-", i), StreamVersion: 1,
				Event: strings.Repeat("e", 30*i)})
		}
		if err := j.Append(t.Context(), records...); err != nil {
			return before, fmt.Errorf("it opened, and then: %s", err.Error())
		}
	}
	for seq := range j.Size() {
		for _, err := range j.Range(t.Context(), seq, seq+1) {
			if err != nil {
				return before, fmt.Errorf("it opened, and then: %s", err.Error())
			}
		}
	}
	return before, nil
}

// TestDamagedFile cuts a file and flips its bits, mostly in the pages' headers.
// It must then be refused and left as it is, or work for good. It may lose
// its last records in silence: that is for the checkpoint to catch.
func TestDamagedFile(t *testing.T) {
	path := create(t)
	_, err := fill(t, path, 12)
	must(t, err)
	last, err := fill(t, path, 0)
	must(t, err)
	good, err := os.ReadFile(path)
	must(t, err)
	pageSize := os.Getpagesize()
	good = good[:(len(bytes.TrimRight(good, "\x00"))/pageSize+1)*pageSize]

	var refusals int
	try := func(name string, damaged []byte) {
		// a panic inside bbolt leaves the old file locked
		must(t, errors.Join(os.Remove(path), os.WriteFile(path, damaged, 0o600)))
		tree, err := fill(t, path, 3)
		if err == nil {
			_, err = fill(t, path, 0)
			if err != nil || tree != last && tree.Size >= last.Size {
				t.Errorf("%s: it opened with %d records, and later gives %v", name, tree.Size, err)
			}
			return
		}
		refusals++
		after, _ := os.ReadFile(path)
		if !errors.Is(err, store.ErrDamaged) && !strings.Contains(err.Error(), "newer") || !bytes.Equal(after, damaged) {
			t.Errorf("%s: it gives %v, or the file has changed", name, err)
		}
	}
	for size := 0; size < len(good); size += pageSize - 1 {
		try(fmt.Sprint("cut at ", size), good[:size])
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range *flips {
		at, bit := random.IntN(len(good)/pageSize)*pageSize+random.IntN([]int{32, 128, pageSize}[random.IntN(3)]),
			random.IntN(8)
		good[at] ^= 1 << bit
		try(fmt.Sprintf("bit %d of byte %d of page %d", bit, at%pageSize, at/pageSize), good)
		good[at] ^= 1 << bit
	}
	if refusals < *flips/4 {
		t.Errorf("only %d files were refused", refusals)
	}
}

var flips = flag.Int("flips", 200, "how many bits to flip")
