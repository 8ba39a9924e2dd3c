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

var errLocked = errors.New("another process has it open")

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
		err = db.Update(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(migrations.BoltMeta)).Put([]byte(logIDKey), []byte(logID))
		})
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
	if err := inspect(path); err != nil {
		return nil, err
	}
	db, err := open(path, &bbolt.Options{Timeout: lockTimeout, InitialMmapSize: mapSize})
	if err != nil {
		return nil, err
	}
	db.AllocSize = growBy
	l := &log{db: db}
	if err = migrations.Bolt(db); err == nil {
		err = view(db, func(tx *bbolt.Tx) error {
			size, err := lastSeq(tx)
			l.size.Set(size)
			l.id = logID(tx)
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return l, nil
}

// inspect checks the file read-only. Opened for writing, an empty file would
// become a new database, and a truncated file would crash the process.
func inspect(path string) error {
	if err := checkHeader(path, func(*bbolt.Tx) {}); err != nil {
		return err
	}
	return readOnly(path, true, checkPages)
}

func readOnly(path string, freeList bool, read func(*bbolt.Tx) error) error {
	db, err := open(path, &bbolt.Options{ReadOnly: true, PreLoadFreelist: freeList, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	return errors.Join(view(db, read), db.Close())
}

// checkHeader checks the file's size, schema version and log id, and calls read if they are sound.
func checkHeader(path string, read func(*bbolt.Tx)) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return fmt.Errorf("%w: the file is empty", store.ErrDamaged)
	}
	return readOnly(path, false, func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("%w: the file has %d bytes of %d", store.ErrDamaged, info.Size(), tx.Size())
		}
		_, err := migrations.BoltPending(tx)
		switch {
		case errors.Is(err, migrations.ErrNewer):
			return err
		case err != nil:
			return fmt.Errorf("%w: %w", store.ErrDamaged, err)
		case logID(tx) == "":
			return fmt.Errorf("%w: it has no log id", store.ErrDamaged)
		}
		read(tx)
		return nil
	})
}

func logID(tx *bbolt.Tx) string {
	if meta := tx.Bucket([]byte(migrations.BoltMeta)); meta != nil {
		return string(meta.Get([]byte(logIDKey)))
	}
	return ""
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
