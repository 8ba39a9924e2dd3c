package server

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/api"
	"github.com/purser/purser/server/internal/datadir"
	"github.com/purser/purser/server/internal/peer"
	"github.com/purser/purser/store/evidence"
)

// Restore makes the log of a stopped server from a backup, and returns the record
// of that. It needs the key that signed the backup, or else its public part as oldKey.
func Restore(ctx context.Context, o Options, backup io.Reader, oldKey *evidence.Key) (record *pb.Record, err error) {
	cfg, err := o.config()
	if err != nil {
		return nil, err
	}
	err = o.withDir(cfg, func(dir *datadir.Dir) error {
		record, err = dir.Restore(ctx, backup, oldKey, peer.Self())
		return err
	})
	return record, err
}

// ReplaceKey gives a stopped server a new signing key, records that, and returns the
// public key and the path of the private one.
func ReplaceKey(ctx context.Context, o Options, reason string) (key *evidence.Key, path string, err error) {
	cfg, err := o.config()
	if err != nil {
		return nil, "", err
	}
	if err := api.CheckReason(reason); err != nil {
		return nil, "", configError{errors.New(status.Convert(err).Message())}
	}
	err = o.withDir(cfg, func(dir *datadir.Dir) error {
		path = dir.KeyPath()
		key, err = dir.ReplaceKey(ctx, peer.Self(), reason)
		return err
	})
	return key, path, err
}
