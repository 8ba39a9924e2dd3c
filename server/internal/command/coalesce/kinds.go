package coalesce

import (
	"fmt"

	"github.com/purser/purser/fsm/accesslog"
	"github.com/purser/purser/fsm/admission"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Kind describes one machine's records of verdicts.
type Kind struct {
	// key tells a user's denials apart. It is "" for a verdict that allows.
	key        func(*pb.Record) string
	repeats    func(denial *pb.Record, count uint64) *pb.Record
	unrecorded func(pastLimit, lost uint64) *pb.Record
	// counts returns the counts that repeats or unrecorded put into a record, in their order.
	counts func(*pb.Record) (uint64, uint64)
}

// Admission is the webhook's verdicts.
var Admission = Kind{
	key: func(r *pb.Record) string {
		if e := r.GetAdmission(); !e.GetAllowed() {
			return fmt.Sprintf("%s %q %q %q", e.GetOperation(), e.GetRules(), e.GetFields(), e.GetChangedPaths())
		}
		return ""
	},
	repeats: admission.Repeats, unrecorded: admission.Unrecorded,
	counts: func(r *pb.Record) (uint64, uint64) { return r.GetAdmission().GetCount(), r.GetAdmission().GetLost() },
}

// Access is the API's denials of writes.
var Access = Kind{
	key:     func(r *pb.Record) string { return r.GetAccess().GetMethod() + " " + r.GetAccess().GetTarget() },
	repeats: accesslog.Repeats, unrecorded: accesslog.Unrecorded,
	counts: func(r *pb.Record) (uint64, uint64) { return r.GetAccess().GetCount(), r.GetAccess().GetLost() },
}
