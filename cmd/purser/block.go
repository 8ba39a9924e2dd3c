package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) blockCommand() *cobra.Command {
	g := c.group("block", "blocks", "Deny one user or credential, with no change to any CA",
		c.blockCreate(), c.blockList(), c.blockWait())
	addVerb(g, "get ID", "Show a block in full", c.blocks.GetBlock, showBlock)
	addVerb(g, "explain ID", "Say what a block waits for, and what you can do", c.blocks.GetBlock, showBlockResult)
	lift, _ := addVerb(g, "lift ID", "End a block, which needs the role admin", c.blocks.LiftBlock, showBlockResult)
	lift.Long = `End a block. Whoever holds a credential that it denied gets back in, so lift a user's block only once each
leaked credential of that user has expired or has a block of its own.`
	return g.Command
}

func (c *cli) blockCreate() *cobra.Command {
	request := &pb.CreateBlocksRequest{}
	cmd := command("create (--cluster C | --selector LABELS) (--user U | --credential ID)",
		"Deny a user or a credential on every replica, and end its sessions")
	cmd.Long = `Deny a user or a credential on every API server replica, and end the open sessions. That closes every
client's connections, one replica at a time, and clients reconnect. Purser issues no credential to a blocked user.

A block leaves alone the keys that its holder could read, and a kubelet lets the holder in for up to 5 minutes more.
For a leak, purser contain FILE deals with both.

With --wait, the command exits 0 only once each block is Blocked. Without it, exit 0 means only that the request is
recorded.`
	cmd.Example = `  purser block create --cluster prod-1 --user alice --reason "left the company" --wait
  purser block create --selector env=prod --credential 5f0c1a9e77b2d043 --wait`
	flags := cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVarP(&request.Selector, "selector", "l", "",
		"all clusters with these labels; the blocks are named ID.CLUSTER")
	flags.StringVar(&request.User, "user", "", "the user's name, as Kubernetes has it")
	flags.StringVar(&request.Credential, "credential", "", "a credential's id or fingerprint (see purser credential list)")
	flags.Func("until", "when a user's block expires: such as 24h, or 2030-01-31T09:00:00Z (default: never)",
		func(value string) error {
			until, err := parseEnd(value)
			request.Until = timestamppb.New(until)
			return err
		})
	flags.StringVar(&request.Id, "id", "", "the block's id; a repeat starts nothing (default: a new id)")
	flags.StringVar(&request.Reason, "reason", "", reasonUsage)
	flags.BoolVar(&request.ValidateOnly, "dry-run", false, "say whether it would be rejected; change and record nothing")
	wait, timeout := flags.Bool("wait", false, "show each step, and exit 0 only once it is proven"), timeoutFlag(cmd)
	for _, pair := range [][]string{{"cluster", "selector"}, {"user", "credential"}} {
		cmd.MarkFlagsOneRequired(pair...)
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		request.Id = cmp.Or(request.GetId(), newID())
		var blocks []*pb.Block
		create := func(ctx context.Context, q *pb.CreateBlocksRequest, options ...grpc.CallOption) (*pb.Block, error) {
			response, err := c.blocks.CreateBlocks(ctx, q, options...)
			blocks = response.GetBlocks()
			return append(blocks, nil)[0], err
		}
		// A repeat starts nothing, and returns the blocks of all clusters.
		repeat := func(ctx context.Context, _ string) (*pb.Block, error) { return create(ctx, request) }
		_, err := starter[*pb.CreateBlocksRequest, *pb.Block]{"block", create, repeat}.run(ctx, c, cmd, request, timeout)
		if err != nil {
			return err
		}
		return c.finishBlocks(ctx, request, blocks, *wait && !request.GetValidateOnly(), *timeout)
	})
}

func parseEnd(value string) (time.Time, error) {
	if d, err := time.ParseDuration(value); err == nil && d > 0 {
		return time.Now().Add(d), nil
	}
	if t, err := parseTime(value); err == nil {
		return t, nil
	}
	return time.Time{}, errors.New("use a duration such as 24h, a date, or a time with its zone such as " +
		"2030-01-31T09:00:00Z")
}

