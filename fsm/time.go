package fsm

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// UntilWoken is the length of a wait that no poll can end.
const UntilWoken = 24 * time.Hour

// Later returns the later of two logged times.
func Later(a, b *timestamppb.Timestamp) time.Time {
	return slices.MaxFunc([]time.Time{a.AsTime(), b.AsTime()}, time.Time.Compare)
}

// Backoff returns first, doubled so many times, and at most limit.
func Backoff(first time.Duration, times uint32, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}
