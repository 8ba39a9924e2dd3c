package organization

import (
	pb "github.com/purser/purser/proto/purser/v1"
)

func event(name string, payload *pb.OrganizationEvent) *pb.Record {
	return &pb.Record{Stream: Stream, Event: name, Payload: &pb.Record_Organization{Organization: payload}}
}

// share records that accounts take something that all have in common.
func share(name string, accounts ...*pb.Account) *pb.Record {
	payload := &pb.OrganizationEvent{}
	for _, a := range accounts {
		payload.Accounts = append(payload.Accounts, a.GetId())
	}
	return event(name, payload)
}

// Reserve takes places for new accounts.
func Reserve(accounts ...*pb.Account) *pb.Record { return share(eventReserve, accounts...) }

// Create takes a turn to call CreateAccount.
func Create(a *pb.Account) *pb.Record { return share(eventCreate, a) }

// Register takes an AWS id, so that no two accounts get the same.
func Register(a *pb.Account) *pb.Record { return share(eventRegister, a) }

// Close takes a turn to call CloseAccount.
func Close(a *pb.Account) *pb.Record { return share(eventClose, a) }

// Import must be committed with an import of these accounts, so that no two take one AWS id.
func Import(ids []string) *pb.Record {
	return event(eventImport, &pb.OrganizationEvent{Count: uint32(len(ids))}) //nolint:gosec // a file is far smaller
}

// SeeRestore records that the pools were checked after the restore with this record.
func SeeRestore(seq uint64) *pb.Record {
	return event(eventSeeRestore, &pb.OrganizationEvent{RestoreSeq: seq})
}

// afterRestore holds back creations, since the lost log's last one may not show in AWS's lists yet.
func afterRestore(*pb.Organization) []*pb.Record {
	return []*pb.Record{event(eventHoldCreation, &pb.OrganizationEvent{})}
}
