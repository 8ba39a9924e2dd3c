// Package catalog lists Purser's machines. The server, the offline audit
// commands and the diagrams all read this one list.
package catalog

import (
	"cmp"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/accesslog"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// All returns every machine, ordered by name.
func All() fsm.Catalog {
	all := append(fsm.Catalog{accesslog.Lifecycle, admission.Lifecycle, campaign.Lifecycle, class.Lifecycle, logbook.Lifecycle, revocation.Lifecycle}, account.Lifecycles...)
	slices.SortFunc(all, func(a, b *fsm.Lifecycle) int { return cmp.Compare(a.Name(), b.Name()) })
	return all
}

// AfterTakeover returns the records that a stream needs before a new leader acts on it.
func AfterTakeover(s fsm.Snapshot, now time.Time) []*pb.Record { return account.AfterTakeover(s, now) }

// AfterRestore returns the records that a stream needs in the commit that records a restore.
func AfterRestore(s fsm.Snapshot) []*pb.Record {
	return append(account.AfterRestore(s), campaign.AfterRestore(s)...)
}

// Describe says in one line what a record means. The line may hold the words of
// users and of clusters, so escape it for where it is shown.
func Describe(r *pb.Record) string {
	switch {
	case r.GetEvent() == fsm.EventWait:
		return r.GetWait().GetMessage()
	case r.GetMachine() == accesslog.Machine.Name():
		return accesslog.Describe(r)
	case r.GetMachine() == admission.Machine.Name():
		return admission.Describe(r)
	case r.GetMachine() == campaign.Machine.Name():
		return campaign.Describe(r)
	case r.GetMachine() == class.Machine.Name():
		return class.Describe(r)
	case r.GetMachine() == logbook.Machine.Name():
		return logbook.Describe(r)
	case r.GetMachine() == revocation.Machine.Name():
		return revocation.Describe(r)
	}
	return account.Describe(r)
}
