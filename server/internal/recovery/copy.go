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

type creator func(logID string) (store.Log, error)

// copyBackup writes a backup's records to a new log as they are verified, and returns the log, open.
func copyBackup(ctx context.Context, backup io.Reader, key *evidence.Key, create creator) (_ store.Log, err error) {
	var log store.Log
	defer func() {
		if err != nil && log != nil {
			err = errors.Join(err, log.Close())
		}
	}()
	var size uint64
	var pending []store.Entry
	var bytes int
	flush := func(logID string) (err error) {
		if log == nil {
			log, err = create(logID)
		}
		if err == nil {
			err = log.Append(ctx, size, pending)
		}
		size, pending, bytes = size+uint64(len(pending)), nil, 0
		return err
	}
	visit := func(r *pb.Record, entry store.Entry, _ fsm.Stream) error {
		if len(entry.Hashes) == 0 {
			return nil // the record is from a receipt, which is refused below
		}
		if pending, bytes = append(pending, entry), bytes+len(entry.Data); bytes < restoreBatchBytes {
			return ctx.Err()
		}
		return flush(r.GetLogId())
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
	err = flush(report.Checkpoint.LogID)
	return log, err
}
