package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/evidence"
)

// loadKey accepts only the key that the checkpoint and the log name. It creates a key if neither names any.
func (l *Log) loadKey(ctx context.Context) (err error) {
	d, named := l.dir, l.Projection.Logbook().GetKey()
	switch {
	case l.keyErr != nil:
		err = l.keyErr
	case l.Signer == nil && l.saved == nil && named == "":
		l.Signer, err = d.replaceKeyFile(nil, func(key *evidence.Key) error {
			if l.Projection.Journal().Size() == 0 {
				return nil
			}
			record := logbook.ReplaceKey("", "", key.String(), "the log came with no key and no checkpoint")
			return l.Projection.View().Append(ctx, projection.System, record)
		})
		return err
	case l.Signer == nil:
		err = fmt.Errorf("the signing key %s is missing", d.keyPath)
	case named != "" && named != l.Signer.Key().String():
		err = fmt.Errorf("%s is not the signing key that the log names", d.keyPath)
	case l.Shared != nil && l.saved.Check(l.Signer.Key()) != nil:
		err = fmt.Errorf("%s is not the signing key that all replicas of this log share (%.80s)", d.keyPath, l.saved.KeyID)
	case l.saved != nil:
		if err = l.saved.Check(l.Signer.Key()); err != nil {
			err = fmt.Errorf("%s does not fit the signing key %s: %w", d.checkpointPath(), d.keyPath, err)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: put the right key there or, if it is lost, run: purser replace-key %s", err, d.flags)
	}
	return nil
}

// replaceKeyFile creates a key, and calls announce once the key is on disk but before it replaces the old key.
// The file keeps old, which may be nil, to open what it has sealed and to hand the agents over.
func (d *Dir) replaceKeyFile(old *evidence.Signer, announce func(*evidence.Key) error) (*evidence.Signer, error) {
	pending := d.keyPath + ".new" // a fixed name, so that crashes leave at most one stray key
	_ = os.RemoveAll(pending)     // if this fails, writeKey reports it
	return d.writeKey(pending, old, announce, os.Rename)
}

// writeKey creates a key at pending, calls announce unless it is nil, and moves the key into place durably.
func (d *Dir) writeKey(
	pending string, old *evidence.Signer, announce func(*evidence.Key) error, move func(from, to string) error,
) (*evidence.Signer, error) {
	defer func() { _ = os.Remove(pending) }()
	signer, err := old.CreateSuccessor(pending)
	if err == nil && announce != nil {
		if err := announce(signer.Key()); err != nil {
			return nil, err
		}
	}
	if err == nil {
		err = move(pending, d.keyPath)
	}
	var dir *os.File
	if err == nil {
		dir, err = os.Open(filepath.Dir(d.keyPath))
	}
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the signing key: %w", err)
	}
	return signer, nil
}

// ReplaceKey creates a new signing key, and logs the change. It does not need the old key.
// If it is interrupted, the server will not start until ReplaceKey has been run again.
func (d *Dir) ReplaceKey(ctx context.Context, actor *pb.Actor, reason string) (_ *evidence.Key, err error) {
	l, err := d.verify(ctx, checks{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if l.Shared != nil { // hold the lease, so that no replica can lead meanwhile
		epoch, err := l.Shared.Acquire(ctx, 10*time.Second)
		if err == nil && epoch == 0 {
			err = errors.New("a replica is running, or was killed within the last seconds: stop all of them, and try again")
		}
		if err != nil {
			return nil, err
		}
		defer func() { _ = l.Shared.Renew(ctx, epoch, 0) }() // if the release fails, the lease expires
	}
	oldKeyID, oldKey := l.oldKey()
	l.Signer, err = d.replaceKeyFile(l.Signer, func(key *evidence.Key) error {
		return l.Projection.View().Append(ctx, actor, logbook.ReplaceKey(oldKeyID, oldKey, key.String(), reason))
	})
	if err == nil {
		err = errors.Join(l.saveFirstCheckpoint(ctx), l.SaveCheckpoint(ctx))
	}
	if err != nil {
		return nil, err
	}
	return l.Signer.Key(), nil
}

// oldKey identifies the current key, as far as the checkpoint, the key file and the log can tell.
func (l *Log) oldKey() (id, public string) {
	if l.saved != nil {
		id = l.saved.KeyID
	}
	key, _ := evidence.ReadKey(strings.NewReader(l.Projection.Logbook().GetKey()))
	if l.Signer != nil && (key == nil || l.Signer.Key().ID() == id) {
		key = l.Signer.Key()
	}
	if key != nil && (id == "" || id == key.ID()) {
		return key.ID(), key.String()
	}
	return id, ""
}
