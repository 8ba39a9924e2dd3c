package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/google/uuid"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/postgres"
)

// This file is for a log in PostgreSQL. Each replica has its own directory and checkpoint, and the
// database has one more, so that a new replica can judge the log and its own key.

// connect refuses a directory whose file is a log that is still in use.
func (d *Dir) connect(ctx context.Context) (*postgres.Database, postgres.Contents, error) {
	if !missing(d.logPath()) {
		if copyID, _ := bolt.Moved(d.logPath()); copyID == "" { // one that cannot be read is not known to have moved
			return nil, postgres.Contents{}, fmt.Errorf("the config names a database, and %s has not been moved there: run purser migrate --to URL %s, or move the file away", d.logPath(), d.flags)
		}
	}
	return dial(ctx, d.database)
}

func dial(ctx context.Context, address *postgres.Address) (db *postgres.Database, contents postgres.Contents, err error) {
	if db, err = postgres.Connect(ctx, address); err == nil {
		if contents, err = db.Open(ctx); err != nil {
			err = errors.Join(err, db.Close())
		}
	}
	if err != nil {
		return nil, contents, fmt.Errorf("%s: %w", address, err)
	}
	return db, contents, nil
}

// createShared makes a log in a database that has none. Of replicas that do so at once, one wins.
func (d *Dir) createShared(ctx context.Context) (err error) {
	db, contents, err := d.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if contents.LogID != "" || !missing(d.logPath()) {
		return nil
	}
	signer, err := d.sharedKey()
	if err != nil {
		return err
	}
	first, err := signer.Checkpoint(store.EmptyTree(uuid.NewString()))
	if err != nil {
		return err
	}
	return db.Create(ctx, first.LogID, first.Note)
}

// sharedKey makes the key if it is missing, and never replaces one that another replica has just made.
func (d *Dir) sharedKey() (*evidence.Signer, error) {
	if missing(d.keyPath) {
		pending := d.keyPath + "." + uuid.NewString()
		defer func() { _ = os.Remove(pending) }()
		_, err := evidence.CreateSigner(pending)
		if err == nil {
			err = os.Link(pending, d.keyPath)
		}
		if err == nil {
			err = syncParent(d.keyPath)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("cannot write the signing key: %w: make one with purser new-key, and give it to each replica", err)
		}
	}
	return readOptional(d.keyPath, evidence.ReadSigner)
}

// openShared verifies the log against the database's checkpoint, which it returns.
func (d *Dir) openShared(ctx context.Context) (l *Log, beside *evidence.Checkpoint, err error) {
	db, contents, err := d.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	switch beside, err = evidence.ReadCheckpoint(strings.NewReader(contents.Checkpoint)); {
	case contents.LogID == "":
		err = fmt.Errorf("%s holds no log, and there has been one: check store.postgres, or run: purser restore BACKUP %s", d.database, d.flags)
	case contents.Checkpoint == "":
		err = fmt.Errorf("%s holds a copy that is not whole: run purser migrate or purser restore again, whichever was cut short", d.database)
	case err != nil:
		err = d.Explain(fmt.Errorf("%w: its checkpoint cannot be read", store.ErrDamaged))
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	if l, err = d.fold(ctx, db); err != nil {
		return nil, nil, d.Explain(err)
	}
	l.Shared = db
	// A failover takes this checkpoint back with the records, so a difference is no such loss.
	if err = l.covers(ctx, beside); errors.Is(err, store.ErrSetBack) {
		err = fmt.Errorf("%w: its records are not those of its own signed checkpoint", store.ErrDamaged)
	}
	if err != nil {
		return nil, nil, errors.Join(d.Explain(err), l.Close())
	}
	return l, beside, nil
}

// lastRestore returns the time of the log's last restore, which is zero if there was none.
func (l *Log) lastRestore(ctx context.Context) (time.Time, error) {
	if seq := l.Projection.Logbook().GetRestoreSeq(); seq > 0 {
		for r, err := range l.Projection.Journal().Range(ctx, seq-1, seq) {
			return r.GetTime().AsTime(), err
		}
	}
	return time.Time{}, nil
}

// restoredMeanwhile reports whether a restore through another replica has made this one's checkpoint void.
// Only a restore that the database's signed checkpoint covers counts.
func (l *Log) restoredMeanwhile(ctx context.Context, beside *evidence.Checkpoint) bool {
	text, _ := os.ReadFile(l.dir.restoredPath()) // with no file, it has seen none
	seen, _ := time.Parse(time.RFC3339Nano, string(text))
	last, err := l.lastRestore(ctx)
	return err == nil && last.After(seen) && l.Projection.Logbook().GetRestoreSeq() <= beside.Size
}

// shareCheckpoint follows the saving of the directory's own.
func (l *Log) shareCheckpoint(ctx context.Context, checkpoint *evidence.Checkpoint) error {
	book := l.Projection.Logbook()
	if book.GetKey() != "" && book.GetKey() != l.Signer.Key().String() {
		return fmt.Errorf("the signing key has been replaced: put the new one at %s, and start this replica again", l.dir.keyPath)
	}
	if seq := book.GetRestoreSeq(); seq != l.notedRestore && seq <= checkpoint.Size {
		last, err := l.lastRestore(ctx)
		if err == nil {
			err = renameio.WriteFile(l.dir.restoredPath(), []byte(last.Format(time.RFC3339Nano)), 0o600, renameio.WithTempDir(l.dir.path))
		}
		if err != nil {
			return err
		}
		l.notedRestore = seq
	}
	return l.Shared.SaveCheckpoint(ctx, checkpoint.Size, checkpoint.Note)
}

// alone returns an error while a replica runs. Until done is called, none can lead.
func (l *Log) alone(ctx context.Context) (done func(), err error) {
	if l.Shared == nil {
		return func() {}, nil
	}
	epoch, err := l.Shared.Acquire(ctx, 10*time.Second)
	if err == nil && epoch == 0 {
		err = errors.New("a replica is running, or was killed within the last seconds: stop all of them, and try again")
	}
	return func() { _ = l.Shared.Renew(ctx, epoch, 0) }, err // otherwise it runs out
}
