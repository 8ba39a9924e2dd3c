package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"go.etcd.io/bbolt"

	"github.com/purser/purser/migrations"
	"github.com/purser/purser/store"
)

// The tree's hashes guard the records' bytes. This file guards what bbolt keeps
// around them. bbolt's own Check is of no use here: it runs on a goroutine of
// its own, where a wild pointer in a damaged file would end the process.

// warm reads the file in order, since bbolt maps it for random access.
func warm(path string) error {
	f, err := os.Open(path) //nolint:gosec // the log's own path
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{f}, make([]byte, 1<<20))
	return errors.Join(err, f.Close())
}

func checkStructure(tx *bbolt.Tx) error {
	if err := checkFreeList(tx); err != nil {
		return err
	}
	return checkIndex(tx)
}

// usage counts pages, and the elements on leaves.
type usage struct{ branches, leaves, overflows, freeLists, elements int }

// checkFreeList compares the pages that are not free with those that the buckets
// reach. A page that is wrongly free would be overwritten by a later append.
func checkFreeList(tx *bbolt.Tx) error {
	var taken usage
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	id, free := 2, 0 // after the two meta pages
	for ; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		switch page.Type {
		case "free":
			free++
			continue
		case "freelist":
			taken.freeLists++
		case "branch":
			taken.branches, taken.overflows = taken.branches+1, taken.overflows+page.OverflowCount
		default:
			taken.leaves, taken.overflows, taken.elements = taken.leaves+1, taken.overflows+page.OverflowCount, taken.elements+page.Count
		}
		id += page.OverflowCount
	}
	stats := tx.Cursor().Bucket().Stats()
	reached := usage{stats.BranchPageN, stats.LeafPageN, stats.BranchOverflowN + stats.LeafOverflowN, 1, stats.KeyN - inlineKeys(tx)}
	if id != pages || taken != reached || free != tx.DB().Stats().FreePageN {
		return fmt.Errorf("%w: its list of free pages does not fit the pages in use", store.ErrDamaged)
	}
	return nil
}

// inlineKeys counts the keys of buckets that are too small to have a page.
func inlineKeys(tx *bbolt.Tx) (keys int) {
	_ = tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
		if bucket.Root() == 0 {
			keys += bucket.Stats().KeyN
		}
		return nil
	})
	return keys
}

// checkIndex checks that a search finds each record. A scan does not read the keys that a search goes by.
func checkIndex(tx *bbolt.Tx) error {
	size, err := lastSeq(tx)
	if err != nil {
		return err
	}
	cursor := tx.Bucket([]byte(migrations.BoltRecords)).Cursor()
	for seq := uint64(1); seq <= size; seq++ {
		want := key(seq)
		if found, _ := cursor.Seek(want); !bytes.Equal(found, want) {
			return fmt.Errorf("%w at record %d: it cannot be found", store.ErrDamaged, seq)
		}
	}
	return nil
}
