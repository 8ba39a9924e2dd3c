package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/evidence"
)

const restoreBatchBytes = 4 << 20

// Restore makes the log from a backup, and records that. The log gets its name
// last, so a restore that is cut short leaves none, and can be run again.
//
// oldKey may be nil. Otherwise it verifies the backup in place of the signing key,
// which is made if it is missing.
func (d *Dir) Restore(ctx context.Context, backup io.Reader, oldKey *evidence.Key, actor *pb.Actor) (_ *pb.Record, err error) {
	if !missing(d.logPath()) {
		return nil, fmt.Errorf("%s exists, and a restore never replaces a log: move it away first, or choose another --data-dir", d.logPath())
	}
	signer, err := readOptional(d.keyPath, evidence.ReadSigner)
	switch {
	case err != nil:
		return nil, err
	case oldKey == nil && signer == nil:
		return nil, fmt.Errorf("a restore needs the signing key, and %s is missing: put it there or, if it is lost, give its public key with --old-key", d.keyPath)
	case oldKey == nil:
		oldKey = signer.Key()
	}
	scratch := filepath.Join(d.path, "restoring")
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	copied := &copier{path: filepath.Join(scratch, "log.db")}
	if err := copied.from(ctx, backup, oldKey); err != nil {
		return nil, err
	}

	l, err := d.openFile(ctx, copied.path)
	if err != nil {
		return nil, err
	}
	l.Signer = signer
	restore, err := l.recordRestore(ctx, oldKey, actor)
	if err := errors.Join(err, l.Close()); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Rename(copied.path, d.logPath()), d.handle.Sync()); err != nil {
		return nil, err
	}
	return restore, os.RemoveAll(d.lostPath())
}

func (l *Log) recordRestore(ctx context.Context, oldKey *evidence.Key, actor *pb.Actor) (_ *pb.Record, err error) {
	d, backup := l.dir, l.Ledger.Journal().Tree()
	lost, err := l.lostHead(oldKey)
	if err != nil {
		return nil, err
	}
	if l.Signer == nil {
		if l.Signer, err = d.writeNewKey(func(*evidence.Key) error { return nil }); err != nil {
			return nil, err
		}
	}
	events := []*pb.Record{logbook.Restore(backup.Proto(), lost)}
	if key := l.Signer.Key(); key.String() != oldKey.String() {
		events = append(events, logbook.ReplaceKey(oldKey.ID(), oldKey.String(), key.String(), "the backup's key was not at hand"))
	}
	if err := l.Ledger.View().Append(ctx, actor, append(events, l.Ledger.AfterRestore()...)...); err != nil {
		return nil, err
	}
	if missing(d.lostPath()) && lost != nil { // for the next try, if this one is cut short
		if err := os.Link(d.checkpointPath(), d.lostPath()); err != nil {
			return nil, err
		}
	}
	return events[0], l.SaveCheckpoint()
}

// lostHead returns the last checkpoint of the lost log, if it is at hand and fits the restore.
func (l *Log) lostHead(backupKey *evidence.Key) (*pb.TreeHead, error) {
	path := l.dir.lostPath()
	if missing(path) {
		path = l.dir.checkpointPath()
	}
	last, _ := readOptional(path, evidence.ReadCheckpoint) // a damaged one says nothing
	switch logID := l.Ledger.Journal().Tree().LogID; {
	case last == nil:
		return nil, nil
	case last.LogID != logID:
		return nil, fmt.Errorf("the backup is of log %q, and %s is of log %q: use that log's backup, or choose another --data-dir", logID, path, last.LogID)
	case l.Signer != nil && l.Signer.Key().ID() == backupKey.ID() && last.KeyID != backupKey.ID():
		return nil, fmt.Errorf("%s was replaced after the backup, and may have leaked: put the newer key there or remove it, and give the backup's public key with --old-key", l.dir.keyPath)
	}
	return last.Proto(), nil
}

// copier writes a backup's records to a new file as they are verified.
type copier struct {
	path    string
	log     store.Log
	size    uint64
	pending []store.Entry
	bytes   int
}

func (c *copier) from(ctx context.Context, backup io.Reader, key *evidence.Key) (err error) {
	defer func() {
		if c.log != nil {
			err = errors.Join(err, c.log.Close())
		}
	}()
	report, err := evidence.Verify(backup, evidence.Options{Key: key, Visit: func(r *pb.Record, entry store.Entry, _ fsm.Stream) error {
		if len(entry.Hashes) == 0 {
			return nil // a receipt's
		}
		if c.pending, c.bytes = append(c.pending, entry), c.bytes+len(entry.Data); c.bytes < restoreBatchBytes {
			return ctx.Err()
		}
		return c.flush(ctx, r.GetLogId())
	}})
	switch {
	case err != nil:
		if errors.Is(err, evidence.ErrOtherKey) {
			err = fmt.Errorf("%w: if the key was replaced since, leave the new one in place, and give the backup's public key with --old-key", err)
		}
		return fmt.Errorf("the backup cannot be restored: %w", err)
	case report.Receipt != "":
		return fmt.Errorf("the file is a receipt, which is %w as a backup: use what purser backup writes", evidence.ErrUnreadable)
	}
	return c.flush(ctx, report.Checkpoint.LogID)
}

func (c *copier) flush(ctx context.Context, logID string) (err error) {
	if c.log == nil {
		if err = bolt.Create(c.path, logID); err == nil {
			c.log, err = bolt.Open(c.path)
		}
	}
	if err == nil {
		err = c.log.Append(ctx, c.size, c.pending)
	}
	c.size, c.pending, c.bytes = c.size+uint64(len(c.pending)), nil, 0
	return err
}
