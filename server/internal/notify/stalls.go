package notify

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/purser/purser/server/internal/notify/notice"
)

const maxStallPoll = 10 * time.Second

// watchStalls records each stall once. It runs beside the outbox, so a stall during an outage is delivered after it.
func (w *worker) watchStalls(ctx context.Context) error {
	reader := notice.NewReader(w.log)
	sleep(ctx, min(warmUp, w.StallAfter)-time.Since(w.started))
	for ; ctx.Err() == nil; sleep(ctx, min(maxStallPoll, w.StallAfter/4)) {
		stalls, err := reader.Stalls(ctx, time.Now(), w.StallAfter)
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
	}
	return nil
}
