// Package migrations holds each backend's schema, as numbered steps.
//
// A step never rewrites a record, and a released step never changes: add another.
package migrations

import (
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
)

// The buckets of the bbolt schema.
const (
	// BoltMeta holds the schema's version and the log's id.
	BoltMeta = "meta"
	// BoltRecords maps each seq, as 8 big-endian bytes, to the number of tree
	// hashes that the record completes (1 byte), those hashes, and its bytes.
	BoltRecords = "records"
)

const boltVersionKey = "schema"

// ErrNewer says that a later release has migrated the database.
var ErrNewer = errors.New("a newer Purser wrote it: use that release")

type boltStep struct {
	name string
	up   func(*bbolt.Tx) error
}

// boltSteps[i] takes the schema from version i to version i+1.
var boltSteps = []boltStep{
	{"create the records bucket", func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte(BoltRecords))
		return err
	}},
}

// BoltPending returns how many steps the database lacks, or ErrNewer. It writes nothing.
func BoltPending(tx *bbolt.Tx) (int, error) {
	var version uint64
	if meta := tx.Bucket([]byte(BoltMeta)); meta != nil {
		stored := meta.Get([]byte(boltVersionKey))
		if len(stored) != 8 {
			return 0, errors.New("the schema version cannot be read")
		}
		version = binary.BigEndian.Uint64(stored)
	}
	if version > uint64(len(boltSteps)) {
		return 0, fmt.Errorf("the schema has version %d, and this program knows %d: %w", version, len(boltSteps), ErrNewer)
	}
	return len(boltSteps) - int(version), nil
}

// Bolt runs the steps that the database lacks, in order. Each commits together
// with its version, so after a crash it has either run once or not at all.
func Bolt(db *bbolt.DB) error {
	var left int
	err := db.View(func(tx *bbolt.Tx) (err error) {
		left, err = BoltPending(tx)
		return err
	})
	if err != nil {
		return err
	}
	for i := len(boltSteps) - left; i < len(boltSteps); i++ {
		err := db.Update(func(tx *bbolt.Tx) error {
			meta, err := tx.CreateBucketIfNotExists([]byte(BoltMeta))
			if err != nil {
				return err
			}
			if err := boltSteps[i].up(tx); err != nil {
				return err
			}
			return meta.Put([]byte(boltVersionKey), binary.BigEndian.AppendUint64(nil, uint64(i+1))) //nolint:gosec // an index
		})
		if err != nil {
			return fmt.Errorf("migration %d (%s): %w", i+1, boltSteps[i].name, err)
		}
	}
	return nil
}
