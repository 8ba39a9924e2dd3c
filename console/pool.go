package console

import (
	"cmp"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

func poolsCard(pools []*pb.Pool) *card {
	header := []string{"Pool", "State", "Size", "Ready", "Provisioning", "Reusable", "Claimed", "Failed", "Waiting claims"}
	return &card{Title: "Pools", Empty: "There is no pool. An admin adds one under aws.pools in the server's config.",
		Table: tableOf(pools, header, func(p *pb.Pool) []cell {
			l := p.GetLevels()
			return []cell{
				linkTo("pool", p.GetId()), waitingCell(p.GetState(), p.GetWait()), count(p.GetSpec().GetSize()),
				count(l.GetReady()),
				count(l.GetProvisioning()), count(l.GetReusable()), count(l.GetClaimed()), count(l.GetFailed()),
				count(l.GetWaitingClaims()),
			}
		})}
}

func poolPage(v *visit) (*page, error) {
	stock, err := v.pools.GetPool(v.ctx, &pb.GetPoolRequest{Id: v.id()})
	claims, claimsErr := v.claimsCard(v.id())
	accounts, accountsErr := v.listAccounts(&pb.AccountFilter{Pool: v.id()})
	p, paused := objectPage(pool.Machine, v.id(), stock.GetState(), ""), fsm.In(stock, pool.Paused)
	if p.Section = "/account"; paused {
		p.Lead = "The pool creates no accounts: " + cmp.Or(stock.GetPauseReason(), "no reason was given")
	}
	p.offer(v.has(admin) && !paused, actionButton("Pause", "pause-pool", v.id(), ""))
	p.offer(v.has(admin) && paused, actionButton("Resume", "resume-pool", v.id(), primary))
	levels := poolsCard([]*pb.Pool{stock})
	levels.Title = "Levels"
	p.add(waitCard(stock.GetWait()), levels, claims, v.accountsCard(accounts))
	return p, cmp.Or(err, claimsErr, accountsErr)
}

func planPool(verb, lead string) func(*visit) (*plan, error) {
	return func(v *visit) (*plan, error) {
		stock, err := v.pools.GetPool(v.ctx, &pb.GetPoolRequest{Id: v.value("id")})
		return &plan{
			title: verb + " pool " + stock.GetId(), submit: verb + " the pool", lead: lead,
			subject: pathOf("pool", stock.GetId()),
			command: "purser pool " + strings.ToLower(verb) + " " + stock.GetId(), cards: []*card{poolsCard([]*pb.Pool{stock})},
		}, err
	}
}

var pausePoolAction = action{role: admin,
	prepare: planPool("Pause", "The pool creates no more accounts. Claims still get the ready ones."),
	run: func(v *visit) (string, error) {
		stock, err := v.pools.PausePool(v.ctx, &pb.PausePoolRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("pool", stock.GetId()), err
	},
}

var resumePoolAction = action{role: admin, harmless: true,
	prepare: planPool("Resume", "The pool creates accounts again, up to its size."),
	run: func(v *visit) (string, error) {
		stock, err := v.pools.ResumePool(v.ctx, &pb.ResumePoolRequest{Id: v.value("id")})
		return pathOf("pool", stock.GetId()), err
	},
}
