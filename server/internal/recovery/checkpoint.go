package recovery

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"
)

// checkpointGap keeps a busy log from paying for a second sync on each commit.
const checkpointGap = 250 * time.Millisecond

// SaveCheckpoint signs the log's head and saves it in the directory, if the head has moved. Only the
// checkpoint can reveal a lost last commit, since bbolt opens such a file without complaint.
func (l *Log) SaveCheckpoint(ctx context.Context) error {
	head := l.Projection.Journal().Tree()
	if l.written && l.saved.Tree == head {
		return nil
	}
	checkpoint, err := l.Signer.Checkpoint(head)
	if err == nil {
		err = l.dir.writeFile(l.dir.checkpointPath(), checkpoint.Note)
	}
	if err == nil && l.Shared != nil {
		err = l.shareCheckpoint(ctx, checkpoint)
	}
	if err != nil {
		return fmt.Errorf("cannot save the checkpoint: %w", err)
	}
	l.saved, l.written = checkpoint, true
	return nil
}

// KeepCheckpoint saves a checkpoint soon after each append, until ctx ends.
func (l *Log) KeepCheckpoint(ctx context.Context, log zerolog.Logger) {
	var failing bool
	for ctx.Err() == nil && l.Projection.Journal().Wait(ctx, l.saved.Size) == nil {
		err := l.SaveCheckpoint(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Error().Err(err).Msg("retrying the checkpoint")
		}
		failing = err != nil
		select {
		case <-time.After(checkpointGap):
		case <-ctx.Done():
		}
	}
}
