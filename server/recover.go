package server

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth/peer"
	"github.com/purser/purser/server/internal/recovery"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/store/evidence"
	"github.com/purser/purser/store/postgres"
)

// Restore makes the log of a stopped server from a backup, and returns the record
// of that. It needs the key that signed the backup, or else its public part as oldKey.
func Restore(ctx context.Context, o Options, backup io.Reader, oldKey *evidence.Key) (*pb.Record, error) {
	return stopped(o, func(dir *recovery.Dir) (*pb.Record, error) { return dir.Restore(ctx, backup, oldKey, peer.Self()) })
}

// RestoreInPlace accepts a log that has lost its last records, and returns the record of the restore.
func RestoreInPlace(ctx context.Context, o Options) (*pb.Record, error) {
	return stopped(o, func(dir *recovery.Dir) (*pb.Record, error) { return dir.RestoreInPlace(ctx, peer.Self()) })
}

// Migrate moves the log of a stopped server into an empty PostgreSQL database. It returns the checkpoint
// there, and the path of the signing key. After a crash, it can be run again.
func Migrate(ctx context.Context, o Options,
	postgresURL string) (checkpoint *evidence.Checkpoint, keyPath string, err error) {
	to, err := postgres.ParseAddress(postgresURL)
	if err != nil {
		return nil, "", configError{fmt.Errorf("the database's URL is wrong: %w", err)}
	}
	checkpoint, err = stopped(o, func(dir *recovery.Dir) (*evidence.Checkpoint, error) {
		keyPath = dir.KeyPath()
		return dir.Migrate(ctx, to)
	})
	return checkpoint, keyPath, err
}

// stopped runs use on the directory of a server that is not running.
func stopped[T any](o Options, use func(*recovery.Dir) (T, error)) (result T, err error) {
	cfg, err := o.config()
	if err == nil {
		err = o.withDir(cfg, func(dir *recovery.Dir) (err error) { result, err = use(dir); return err })
	}
	return result, err
}

// ReplaceKey gives a stopped server a new signing key, records that, and returns the
// public key and the path of the private one.
func ReplaceKey(ctx context.Context, o Options, reason string) (key *evidence.Key, path string, err error) {
	if err := rpc.CheckReason(reason); err != nil {
		return nil, "", configError{errors.New(status.Convert(err).Message())}
	}
	key, err = stopped(o, func(dir *recovery.Dir) (*evidence.Key, error) {
		path = dir.KeyPath()
		return dir.ReplaceKey(ctx, peer.Self(), reason)
	})
	return key, path, err
}
