package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/server/internal/ledger"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
)

// Log is a directory's log, verified and folded.
type Log struct {
	Ledger *ledger.Ledger
	Signer *evidence.Signer

	dir     *Dir
	backend store.Log
	// saved is the checkpoint in the directory, or nil.
	saved *evidence.Checkpoint
	// keyErr says why the key's file, which is there, gave no Signer.
	keyErr error
}

// Open verifies the whole log against its checkpoint. It makes a log and a key
// only where there is no checkpoint, and changes nothing that it finds wrong.
func (d *Dir) Open(ctx context.Context) (*Log, error) {
	if missing(d.logPath()) && missing(d.checkpointPath()) {
		if err := bolt.Create(d.logPath(), uuid.NewString()); err != nil {
			return nil, fmt.Errorf("cannot create the log: %w", err)
		}
	}
	l, err := d.verify(ctx)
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

// saveFirstCheckpoint does nothing where there is one. A log with records should have had one, so that is recorded.
func (l *Log) saveFirstCheckpoint(ctx context.Context) error {
	if l.saved != nil {
		return nil
	}
	if l.Ledger.Journal().Size() > 0 {
		if err := l.Ledger.View().Append(ctx, ledger.System, logbook.MissCheckpoint()); err != nil {
			return err
		}
	}
	return l.SaveCheckpoint()
}

// verify reads the key, and does all that can be done without one.
func (d *Dir) verify(ctx context.Context) (*Log, error) {
	saved, err := readOptional(d.checkpointPath(), evidence.ReadCheckpoint)
	// A damaged checkpoint must not get a healthy log condemned.
	signer, keyErr := readOptional(d.keyPath, evidence.ReadSigner)
	if errors.Is(err, evidence.ErrUnreadable) || saved != nil && signer != nil && saved.KeyID == signer.Key().ID() && saved.Check(signer.Key()) != nil {
		return nil, fmt.Errorf("%s is damaged, so nothing shows that the log is whole: put a copy back, or delete it to go on and have that recorded", d.checkpointPath())
	}
	if err != nil {
		return nil, err
	}
	if missing(d.logPath()) {
		return nil, fmt.Errorf("%s is missing: put it back, or run: purser restore BACKUP %s", d.logPath(), d.flags)
	}
	l, err := d.openFile(ctx, d.logPath())
	if err != nil {
		return nil, d.Explain(err)
	}
	l.Signer, l.keyErr, l.saved = signer, keyErr, saved
	if saved != nil {
		if err := l.covers(ctx, saved); err != nil {
			return nil, errors.Join(d.Explain(err), l.Close())
		}
	}
	return l, nil
}

func (d *Dir) openFile(ctx context.Context, path string) (l *Log, err error) {
	l = &Log{dir: d}
	if l.backend, err = bolt.Open(path); err != nil {
		return nil, err
	}
	if l.Ledger, err = ledger.Open(ctx, l.backend, catalog.All(), time.Now); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// covers checks that the log still holds all that a checkpoint saw.
func (l *Log) covers(ctx context.Context, saved *evidence.Checkpoint) error {
	head := l.Ledger.Journal().Tree()
	switch {
	case head.LogID != saved.LogID:
		return fmt.Errorf("%w: it is log %q, and the checkpoint beside it is of log %q", store.ErrDamaged, head.LogID, saved.LogID)
	case head.Size < saved.Size:
		return fmt.Errorf("%w: it has %d records, and its signed checkpoint has %d", store.ErrDamaged, head.Size, saved.Size)
	}
	root, err := l.Ledger.Journal().RootAt(ctx, saved.Size)
	if err == nil && root != saved.Root {
		err = fmt.Errorf("%w: its records are not those of its signed checkpoint", store.ErrDamaged)
	}
	return err
}

// Explain adds the file and the way out to an error of the log. err may be nil.
func (d *Dir) Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrDamaged):
		return fmt.Errorf("%s: %w. Keep the file as evidence: move it away, and run: purser restore BACKUP %s", d.logPath(), err, d.flags)
	}
	return fmt.Errorf("%s: %w", d.logPath(), err)
}

// Close closes the file.
func (l *Log) Close() error { return l.backend.Close() }
