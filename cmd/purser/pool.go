package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) pools() pb.PoolServiceClient { return pb.NewPoolServiceClient(c.conn) }

func (c *cli) poolCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{Use: "pool", Aliases: []string{"pools"}, Short: "Show, pause and resume pools of AWS accounts"}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List pools", Args: needs(), RunE: c.client(c.listPools)},
		showing(c, "get NAME", "Show a pool, and what it waits for", showPool, func(ctx context.Context, name string) (*pb.Pool, error) {
			return c.pools().GetPool(ctx, &pb.GetPoolRequest{Id: name})
		}),
		reasonFlag(showing(c, "pause NAME", "Make no more accounts; claims still get those that are ready", showPool, func(ctx context.Context, name string) (*pb.Pool, error) {
			return c.pools().PausePool(ctx, &pb.PausePoolRequest{Id: name, Reason: reason})
		}), &reason),
		showing(c, "resume NAME", "Make accounts again, and end the delay that failures have caused", showPool, func(ctx context.Context, name string) (*pb.Pool, error) {
			return c.pools().ResumePool(ctx, &pb.ResumePoolRequest{Id: name})
		}),
	)
	return cmd
}

func (c *cli) listPools(ctx context.Context, _ []string) error {
	header := []string{"NAME", "STATE", "SIZE", "READY", "PROVISIONING", "REUSABLE", "CLAIMED", "FAILED", "WAITING CLAIMS", "NOTES"}
	list := newList(c.format, header, func(p *pb.Pool) []string {
		row, l := []string{p.GetId(), p.GetState()}, p.GetLevels()
		for _, n := range []uint32{p.GetSpec().GetSize(), l.GetReady(), l.GetProvisioning(), l.GetReusable(), l.GetClaimed(), l.GetFailed(), l.GetWaitingClaims()} {
			row = append(row, fmt.Sprint(n))
		}
		if p.GetSpec() == nil {
			return append(row, "not in the config")
		}
		return append(row, cmp.Or(p.GetPauseReason(), p.GetWait().GetReason()))
	})
	return printPages(list, func(token string) ([]*pb.Pool, string, error) {
		response, err := c.pools().ListPools(ctx, &pb.ListPoolsRequest{PageToken: token})
		return response.GetPools(), response.GetNextPageToken(), err
	})
}

func showPool(p *page, stock *pb.Pool) {
	p.row(fmt.Sprintf("Pool %s is %s.", stock.GetId(), stock.GetState()))
	p.row()
	l := stock.GetLevels()
	if spec := stock.GetSpec(); spec != nil {
		p.field("Size", fmt.Sprint(spec.GetSize()))
		p.field("On release", spec.GetOnRelease())
	} else {
		p.field("Size", "none, since it has left the config")
	}
	p.field("Never claimed", fmt.Sprintf("%d ready, %d provisioning", l.GetReady(), l.GetProvisioning()))
	p.field("Others", fmt.Sprintf("%d reusable, %d claimed, %d failed or quarantined", l.GetReusable(), l.GetClaimed(), l.GetFailed()))
	p.field("Waiting claims", fmt.Sprint(l.GetWaitingClaims()))
	showWaiting(p, stock.GetWait())
	if stock.GetState() == string(pool.Paused) {
		p.section("It makes no account: " + cmp.Or(stock.GetPauseReason(), "no reason was given"))
		p.row("To let it: purser pool resume " + stock.GetId())
	}
}
