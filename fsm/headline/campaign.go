package headline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Campaign says where a campaign stands.
func Campaign(c *pb.Campaign) string {
	text := fmt.Sprintf("Campaign %s is %s: class %s is proven revoked on %d of %s", c.GetId(), c.GetState(),
		c.GetRequest().GetSignerClass(), CountRevoked(c), words.Count(len(c.GetClusters()), "cluster"))
	if c.GetState() == string(campaign.Complete) {
		return fmt.Sprintf("%s, after %s.", text, Elapsed(c.GetCreateTime(), c.GetEndTime())) + caveats(c)
	}
	if len(campaign.Unproven(c)) == 0 {
		return text + "." + caveats(c)
	}
	return text + ". On the others, the old certificates may still work." + caveats(c)
}

// CountRevoked counts the clusters that are proven.
func CountRevoked(c *pb.Campaign) int { return len(campaign.In(c, campaign.ClusterRevoked)) }

// caveats says where a holder may still be in a cluster that is proven revoked, or returns "".
func caveats(c *pb.Campaign) string {
	n := len(slices.DeleteFunc(slices.Clone(c.GetClusters()), func(m *pb.CampaignCluster) bool {
		return len(m.GetCaveats()) == 0
	}))
	switch {
	case n == 0:
		return ""
	case c.GetRequest().GetRoutine():
		return " This routine rotation does not stop a holder, since open sessions remain."
	}
	return fmt.Sprintf(" On %s, open sessions remain or other keys may have been read: see the campaign's report.",
		words.Count(n, "cluster"))
}

// LimitedTo says how the requester's grants narrowed the selector, or returns "".
func LimitedTo(r *pb.CampaignRequest) string {
	if len(r.GetLimitedTo()) == 0 {
		return ""
	}
	return strings.Join(r.GetLimitedTo(), " or ") +
		", by the requester's grants: any other cluster that the selector matches was left out"
}
