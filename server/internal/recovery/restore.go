package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/postgres"
)

// Restore rebuilds the log from a backup, and logs the restore. The log becomes openable only
// at the end, so an interrupted restore leaves no log, and can be run again.
//
// If oldKey is not nil, it verifies the backup instead of the signing key,
// and a missing signing key is created.
func (d *Dir) Restore(ctx context.Context, backup io.Reader, oldKey *evidence.Key, by *pb.Actor) (*pb.Record, error) {
	if d.database == nil && !missing(d.logPath()) {
		return nil, fmt.Errorf("%s exists, and a restore never replaces a log: "+
			"move it away first, or choose another --data-dir", d.logPath())
	}
	signer, err := readOptional(d.keyPath, evidence.ReadSigner)
	switch {
	case err != nil:
		return nil, err
	case oldKey == nil && signer == nil:
		return nil, fmt.Errorf("a restore needs the signing key, and %s is missing: "+
			"put it there or, if it is lost, give its public key with --old-key", d.keyPath)
	case oldKey == nil:
		oldKey = signer.Key()
	}
	var restore *pb.Record
	fill := func(create creator, shared *postgres.Database) error {
		backend, err := copyBackup(ctx, backup, oldKey, create)
		if err != nil {
			return err
		}
		l, err := d.fold(ctx, backend)
		if err != nil {
			return err
		}
		l.Signer, l.Shared = signer, shared
		restore, err = l.recordRestore(ctx, oldKey, by)
		return errors.Join(err, l.Close())
	}
	into := d.intoFile
	if d.database != nil {
		into = d.intoDatabase
	}
	if err := into(ctx, fill); err != nil {
		return nil, err
	}
	return restore, os.RemoveAll(d.lostPath())
}

// filler puts a backup into the log that create makes. shared is nil for a file.
type filler func(create creator, shared *postgres.Database) error

func (d *Dir) intoFile(_ context.Context, fill filler) (err error) {
	scratch := filepath.Join(d.path, "restoring")
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	path := filepath.Join(scratch, "log.db")
	err = fill(func(logID string) (store.Log, error) {
		if err := bolt.Create(path, logID); err != nil {
			return nil, err
		}
		return bolt.Open(path)
	}, nil)
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(path, d.logPath()), d.handle.Sync())
}

func (d *Dir) intoDatabase(ctx context.Context, fill filler) (err error) {
	db, contents, err := d.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if contents.Checkpoint != "" {
		return fmt.Errorf("%s holds a log, and a restore never replaces one: name an empty database in store.postgres",
			d.database)
	}
	copyID := uuid.NewString()
	create := func(logID string) (store.Log, error) { return keepOpen{db}, db.BeginCopy(ctx, logID, copyID) }
	if err = fill(create, db); err != nil {
		_ = db.AbandonCopy(context.WithoutCancel(ctx), copyID) // otherwise the next run drops it
	}
	return err
}

// RestoreInPlace accepts a log that was rolled back outside Purser, and logs the rollback as a restore.
func (d *Dir) RestoreInPlace(ctx context.Context, actor *pb.Actor) (_ *pb.Record, err error) {
	l, err := d.verify(ctx, checks{allowSetBack: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if err := l.loadKey(ctx); err != nil {
		return nil, err
	}
	var lost *pb.TreeHead
	if l.lost != nil {
		lost = l.lost.Proto()
	}
	var restore *pb.Record
	err = l.Projection.Settle(func(view *projection.View) error {
		restore = logbook.Restore(l.Projection.Journal().Tree().Proto(), lost)
		restore.GetLogbook().InPlace = true
		restore.GetLogbook().Forked = lost != nil && lost.GetSize() <= l.Projection.Journal().Size()
		return view.Append(ctx, actor, append([]*pb.Record{restore}, l.Projection.AfterRestore()...)...)
	})
	if err != nil {
		return nil, err
	}
	return restore, l.SaveCheckpoint(ctx)
}

func (l *Log) recordRestore(ctx context.Context, oldKey *evidence.Key, actor *pb.Actor) (_ *pb.Record, err error) {
	d, backup := l.dir, l.Projection.Journal().Tree()
	lost, err := l.lostHead(oldKey)
	if err != nil {
		return nil, err
	}
	if l.Signer == nil {
		if l.Signer, err = d.replaceKeyFile(nil, nil); err != nil {
			return nil, err
		}
	}
	events := []*pb.Record{logbook.Restore(backup.Proto(), lost)}
	if old, key := oldKey.String(), l.Signer.Key().String(); key != old {
		events = append(events, logbook.ReplaceKey(oldKey.ID(), old, key, "the backup's key was not at hand"))
	}
	if err := l.Projection.View().Append(ctx, actor, append(events, l.Projection.AfterRestore()...)...); err != nil {
		return nil, err
	}
	if missing(d.lostPath()) && lost != nil { // for a retry, if this restore is interrupted
		if err := os.Link(d.checkpointPath(), d.lostPath()); err != nil {
			return nil, err
		}
	}
	return events[0], l.SaveCheckpoint(ctx)
}

// lostHead returns the lost log's last checkpoint, if there is one. It fails if that checkpoint contradicts the backup.
func (l *Log) lostHead(backupKey *evidence.Key) (*pb.TreeHead, error) {
	path := l.dir.lostPath()
	if missing(path) {
		path = l.dir.checkpointPath()
	}
	last, _ := readOptional(path, evidence.ReadCheckpoint) // a damaged checkpoint counts as none
	switch logID := l.Projection.Journal().Tree().LogID; {
	case last == nil:
		return nil, nil
	case last.LogID != logID:
		return nil, fmt.Errorf("the backup is of log %q, and %s is of log %q: "+
			"use that log's backup, or choose another --data-dir", logID, path, last.LogID)
	case l.Signer != nil && l.Signer.Key().ID() == backupKey.ID() && last.KeyID != backupKey.ID():
		return nil, fmt.Errorf("%s was replaced after the backup, and may have leaked: "+
			"put the newer key there or remove it, and give the backup's public key with --old-key", l.dir.keyPath)
	}
	return last.Proto(), nil
}
