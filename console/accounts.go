package console

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (v *visit) listAccounts(filter *pb.AccountFilter) ([]*pb.Account, error) {
	request := &pb.ListAccountsRequest{Filter: filter, PageSize: maxPageSize}
	return listAll(v, v.accounts.ListAccounts, request, &request.PageToken, (*pb.ListAccountsResponse).GetAccounts)
}

func (v *visit) listClaims(request *pb.ListClaimsRequest) ([]*pb.Claim, error) {
	request.PageSize = maxPageSize
	return listAll(v, v.claims.ListClaims, request, &request.PageToken, (*pb.ListClaimsResponse).GetClaims)
}

func accountsPage(v *visit) (*page, error) {
	p := &page{Title: "Accounts", Section: "/account", Command: "purser claim list"}
	claims, err := v.claimsCard("")
	if err != nil || !v.seesAccounts() {
		p.add(claims)
		return p, err
	}
	request := &pb.ListPoolsRequest{PageSize: maxPageSize}
	pools, poolsErr := listAll(v, v.pools.ListPools, request, &request.PageToken, (*pb.ListPoolsResponse).GetPools)
	accounts, err := v.listAccounts(nil)
	stuck := slices.DeleteFunc(slices.Clone(accounts),
		func(a *pb.Account) bool { return !fsm.In(a, account.Quarantined, account.Failed) })
	p.Command = "purser account list"
	p.add(&card{Title: "Quarantined or failed", Tone: bad, Items: stuckItems(stuck)}, poolsCard(pools), claims,
		v.accountsCard(accounts))
	return p, cmp.Or(poolsErr, err)
}

func stuckItems(accounts []*pb.Account) (items []item) {
	for _, a := range accounts {
		href := pathOf("account", a.GetId())
		items = append(items, item{
			Badge: badgeOf(a.GetState()), Title: "Account " + a.GetId(), Href: href, When: relative(a.GetStateTime()),
			Text: sentence(a.GetProblem().GetMessage()), Next: &button{Text: "See the way out", Href: href},
		})
	}
	return items
}

// claimsCard has the claims that are not released, from one pool or from all.
func (v *visit) claimsCard(pool string) (*card, error) {
	c := &card{Title: "Claims", Note: "The next to expire is first.",
		Empty: "No account is claimed. To get one, run purser claim create."}
	var claims []*pb.Claim
	for _, state := range claim.Machine.States() {
		if state == claim.Released {
			continue
		}
		in, err := v.listClaims(&pb.ListClaimsRequest{Pool: pool, State: string(state)})
		if claims = append(claims, in...); err != nil {
			return nil, err
		}
	}
	end := func(c *pb.Claim) int64 { return cmp.Or(c.GetExpireTime().GetSeconds(), math.MaxInt64) }
	slices.SortStableFunc(claims, func(a, b *pb.Claim) int { return cmp.Compare(end(a), end(b)) })
	header := []string{"Claim", "State", "Time left", "Pool", "Legal entity", "AWS account", "By"}
	c.Table = tableOf(slicePage(v, c, "claims", claims), header, func(c *pb.Claim) []cell {
		return []cell{
			linkTo("claim", c.GetId()), waitingCell(c.GetState(), c.GetWait()), timeLeft(c), text(c.GetPool()),
			text(c.GetLegalEntity()), code(c.GetAwsAccountId()), actorCell(c.GetRequester()),
		}
	})
	return c, nil
}

func (v *visit) accountsCard(accounts []*pb.Account) *card {
	c := &card{Title: "Accounts", Empty: "There is no account yet."}
	header := []string{"Account", "State", "AWS account", "Pool", "Legal entity", "Claim", "Notes"}
	c.Table = tableOf(slicePage(v, c, "accounts", accounts), header, func(a *pb.Account) []cell {
		return []cell{
			linkTo("account", a.GetId()), stateCell(a.GetState()), code(a.GetAwsAccountId()), text(account.PoolOf(a)),
			text(a.GetLegalEntity()), linkTo("claim", a.GetClaim()), text(strings.Join(headline.AccountNotes(a), ", ")),
		}
	})
	return c
}
