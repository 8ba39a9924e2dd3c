package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
)

const restoreBatchBytes = 4 << 20

// copier writes a backup's records to a new log as they are verified.
type copier struct {
	create  func(logID string) (store.Log, error)
	log     store.Log
	size    uint64
	pending []store.Entry
	bytes   int
}

// from returns the new log, open.
func (c *copier) from(ctx context.Context, backup io.Reader, key *evidence.Key) (_ store.Log, err error) {
	defer func() {
		if err != nil && c.log != nil {
			err = errors.Join(err, c.log.Close())
		}
	}()
	visit := func(r *pb.Record, entry store.Entry, _ fsm.Stream) error {
		if len(entry.Hashes) == 0 {
			return nil // the record is from a receipt, which is refused below
		}
		if c.pending, c.bytes = append(c.pending, entry), c.bytes+len(entry.Data); c.bytes < restoreBatchBytes {
			return ctx.Err()
		}
		return c.flush(ctx, r.GetLogId())
	}
	report, err := evidence.Verify(backup, evidence.Options{Key: key, Visit: visit})
	switch {
	case errors.Is(err, evidence.ErrOtherKey):
		return nil, fmt.Errorf("the backup cannot be restored: %w: if the key was replaced since, "+
			"leave the new one in place, and give the backup's public key with --old-key", err)
	case err != nil:
		return nil, fmt.Errorf("the backup cannot be restored: %w", err)
	case report.Receipt != "":
		return nil, fmt.Errorf("the file is a receipt, which is %w as a backup: use what purser backup writes",
			evidence.ErrUnreadable)
	}
	err = c.flush(ctx, report.Checkpoint.LogID)
	return c.log, err
}

func (c *copier) flush(ctx context.Context, logID string) (err error) {
	if c.log == nil {
		c.log, err = c.create(logID)
	}
	if err == nil {
		err = c.log.Append(ctx, c.size, c.pending)
	}
	c.size, c.pending, c.bytes = c.size+uint64(len(c.pending)), nil, 0
	return err
}
