// Package headline words the state of each machine, alike for the command line, the console and notifications.
// The text may hold the words of users and of clusters, so escape it for where it is shown.
package headline

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Elapsed returns the time between two records, to the millisecond.
func Elapsed(from, to *timestamppb.Timestamp) time.Duration {
	return to.AsTime().Sub(from.AsTime()).Round(time.Millisecond)
}

// Actor names who caused an event.
func Actor(actor *pb.Actor) string {
	if actor.GetUnverified() {
		return actor.GetName() + " (unverified)"
	}
	return actor.GetName()
}
