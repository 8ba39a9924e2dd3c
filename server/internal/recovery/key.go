package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store/evidence"
)

// loadKey takes only the key that the checkpoint and the log name.
func (l *Log) loadKey(ctx context.Context) (err error) {
	d, named := l.dir, l.Projection.Logbook().GetKey()
	switch {
	case l.keyErr != nil:
		err = l.keyErr
	case l.Signer == nil && l.saved == nil && named == "":
		l.Signer, err = d.writeNewKey(func(key *evidence.Key) error {
			if l.Projection.Journal().Size() == 0 {
				return nil
			}
			return l.Projection.View().Append(ctx, projection.System, logbook.ReplaceKey("", "", key.String(), "the log came with no key and no checkpoint"))
		})
		return err
	case l.Signer == nil:
		err = fmt.Errorf("the signing key %s is missing", d.keyPath)
	case named != "" && named != l.Signer.Key().String():
		err = fmt.Errorf("%s is not the signing key that the log names", d.keyPath)
	case l.Shared != nil && l.saved.Check(l.Signer.Key()) != nil:
		err = fmt.Errorf("%s is not the signing key that all replicas of this log share, which is %.80s", d.keyPath, l.saved.KeyID)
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

// writeNewKey makes a key. announce runs once it is known that the key can be
// written, and before it takes the place of any other.
func (d *Dir) writeNewKey(announce func(*evidence.Key) error) (*evidence.Signer, error) {
	pending := d.keyPath + ".new" // one name, so that a crash leaves no more than one stray key
	defer func() { _ = os.Remove(pending) }()
	_ = os.RemoveAll(pending) // if it stays, the next call says so
	signer, err := evidence.CreateSigner(pending)
	if err != nil {
		return nil, fmt.Errorf("cannot write the signing key: %w", err)
	}
	if err := announce(signer.Key()); err != nil {
		return nil, err
	}
	if err := os.Rename(pending, d.keyPath); err != nil {
		return nil, err
	}
	return signer, syncParent(d.keyPath)
}

func syncParent(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReplaceKey makes a new signing key, and records that. It does not need the old
// one. If it is cut short, the server will not start until it has been run again.
func (d *Dir) ReplaceKey(ctx context.Context, actor *pb.Actor, reason string) (_ *evidence.Key, err error) {
	l, err := d.verify(ctx, checks{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	done, err := l.alone(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	oldKeyID, oldKey := l.oldKey()
	l.Signer, err = d.writeNewKey(func(key *evidence.Key) error {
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

// oldKey returns what the checkpoint, the key's file and the log tell of the key that has signed until now.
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
