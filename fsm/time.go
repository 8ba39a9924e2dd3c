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

// The times that a Timestamp can hold.
var (
	firstTime = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC)
	lastTime  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// Timestamp is for a time that someone else has chosen, such as a certificate's end. It stops at the years 1 and 9999.
func Timestamp(t time.Time) *timestamppb.Timestamp {
	switch {
	case t.Before(firstTime):
		t = firstTime
	case t.After(lastTime):
		t = lastTime
	}
	return timestamppb.New(t)
}
