package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) claims() pb.ClaimServiceClient { return pb.NewClaimServiceClient(c.conn) }

func (c *cli) claimCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "claim", Aliases: []string{"claims"}, Short: "Claim an AWS account, and release it"}
	get := showing(c, "get ID", "Show a claim", showClaim, func(ctx context.Context, id string) (*pb.Claim, error) {
		return c.claims().GetClaim(ctx, &pb.GetClaimRequest{Id: id})
	})
	cmd.AddCommand(c.claimCreate(), get, c.claimList(), c.claimRelease())
	return cmd
}

func (c *cli) claimCreate() *cobra.Command {
	request := &pb.CreateClaimRequest{Access: &pb.ClaimAccess{}}
	cmd := &cobra.Command{
		Use:   "create ID --pool P --legal-entity E --secret NS/NAME",
		Short: "Get an account, with its key in a Kubernetes Secret",
		Long:  "Get an account from a pool, or bring a customer's own. The same id and request give the same claim, so it is safe to repeat.",
		Example: "  purser claim create payments --pool default --legal-entity acme --secret tenant-a/aws --wait\n" +
			"  purser claim create analytics --byoc-account 123456789012 --byoc-secret customer-keys --legal-entity acme --secret tenant-a/aws\n" +
			"  purser claim create edge --sts-role arn:aws:iam::123456789012:role/installer --sts-external-id 7f3a --legal-entity acme",
		Args: needs("an ID"),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Pool, "pool", "", "the pool (see purser pool list)")
	flags.StringVar(&request.LegalEntity, "legal-entity", "", "the customer's id; the account is this customer's for good")
	flags.StringVar(&request.Access.Secret, "secret", "", "NAMESPACE/NAME of the Secret for the key")
	flags.StringVar(&request.ByocAccountId, "byoc-account", "", "the id of a customer's own AWS account, in place of a pool")
	flags.StringVar(&request.Access.ByocSecret, "byoc-secret", "", "the Secret with that customer's keys, in the namespace of --secret")
	flags.StringVar(&request.Access.StsRoleArn, "sts-role", "", "the ARN of a role in a customer's own account, in place of a pool; no key is made")
	flags.StringVar(&request.Access.StsExternalId, "sts-external-id", "", "the external id that the role asks for")
	requireFlags(cmd, "legal-entity")
	return c.changeClaim(cmd, claim.Ready, func(ctx context.Context, id string) (*pb.Claim, error) {
		request.Id = id
		return c.claims().CreateClaim(ctx, request)
	})
}

func (c *cli) claimRelease() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release ID",
		Short: "End a claim, and wipe its account",
		Long:  "Take away the tenant's access, and delete the claim's Secret. A pool's account is then wiped. From a customer's own, only Purser's IAM objects go.",
		Args:  needs("an ID"),
	}
	return c.changeClaim(cmd, claim.Released, func(ctx context.Context, id string) (*pb.Claim, error) {
		return c.claims().ReleaseClaim(ctx, &pb.ReleaseClaimRequest{Id: id})
	})
}

// changeClaim makes a command that can wait for the claim to reach its goal.
func (c *cli) changeClaim(cmd *cobra.Command, goal fsm.State, call func(ctx context.Context, id string) (*pb.Claim, error)) *cobra.Command {
	wait := cmd.Flags().Bool("wait", false, "show each step, and exit 0 only once it is "+string(goal))
	timeout := timeoutFlag(cmd)
	cmd.RunE = c.client(func(ctx context.Context, args []string) error {
		got, err := call(ctx, args[0])
		if err == nil && *wait {
			got, err = c.awaitClaim(ctx, got, goal, time.Duration(*timeout))
		}
		if err == nil {
			err = printOne(c.format, got, showClaim)
		}
		switch state := fsm.State(got.GetState()); {
		case err != nil || !*wait && (goal == claim.Released || !awaited(got, claim.Released)):
			return err
		case state == goal && got.GetUnclean():
			return fmt.Errorf("claim %s is released, but the tenant's access or resources may remain: see purser account explain %s", got.GetId(), got.GetAccount())
		case state == goal:
			return nil
		case awaited(got, goal):
			return fmt.Errorf("claim %s is %s, not %s", got.GetId(), state, goal)
		case ctx.Err() != nil:
			return fmt.Errorf("interrupted; claim %s goes on, and to follow it run this command again", got.GetId())
		}
		return fmt.Errorf("timed out after %s; claim %s goes on, and to follow it run this command again", timeout, got.GetId())
	})
	return cmd
}

// awaited reports whether a claim has reached its goal, or will not by itself.
func awaited(got *pb.Claim, goal fsm.State) bool {
	ends := []fsm.State{claim.Released}
	if goal == claim.Ready {
		ends = append(ends, claim.Ready, claim.Failed, claim.Releasing)
	}
	return slices.Contains(ends, fsm.State(got.GetState()))
}

// awaitClaim returns the claim as it was last seen, also when the time is up.
func (c *cli) awaitClaim(ctx context.Context, claim *pb.Claim, goal fsm.State, limit time.Duration) (*pb.Claim, error) {
	ctx, cancel := within(ctx, limit)
	defer cancel()
	err := persist(ctx, func() error {
		stream, err := c.claims().WatchClaim(ctx, &pb.WatchClaimRequest{Id: claim.GetId()})
		return receive(stream, err, func(update *pb.WatchClaimResponse) error {
			if claim = update.GetClaim(); update.GetRecord() != nil {
				progress(stepLine(update.GetRecord()))
			}
			if awaited(claim, goal) {
				return errEnough
			}
			return nil
		})
	})
	if errors.Is(err, errEnough) || ctx.Err() != nil {
		err = nil
	}
	return claim, err
}

func (c *cli) claimList() *cobra.Command {
	request := &pb.ListClaimsRequest{}
	cmd := &cobra.Command{Use: "list", Short: "List claims, oldest first", Args: needs()}
	cmd.Flags().StringVar(&request.State, "state", "", "only those in this state, such as Pending")
	cmd.Flags().StringVar(&request.Pool, "pool", "", "only those on this pool")
	cmd.Flags().StringVar(&request.LegalEntity, "legal-entity", "", "only those of this legal entity")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		list := newList(c.format, []string{"ID", "STATE", "POOL", "LEGAL ENTITY", "ACCOUNT", "AWS ID", "SECRET", "WAITING"}, func(c *pb.Claim) []string {
			return []string{c.GetId(), c.GetState(), c.GetPool(), c.GetLegalEntity(), c.GetAccount(), c.GetAwsAccountId(), c.GetAccess().GetSecret(), c.GetWait().GetReason()}
		})
		return printPages(list, func(token string) ([]*pb.Claim, string, error) {
			request.PageToken = token
			response, err := c.claims().ListClaims(ctx, request)
			return response.GetClaims(), response.GetNextPageToken(), err
		})
	})
	return cmd
}

func showClaim(p *page, c *pb.Claim) {
	if c.GetMessage() != "" {
		p.row(fmt.Sprintf("Claim %s is %s: %s.", c.GetId(), c.GetState(), c.GetMessage()))
	} else {
		p.row(fmt.Sprintf("Claim %s is %s.", c.GetId(), c.GetState()))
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
	p.field("Requested", stamp(c.GetCreateTime())+" by "+actorName(c.GetRequester()))
	showWaiting(p, c.GetWait())
	if c.GetState() == string(claim.Failed) {
		p.section("To see what can be done: purser account explain " + c.GetAccount())
	}
}
