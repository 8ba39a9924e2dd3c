package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) claimCommand() *cobra.Command {
	g := c.group("claim", "claims", "Claim and release AWS accounts", c.claimCreate(), c.claimList(), c.claimRelease())
	addVerb(g, "get ID", "Show a claim", c.claims.GetClaim, showClaim)
	cmd, extend := addVerb(g, "extend ID --ttl DURATION", "Put off a claim's expiry", c.claims.ExtendClaim, showClaim)
	ttlFlag(cmd, &extend.Ttl, "the `duration` that the claim should last from now, such as 72h")
	requireFlags(cmd, "ttl")
	return g.Command
}

func ttlFlag(cmd *cobra.Command, into **durationpb.Duration, usage string) {
	cmd.Flags().Func("ttl", usage, func(text string) error {
		ttl, err := time.ParseDuration(text)
		if *into = durationpb.New(ttl); err != nil {
			return errors.New("use a duration in s, m or h, such as 72h")
		}
		return nil
	})
}

func (c *cli) claimCreate() *cobra.Command {
	access := &pb.ClaimAccess{}
	request := &pb.CreateClaimRequest{Access: access}
	cmd := command("create ID --pool P --legal-entity E --secret NS/NAME",
		"Get an account, with its key in a Kubernetes Secret")
	cmd.Long = `Get an account from a pool, or register an account that a customer owns.
The command is idempotent: the same ID and flags give the same claim.`
	cmd.Example = `  purser claim create payments --pool default --legal-entity acme --secret tenant-a/aws --wait
  purser claim create analytics --legal-entity acme --secret tenant-a/aws \
    --byoc-account 123456789012 --byoc-secret customer-keys
  purser claim create edge --legal-entity acme \
    --sts-role arn:aws:iam::123456789012:role/installer --sts-external-id 7f3a`
	flags := cmd.Flags()
	flags.StringVar(&request.Pool, "pool", "", "the pool (see purser pool list)")
	flags.StringVar(&request.LegalEntity, "legal-entity", "", "the customer's id; no other customer ever gets the account")
	flags.StringVar(&access.Secret, "secret", "", "NAMESPACE/NAME of the Secret for the key")
	flags.StringVar(&request.ByocAccountId, "byoc-account", "", "a customer's own AWS account id, instead of --pool")
	flags.StringVar(&access.ByocSecret, "byoc-secret", "", "the Secret with the customer's keys, in --secret's namespace")
	flags.StringVar(&access.StsRoleArn, "sts-role", "", "the ARN of a customer's role, instead of --pool; creates no key")
	flags.StringVar(&access.StsExternalId, "sts-external-id", "", "the external id that the role requires")
	ttlFlag(cmd, &request.Ttl,
		"release the claim this `duration` after it is Ready; by default, the pool's maxTTL, or never")
	requireFlags(cmd, "legal-entity")
	return c.client(cmd, changeClaim(c, cmd, claim.Ready, c.claims.CreateClaim, request))
}

func (c *cli) claimRelease() *cobra.Command {
	cmd := command("release ID", "End a claim, and wipe its account")
	cmd.Long = `Remove the tenant's access, and delete the claim's Secret. An account from a pool is then wiped.
In an account that a customer owns, only Purser's IAM objects are deleted.`
	dryRun := cmd.Flags().Bool("dry-run", false, "list what would be deleted and what would stay, and change nothing")
	request := &pb.ReleaseClaimRequest{}
	cmd.Flags().StringVar(&request.Reason, "reason", "", reasonUsage)
	release := changeClaim(c, cmd, claim.Released, c.claims.ReleaseClaim, request)
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return c.client(cmd, func(ctx context.Context, args []string) error {
		if !*dryRun {
			return release(ctx, args)
		}
		preview, err := c.claims.PreviewRelease(ctx, &pb.PreviewReleaseRequest{Id: args[0]})
		if err == nil {
			err = printWhole(c.format, preview, showReleasePreview)
		}
		if err == nil && len(preview.GetFailures()) > 0 {
			return errors.New("the list is not complete, since AWS did not answer everywhere")
		}
		return err
	})
}

func showReleasePreview(p *page, preview *pb.ReleasePreview) {
	p.row("This is a dry run: nothing has changed.")
	table(p, preview.GetResources(), []string{"FATE", "KIND", "REGION", "NAME", "WHY"}, func(f *pb.ResourceFate) []string {
		r := f.GetResource()
		return []string{f.GetFate(), r.GetKind(), cmp.Or(r.GetRegion(), "-"), cmp.Or(r.GetName(), r.GetId()), f.GetReason()}
	})
	if p.row(); preview.GetOmitted() > 0 {
		p.rowf("%d more are not shown.", preview.GetOmitted())
	}
	for _, note := range slices.Concat(preview.GetNotes(), preview.GetFailures()) {
		p.row(note)
	}
}

