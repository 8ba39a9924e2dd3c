package console

import (
	"cmp"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file reads the accounts for the home page.

func (a *agenda) addAccounts() error {
	var stuck []*pb.Account
	for _, state := range []fsm.State{account.Quarantined, account.Failed} {
		in, err := a.listAccounts(&pb.AccountFilter{State: string(state)})
		if stuck = append(stuck, in...); err != nil {
			return err
		}
	}
	a.list(a.needs, stuckItems(stuck), "accounts", "/account")
	paused, err := a.listAccounts(&pb.AccountFilter{Paused: new(true)})
	var items []item
	for _, each := range paused {
		if href := pathOf("account", each.GetId()); account.Live(each) && each.GetProblem() == nil {
			items = append(items, item{Badge: badgeOf("Paused"), Title: "Account " + each.GetId(), Href: href,
				Text: sentence(each.GetPauseReason()), When: relative(each.GetPauseTime()),
				Next: &button{Text: "See the way out", Href: href}})
		}
	}
	a.list(a.needs, items, "paused accounts", "/account")
	return err
}

func (a *agenda) addPools() error {
	response, err := a.pools.ListPools(a.ctx, &pb.ListPoolsRequest{PageSize: maxPageSize})
	var items []item
	for _, p := range response.GetPools() {
		i := item{Badge: badgeOf("Stalled"), Title: "Pool " + p.GetId(), Href: pathOf("pool", p.GetId())}
		i.Text, i.Next = sentence(cmp.Or(p.GetPauseReason(), p.GetWait().GetMessage())),
			&button{Text: "See the pool", Href: i.Href}
		if fsm.In(p, pool.Paused) {
			i.Badge = badgeOf(p.GetState())
		}
		if fsm.In(p, pool.Paused) || hasLasted(p.GetWait(), accountsStalledAfter) {
			items = append(items, i)
		}
	}
	a.list(a.needs, items, "pools", "/account")
	return err
}

func (a *agenda) addClaims() error {
	var needs, running []item
	for _, state := range []fsm.State{claim.Failed, claim.Pending, claim.Bound, claim.Releasing, claim.Ready} {
		claims, err := a.listClaims(&pb.ListClaimsRequest{State: string(state)})
		if err != nil {
			return err
		}
		for _, c := range claims {
			i := item{Badge: badgeOf(c.GetState()), Title: "Claim " + c.GetId(), When: relative(c.GetCreateTime()),
				Href: pathOf("claim", c.GetId()), Text: sentence(cmp.Or(c.GetWait().GetMessage(), c.GetMessage()))}
			switch see := (&button{Text: "See the claim", Href: i.Href}); {
			case state == claim.Ready && c.GetWarning() != "":
				i.Badge, i.Text, i.Next = badgeOf("Warning"), sentence(c.GetWarning()), see
			case state == claim.Ready || state == claim.Failed && a.seesAccounts(): // its account stands for it
				continue
			case state == claim.Failed:
				i.Next = see
			case hasLasted(c.GetWait(), accountsStalledAfter):
				i.Badge, i.Next = badgeOf("Stalled"), see
			default:
				running = append(running, i)
				continue
			}
			needs = append(needs, i)
		}
	}
	a.list(a.needs, needs, "claims", "/account")
	a.list(a.running, running, "claims", "/account")
	return nil
}
