package headline

import (
	"fmt"

	"github.com/purser/purser/fsm/campaign"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Pace says how fast a campaign goes, and when it pauses itself.
func Pace(r *pb.CampaignRequest) string {
	return fmt.Sprintf("%d first, then %s; stalled after %s; paused past %d failures",
		r.GetCanary(), campaign.Concurrency(r), r.GetStallAfter().AsDuration(), r.GetMaxFailures())
}

// CampaignOrder names the order of a campaign's revocations, or returns "" if each cluster decides.
func CampaignOrder(c *pb.Campaign) string {
	if r := c.GetRequest(); r.GetEmergency() || c.GetForced() {
		return "emergency"
	} else if r.GetRoutine() {
		return "graceful, as a routine rotation"
	}
	return ""
}