// changeClaim returns the action that sends the request and, with --wait, follows the claim until it reaches the goal.
func changeClaim[Q proto.Message](
	c *cli, cmd *cobra.Command, goal fsm.State, call rpc[Q, *pb.Claim], request Q,
) func(context.Context, []string) error {
	wait := cmd.Flags().Bool("wait", false, "show each step, and exit 0 only once the claim is "+string(goal))
	timeout := timeoutFlag(cmd)
	return func(ctx context.Context, args []string) error {
		setField(request, "id", args[0])
		got, err := call(ctx, request)
		if err == nil && *wait {
			got, err = c.awaitClaim(ctx, got, goal, *timeout)
		}
		if err == nil {
			err = printOne(c.format, got, showClaim)
		}
		switch state := fsm.State(got.GetState()); {
		case err != nil || !*wait && (goal == claim.Released || !settled(got, claim.Released)):
			return err
		case state == goal && got.GetUnclean():
			return fmt.Errorf("claim %s is released, but the tenant's access or resources may remain: "+
				"see purser account explain %s", got.GetId(), got.GetAccount())
		case state == goal:
			return nil
		case settled(got, goal):
			return fmt.Errorf("claim %s is %s, not %s", got.GetId(), state, goal)
		}
		return fmt.Errorf("%s; claim %s continues, and to follow it run this command again",
			whyStopped(ctx, *timeout), got.GetId())
	}
}

// settled reports whether a claim has reached the goal, or cannot reach it without a person.
func settled(got *pb.Claim, goal fsm.State) bool {
	ends := []fsm.State{claim.Released}
	if goal == claim.Ready {
		ends = append(ends, claim.Ready, claim.Failed, claim.Releasing)
	}
	return slices.Contains(ends, fsm.State(got.GetState()))
}

// awaitClaim follows a claim and returns its latest state, also after a timeout or an interrupt.
func (c *cli) awaitClaim(ctx context.Context, last *pb.Claim, goal fsm.State, limit time.Duration) (*pb.Claim, error) {
	ctx, cancel := within(ctx, limit)
	defer cancel()
	err := persist(ctx, func() error {
		stream, err := c.claims.WatchClaim(ctx, &pb.WatchClaimRequest{Id: last.GetId()})
		return receive(stream, err, func(update *pb.WatchClaimResponse) error {
			if last = update.GetClaim(); update.GetRecord() != nil {
				progress(stepLine(update.GetRecord()))
			}
			if settled(last, goal) {
				return errEnough
			}
			return nil
		})
	})
	if errors.Is(err, errEnough) || ctx.Err() != nil {
		err = nil
	}
	return last, err
}

func (c *cli) claimList() *cobra.Command {
	request := &pb.ListClaimsRequest{}
	cmd := command("list", "List claims, oldest first")
	cmd.Flags().StringVar(&request.State, "state", "", "only claims in this state, such as Pending")
	cmd.Flags().StringVar(&request.Pool, "pool", "", "only claims in this pool")
	cmd.Flags().StringVar(&request.LegalEntity, "legal-entity", "", "only claims of this legal entity")
	header := []string{"ID", "STATE", "POOL", "LEGAL ENTITY", "ACCOUNT", "AWS ID", "SECRET", "WAITING", "EXPIRES"}
	list := newList(c, header, func(c *pb.Claim) []string {
		return []string{
			c.GetId(), c.GetState(), c.GetPool(), c.GetLegalEntity(), c.GetAccount(), c.GetAwsAccountId(),
			c.GetAccess().GetSecret(), c.GetWait().GetReason(), expiry(c),
		}
	})
	return listing(cmd, list, c.claims.ListClaims, request, (*pb.ListClaimsResponse).GetClaims)
}

func expiry(c *pb.Claim) string {
	switch {
	case fsm.In(c, claim.Releasing, claim.Released) || c.GetTtl() == nil:
		return ""
	case c.GetExpireTime() == nil:
		return c.GetTtl().AsDuration().String() + " after Ready"
	case c.GetWarning() != "":
		return stamp(c.GetExpireTime()) + " (put off)"
	}
	return stamp(c.GetExpireTime())
}

func showClaim(p *page, c *pb.Claim) {
	if c.GetMessage() != "" {
		p.rowf("Claim %s is %s: %s.", c.GetId(), c.GetState(), c.GetMessage())
	} else {
		p.rowf("Claim %s is %s.", c.GetId(), c.GetState())
	}
	p.row()
	p.field("Account", c.GetAccount())
	p.field("AWS id", c.GetAwsAccountId())
	p.field("Pool", c.GetPool())
	p.field("Legal entity", c.GetLegalEntity())
	if role := c.GetAccess().GetStsRoleArn(); role != "" {
		p.field("STS role", role)
	} else {
		p.field("Secret", c.GetAccess().GetSecret())
	}
	p.field("Requested", stamp(c.GetCreateTime())+" by "+headline.Actor(c.GetRequester()))
	p.field("Expires", expiry(c))
	p.field("AccountClaim", c.GetObject().GetName())
	if c.GetWarning() != "" && fsm.In(c, claim.Ready) {
		p.section("Warning: " + c.GetWarning() + ".")
	}
	showWaiting(p, c.GetWait())
	if c.GetState() == string(claim.Failed) {
		p.section("To see what can be done: purser account explain " + c.GetAccount())
	}
}
