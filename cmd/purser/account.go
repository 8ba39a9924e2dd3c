package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) accounts() pb.AccountServiceClient { return pb.NewAccountServiceClient(c.conn) }

func (c *cli) accountCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "account", Aliases: []string{"accounts"}, Short: "Show, steer, import and export AWS accounts"}
	get := func(ctx context.Context, id string) (*pb.Account, error) {
		return c.accounts().GetAccount(ctx, &pb.GetAccountRequest{Id: id})
	}
	cmd.AddCommand(
		c.accountList(), c.accountImport(), c.accountExport(),
		showing(c, "get ID", "Show an account in full", showAccount, get),
		showing(c, "explain ID", "Say what an account waits for, and what can be done", explainAccount, get),
		showing(c, "resume ID", "Let Purser work on an account again", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
			return c.accounts().ResumeAccount(ctx, &pb.ResumeAccountRequest{Id: id})
		}),
		showing(c, "retry ID", "Return a Failed or Quarantined account to the step that failed", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
			return c.accounts().RetryAccount(ctx, &pb.RetryAccountRequest{Id: id})
		}),
		c.accountPause(), c.accountWaive(), c.accountRotate(), c.accountClose(), c.accountDelete(),
	)
	return cmd
}

func reasonFlag(cmd *cobra.Command, into *string) *cobra.Command {
	cmd.Flags().StringVar(into, "reason", "", "why, for the log")
	return cmd
}

func (c *cli) accountPause() *cobra.Command {
	var reason string
	return reasonFlag(showing(c, "pause ID", "Stop all work on an account, and keep it from claims", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
		return c.accounts().PauseAccount(ctx, &pb.PauseAccountRequest{Id: id, Reason: reason})
	}), &reason)
}

func (c *cli) accountWaive() *cobra.Command {
	var code, reason string
	cmd := showing(c, "waive ID --quota CODE --reason TEXT", "Let an account go on without a quota", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
		return c.accounts().WaiveQuota(ctx, &pb.WaiveQuotaRequest{Id: id, QuotaCode: code, Reason: reason})
	})
	cmd.Flags().StringVar(&code, "quota", "", "the quota's code, such as L-1216C47A; the waiver holds in all regions")
	requireFlags(reasonFlag(cmd, &reason), "quota", "reason")
	return cmd
}

func (c *cli) accountRotate() *cobra.Command {
	var console bool
	cmd := showing(c, "rotate ID", "Put a new key into the claim's Secret, and delete the old one", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
		return c.accounts().RotateAccount(ctx, &pb.RotateAccountRequest{Id: id, Console: console})
	})
	cmd.Flags().BoolVar(&console, "console", false, "remove the admin user's console password, and leave the key")
	return cmd
}

func (c *cli) accountClose() *cobra.Command {
	var reason string
	return reasonFlag(showing(c, "close ID", "Close an unclaimed account in AWS, with all that is in it", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
		return c.accounts().CloseAccount(ctx, &pb.CloseAccountRequest{Id: id, Reason: reason})
	}), &reason)
}

func (c *cli) accountDelete() *cobra.Command {
	var reason string
	var forget bool
	cmd := showing(c, "delete ID", "Remove Purser's IAM objects from an unclaimed account, and leave it open in AWS", explainAccount, func(ctx context.Context, id string) (*pb.Account, error) {
		return c.accounts().DeleteAccount(ctx, &pb.DeleteAccountRequest{Id: id, Reason: reason, Forget: forget})
	})
	cmd.Flags().BoolVar(&forget, "forget", false, "change nothing in the account, as for one that cannot be reached")
	return reasonFlag(cmd, &reason)
}

func (c *cli) accountList() *cobra.Command {
	f := &pb.AccountFilter{}
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List accounts, oldest first",
		Long:    "List the accounts that pass all filters. To turn a filter round, write it as in --claimed=false.",
		Example: "  purser account list --pool default --never-claimed\n  purser account list --open-quota-requests -o json",
		Args:    needs(),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.State, "state", "", "only those in this state, such as Quarantined")
	flags.StringVar(&f.Pool, "pool", "", "only those in this pool")
	flags.StringVar(&f.LegalEntity, "legal-entity", "", "only those that belong to this legal entity")
	question := func(into **bool, name, usage string) {
		flags.BoolFunc(name, "only those "+usage, func(value string) error {
			answer, err := strconv.ParseBool(value)
			if *into = &answer; err != nil {
				return errors.New("use true or false")
			}
			return nil
		})
	}
	question(&f.Failed, "failed", "that are Failed")
	question(&f.Progressing, "progressing", "that are Creating, InitializingRegions or PendingVerification")
	question(&f.Claimed, "claimed", "that a claim holds")
	question(&f.EverClaimed, "ever-claimed", "that have a legal entity, or are reused")
	question(&f.NeverClaimed, "never-claimed", "that any legal entity can have")
	question(&f.Reused, "reused", "that were cleaned for reuse")
	question(&f.Byoc, "byoc", "that are a customer's own")
	question(&f.Sts, "sts", "in STS mode")
	question(&f.PendingDeletion, "pending-deletion", "that have a deletion time, or are Deleting")
	question(&f.InPool, "in-pool", "that are in any pool")
	question(&f.OpenQuotaRequests, "open-quota-requests", "with a quota request that is open")
	question(&f.OpenRegionRequests, "open-region-requests", "with a region request that is open")
	question(&f.MissingIamUser, "missing-iam-user", "that are reused and lack their IAM user, which Purser repairs")
	question(&f.Paused, "paused", "that are paused")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		list := newList(c.format, []string{"ID", "AWS ID", "STATE", "POOL", "LEGAL ENTITY", "CLAIM", "NOTES"}, accountRow)
		return printPages(list, func(token string) ([]*pb.Account, string, error) {
			response, err := c.accounts().ListAccounts(ctx, &pb.ListAccountsRequest{Filter: f, PageToken: token, PageSize: 1000})
			return response.GetAccounts(), response.GetNextPageToken(), err
		})
	})
	return cmd
}
