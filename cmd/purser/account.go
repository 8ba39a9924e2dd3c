package main

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) accountCommand() *cobra.Command {
	g := c.group("account", "accounts", "Show, manage, import and export AWS accounts",
		c.accountList(), c.accountImport(), c.accountExport())
	api, explain := c.accounts, explainAccount
	addVerb(g, "get ID", "Show an account in full", api.GetAccount, showAccount)
	addVerb(g, "explain ID", "Say what an account waits for, and what you can do", api.GetAccount, explain)
	addVerb(g, "pause ID", "Stop all work on an account, and give it to no claim", api.PauseAccount, explain)
	cmd, resume := addVerb(g, "resume ID", "Let Purser work on a paused account again", api.ResumeAccount, explain)
	cmd.Flags().BoolVar(&resume.LiftHold, "lift-hold", false, "also lift a hold that the account was imported with")
	cmd, retry := addVerb(g, "retry ID", "Return a Failed or Quarantined account to the step that failed",
		api.RetryAccount, explain)
	cmd.Flags().BoolVar(&retry.Remove, "remove", false,
		"delete the resources that are up for review, instead of keeping them")
	addVerb(g, "close ID", "Close an unclaimed account in AWS, with everything in it", api.CloseAccount, explain)

	cmd, waive := addVerb(g, "waive ID --quota CODE --reason TEXT", "Let an account continue without a quota increase",
		api.WaiveQuota, explain)
	cmd.Flags().StringVar(&waive.QuotaCode, "quota", "", "the quota's code, such as L-1216C47A; applies to all regions")
	requireFlags(cmd, "quota", "reason")

	cmd, rotate := addVerb(g, "rotate ID", "Put a new access key into the claim's Secret, and delete the old key",
		api.RotateAccount, explain)
	cmd.Flags().BoolVar(&rotate.Console, "console", false, "remove the admin user's console password, and keep the key")

	cmd, remove := addVerb(g, "delete ID",
		"Remove Purser's IAM objects from an unclaimed account, and leave it open in AWS", api.DeleteAccount, explain)
	cmd.Flags().BoolVar(&remove.Forget, "forget", false, "change nothing in AWS; use this for an unreachable account")
	return g.Command
}

func (c *cli) accountList() *cobra.Command {
	f := &pb.AccountFilter{}
	cmd := command("list", "List accounts, oldest first")
	cmd.Long = "List the accounts that match all filters. To negate a filter, write it as in --claimed=false."
	cmd.Example = `  purser account list --pool default --never-claimed
  purser account list --open-quota-requests -o json`
	flags := cmd.Flags()
	flags.StringVar(&f.State, "state", "", "only accounts in this state, such as Quarantined")
	flags.StringVar(&f.Pool, "pool", "", "only accounts in this pool")
	flags.StringVar(&f.LegalEntity, "legal-entity", "", "only accounts that belong to this legal entity")
	boolFilter := func(into **bool, name, usage string) {
		flags.BoolFunc(name, "only accounts "+usage, func(value string) error {
			answer, err := strconv.ParseBool(value)
			if *into = &answer; err != nil {
				return errors.New("use true or false")
			}
			return nil
		})
	}
	boolFilter(&f.Failed, "failed", "that are Failed")
	boolFilter(&f.Progressing, "progressing", "that are Creating, InitializingRegions or PendingVerification")
	boolFilter(&f.Claimed, "claimed", "that a claim holds")
	boolFilter(&f.EverClaimed, "ever-claimed", "that have a legal entity, or are reused")
	boolFilter(&f.NeverClaimed, "never-claimed", "that were never claimed, so any legal entity can have them")
	boolFilter(&f.Reused, "reused", "that were cleaned for reuse")
	boolFilter(&f.Byoc, "byoc", "that a customer owns")
	boolFilter(&f.Sts, "sts", "in STS mode")
	boolFilter(&f.PendingDeletion, "pending-deletion", "that have a deletion time, or are Deleting")
	boolFilter(&f.InPool, "in-pool", "that are in any pool")
	boolFilter(&f.OpenQuotaRequests, "open-quota-requests", "with an open quota request")
	boolFilter(&f.OpenRegionRequests, "open-region-requests", "with an open region request")
	boolFilter(&f.MissingIamUser, "missing-iam-user",
		"that were imported as reused with no IAM user, and are not listed yet")
	boolFilter(&f.Paused, "paused", "that are paused")
	request := &pb.ListAccountsRequest{Filter: f, PageSize: 1000}
	list := newList(c, []string{"ID", "AWS ID", "STATE", "POOL", "LEGAL ENTITY", "CLAIM", "NOTES"}, accountRow)
	return listing(cmd, list, c.accounts.ListAccounts, request, (*pb.ListAccountsResponse).GetAccounts)
}
