package notify

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/purser/purser/server/internal/notify/notice"
)

const maxStallPoll = 10 * time.Second

// watchStalls runs beside the outbox, so a stall during an outage is delivered after it.
func (w *worker) watchStalls(ctx context.Context) error {
	reader := notice.NewReader(w.log)
	sleep(ctx, time.Until(w.firstStallPoll()))
	for ; ctx.Err() == nil; sleep(ctx, w.stallPoll()) {
		if err := w.noteStalls(ctx, reader, time.Now()); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) firstStallPoll() time.Time { return w.started.Add(min(warmUp, w.StallAfter)) }

func (w *worker) stallPoll() time.Duration { return min(maxStallPoll, w.StallAfter/4) }

// noteStalls records each stall once.
func (w *worker) noteStalls(ctx context.Context, reader *notice.Reader, now time.Time) error {
	stalls, err := reader.Stalls(ctx, now, w.StallAfter)
	if err != nil {
		return err
	}
	noted := w.notifier(w.Name).GetStalls()
	over := maps.Clone(noted)
	for _, s := range stalls {
		delete(over, s.Key)
	}
	ended := slices.Sorted(maps.Keys(over))
	for _, s := range stalls {
		if !s.Since.After(noted[s.Key].AsTime()) || !w.wants(ctx, s.Notification) {
			continue
		}
		if err := w.record(ctx, w.events.NoteStall(s.Key, s.Notification, ended)); err != nil {
			return err
		}
		ended = nil
	}
	return nil
}
