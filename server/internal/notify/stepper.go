package notify

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Stepper does the work of Run from its caller's goroutine and by its caller's clock, so that a seed repeats a run.
type Stepper struct{ senders []*sender }

type sender struct {
	*outbox
	nextStep, nextStallPoll time.Time
}

// Stepper records the receivers, and returns what serves them in place of Run.
func (s *Service) Stepper(ctx context.Context, now time.Time) (*Stepper, error) {
	stepper, err := &Stepper{}, s.register(ctx, s.receivers)
	for _, name := range slices.Sorted(maps.Keys(s.receivers)) {
		w := s.newWorker(s.receivers[name], now)
		stepper.senders = append(stepper.senders, &sender{outbox: w.newOutbox(), nextStallPoll: w.firstStallPoll()})
	}
	return stepper, err
}

// Step sends each receiver one notification at most, and reports whether any receiver had work that was due.
// What the event log fails is tried again at a later step.
func (s *Stepper) Step(ctx context.Context, now time.Time) (worked bool) {
	for _, each := range s.senders {
		if !now.Before(each.nextStallPoll) && each.noteStalls(ctx, each.reader, now) == nil {
			each.nextStallPoll = now.Add(each.stallPoll())
		}
		if now.Before(each.nextStep) {
			continue
		}
		pause, idle, err := each.step(ctx)
		if err != nil {
			pause += retryLogAfter
		}
		each.nextStep, worked = now.Add(pause), worked || !idle
	}
	return worked
}
