package main

import (
	"context"
	"crypto/rand"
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

const revokeHelp = `Revoke every client certificate of a signer class: one CA and all that it has issued. To end only
the credentials of one leaked file, run purser contain FILE instead.

Purser replaces the class's CA, removes the old CA from the CA bundle, proves that every API server
replica refuses it, ends the open sessions, and reissues the certificates that it manages. Everyone else
who holds a certificate of the class needs a new one. Once Purser has begun to replace the CA, the
revocation cannot be cancelled. --dry-run shows what would change.

Ending sessions closes every client's connection to the API servers, one replica at a time. Clients
reconnect. Where the class's Secrets are in the guarded cluster, a holder could read the new certificates,
so they are withheld until the sessions have ended: the class has a short outage, and a replica without
an agent must be restarted. If nothing has leaked, use --routine, which has no outage and ends no session.

A revocation does not stop:
  - tokens, role bindings and workloads that the thief created: find them in the cluster's audit log
  - certificates from any other CA, including the cluster's own and those of other classes
  - servers that have their own client CA file, such as kubelets
  - root on a node, or on Purser's own machine

The old certificates may work until the state is Revoked. With --wait, the command exits 0 only then.
Without --wait, exit 0 means only that the request is recorded. Ctrl-C does not stop the revocation.
With --selector, a campaign revokes the class on each cluster that matches.`

func (c *cli) revokeCommand() *cobra.Command {
	request, campaign := &pb.CreateRevocationRequest{}, &pb.CampaignRequest{}
	var wait, dryRun bool
	cmd := command("revoke (--cluster C | --selector LABELS) --class K",
		"Revoke every certificate of a signer class, on one cluster or on many")
	cmd.Long = revokeHelp
	cmd.Example = `  purser revoke --cluster prod-1 --class customer-break-glass --dry-run
  purser revoke --cluster prod-1 --class customer-break-glass --reason "laptop stolen" --wait
  purser revoke --selector env=prod --class sre-break-glass --canary 2 --wait`
	flags := cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.SignerClass, "class", "", "the signer class; with --cluster, also several, as a,b")
	flags.StringVar(&request.Id, "id", "", "the revocation or campaign id; a repeat starts nothing (default: a new id)")
	flags.StringVar(&request.Reason, "reason", "", reasonUsage)
	flags.BoolVar(&request.Emergency, "emergency", false, "remove the old CA first; the class has a short outage")
	flags.BoolVar(&request.Routine, "routine", false, "a planned rotation: no outage, and no session is ended")
	flags.BoolVar(&dryRun, "dry-run", false, "show what would happen; change and record nothing")
	flags.BoolVar(&wait, "wait", false, "show each step, and exit 0 only once the revocation is proven")
	flags.StringVarP(&campaign.Selector, "selector", "l", "", "revoke on all clusters with these labels, such as env=prod")
	flags.Uint32Var(&campaign.Canary, "canary", 0, "campaign: the rest wait for this many clusters, the first by name")
	flags.Uint32Var(&campaign.Concurrency, "concurrency", 0,
		"campaign: how many revocations run at once (default: 20, rising to a fifth of the clusters, and at most 100)")
	maxFailures := flags.Uint32("max-failures", 0,
		"campaign: pause when more clusters than this have failed or stalled (default: a tenth, and at least 3)")
	stallAfter := flags.Duration("stall-after", 5*time.Minute,
		"campaign: a revocation that waits for longer frees its slot, counts as a failure, and keeps trying")
	timeout := timeoutFlag(cmd)
	requireFlags(cmd, "class")
	cmd.MarkFlagsOneRequired("cluster", "selector")
	cmd.MarkFlagsMutuallyExclusive("cluster", "selector")
	cmd.MarkFlagsMutuallyExclusive("routine", "emergency")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		if request.GetId() == "" && !dryRun {
			request.Id = newID()
		}
		classes := strings.Split(request.GetSignerClass(), ",")
		request.SignerClass, request.WithClasses = classes[0], classes[1:]
		campaign.SignerClass, campaign.Reason, campaign.Routine = classes[0], request.GetReason(), request.GetRoutine()
		campaign.Emergency, campaign.StallAfter = request.GetEmergency(), durationpb.New(*stallAfter)
		if flags.Changed("max-failures") {
			campaign.MaxFailures = maxFailures
		}
		switch many := flags.Changed("selector"); {
		case !many && slices.ContainsFunc([]string{"canary", "concurrency", "max-failures", "stall-after"}, flags.Changed):
			return badInputf("--canary, --concurrency, --max-failures and --stall-after are for a campaign: " +
				"give --selector in place of --cluster")
		case many && len(classes) > 1:
			return badInputf("a campaign revokes one class: start one for each, or give --cluster")
		case flags.Changed("concurrency") && campaign.GetConcurrency() == 0 || *stallAfter <= 0:
			return badInputf("--concurrency and --stall-after must be above 0")
		case dryRun:
			return c.preview(ctx, &pb.PreviewRevocationRequest{
				Cluster: request.GetCluster(), Selector: campaign.GetSelector(), SignerClass: request.GetSignerClass(),
				Emergency: request.GetEmergency(), Id: request.GetId(), Reason: request.GetReason(), Pace: campaign,
				Routine: request.GetRoutine(), WithClasses: request.GetWithClasses(),
			})
		case !many:
			r, err := starter[*pb.CreateRevocationRequest, *pb.Revocation]{
				"revocation", c.revocations.CreateRevocation, c.getRevocation,
			}.run(ctx, c, cmd, request, timeout)
			switch {
			case err != nil:
				return err
			case len(classes) > 1:
				return c.followTogether(ctx, r, wait, *timeout)
			case wait:
				return c.await(ctx, r.GetId(), *timeout)
			}
			return printOne(c.format, r, showBrief)
		}
		create := &pb.CreateCampaignRequest{Id: request.GetId(), Request: campaign}
		started, err := starter[*pb.CreateCampaignRequest, *pb.Campaign]{
			"campaign", c.campaigns.CreateCampaign, c.getCampaign,
		}.run(ctx, c, cmd, create, timeout)
		if err != nil {
			return err
		} else if wait {
			return c.awaitCampaign(ctx, started, *timeout)
		}
		return printOne(c.format, started, showCampaignResult)
	})
}

