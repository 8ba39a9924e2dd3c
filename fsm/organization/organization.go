// Package organization is the machine for what all AWS accounts share: the account limit and the rate limits.
package organization

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

const id = "main"

// Stream is the only stream of Machine.
const Stream = "organization/" + id

// AWS's limits on CreateAccount and CloseAccount.
const (
	MaxCreations  = 5
	creationEvery = 10 * time.Second
	creationBurst = 3
	MaxClosings   = 3
)

// SettleTime is how long Purser waits for a call whose reply was lost to appear in AWS's lists.
const SettleTime = 20 * time.Second

const (
	open fsm.State = "Open"

	eventCreate       = "create"
	eventClose        = "close"
	eventImport       = "import"
	eventReserve      = "reserve"
	eventRegister     = "register"
	eventSeeRestore   = "see-restore"
	eventHoldCreation = "hold-creation"
)

var always = []fsm.State{fsm.None, open}

// Machine serialises the decisions that depend on all accounts. Each such decision
// appends to this stream, so a stale decision conflicts and is made again.
var Machine = fsm.Define("organization", open,
	fsm.Join(always, eventReserve, open),
	fsm.Join(always, eventRegister, open),
	fsm.Join(always, eventImport, open),
	fsm.Join(always, eventSeeRestore, open),
	fsm.Stay(eventCreate, open),
	fsm.Stay(eventHoldCreation, open),
	fsm.Stay(eventClose, open),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Organization]{
	Apply: apply, Describe: describe, AfterRestore: afterRestore,
})

func apply(o *pb.Organization, r *pb.Record) (*pb.Organization, error) {
	const newestKept = 4 * MaxCreations
	if r.GetStream() != Stream {
		return nil, fmt.Errorf("the organisation's stream is %s", Stream)
	}
	o = cmp.Or(o, &pb.Organization{Id: id, State: string(open)})
	o.Wait = fsm.WaitAfter(r, nil)
	switch e := r.GetOrganization(); {
	case r.GetEvent() == eventCreate:
		o.AllowanceTime = timestamppb.New(fsm.Later(o.GetAllowanceTime(), r.GetTime()).Add(creationEvery))
	case r.GetEvent() == eventHoldCreation:
		const hold = (creationBurst-1)*creationEvery + SettleTime
		o.AllowanceTime = timestamppb.New(fsm.Later(o.GetAllowanceTime(), r.GetTime()).Add(hold))
	case r.GetEvent() == eventSeeRestore:
		o.RestoreSeq = e.GetRestoreSeq()
	case e.GetAwsAccountId() != "":
		ids := o.GetNewestAwsAccountIds()
		o.NewestAwsAccountIds = slices.Concat(ids[max(0, len(ids)+1-newestKept):], []string{e.GetAwsAccountId()})
	}
	return o, nil
}

func describe(r *pb.Record) string {
	if r.GetEvent() == eventImport {
		return fmt.Sprintf("accounts: %d", r.GetOrganization().GetCount())
	}
	return strings.Join(r.GetOrganization().GetAccounts(), ", ")
}

// NextCreation returns when AWS's rate limit allows the next CreateAccount.
func NextCreation(o *pb.Organization) time.Time {
	return o.GetAllowanceTime().AsTime().Add(-(creationBurst - 1) * creationEvery)
}

func event(name string, payload *pb.OrganizationEvent) *pb.Record {
	return &pb.Record{Stream: Stream, Event: name, Payload: &pb.Record_Organization{Organization: payload}}
}

// Reserve counts new accounts against the organisation's account limit.
func Reserve(ids []string) *pb.Record {
	return event(eventReserve, &pb.OrganizationEvent{Accounts: ids})
}

// Create takes a turn to call CreateAccount.
func Create(a *pb.Account) *pb.Record { return event(eventCreate, about(a, "")) }

// Close takes a turn to call CloseAccount.
func Close(a *pb.Account) *pb.Record { return event(eventClose, about(a, "")) }

func about(a *pb.Account, memberID string) *pb.OrganizationEvent {
	return &pb.OrganizationEvent{Accounts: []string{a.GetId()}, AwsAccountId: memberID}
}

// Register must be committed whenever an account gets an AWS id, so that no two get the same. memberID is
// that id for a member of the organisation, which AWS may not list yet, and "" for a customer's account.
func Register(a *pb.Account, memberID string) *pb.Record {
	return event(eventRegister, about(a, memberID))
}

// Import must be committed with an import of these accounts, so that no two take one AWS id.
func Import(ids []string) *pb.Record {
	return event(eventImport, &pb.OrganizationEvent{Count: uint32(len(ids))}) //nolint:gosec // a file is far smaller
}

// SeeRestore records that the pools were checked after the restore with this record. o is nil if the backup has
// nothing of the organisation, and so the restore itself has delayed no creation.
func SeeRestore(o *pb.Organization, seq uint64) []*pb.Record {
	seen := event(eventSeeRestore, &pb.OrganizationEvent{RestoreSeq: seq})
	if o == nil {
		return append([]*pb.Record{seen}, afterRestore(o)...)
	}
	return []*pb.Record{seen}
}

// afterRestore delays creations, since AWS may not yet list the last creation of the lost log.
func afterRestore(*pb.Organization) []*pb.Record {
	return []*pb.Record{event(eventHoldCreation, &pb.OrganizationEvent{})}
}
