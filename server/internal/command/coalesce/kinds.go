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
	unrecorded func(tally) *pb.Record
	// counts returns what repeats or unrecorded put into a record.
	counts func(*pb.Record) tally
}

// tally counts the verdicts that have no record of their own: those past a rate limit, and those whose append failed.
type tally struct{ denials, allowed, lost uint64 }

// Admission is the webhook's verdicts.
var Admission = Kind{
	key: func(r *pb.Record) string {
		if e := r.GetAdmission(); !e.GetAllowed() {
			return fmt.Sprintf("%s %q %q %q", e.GetOperation(), e.GetRules(), e.GetFields(), e.GetChangedPaths())
		}
		return ""
	},
	repeats:    admission.Repeats,
	unrecorded: func(t tally) *pb.Record { return admission.Unrecorded(t.denials, t.allowed, t.lost) },
	counts: func(r *pb.Record) tally {
		e := r.GetAdmission()
		return tally{e.GetCount(), e.GetAllowedCount(), e.GetLost()}
	},
}

// Access is the API's denials of writes.
var Access = Kind{
	key:        func(r *pb.Record) string { return r.GetAccess().GetMethod() + " " + r.GetAccess().GetTarget() },
	repeats:    accesslog.Repeats,
	unrecorded: func(t tally) *pb.Record { return accesslog.Unrecorded(t.denials, t.lost) },
	counts: func(r *pb.Record) tally {
		return tally{denials: r.GetAccess().GetCount(), lost: r.GetAccess().GetLost()}
	},
}
