package metrics

import (
	"github.com/purser/purser/fsm/notifier"
	pb "github.com/purser/purser/proto/purser/v1"
)

// notifications is a gauge, since a restore of the log sets it back to a count other than zero.
var notifications = gauge("purser_notifications",
	"Notifications that receivers have accepted, or have refused for good, since the event log began.", "outcome")

func (s states) notifiers(send sender) {
	var delivered, dropped uint64
	for _, name := range s.projection.Names(notifier.Machine.Name()) {
		n, _ := s.projection.Peek(name).Snapshot.(*pb.Notifier)
		delivered, dropped = delivered+n.GetDelivered(), dropped+n.GetDropped()
	}
	send(notifications, float64(delivered), "delivered")
	send(notifications, float64(dropped), "dropped")
}
