package provisioning

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm/account"
)

// This file has the safety checks. The machines never ask for what the checks refuse,
// but the checks ask AWS again before each change, in case a machine or the log is wrong.

func forbid(format string, args ...any) error {
	return &account.Error{Class: account.Guarded, Message: fmt.Sprintf(format, args...)}
}

// checkTarget refuses the accounts that Purser must leave alone.
func (v *Visit) checkTarget(ctx context.Context) error {
	id := v.account.GetAwsAccountId()
	if slices.Contains(v.Settings.Protected, id) {
		return forbid("account %s is in aws.protectedAccounts", id)
	}
	home, err := v.AWS.Home(ctx)
	switch {
	case err != nil:
		return err
	case id == "" || id == home.Management || id == home.Caller:
		return forbid("account %q is the management account, or the one whose credentials Purser has", id)
	}
	return nil
}

// checkChange also refuses an account that has a tenant whom the log does not know.
func (v *Visit) checkChange(ctx context.Context) error {
	if v.paused() {
		return errors.New("the account was paused meanwhile")
	}
	if err := v.checkTarget(ctx); err != nil || account.Customer(v.account) {
		return err
	}
	tags, err := v.AWS.Tags(ctx, v.account.GetAwsAccountId())
	if err == nil && !account.TagAllows(v.account, tags.Claim) {
		return forbid("the account's claim tag is %q, which the log does not expect", tags.Claim)
	}
	return err
}

// checkOwned refuses a customer's account.
func (v *Visit) checkOwned() error {
	if account.Customer(v.account) {
		return forbid("account %s is a customer's own", v.account.GetAwsAccountId())
	}
	return nil
}

func (v *Visit) checkCaller(ctx context.Context, m Member) error {
	caller, err := m.Caller(ctx)
	if id := v.account.GetAwsAccountId(); err == nil && caller != id {
		return forbid("the credentials for account %s are those of account %s", id, caller)
	}
	return err
}

// enter assumes the account's role, for reading. Changes go through change.
func (v *Visit) enter(ctx context.Context) (Member, error) {
	if v.member != nil {
		return v.member, nil
	}
	id, claim := v.account.GetAwsAccountId(), v.account.GetTenancy().GetAccess()
	access := Access{AccountID: id, RoleARN: fmt.Sprintf("arn:aws:iam::%s:role/%s", id, account.AccessRole(v.account))}
	if v.account.GetSts() {
		access.RoleARN, access.ExternalID = claim.GetStsRoleArn(), claim.GetStsExternalId()
	}
	if access.RoleARN == "" {
		return nil, errors.New("the claim's STS role is not known: import the account again, with its AccountClaim")
	}
	if err := v.checkTarget(ctx); err != nil {
		return nil, err
	}
	m := v.AWS.Enter(access)
	if err := v.checkCaller(ctx, m); err != nil {
		return nil, err
	}
	v.member = m
	return m, nil
}

// change makes one change through the account's role.
func (v *Visit) change(ctx context.Context, call func(Member) error) error {
	m, err := v.enter(ctx)
	if err != nil {
		return err
	}
	return v.changeAs(ctx, m, call)
}

func (v *Visit) changeAs(ctx context.Context, m Member, call func(Member) error) error {
	if err := v.checkChange(ctx); err != nil {
		return err
	}
	if err := v.checkCaller(ctx, m); err != nil {
		return err
	}
	return call(m)
}

// manage makes one change from the management account.
func (v *Visit) manage(ctx context.Context, call func(id string) error) error {
	if err := v.checkOwned(); err != nil {
		return err
	}
	if err := v.checkChange(ctx); err != nil {
		return err
	}
	return call(v.account.GetAwsAccountId())
}