// finishBlocks prints one block, or a list for a selector.
func (c *cli) finishBlocks(ctx context.Context, request *pb.CreateBlocksRequest, blocks []*pb.Block, wait bool,
	limit time.Duration) (failed error) {
	following, cancel := within(ctx, limit)
	defer cancel()
	all, show := newList[*pb.Block](c, nil, nil), showBlockResult
	if request.GetValidateOnly() {
		show = showBlockPreview
	}
	asList := request.GetSelector() != "" && c.format != formatTable
	for _, b := range blocks {
		var err error
		if wait {
			if b, err = c.followBlock(following, b.GetId()); err != nil {
				return err
			}
		}
		if asList {
			err = all.add(b)
		} else {
			err = printOne(c.format, b, show)
		}
		switch {
		case fsm.In(b, block.Blocked):
		case block.Ended(b):
			err = fmt.Errorf("not proven: block %s is %s", b.GetId(), b.GetState())
		case wait:
			err = errStillRunning(ctx, limit, "block", b.GetId())
		}
		failed = cmp.Or(failed, err)
	}
	if asList {
		return cmp.Or(failed, all.end(nil))
	}
	return failed
}

func (c *cli) followBlock(ctx context.Context, id string) (*pb.Block, error) {
	progress("Block " + id)
	defer progress("")
	return pursuit[*pb.Block]{
		machine: block.Machine, id: id,
		get: func(ctx context.Context) (*pb.Block, error) {
			return c.blocks.GetBlock(ctx, &pb.GetBlockRequest{Id: id})
		},
		arrived: func(b *pb.Block) bool { return block.Settled(b) || block.Ended(b) },
	}.run(ctx, c)
}

func (c *cli) blockWait() *cobra.Command {
	cmd := command("wait ID", "Show each step until the block is proven; exit 0 only if it is Blocked")
	timeout := timeoutFlag(cmd)
	return c.client(cmd, func(ctx context.Context, args []string) error {
		return c.finishBlocks(ctx, nil, []*pb.Block{{Id: args[0]}}, true, *timeout)
	})
}

func (c *cli) blockList() *cobra.Command {
	header := []string{"ID", "CLUSTER", "TARGET", "STATE", "WAITING", "UNTIL", "REQUESTED", "BY", "REASON"}
	list := newList(c, header, func(b *pb.Block) []string {
		return []string{
			b.GetId(), b.GetCluster(), block.Name(b.GetTarget()), b.GetState(), b.GetWait().GetReason(),
			stamp(b.GetTarget().GetUntil()), stamp(b.GetCreateTime()), headline.Actor(b.GetRequester()), b.GetReason(),
		}
	})
	cmd, request := command("list", "List blocks, newest first"), &pb.ListBlocksRequest{}
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "only blocks of this cluster")
	cmd.Flags().StringVar(&request.User, "user", "", "only blocks of this user, or of its credentials")
	cmd.Flags().StringVar(&request.State, "state", "", "only blocks in this state, such as Blocked")
	cmd.Flags().UintVar(&list.limit, "limit", 0, "at most this many (default: all)")
	return listing(cmd, list, c.blocks.ListBlocks, request, (*pb.ListBlocksResponse).GetBlocks)
}

func showBlockPreview(p *page, b *pb.Block) { p.row(headline.BlockPreview(b)) }

func showBlockResult(p *page, b *pb.Block) {
	p.row(headline.Block(b))
	if b.GetMessage() != "" && !block.Ended(b) {
		p.row("It has started over: " + b.GetMessage())
	}
	showBlockEvidence(p, b)
	if showWaiting(p, b.GetWait()); !block.Ended(b) && !block.Settled(b) {
		p.section("Purser continues automatically when it can. To follow it: purser block wait " + b.GetId())
	}
}

func showBlockEvidence(p *page, b *pb.Block) {
	if len(b.GetNewAdmins()) > 0 {
		p.rowf("  Each control plane node has a new /etc/kubernetes/admin.conf, so copy it again (users %s).",
			strings.Join(b.GetNewAdmins(), ", "))
	}
	for _, v := range b.GetProof().GetVerdicts() {
		sessions := "its sessions have not ended yet"
		for _, end := range b.GetSessions() {
			if end.GetReplica().GetAddress() == v.GetReplica().GetAddress() {
				sessions = trust.DescribeSessionEnd(end)
			}
		}
		p.row("  "+trust.ReplicaName(v.GetReplica()), "denied at "+stamp(b.GetEnforceTime()), sessions)
	}
	p.field("  Kubelets restarted", strings.Join(b.GetRestartedNodes(), ", "))
	p.field("  Kubelet still open", b.GetOpenNodes()...)
}

func showBlock(p *page, b *pb.Block) {
	showBlockResult(p, b)
	p.row()
	p.field("Requested by", headline.Actor(b.GetRequester()))
	showConsent(p, b.GetConsent())
	p.field("Incident", b.GetIncident())
	p.field("Reason", b.GetReason())
	p.field("Requested", stamp(b.GetCreateTime()))
	p.field("Until", cmp.Or(stamp(b.GetTarget().GetUntil()), "it is lifted"))
	p.field("Ended", stamp(b.GetEndTime()))
}
