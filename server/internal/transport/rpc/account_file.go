package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/organization"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/files/accountfile"
	"github.com/purser/purser/server/internal/projection"
)

func (s accountService) ExportAccounts(_ *pb.ExportAccountsRequest, out pb.AccountService_ExportAccountsServer) error {
	return sendFile(out, s.WriteAccounts)
}

// WriteAccounts writes what ExportAccounts sends.
func (a *API) WriteAccounts(w io.Writer) error {
	return accountfile.Write(w, func(yield func(*pb.Account) bool) {
		for _, stream := range a.Projection.Names(account.Machine.Name()) {
			each, _ := a.Projection.Peek(stream).Snapshot.(*pb.Account)
			if each.GetState() != string(account.Deleted) && !yield(each) {
				return
			}
		}
	})
}

func (s accountService) ImportAccounts(in pb.AccountService_ImportAccountsServer) error {
	var name string
	var data []byte
	for {
		part, err := in.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		name = cmp.Or(name, part.GetFileName(), "the file")
		if data = append(data, part.GetData()...); len(data) > accountfile.MaxSize {
			return invalidf("%.200s is larger than %d MiB, the limit for one import: "+
				"split it, and keep each AccountClaim with its Account", name, accountfile.MaxSize>>20)
		}
	}
	response, err := s.ImportFile(in.Context(), cmp.Or(name, "the file"), data)
	if err != nil {
		return err
	}
	return in.SendAndClose(response)
}

// ImportFile is ImportAccounts, once the file has arrived.
func (a *API) ImportFile(ctx context.Context, name string, data []byte) (*pb.ImportAccountsResponse, error) {
	var response *pb.ImportAccountsResponse
	const nothing = "; nothing was imported"
	file, err := accountfile.Read(name[:min(len(name), 1024)], data)
	if err != nil {
		return nil, invalidf("%v%s", err, nothing)
	}
	for _, e := range file.Entries {
		if encoded, _ := proto.Marshal(e.Account); keyLike.Match(encoded) {
			err := e.Errorf("it seems to hold a secret key, and the log would keep that for ever: take it out")
			return nil, invalidf("%v%s", err, nothing)
		}
	}
	err = a.Run(ctx, func(view *projection.View) (records []*pb.Record, err error) {
		// Reading the organization makes the append conflict if the index of AWS ids changes.
		if _, err := view.Get(ctx, organization.Stream); err != nil {
			return nil, err
		}
		response = &pb.ImportAccountsResponse{Notes: file.Notes}
		for _, e := range file.Entries {
			more, err := a.importEntry(ctx, view, e, response)
			if taken, ok := errors.AsType[clash](err); ok {
				return nil, apierr.IDReused.Errorf("%v%s", taken, nothing)
			} else if err != nil {
				return nil, err
			}
			records = append(records, more...)
		}
		if len(response.GetImported()) > 0 {
			records = append(records, organization.Import(response.GetImported()))
		}
		return records, nil
	})
	return response, err
}

// clash is the error for an imported object that conflicts with the log.
type clash struct{ error }

func (a *API) importEntry(ctx context.Context, view *projection.View, e *accountfile.Entry,
	response *pb.ImportAccountsResponse) (events, error) {
	read := e.Account
	existing, err := projection.State[*pb.Account](ctx, view, account.Machine.Stream(read.GetId()))
	if err != nil {
		return nil, err
	}
	claim, err := projection.State[*pb.Claim](ctx, view, claim.Machine.Stream(read.GetClaim()))
	holders := a.Pools.Holders(read.GetAwsAccountId())
	rival := slices.IndexFunc(holders, func(holder *pb.Account) bool { return !account.MayShare(holder, read) })
	switch owner := a.Pools.ClaimOfSecret(e.Access.GetSecret()); {
	case err != nil:
		return nil, err
	case cmp.Or(owner, read.GetClaim()) != read.GetClaim() && (existing == nil || existing.GetClaim() == read.GetClaim()):
		return nil, clash{e.Errorf("its claim's Secret %s is that of claim %s already", e.Access.GetSecret(), owner)}
	case existing != nil && !accountfile.Same(existing, read):
		return nil, clash{e.Errorf("metadata.name: Purser has this account with other content, and an import changes none: " +
			"take it out of the file")}
	case existing != nil:
		if records := account.Supply(existing, claim, e.ImportedClaim); records != nil {
			response.Updated = append(response.Updated, read.GetId())
			return records, nil
		}
		response.Unchanged = append(response.Unchanged, read.GetId())
		return nil, nil
	case rival >= 0 && account.Live(read):
		return nil, clash{e.Errorf("spec.awsAccountID: AWS account %s is account %s already", read.GetAwsAccountId(),
			holders[rival].GetId())}
	case claim != nil:
		return nil, clash{e.Errorf("spec.claimLink: there is a claim %s already", claim.GetId())}
	}
	response.Imported = append(response.Imported, read.GetId())
	return account.Import(read, e.ImportedClaim, a.Pools.Token()), nil
}
