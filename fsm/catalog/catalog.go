// Package catalog lists Purser's machines. The server, the offline audit
// commands and the diagrams all read this one list.
package catalog

import (
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// All returns every machine.
func All() fsm.Catalog {
	return fsm.Catalog{class.Lifecycle, logbook.Lifecycle, revocation.Lifecycle}
}

// Describe says in one line what a record means. The line may hold the words of
// users and of clusters, so escape it for where it is shown.
func Describe(r *pb.Record) string {
	switch {
	case r.GetEvent() == fsm.EventWait:
		return r.GetWait().GetMessage()
	case r.GetMachine() == class.Machine.Name():
		return class.Describe(r)
	case r.GetMachine() == logbook.Machine.Name():
		return logbook.Describe(r)
	case r.GetMachine() == revocation.Machine.Name():
		return revocation.Describe(r)
	}
	return ""
}
