package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/held"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is what a command does when a rule holds its request.

// approvalPoll is for the wait of a member, who may read no history.
const approvalPoll = 250 * time.Millisecond

// awaitApproval fails unless the request gets approved. It returns the approval's last state, if it has read one.
func (c *cli) awaitApproval(ctx context.Context, id string, limit time.Duration) (a *pb.Approval, _ error) {
	waiting, cancel := within(ctx, limit)
	defer cancel()
	for tick := time.Tick(approvalPoll); waiting.Err() == nil; {
		err := persist(waiting, func() error {
			latest, err := c.approvals().GetApproval(waiting, &pb.GetApprovalRequest{Id: id})
			if err == nil {
				a = latest
			}
			return err
		})
		switch {
		case err == nil && !fsm.In(a, approval.Pending):
			return a, errNotApproved(a)
		case err != nil && waiting.Err() == nil:
			return nil, err
		}
		select {
		case <-tick:
		case <-waiting.Done():
		}
	}
	return a, fmt.Errorf("not approved: %s; the request may still be approved, and to wait for that run: "+
		"purser approval wait %s", whyStopped(ctx, limit), id)
}

// sitOut waits for the approval that a call has failed for, and takes the time off the limit.
func (c *cli) sitOut(ctx context.Context, refusal error, limit *time.Duration) (*pb.Approval, error) {
	began := time.Now()
	progress("Nothing is done until another person who could make this request runs: purser approve " + held.By(refusal))
	a, err := c.awaitApproval(ctx, held.By(refusal), *limit)
	if err != nil {
		return a, err
	}
	if progress("Approval " + headline.Consent(a.GetConsent())); *limit > 0 {
		*limit = max(*limit-time.Since(began), time.Second)
	}
	return a, nil
}

type creation interface {
	proto.Message
	GetId() string
}

// starter starts a job that may need approval. Its command has the flags --id and --wait.
type starter[Q creation, R job] struct {
	what   string
	create rpc[Q, R]
	// get returns the job that the approval has started.
	get func(ctx context.Context, id string) (R, error)
}

// run is start, and with --wait also waits for an approval. The request then has the id that it has run under.
func (s starter[Q, R]) run(ctx context.Context, c *cli, cmd *cobra.Command, q Q, limit *time.Duration) (R, error) {
	asking := ctx
	if !cmd.Flags().Changed("id") {
		asking = metadata.AppendToOutgoingContext(ctx, pb.AnyIDHeader, "true")
	}
	r, err := start(asking, s.what, s.create, q)
	if held.By(err) == "" {
		return r, err
	}
	var a *pb.Approval
	if wait, _ := cmd.Flags().GetBool("wait"); wait {
		if a, err = c.sitOut(ctx, err, limit); err == nil {
			setField(q, "id", a.GetRequest().GetId())
			return s.get(ctx, q.GetId())
		}
	} else if c.format != formatTable {
		a, _ = c.approvals().GetApproval(ctx, &pb.GetApprovalRequest{Id: held.By(err)}) // the error has the id too
	}
	if a != nil && c.format != formatTable {
		_ = printOne(c.format, a, showApproval) // the command fails anyway
	}
	return r, err
}
