package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/postgres"
)

// Log is a directory's log, verified and replayed.
type Log struct {
	Projection *projection.Projection
	Signer     *evidence.Signer
	// Shared is nil unless the log is in a database.
	Shared *postgres.Database

	dir     *Dir
	backend store.Log
	scratch *bolt.Scratch
	// saved is the checkpoint that covers the log and names its key, or nil.
	saved   *evidence.Checkpoint
	written bool // whether this process has saved it
	// lost is the directory's checkpoint, if the log does not cover it.
	lost *evidence.Checkpoint
	// keyErr says why an existing key file could not be read.
	keyErr error
	// notedRestore is the seq of the restore whose time is saved in the directory.
	notedRestore uint64
}

// Open verifies the whole log against its checkpoint. It creates a log and a key
// only if there is no checkpoint, and never repairs damage.
func (d *Dir) Open(ctx context.Context) (*Log, error) {
	switch {
	case !missing(d.checkpointPath()):
	case d.database != nil:
		if err := d.createShared(ctx); err != nil {
			return nil, err
		}
	case missing(d.logPath()):
		if err := bolt.Create(d.logPath(), uuid.NewString()); err != nil {
			return nil, fmt.Errorf("cannot create the log: %w", err)
		}
	}
	l, err := d.verify(ctx, checks{})
	if err != nil {
		return nil, err
	}
	if err = l.loadKey(ctx); err == nil {
		err = errors.Join(l.saveFirstCheckpoint(ctx), os.RemoveAll(d.lostPath()))
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// saveFirstCheckpoint saves a checkpoint at startup. If a non-empty log had none, it logs that fact first.
func (l *Log) saveFirstCheckpoint(ctx context.Context) error {
	if l.saved == nil && l.Projection.Journal().Size() > 0 {
		if err := l.Projection.View().Append(ctx, projection.System, logbook.MissCheckpoint()); err != nil {
			return err
		}
	}
	if l.saved != nil && l.Shared == nil { // so that a server starts on a full disk
		l.written = true
		return nil
	}
	return l.SaveCheckpoint(ctx)
}

// checks lists the conditions that verify tolerates.
type checks struct{ allowMoved, allowSetBack bool }

// verify opens the log and reads the key. It runs every check that does not need the key.
func (d *Dir) verify(ctx context.Context, c checks) (l *Log, err error) {
	own, err := readOptional(d.checkpointPath(), evidence.ReadCheckpoint)
	// Check the checkpoint first, so that its damage is not blamed on a healthy log.
	signer, keyErr := readOptional(d.keyPath, evidence.ReadSigner)
	claimsKey := own != nil && signer != nil && own.KeyID == signer.Key().ID()
	if errors.Is(err, evidence.ErrUnreadable) || claimsKey && own.Check(signer.Key()) != nil {
		then := "and have that recorded"
		if d.database != nil {
			then = "as a new replica would, which trusts the checkpoint in the database"
		}
		return nil, fmt.Errorf("%s is damaged, so nothing shows that the log is whole: "+
			"put a copy back, or delete it to go on %s", d.checkpointPath(), then)
	}
	saved := own
	switch {
	case err != nil:
	case d.database != nil:
		l, saved, err = d.openShared(ctx)
	default:
		l, err = d.openFile(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	if l.Signer, l.keyErr, l.saved = signer, keyErr, saved; own != nil {
		err = l.covers(ctx, own)
	}
	if errors.Is(err, store.ErrSetBack) && (c.allowSetBack || l.Shared != nil && l.restoredMeanwhile(ctx, saved)) {
		l.lost, err = own, nil
	}
	if err != nil {
		return nil, errors.Join(d.Explain(err), l.Close())
	}
	return l, nil
}

func (d *Dir) openFile(ctx context.Context, c checks) (*Log, error) {
	if missing(d.logPath()) {
		return nil, fmt.Errorf("%s is missing: put it back, or run: purser restore BACKUP %s", d.logPath(), d.flags)
	}
	copyID, err := bolt.Moved(d.logPath())
	if copyID != "" && !c.allowMoved {
		return nil, fmt.Errorf("%s has been moved to PostgreSQL, and to go on with it would fork the log: "+
			"set store.postgres in the config or, if purser migrate was cut short, run that again", d.logPath())
	}
	var backend store.Log
	var l *Log
	if err == nil {
		backend, err = bolt.Open(d.logPath())
	}
	if err == nil {
		l, err = d.fold(ctx, backend)
	}
	return l, d.Explain(err)
}

// fold replays the backend into a projection. It closes the backend after an error.
func (d *Dir) fold(ctx context.Context, backend store.Log) (l *Log, err error) {
	l = &Log{dir: d, backend: backend, scratch: &bolt.Scratch{Dir: d.path}}
	if l.Projection, err = projection.Open(ctx, backend, catalog.All(), time.Now, l.scratch); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// covers checks that the log still holds every record that a checkpoint signed.
func (l *Log) covers(ctx context.Context, saved *evidence.Checkpoint) error {
	head := l.Projection.Journal().Tree()
	switch {
	case head.LogID != saved.LogID:
		return fmt.Errorf("%w: the log's id is %q, and the checkpoint beside it is of log %q",
			store.ErrDamaged, head.LogID, saved.LogID)
	case head.Size < saved.Size:
		return fmt.Errorf("%w: it has %d records, and its signed checkpoint has %d", store.ErrSetBack, head.Size, saved.Size)
	}
	root, err := l.Projection.Journal().RootAt(ctx, saved.Size)
	switch {
	case err != nil || root == saved.Root:
		return err
	case l.Shared != nil: // another replica may have appended after the log was rolled back
		return fmt.Errorf("%w: its records are not those of this replica's signed checkpoint", store.ErrSetBack)
	}
	return fmt.Errorf("%w: its records are not those of its signed checkpoint", store.ErrDamaged)
}

// Explain adds the log's location and the remedy to an error from the log. err may be nil.
func (d *Dir) Explain(err error) error {
	place, keep := d.logPath(), "Keep the file as evidence: move it away"
	if d.database != nil {
		place, keep = d.database.String(), "Keep it as evidence: name an empty database in store.postgres"
	}
	restore := keep + ", and run: purser restore BACKUP " + d.flags
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrSetBack):
		return fmt.Errorf("%s: %w. %s. Or, to go on without what it has lost, and have that recorded: "+
			"purser restore --in-place %s", place, err, restore, d.flags)
	case errors.Is(err, store.ErrDamaged):
		return fmt.Errorf("%s: %w. %s", place, err, restore)
	}
	return fmt.Errorf("%s: %w", place, err)
}

// Close closes the backend.
func (l *Log) Close() error { return errors.Join(l.backend.Close(), l.scratch.Close()) }
