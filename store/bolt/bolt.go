// Package bolt is the store.Log in one bbolt file.
package bolt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"syscall"

	"go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/migrations"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/signal"
)

// maxPageBytes bounds the memory and the duration of one read.
const maxPageBytes = 1 << 20

type log struct {
	db *bbolt.DB
	id string
	// size counts the entries whose commit has returned. bbolt shows a commit to
	// readers before its last sync ends, so reads stop here.
	size  signal.Size
	pages residence

	mu     sync.Mutex // held while appending
	broken error
}

func (l *log) Head(context.Context) (store.Head, error) {
	return store.Head{LogID: l.id, Size: l.size.Get()}, nil
}

func (l *log) Wait(ctx context.Context, size uint64) error { return l.size.Wait(ctx, size) }

func (l *log) Close() error { return l.db.Close() }

func (l *log) Append(_ context.Context, size uint64, entries []store.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken != nil {
		return l.broken
	}
	if size != l.size.Get() {
		return store.ErrConflict
	}
	put := func(tx *bbolt.Tx) error {
		records := tx.Bucket([]byte(migrations.BoltRecords))
		records.FillPercent = 1 // keys only ever grow, so half-empty pages would stay so
		for i, entry := range entries {
			if err := records.Put(key(size+uint64(i)+1), encode(entry)); err != nil {
				return err
			}
			l.pages.touch(tx, len(entry.Data))
		}
		return nil
	}
	if err := guard(func() error { return l.db.Update(put) }); err != nil {
		return l.failed(size, err)
	}
	l.size.Set(size + uint64(len(entries)))
	return nil
}

// failed distinguishes a commit that left no trace from a commit whose last write
// or sync failed, after which memory and disk may differ.
func (l *log) failed(size uint64, cause error) error {
	switch visible, err := lastSeq(l.db); {
	case err != nil || visible != size || errors.Is(cause, store.ErrDamaged):
		l.broken = fmt.Errorf("%w: a commit to %s may or may not be on disk: %w", store.ErrBroken, l.db.Path(), cause)
		return l.broken
	case errors.Is(cause, syscall.ENOSPC), errors.Is(cause, syscall.EDQUOT):
		return fmt.Errorf("the disk that holds %s is full, so nothing was recorded: make room and try again", l.db.Path())
	}
	// bbolt reports some causes only as text, so the disk may still be full.
	return fmt.Errorf("nothing was recorded in %s: %w: if its disk is full, make room and try again", l.db.Path(), cause)
}

func (l *log) Read(_ context.Context, seq uint64, limit int) ([]store.Entry, error) {
	size := l.size.Get()
	if seq == 0 || seq > size {
		return nil, nil
	}
	var entries []store.Entry
	err := view(l.db, func(tx *bbolt.Tx) error {
		cursor := tx.Bucket([]byte(migrations.BoltRecords)).Cursor()
		k, v := cursor.Seek(key(seq))
		values := make([][]byte, 0, min(limit, 512))
		bytes := 0
		for ; seq <= size && len(values) < limit && bytes < maxPageBytes; seq++ {
			if !wellFormed(v) || len(k) != 8 || binary.BigEndian.Uint64(k) != seq {
				return fmt.Errorf("%w at record %d: the record is missing or malformed", store.ErrDamaged, seq)
			}
			values, bytes = append(values, v), bytes+len(v)
			k, v = cursor.Next()
		}
		entries = decode(values)
		l.pages.touch(tx, max(bytes, faultBytes))
		return nil
	})
	return entries, err
}

func key(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

func encode(e store.Entry) []byte {
	v := make([]byte, 1, 1+len(e.Hashes)*tlog.HashSize+len(e.Data))
	v[0] = byte(len(e.Hashes)) //nolint:gosec // a tree has at most 64 levels
	for _, h := range e.Hashes {
		v = append(v, h[:]...)
	}
	return append(v, e.Data...)
}

// maxValueBytes is far above any record. It keeps a damaged length from being allocated.
const maxValueBytes = 64 << 20

func wellFormed(v []byte) bool {
	return len(v) > 0 && len(v) <= maxValueBytes && len(v) >= 1+int(v[0])*tlog.HashSize
}

// decode copies the values, which live only as long as their transaction, in three allocations.
func decode(values [][]byte) []store.Entry {
	var hashCount, dataSize int
	for _, v := range values {
		hashCount, dataSize = hashCount+int(v[0]), dataSize+len(v)-1-int(v[0])*tlog.HashSize
	}
	entries, hashes, data := make([]store.Entry, len(values)), make([]tlog.Hash, hashCount), make([]byte, dataSize)
	for i, v := range values {
		count, rest := v[0], v[1:]
		for j := range count {
			rest = rest[copy(hashes[j][:], rest):]
		}
		size := copy(data, rest)
		entries[i] = store.Entry{Data: data[:size:size], Hashes: hashes[:count:count]}
		hashes, data = hashes[count:], data[size:]
	}
	return entries
}

func lastSeq(db *bbolt.DB) (seq uint64, err error) {
	err = view(db, func(tx *bbolt.Tx) error {
		records := tx.Bucket([]byte(migrations.BoltRecords))
		if records == nil {
			return fmt.Errorf("%w: the file has no records bucket", store.ErrDamaged)
		}
		if k, _ := records.Cursor().Last(); len(k) == 8 {
			seq = binary.BigEndian.Uint64(k)
		} else if len(k) > 0 {
			return fmt.Errorf("%w: its last key is malformed", store.ErrDamaged)
		}
		return nil
	})
	return seq, err
}

func view(db *bbolt.DB, read func(*bbolt.Tx) error) error {
	return guard(func() error { return db.View(read) })
}

// guard turns the panics and memory faults that bbolt meets in a damaged file into errors.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: its pages cannot be read (%v)", store.ErrDamaged, p)
		}
	}()
	return f()
}
