package rpc

import (
	"context"
	"strings"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
)

type accountService struct {
	pb.UnimplementedAccountServiceServer
	*API
}

func newAccountService(a *API) Service {
	return Service{Desc: &pb.AccountService_ServiceDesc, Server: a.Accounts(), Rules: auth.Rules{
		pb.AccountService_GetAccount_FullMethodName:     {Roles: auth.Viewers, Global: true},
		pb.AccountService_ListAccounts_FullMethodName:   {Roles: auth.Viewers, Global: true},
		pb.AccountService_ExportAccounts_FullMethodName: {Roles: auth.Auditors, Global: true},
		pb.AccountService_ImportAccounts_FullMethodName: {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_PauseAccount_FullMethodName:   {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_ResumeAccount_FullMethodName:  {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_RetryAccount_FullMethodName:   {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_WaiveQuota_FullMethodName:     {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_RotateAccount_FullMethodName:  {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_CloseAccount_FullMethodName:   {Roles: auth.Admins, Global: true, Writes: true},
		pb.AccountService_DeleteAccount_FullMethodName:  {Roles: auth.Admins, Global: true, Writes: true},
	}}
}

// Accounts returns the account service.
func (a *API) Accounts() pb.AccountServiceServer { return accountService{API: a} }

func (s accountService) find(ctx context.Context, view *projection.View, id string) (*pb.Account, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	a, err := projection.State[*pb.Account](ctx, view, account.Machine.Stream(id))
	if holders := s.Pools.Holders(id); err == nil && a == nil && len(holders) > 1 {
		return nil, invalidf("AWS account %s is several accounts, so name one: %s", id,
			words.Join(holders, ", ", (*pb.Account).GetId))
	}
	if err == nil && a == nil {
		a, err = projection.State[*pb.Account](ctx, view, account.Machine.Stream(s.Pools.Holder(id)))
	}
	if err == nil && a == nil {
		err = apierr.UnknownAccount.Errorf("there is no account %q: see purser account list", id)
	}
	return a, err
}

func (s accountService) GetAccount(ctx context.Context, req *pb.GetAccountRequest) (*pb.Account, error) {
	return command.Get(ctx, s.Dispatcher, s.find, req.GetId())
}

func (s accountService) ListAccounts(ctx context.Context,
	req *pb.ListAccountsRequest) (*pb.ListAccountsResponse, error) {
	filter := req.GetFilter()
	matches := func(a *pb.Account) bool { return account.Matches(a, filter) }
	q := query[*pb.Account]{machine: account.Machine, state: filter.GetState(), matches: matches}
	accounts, next, err := q.list(ctx, s.API, req)
	return &pb.ListAccountsResponse{Accounts: accounts, NextPageToken: next}, err
}

// update runs a command on an account and its claim.
func (s accountService) update(ctx context.Context, verb string, req updateRequest,
	decide func(*pb.Account, *pb.Claim) (events, error)) (*pb.Account, error) {
	return update(ctx, s.API, s.find, req, func(view *projection.View, a *pb.Account) (events, error) {
		c, err := projection.State[*pb.Claim](ctx, view, claim.Machine.Stream(a.GetClaim()))
		if err != nil {
			return nil, err
		}
		records, err := decide(a, c)
		if err != nil {
			return nil, apierr.WrongState.Errorf("cannot %s account %q: %v", verb, a.GetId(), err)
		}
		return records, nil
	})
}

func (s accountService) PauseAccount(ctx context.Context, req *pb.PauseAccountRequest) (*pb.Account, error) {
	return s.update(ctx, "pause", req, func(a *pb.Account, _ *pb.Claim) (events, error) {
		return account.Pause(a, req.GetReason())
	})
}

func (s accountService) ResumeAccount(ctx context.Context, req *pb.ResumeAccountRequest) (*pb.Account, error) {
	return s.update(ctx, "resume", req, func(a *pb.Account, _ *pb.Claim) (events, error) {
		return account.Resume(a, req.GetLiftHold(), req.GetReason())
	})
}

func (s accountService) RetryAccount(ctx context.Context, req *pb.RetryAccountRequest) (*pb.Account, error) {
	return s.update(ctx, "retry", req, func(a *pb.Account, c *pb.Claim) (events, error) {
		if req.GetRemove() {
			return account.RetryRemoving(a, req.GetReason())
		}
		return account.Retry(a, c, req.GetReason())
	})
}

func (s accountService) WaiveQuota(ctx context.Context, req *pb.WaiveQuotaRequest) (*pb.Account, error) {
	if req.GetQuotaCode() == "" || strings.TrimSpace(req.GetReason()) == "" {
		return nil, invalidf("a quota's code and a reason are required for a waiver")
	}
	return s.update(ctx, "waive a quota of", req, func(a *pb.Account, c *pb.Claim) (events, error) {
		return account.Waive(a, c, req.GetQuotaCode(), req.GetReason())
	})
}

func (s accountService) RotateAccount(ctx context.Context, req *pb.RotateAccountRequest) (*pb.Account, error) {
	return s.update(ctx, "rotate", req, func(a *pb.Account, _ *pb.Claim) (events, error) {
		return account.Rotate(a, req.GetConsole())
	})
}

func (s accountService) CloseAccount(ctx context.Context, req *pb.CloseAccountRequest) (*pb.Account, error) {
	ctx = command.Asking(ctx, &pb.HeldRequest{
		Id: req.GetId(), Reason: req.GetReason(), Kind: &pb.HeldRequest_CloseAccount{CloseAccount: true},
	})
	return s.update(ctx, "close", req, func(a *pb.Account, _ *pb.Claim) (events, error) {
		return account.Close(a, s.Pools.Settings(), req.GetReason())
	})
}

func (s accountService) DeleteAccount(ctx context.Context, req *pb.DeleteAccountRequest) (*pb.Account, error) {
	return s.update(ctx, "delete", req, func(a *pb.Account, _ *pb.Claim) (events, error) {
		return account.Delete(a, s.Pools.Settings(), req.GetReason(), req.GetForget())
	})
}
