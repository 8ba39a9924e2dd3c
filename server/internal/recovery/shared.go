package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/postgres"
)

// This file is for a log in PostgreSQL. Each replica has its own directory and checkpoint, and the
// database holds one more checkpoint, against which a new replica verifies the log and its own key.

// connect connects to the database, unless the directory has a log file that has not been migrated.
func (d *Dir) connect(ctx context.Context) (*postgres.Database, postgres.Contents, error) {
	if !missing(d.logPath()) {
		if copyID, _ := bolt.Moved(d.logPath()); copyID == "" { // an unreadable file counts as not migrated
			return nil, postgres.Contents{}, fmt.Errorf("the config names a database, and %s has not been moved there: "+
				"run purser migrate --to URL %s, or move the file away", d.logPath(), d.flags)
		}
	}
	return dial(ctx, d.database)
}

func dial(ctx context.Context, address *postgres.Address) (*postgres.Database, postgres.Contents, error) {
	var contents postgres.Contents
	db, err := postgres.Connect(ctx, address)
	if err == nil {
		if contents, err = db.Open(ctx); err != nil {
			err = errors.Join(err, db.Close())
		}
	}
	if err != nil {
		return nil, contents, fmt.Errorf("%s: %w", address, err)
	}
	return db, contents, nil
}

// createShared creates a log in a database that has none. If several replicas race, one wins.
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
		_, err := d.writeKey(d.keyPath+"."+uuid.NewString(), nil, nil, os.Link)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("%w: make one with purser new-key, and give it to each replica", err)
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
		err = fmt.Errorf("%s holds no log, but this replica has seen one: "+
			"check store.postgres, or run: purser restore BACKUP %s", d.database, d.flags)
	case contents.Checkpoint == "":
		err = fmt.Errorf("%s holds a copy that is not whole: "+
			"run purser migrate or purser restore again, whichever was cut short", d.database)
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
	// A failover rolls this checkpoint back together with the records, so a mismatch means damage, not a rollback.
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

// restoredMeanwhile reports whether a restore through another replica has invalidated this replica's checkpoint.
// Only a restore that the database's signed checkpoint covers counts.
func (l *Log) restoredMeanwhile(ctx context.Context, beside *evidence.Checkpoint) bool {
	text, _ := os.ReadFile(l.dir.restoredPath()) // with no file, this replica has seen no restore
	seen, _ := time.Parse(time.RFC3339Nano, string(text))
	last, err := l.lastRestore(ctx)
	return err == nil && last.After(seen) && l.Projection.Logbook().GetRestoreSeq() <= beside.Size
}

// shareCheckpoint saves a checkpoint in the database. Call it after saving the directory's checkpoint.
func (l *Log) shareCheckpoint(ctx context.Context, checkpoint *evidence.Checkpoint) error {
	book := l.Projection.Logbook()
	if book.GetKey() != "" && book.GetKey() != l.Signer.Key().String() {
		return fmt.Errorf("the signing key has been replaced: put the new one at %s, and restart this replica", l.dir.keyPath)
	}
	if seq := book.GetRestoreSeq(); seq != l.notedRestore && seq <= checkpoint.Size {
		last, err := l.lastRestore(ctx)
		if err == nil {
			err = l.dir.writeFile(l.dir.restoredPath(), last.Format(time.RFC3339Nano))
		}
		if err != nil {
			return err
		}
		l.notedRestore = seq
	}
	return l.Shared.SaveCheckpoint(ctx, checkpoint.Size, checkpoint.Note)
}
