package bolt

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var scratchBucket = []byte("scratch")

// Scratch is a map on disk, for data that each start derives from the log again. Its file has no name, is never
// synced, and is created by the first Put. Get may run concurrently with itself, but not with Put.
type Scratch struct {
	// Dir is on the file system that is to hold the file.
	Dir   string
	db    *bbolt.DB
	pages residence
}

// Get returns nil for a key that was never put, and for any key after Close.
func (s *Scratch) Get(key string) (value []byte, err error) {
	if s.db == nil {
		return nil, nil
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket(scratchBucket); bucket != nil {
			value = bytes.Clone(bucket.Get([]byte(key)))
		}
		s.pages.touch(tx, faultBytes)
		return nil
	})
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return nil, nil
	}
	return value, err
}

// Put may have stored some of the values if it fails.
func (s *Scratch) Put(values map[string][]byte) error {
	if err := s.create(); err != nil {
		return err
	}
	// A commit reads the page of each key again, with no chance to release them in between.
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(values)), maxResident/faultBytes) {
		err := s.db.Update(func(tx *bbolt.Tx) error {
			s.pages.touch(tx, len(keys)*faultBytes)
			bucket, err := tx.CreateBucketIfNotExists(scratchBucket)
			for _, key := range keys {
				if err == nil {
					err = bucket.Put([]byte(key), values[key])
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Scratch) create() error {
	if s.db != nil {
		return nil
	}
	file, err := os.CreateTemp(s.Dir, "scratch-*")
	if err != nil {
		return err
	}
	options := &bbolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	s.db, err = bbolt.Open(file.Name(), 0o600, options)
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}

// Close frees the file.
func (s *Scratch) Close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
