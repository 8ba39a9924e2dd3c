package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/postgres"
)

// Migrate moves the directory's file into an empty database, and returns the checkpoint there.
//
// Migrate copies the log, verifies the copy, marks the file as moved, and only then makes the copy openable. So the
// two can never both be served, and Migrate can be run again after a crash.
func (d *Dir) Migrate(ctx context.Context, to *postgres.Address) (_ *evidence.Checkpoint, err error) {
	if missing(d.logPath()) {
		return nil, fmt.Errorf("there is no %s to move: %w", d.logPath(), ErrUnusable)
	}
	d.database = nil
	marked, err := bolt.Moved(d.logPath())
	if err != nil {
		return nil, d.Explain(err)
	}
	db, contents, err := dial(ctx, to)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	switch {
	case marked != "" && marked != contents.CopyID:
		return nil, fmt.Errorf("%s was moved to another database, and a second copy would fork the log: "+
			"to fill this one, restore a backup into it", d.logPath())
	case marked != "" && contents.Checkpoint != "":
		return evidence.ReadCheckpoint(strings.NewReader(contents.Checkpoint))
	}

	copyID := cmp.Or(marked, uuid.NewString())
	signer, head, err := d.copyFile(ctx, db, copyID)
	if errors.Is(err, postgres.ErrOccupied) {
		return nil, fmt.Errorf("%s: %w: migrate needs an empty database", to, err)
	}
	var copied *Log
	if err == nil {
		copied, err = d.fold(ctx, keepOpen{db})
	}
	if err == nil && copied.Projection.Journal().Tree() != head {
		err = fmt.Errorf("the copy in %s differs from the file: see that nothing else writes there", to)
	}
	if err != nil {
		if marked == "" {
			_ = db.AbandonCopy(context.WithoutCancel(ctx), copyID) // otherwise the next run drops it
		}
		return nil, err
	}
	copied.Signer, copied.Shared = signer, db
	if err = bolt.MarkMoved(d.logPath(), copyID); err == nil {
		err = copied.SaveCheckpoint(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: run this again", err)
	}
	return copied.saved, nil
}

// copyFile verifies the log file as at startup, and copies its records to db.
func (d *Dir) copyFile(
	ctx context.Context, db *postgres.Database, copyID string,
) (_ *evidence.Signer, head store.Tree, err error) {
	l, err := d.verify(ctx, checks{allowMoved: true})
	if err != nil {
		return nil, head, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if err = l.loadKey(ctx); err == nil {
		err = l.saveFirstCheckpoint(ctx)
	}
	if head = l.Projection.Journal().Tree(); err == nil {
		err = db.BeginCopy(ctx, head.LogID, copyID)
	}
	for size := uint64(0); err == nil && size < head.Size; {
		var entries []store.Entry
		if entries, err = l.backend.Read(ctx, size+1, copyBatch); err == nil {
			err = db.Append(ctx, size, entries)
		}
		size += uint64(len(entries))
	}
	return l.Signer, head, err
}

const copyBatch = 4096

// keepOpen is a backend that its caller closes.
type keepOpen struct{ store.Log }

func (keepOpen) Close() error { return nil }
