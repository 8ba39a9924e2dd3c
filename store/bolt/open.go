package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/purser/purser/migrations"
	"github.com/purser/purser/store"
)

const (
	logIDKey = "log-id"
	// lockTimeout replaces bbolt's default, which is to wait for ever.
	lockTimeout = 500 * time.Millisecond
	// mapSize is address space, not memory. A remap would stall behind readers.
	mapSize = 16 << 30
	// growBy is how far the file grows ahead of its data.
	growBy = 1 << 20
)

var errLocked = errors.New("another process has the file open")

// Create makes an empty log at path, which must not exist. The file gets its
// name only when it is whole, so a crash leaves no half-made log.
func Create(path, logID string) (err error) {
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".new-*")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(temp.Name())) }()
	if err := temp.Close(); err != nil {
		return err
	}
	db, err := bbolt.Open(temp.Name(), 0o600, nil)
	if err != nil {
		return err
	}
	if err = migrations.Bolt(db); err == nil {
		err = putMeta(db, logIDKey, logID)
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces a log that someone else has just made.
	if err := os.Link(temp.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Open opens the log at path, and migrates its schema. It never creates one,
// and changes nothing in a file that it finds damaged.
func Open(path string) (store.Log, error) {
	// Check the file read-only first. Opened for writing, an empty file would
	// become a new database, and a truncated file would crash the process.
	id, _, err := readHeader(path)
	if err == nil {
		err = readOnly(path, true, checkPages)
	}
	if err != nil {
		return nil, err
	}
	db, err := open(path, &bbolt.Options{Timeout: lockTimeout, InitialMmapSize: mapSize})
	if err != nil {
		return nil, err
	}
	db.AllocSize = growBy
	var size uint64
	if err = migrations.Bolt(db); err == nil {
		size, err = lastSeq(db)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	l := &log{db: db, id: id}
	l.size.Set(size)
	return l, nil
}

func readOnly(path string, freeList bool, read func(*bbolt.Tx) error) error {
	db, err := open(path, &bbolt.Options{ReadOnly: true, PreLoadFreelist: freeList, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	return errors.Join(view(db, read), db.Close())
}

// readHeader checks the file's size and schema version, and returns its log id and the mark of MarkMoved.
func readHeader(path string) (logID, copyID string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", "", err
	}
	if info.Size() == 0 {
		return "", "", fmt.Errorf("%w: the file is empty", store.ErrDamaged)
	}
	err = readOnly(path, false, func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("%w: the file has %d bytes of %d", store.ErrDamaged, info.Size(), tx.Size())
		}
		meta := tx.Bucket([]byte(migrations.BoltMeta))
		switch _, err := migrations.BoltPending(tx); {
		case errors.Is(err, migrations.ErrNewer):
			return err
		case err != nil:
			return fmt.Errorf("%w: %w", store.ErrDamaged, err)
		case meta == nil || len(meta.Get([]byte(logIDKey))) == 0:
			return fmt.Errorf("%w: the file has no log id", store.ErrDamaged)
		}
		logID, copyID = string(meta.Get([]byte(logIDKey))), string(meta.Get([]byte(movedKey)))
		return nil
	})
	return logID, copyID, err
}

func putMeta(db *bbolt.DB, key, value string) error {
	return db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(migrations.BoltMeta)).Put([]byte(key), []byte(value))
	})
}

func open(path string, options *bbolt.Options) (db *bbolt.DB, err error) {
	err = guard(func() (err error) {
		db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errLocked
	case err != nil && options.ReadOnly && !errors.Is(err, store.ErrDamaged) && !errors.As(err, new(*fs.PathError)):
		return nil, fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	return db, err
}
