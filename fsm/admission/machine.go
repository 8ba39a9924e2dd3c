package admission

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Each state is Purser's last verdict. Another webhook may have refused what Purser
// allowed, and a name can be reused, so any verdict may follow any other.
const (
	allowed       fsm.State = "Allowed"
	denied        fsm.State = "Denied"
	deleteAllowed fsm.State = "DeleteAllowed"
	counting      fsm.State = "Counting"
)

const (
	eventAllowCreate  = "allow-create"
	eventAllowUpdate  = "allow-update"
	eventAllowDelete  = "allow-delete"
	eventDeny         = "deny"
	eventRepeatDenial = "repeat-denial"
	eventCount        = "count"
)

// unrecorded cannot be an object's id, since no namespace is named "-".
const unrecorded = "-/unrecorded"

var anyAnswer = []fsm.State{fsm.None, allowed, denied, deleteAllowed}

// Machine is the transition table.
var Machine = fsm.Define("clusterdeployment", allowed,
	fsm.Join(anyAnswer, eventAllowCreate, allowed),
	fsm.Join(anyAnswer, eventAllowUpdate, allowed),
	fsm.Join(anyAnswer, eventAllowDelete, deleteAllowed),
	fsm.Join(anyAnswer, eventDeny, denied),
	fsm.Join(anyAnswer, eventRepeatDenial, denied),
	fsm.Join([]fsm.State{fsm.None, counting}, eventCount, counting),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.ClusterDeployment]{Apply: apply, Describe: describe, RecordOnly: true})

func apply(cd *pb.ClusterDeployment, r *pb.Record) (*pb.ClusterDeployment, error) {
	if cd == nil {
		_, id := fsm.SplitStream(r.GetStream())
		cd = &pb.ClusterDeployment{Id: id}
	}
	e := r.GetAdmission()
	if e == nil || e.GetAllowed() != strings.HasPrefix(r.GetEvent(), "allow-") {
		return nil, errors.New("the record's verdict is missing, or does not match its event")
	}
	cd.State, cd.UpdateTime = r.GetToState(), r.GetTime()
	switch r.GetEvent() {
	case eventDeny:
		cd.Denied++
	case eventRepeatDenial, eventCount:
		cd.Denied, cd.Lost = cd.GetDenied()+e.GetCount(), cd.GetLost()+e.GetLost()
		cd.Allowed += e.GetAllowedCount()
	default:
		cd.Allowed++
	}
	return cd, nil
}

func record(stream, event string, payload *pb.AdmissionEvent) *pb.Record {
	return &pb.Record{Stream: stream, Event: event, Payload: &pb.Record_Admission{Admission: payload}}
}

// Record returns the record of a verdict on the object with this id, or nil for an update that changes nothing.
func (s *RuleSet) Record(id, operation string, v *pb.Verdict) *pb.Record {
	event := eventDeny
	switch {
	case !v.GetAllowed():
	case operation == Create:
		event = eventAllowCreate
	case operation == Delete:
		event = eventAllowDelete
	case operation == Update && len(v.GetChangedPaths()) > 0:
		event = eventAllowUpdate
	default:
		return nil
	}
	e := &pb.AdmissionEvent{Operation: operation, Allowed: v.GetAllowed(), RuleSet: s.name}
	e.ChangedPaths = v.GetChangedPaths()
	for _, f := range v.GetFindings() {
		if !slices.Contains(e.Rules, f.GetRule()) {
			e.Rules = append(e.Rules, f.GetRule())
		}
		if f.GetPath() != "" && len(e.Fields) < maxPaths {
			e.Fields = append(e.Fields, f.GetPath())
		}
	}
	return record(Machine.Stream(id), event, e)
}

// Repeats returns the record that a denial was repeated count more times.
func Repeats(denial *pb.Record, count uint64) *pb.Record {
	e := proto.CloneOf(denial.GetAdmission())
	e.Count = count
	return record(denial.GetStream(), eventRepeatDenial, e)
}

// Unrecorded returns the record that counts the verdicts over a rate limit, and those whose append failed.
func Unrecorded(denials, allowed, lost uint64) *pb.Record {
	return record(Machine.Stream(unrecorded), eventCount,
		&pb.AdmissionEvent{Count: denials, AllowedCount: allowed, Lost: lost})
}

func describe(r *pb.Record) string {
	e := r.GetAdmission()
	operation, rules := strings.ToLower(e.GetOperation()), choices(e.GetRules())
	text, verb := "Purser allowed the "+operation, "denied"
	if e.GetOnlyWarned() {
		verb = "would have denied"
	}
	switch {
	case r.GetEvent() == eventCount:
		return fmt.Sprintf("answers that are not on record: %d denials and %d allowed reviews past the limit, "+
			"%d that the log did not take", e.GetCount(), e.GetAllowedCount(), e.GetLost())
	case r.GetEvent() == eventRepeatDenial && e.GetOnlyWarned():
		return fmt.Sprintf("Purser would have denied the same %s again by %s; times: %d", operation, rules, e.GetCount())
	case r.GetEvent() == eventRepeatDenial:
		return fmt.Sprintf("the same %s was denied again by %s; times: %d", operation, rules, e.GetCount())
	case !e.GetAllowed():
		text = fmt.Sprintf("Purser %s the %s by %s, at %s", verb, operation, rules, choices(e.GetFields()))
		text = strings.TrimSuffix(text, ", at ")
	}
	if len(e.GetChangedPaths()) > 0 {
		text += "; it changes " + choices(e.GetChangedPaths())
	}
	return text
}
