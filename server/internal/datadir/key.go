package datadir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/purser/purser/fsm/logbook"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

// loadKey takes only the key that the checkpoint and the log name.
func (l *Log) loadKey() (err error) {
	d, named := l.dir, l.Ledger.Logbook().GetKey()
	l.Signer, err = readOptional(d.keyPath, evidence.ReadSigner)
	switch {
	case err != nil:
	case l.Signer == nil && l.saved == nil && named == "":
		l.Signer, err = d.writeNewKey(func(*evidence.Key) error { return nil })
		return err
	case l.Signer == nil:
		err = fmt.Errorf("the signing key %s is missing", d.keyPath)
	case named != "" && named != l.Signer.Key().String():
		err = fmt.Errorf("%s is not the signing key that the log names", d.keyPath)
	case l.saved != nil:
		if err = l.saved.Check(l.Signer.Key()); err != nil {
			err = fmt.Errorf("%s does not fit the signing key %s: %w", d.checkpointPath(), d.keyPath, err)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: put the right key there or, if it is lost, run: purser replace-key --data-dir %s", err, d.path)
	}
	return nil
}

// writeNewKey makes a key. announce runs once it is known that the key can be
// written, and before it takes the place of any other.
func (d *Dir) writeNewKey(announce func(*evidence.Key) error) (*evidence.Signer, error) {
	text, err := evidence.NewSigningKey()
	if err != nil {
		return nil, err
	}
	signer, err := evidence.ReadSigner(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	folder := filepath.Dir(d.keyPath)
	file, err := renameio.NewPendingFile(d.keyPath, renameio.WithTempDir(folder), renameio.WithStaticPermissions(0o600))
	if err == nil {
		defer func() { _ = file.Cleanup() }()
		_, err = file.Write(text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the signing key %s: %w", d.keyPath, err)
	}
	if err := announce(signer.Key()); err != nil {
		return nil, err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return nil, err
	}
	return signer, syncDir(folder)
}

func syncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // it is only synced
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReplaceKey makes a new signing key, and records that. It does not need the old
// one. If it is cut short, the server will not start until it has been run again.
func (d *Dir) ReplaceKey(ctx context.Context, actor *pb.Actor, reason string) (_ *evidence.Key, err error) {
	l, err := d.verify(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	oldKeyID := "unknown"
	if l.saved != nil {
		oldKeyID = l.saved.KeyID
	}
	l.Signer, err = d.writeNewKey(func(key *evidence.Key) error {
		events := []*pb.Record{logbook.ReplaceKey(oldKeyID, key.String(), reason)}
		if l.saved == nil {
			events = append([]*pb.Record{logbook.MissCheckpoint()}, events...)
		}
		return l.Ledger.View().Append(ctx, actor, events...)
	})
	if err != nil {
		return nil, err
	}
	return l.Signer.Key(), l.SaveCheckpoint()
}
