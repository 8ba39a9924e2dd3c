package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) poolCommand() *cobra.Command {
	header := []string{
		"NAME", "STATE", "SIZE", "READY", "PROVISIONING", "REUSABLE", "CLAIMED", "FAILED", "WAITING CLAIMS", "NOTES",
	}
	api, request, items := c.pools, &pb.ListPoolsRequest{}, (*pb.ListPoolsResponse).GetPools
	list := listing(command("list", "List pools"), newList(c, header, poolRow), api.ListPools, request, items)
	g := c.group("pool", "pools", "Show, pause and resume pools of AWS accounts", list)
	addVerb(g, "get NAME", "Show a pool, and what it waits for", api.GetPool, showPool)
	addVerb(g, "pause NAME", "Stop creating accounts; claims still get the ready accounts", api.PausePool, showPool)
	addVerb(g, "resume NAME", "Create accounts again, and reset the backoff after failures", api.ResumePool, showPool)
	return g.Command
}

func poolRow(p *pb.Pool) []string {
	row, l := []string{p.GetId(), p.GetState(), fmt.Sprint(p.GetSpec().GetSize())}, p.GetLevels()
	counts := []uint32{l.GetReady(), l.GetProvisioning(), l.GetReusable(), l.GetClaimed(), l.GetFailed()}
	for _, n := range append(counts, l.GetWaitingClaims()) {
		row = append(row, fmt.Sprint(n))
	}
	if p.GetSpec() == nil {
		return append(row, "not in the config")
	}
	return append(row, cmp.Or(p.GetPauseReason(), p.GetWait().GetReason()))
}

func showPool(p *page, stock *pb.Pool) {
	p.rowf("Pool %s is %s.", stock.GetId(), stock.GetState())
	p.row()
	l := stock.GetLevels()
	if spec := stock.GetSpec(); spec != nil {
		p.field("Size", fmt.Sprint(spec.GetSize()))
		p.field("On release", spec.GetOnRelease())
		if spec.GetMaxTtl() != nil {
			p.field("Longest claim", spec.GetMaxTtl().AsDuration().String())
		}
		if spec.GetCoolDown() != nil {
			p.field("Cool-down", spec.GetCoolDown().AsDuration().String())
		}
	} else {
		p.field("Size", "none, since the pool is no longer in the config")
	}
	p.fieldf("Never claimed", "%d ready, %d provisioning", l.GetReady(), l.GetProvisioning())
	p.fieldf("Others", "%d reusable, %d claimed, %d failed or quarantined", l.GetReusable(), l.GetClaimed(), l.GetFailed())
	p.field("Waiting claims", fmt.Sprint(l.GetWaitingClaims()))
	showWaiting(p, stock.GetWait())
	if stock.GetState() == string(pool.Paused) {
		p.section("The pool creates no accounts: " + cmp.Or(stock.GetPauseReason(), "no reason was given"))
		p.row("To resume it: purser pool resume " + stock.GetId())
	}
}
