// Package organization is the machine for what all AWS accounts share: the organisation's places and rate limits.
package organization

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Stream is the only stream of Machine.
const Stream = "organization/main"

// AWS's limits on CreateAccount and CloseAccount.
const (
	MaxCreations  = 5
	creationEvery = 10 * time.Second
	creationBurst = 3
	MaxClosings   = 3
)

// SettleTime is how long a call whose reply was lost gets to show in AWS's lists.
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

// Machine orders the decisions that rest on all accounts. Each of them
// appends to its stream, so one that was overtaken is made again.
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
	if o == nil {
		_, id := fsm.SplitStream(Stream)
		o = &pb.Organization{Id: id, State: string(open)}
	}
	o.Wait = fsm.WaitAfter(r, nil)
	switch e := r.GetOrganization(); {
	case r.GetEvent() == eventCreate:
		o.AllowanceTime = timestamppb.New(fsm.Later(o.GetAllowanceTime(), r.GetTime()).Add(creationEvery))
	case r.GetEvent() == eventHoldCreation:
		o.AllowanceTime = timestamppb.New(fsm.Later(o.GetAllowanceTime(), r.GetTime()).Add((creationBurst-1)*creationEvery + SettleTime))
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