// newID is for a request that has no --id. The client chooses it, so that a request whose reply is lost can be retried.
func newID() string {
	return time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
}

// job is a revocation, a campaign or an incident.
type job interface {
	GetState() string
	GetCreateTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
}

// start sends an idempotent request. If the reply may have been lost, the error says how to retry. If the request
// is a repeat, start warns before any other output, so that an old result is not mistaken for a new result.
func start[Q interface{ GetId() string }, R job](ctx context.Context, what string, call rpc[Q, R], q Q) (R, error) {
	var header metadata.MD
	r, err := call(ctx, q, grpc.Header(&header))
	switch s := status.Convert(err); {
	case s.Code() == codes.Unavailable || s.Code() == codes.DeadlineExceeded || s.Code() == codes.Canceled:
		err = fmt.Errorf("%s; to try again without starting a second %s, add --id %s", s.Message(), what, q.GetId())
	case err != nil || len(header.Get(pb.RepeatHeader)) == 0:
	case r.GetEndTime() != nil:
		progress(fmt.Sprintf("warning: %s %s was already finished at %s, as %s. Nothing was done now, and what follows "+
			"is that old result. For a new %[1]s, use another id.", what, q.GetId(), stamp(r.GetEndTime()), r.GetState()))
	default:
		progress(fmt.Sprintf("warning: %s %s was already requested at %s, and is %s. Nothing new was started.",
			what, q.GetId(), stamp(r.GetCreateTime()), r.GetState()))
	}
	return r, err
}
