package account

import (
	"cmp"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// count returns the places in the organisation that are taken, and the creations
// among them. AWS's lists lag, so it adds what only the log knows.
func (c Census) count(o *pb.Organization, unborn []*pb.Account) (taken, underWay int) {
	ids, names := map[string]bool{}, map[string]bool{}
	for _, m := range c.Members {
		ids[m.ID], names[m.Name] = true, true
	}
	for _, creation := range c.Creations {
		if creation.State == CreationInProgress && !names[creation.Name] {
			names[creation.Name] = true
			underWay++
		}
	}
	for _, a := range unborn {
		if !names[a.GetId()] {
			underWay++
		}
	}
	for _, id := range o.GetNewestAwsAccountIds() {
		ids[id] = true
	}
	return len(ids) + underWay, underWay
}

// Room returns how many more accounts the organisation may have. If the organisation is full, or has not been
// counted yet, Room returns a decision instead.
func (o Observation) Room() (int, *fsm.Decision) {
	census, query := fsm.Answer[Answer[Census]](o.Feedback, Query{At: AtCensus})
	if query != nil {
		return 0, cmp.Or(o.failedQuery(), query)
	}
	if taken, _ := census.Value.count(o.Organization, o.Peers.Unborn); taken < o.Settings.AccountLimit {
		return o.Settings.AccountLimit - taken, nil
	}
	return 0, organizationIsFull(o.Settings)
}
