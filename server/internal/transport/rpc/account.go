package rpc

import (
	"context"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/projection"
)

type accountService struct {
	pb.UnimplementedAccountServiceServer
	*API
}

// Accounts returns the account service.
func (a *API) Accounts() pb.AccountServiceServer { return accountService{API: a} }

func (s accountService) find(ctx context.Context, view *projection.View, id string) (*pb.Account, error) {
	if err := checkName(id); err != nil {
		return nil, err
	}
	a, err := projection.State[*pb.Account](ctx, view, account.Machine.Stream(id))
	if err == nil && a == nil {
		a, err = accounts.Related[*pb.Account](ctx, view, account.Machine, s.Pools.Holder(id))
	}
	if err == nil && a == nil {
		err = apierr.UnknownAccount.Errorf("there is no account %q: see purser account list", id)
	}
	return a, err
}

func (s accountService) GetAccount(ctx context.Context, req *pb.GetAccountRequest) (a *pb.Account, err error) {
	err = s.untilSettled(func(view *projection.View) error {
		a, err = s.find(ctx, view, req.GetId())
		return err
	})
	return a, err
}

func (s accountService) ListAccounts(ctx context.Context, req *pb.ListAccountsRequest) (*pb.ListAccountsResponse, error) {
	filter := req.GetFilter()
	if err := checkState(account.Machine, filter.GetState()); err != nil {
		return nil, err
	}
	accounts, next, err := listOldestFirst(ctx, s.API, account.Machine, req, func(a *pb.Account) bool { return account.Matches(a, filter) })
	return &pb.ListAccountsResponse{Accounts: accounts, NextPageToken: next}, err
}

// steer appends what a command makes of an account and its claim.
func (s accountService) steer(ctx context.Context, verb, id, reason string, decide func(*pb.Account, *pb.Claim) ([]*pb.Record, error)) (*pb.Account, error) {
	if err := CheckReason(reason); err != nil {
		return nil, err
	}
	var a *pb.Account
	err := s.command(ctx, func(view *projection.View) (records []*pb.Record, err error) {
		if a, err = s.find(ctx, view, id); err != nil {
			return nil, err
		}
		c, err := accounts.Related[*pb.Claim](ctx, view, claim.Machine, a.GetClaim())
		if err != nil {
			return nil, err
		}
		if records, err = decide(a, c); err != nil {
			return nil, apierr.WrongState.Errorf("cannot %s account %q: %v", verb, a.GetId(), err)
		}
		return records, nil
	})
	if err != nil {
		return nil, err
	}
	return s.GetAccount(ctx, &pb.GetAccountRequest{Id: a.GetId()})
}

func (s accountService) PauseAccount(ctx context.Context, req *pb.PauseAccountRequest) (*pb.Account, error) {
	return s.steer(ctx, "pause", req.GetId(), req.GetReason(), func(a *pb.Account, _ *pb.Claim) ([]*pb.Record, error) {
		return account.Pause(a, req.GetReason())
	})
}

func (s accountService) ResumeAccount(ctx context.Context, req *pb.ResumeAccountRequest) (*pb.Account, error) {
	return s.steer(ctx, "resume", req.GetId(), "", func(a *pb.Account, _ *pb.Claim) ([]*pb.Record, error) { return account.Resume(a) })
}

func (s accountService) RetryAccount(ctx context.Context, req *pb.RetryAccountRequest) (*pb.Account, error) {
	return s.steer(ctx, "retry", req.GetId(), "", account.Retry)
}

func (s accountService) WaiveQuota(ctx context.Context, req *pb.WaiveQuotaRequest) (*pb.Account, error) {
	if slices.Contains([]string{req.GetQuotaCode(), strings.TrimSpace(req.GetReason())}, "") {
		return nil, apierr.InvalidField.Errorf("a quota's code and a reason are required for a waiver")
	}
	return s.steer(ctx, "waive a quota of", req.GetId(), req.GetReason(), func(a *pb.Account, c *pb.Claim) ([]*pb.Record, error) {
		return account.Waive(a, c, req.GetQuotaCode(), req.GetReason())
	})
}

func (s accountService) RotateAccount(ctx context.Context, req *pb.RotateAccountRequest) (*pb.Account, error) {
	return s.steer(ctx, "rotate", req.GetId(), "", func(a *pb.Account, _ *pb.Claim) ([]*pb.Record, error) {
		return account.Rotate(a, req.GetConsole())
	})
}

func (s accountService) CloseAccount(ctx context.Context, req *pb.CloseAccountRequest) (*pb.Account, error) {
	return s.steer(ctx, "close", req.GetId(), req.GetReason(), func(a *pb.Account, _ *pb.Claim) ([]*pb.Record, error) {
		return account.Close(a, s.Pools.Settings(), req.GetReason())
	})
}

func (s accountService) DeleteAccount(ctx context.Context, req *pb.DeleteAccountRequest) (*pb.Account, error) {
	return s.steer(ctx, "delete", req.GetId(), req.GetReason(), func(a *pb.Account, _ *pb.Claim) ([]*pb.Record, error) {
		return account.Delete(a, s.Pools.Settings(), req.GetReason(), req.GetForget())
	})
}
