package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) revokeCommand() *cobra.Command {
	request, fleet := &pb.CreateRevocationRequest{}, &pb.CampaignRequest{}
	var wait, dryRun bool
	cmd := &cobra.Command{
		Use:   "revoke (--cluster C | --selector LABELS) --class K",
		Short: "Revoke every certificate of a signer class, on one cluster or on many",
		Long: "Replace a class's signer, reissue its leaves, prune the old signers, and prove on every API server replica\n" +
			"that they are refused. With --selector, a campaign does that on each cluster that matches.\n" +
			"With --wait, the exit status is 0 only once all is proven.",
		Example: "  purser revoke --cluster prod-1 --class customer-break-glass --reason \"laptop stolen\" --wait\n" +
			"  purser revoke --selector env=prod --class sre-break-glass --canary 2 --wait",
		Args: needs(),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.SignerClass, "class", "", "the signer class")
	flags.StringVar(&request.Id, "id", "", "the id of the revocation or campaign; the same id and request give the same one (default: a new one)")
	flags.StringVar(&request.Reason, "reason", "", "why, for the log")
	flags.BoolVar(&request.Emergency, "emergency", false, "prune first, at the price of a short outage for the class")
	flags.BoolVar(&dryRun, "dry-run", false, "show what it would do, and change and record nothing")
	flags.BoolVar(&wait, "wait", false, "show each step, until the end")
	flags.StringVarP(&fleet.Selector, "selector", "l", "", "start a campaign on the clusters with these labels, such as env=prod")
	flags.Uint32Var(&fleet.Canary, "canary", 0, "campaign: so many clusters, the first by name, must be revoked before the rest start")
	flags.Uint32Var(&fleet.Concurrency, "concurrency", 20, "campaign: how many revocations run at once")
	maxFailures := flags.Uint32("max-failures", 0, "campaign: pause with more failed and stalled clusters than this (default: a tenth, and at least 3)")
	stallAfter := flags.Duration("stall-after", 5*time.Minute, "campaign: a revocation that waits for longer frees its slot, counts as a failure, and keeps trying")
	timeout := timeoutFlag(cmd)
	requireFlags(cmd, "class")
	cmd.MarkFlagsOneRequired("cluster", "selector")
	cmd.MarkFlagsMutuallyExclusive("cluster", "selector")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		if request.GetId() == "" && !dryRun {
			// Chosen here, so that a lost reply can be asked for again.
			request.Id = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
		}
		fleet.SignerClass, fleet.Reason, fleet.Emergency, fleet.StallAfter = request.GetSignerClass(), request.GetReason(), request.GetEmergency(), durationpb.New(*stallAfter)
		if flags.Changed("max-failures") {
			fleet.MaxFailures = maxFailures
		}
		switch many := flags.Changed("selector"); {
		case !many && slices.ContainsFunc([]string{"canary", "concurrency", "max-failures", "stall-after"}, flags.Changed):
			return badInput(errors.New("--canary, --concurrency, --max-failures and --stall-after are for a campaign: give --selector in place of --cluster"))
		case fleet.GetConcurrency() == 0 || *stallAfter <= 0:
			return badInput(errors.New("--concurrency and --stall-after must be above 0"))
		case dryRun:
			return c.preview(ctx, &pb.PreviewRevocationRequest{
				Cluster: request.GetCluster(), Selector: fleet.GetSelector(), SignerClass: request.GetSignerClass(), Emergency: request.GetEmergency(),
				Id: request.GetId(), Reason: request.GetReason(), Pace: fleet,
			})
		case !many:
			return c.revoke(ctx, request, wait, time.Duration(*timeout))
		}
		return c.startCampaign(ctx, &pb.CreateCampaignRequest{Id: request.GetId(), Request: fleet}, wait, time.Duration(*timeout))
	})
	return cmd
}

// withRetryHint is for a request that may have been taken, though its reply was lost.
func withRetryHint(err error, what, id string) error {
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled {
		return fmt.Errorf("%s; to try again without starting a second %s, add --id %s", status.Convert(err).Message(), what, id)
	}
	return err
}

// sayRepeat comes before all else, so that an old result is not taken for a new one. end is nil for what is still going on.
func sayRepeat(header metadata.MD, what, id, state string, start, end *timestamppb.Timestamp) {
	switch {
	case len(header.Get(pb.RepeatHeader)) == 0:
	case end != nil:
		progress(fmt.Sprintf("warning: %s %s was already finished at %s, as %s. Nothing was done now, and what follows is that old result. "+
			"For a new %[1]s, use another id.", what, id, stamp(end), state))
	default:
		progress(fmt.Sprintf("warning: %s %s was already requested at %s, and is %s. Nothing new was started.", what, id, stamp(start), state))
	}
}

func (c *cli) revoke(ctx context.Context, request *pb.CreateRevocationRequest, wait bool, limit time.Duration) error {
	var header metadata.MD
	r, err := c.revocations().CreateRevocation(ctx, request, grpc.Header(&header))
	if err != nil {
		return withRetryHint(err, "revocation", request.GetId())
	}
	if sayRepeat(header, "revocation", r.GetId(), r.GetState(), r.GetCreateTime(), r.GetEndTime()); wait {
		return c.await(ctx, r.GetId(), limit)
	}
	return printOne(c.format, r, showBrief)
}

func (c *cli) startCampaign(ctx context.Context, request *pb.CreateCampaignRequest, wait bool, limit time.Duration) error {
	var header metadata.MD
	started, err := c.campaigns().CreateCampaign(ctx, request, grpc.Header(&header))
	if err != nil {
		return withRetryHint(err, "campaign", request.GetId())
	}
	if sayRepeat(header, "campaign", started.GetId(), started.GetState(), started.GetCreateTime(), started.GetEndTime()); wait {
		return c.awaitCampaign(ctx, started, limit)
	}
	return printOne(c.format, started, showCampaignResult)
}
