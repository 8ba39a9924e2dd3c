package account

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// OrganizationStream is the only stream of OrganizationMachine.
const OrganizationStream = "organization/main"

// AWS's limits on CreateAccount and CloseAccount.
const (
	maxCreations  = 5
	creationEvery = 10 * time.Second
	creationBurst = 3
	maxClosings   = 3
)

const (
	open fsm.State = "Open"

	eventReserve      = "reserve"
	eventRegister     = "register"
	eventSeeRestore   = "see-restore"
	eventHoldCreation = "hold-creation"
)

var always = []fsm.State{fsm.None, open}

// OrganizationMachine orders the decisions that rest on all accounts. Each of them
// appends to its stream, so one that was overtaken is made again.
var OrganizationMachine = fsm.Define("organization", open,
	fsm.Join(always, eventReserve, open),
	fsm.Join(always, eventRegister, open),
	fsm.Join(always, eventImport, open),
	fsm.Join(always, eventSeeRestore, open),
	fsm.Stay(eventCreate, open),
	fsm.Stay(eventHoldCreation, open),
	fsm.Stay(eventClose, open),
)

func applyOrganization(o *pb.Organization, r *pb.Record) (*pb.Organization, error) {
	const newestKept = 4 * maxCreations
	if r.GetStream() != OrganizationStream {
		return nil, fmt.Errorf("the organisation's stream is %s", OrganizationStream)
	}
	if o == nil {
		_, id := fsm.SplitStream(OrganizationStream)
		o = &pb.Organization{Id: id, State: string(open)}
	}
	o.Wait = fsm.WaitAfter(r, nil)
	switch e := r.GetOrganization(); {
	case r.GetEvent() == eventCreate:
		o.AllowanceTime = timestamppb.New(later(o.GetAllowanceTime(), r.GetTime()).Add(creationEvery))
	case r.GetEvent() == eventHoldCreation:
		o.AllowanceTime = timestamppb.New(later(o.GetAllowanceTime(), r.GetTime()).Add((creationBurst-1)*creationEvery + settleTime))
	case r.GetEvent() == eventSeeRestore:
		o.RestoreSeq = e.GetRestoreSeq()
	case e.GetAwsAccountId() != "":
		ids := o.GetNewestAwsAccountIds()
		o.NewestAwsAccountIds = slices.Concat(ids[max(0, len(ids)+1-newestKept):], []string{e.GetAwsAccountId()})
	}
	return o, nil
}

func later(a, b *timestamppb.Timestamp) time.Time {
	return slices.MaxFunc([]time.Time{a.AsTime(), b.AsTime()}, time.Time.Compare)
}

func organizationEvent(name string, payload *pb.OrganizationEvent) *pb.Record {
	return &pb.Record{Stream: OrganizationStream, Event: name, Payload: &pb.Record_Organization{Organization: payload}}
}

// share records that accounts take something that all have in common.
func share(name string, accounts ...*pb.Account) *pb.Record {
	payload := &pb.OrganizationEvent{}
	for _, a := range accounts {
		payload.Accounts = append(payload.Accounts, a.GetId())
	}
	return organizationEvent(name, payload)
}

func nextCreation(o *pb.Organization) time.Time {
	return o.GetAllowanceTime().AsTime().Add(-(creationBurst - 1) * creationEvery)
}

// count returns the places in the organisation that are taken, and the creations
// among them. AWS's lists lag, so it adds what only the log knows.
func (c Census) count(o *pb.Organization, unborn []*pb.Account) (taken, underWay int) {
	ids, names := map[string]bool{}, map[string]bool{}
	for _, m := range c.Members {
		ids[m.ID], names[m.Name] = true, true
	}
	for _, creation := range c.Creations {
		if creation.State == CreationInProgress && !names[creation.Name] {
			names[creation.Name] = true
			underWay++
		}
	}
	for _, a := range unborn {
		if !names[a.GetId()] {
			underWay++
		}
	}
	for _, id := range o.GetNewestAwsAccountIds() {
		ids[id] = true
	}
	return len(ids) + underWay, underWay
}

// Configure returns the records that make the pools of the log those of the
// config, which may have no settings. A pool that a restored log lacks may have
// been lost with its accounts, so it starts paused.
func Configure(o *pb.Organization, pools map[string]*pb.Pool, s *Settings, restoreSeq uint64) (records []*pb.Record) {
	specs := cmp.Or(s, &Settings{}).Pools
	restored := restoreSeq > o.GetRestoreSeq() && len(specs) > 0
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if !proto.Equal(pools[name].GetSpec(), specs[name]) {
			records = append(records, poolEvent(name, eventConfigure, &pb.PoolEvent{Spec: specs[name]}))
		}
		if pools[name] == nil && restored {
			records = append(records, poolEvent(name, eventPause, &pb.PoolEvent{Reason: reasonRestored}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if specs[name] == nil && pools[name].GetSpec() != nil {
			records = append(records, poolEvent(name, eventConfigure, &pb.PoolEvent{}))
		}
	}
	if restored {
		records = append(records, organizationEvent(eventSeeRestore, &pb.OrganizationEvent{RestoreSeq: restoreSeq}))
	}
	return records
}

const reasonRestored = "the log was restored, and AWS may have moved on since the backup"

// AfterRestore returns the records that pause an account or a pool, or hold back creations. For any other state it returns none.
func AfterRestore(s fsm.Snapshot) []*pb.Record {
	switch s := s.(type) {
	case *pb.Account:
		records, _ := Pause(s, reasonRestored) // one that has ended needs none
		return records
	case *pb.Pool:
		return PausePool(s, reasonRestored)
	case *pb.Organization: // the lost log's last CreateAccount may not show in AWS's lists yet
		return []*pb.Record{organizationEvent(eventHoldCreation, &pb.OrganizationEvent{})}
	}
	return nil
}
