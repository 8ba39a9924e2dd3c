// Package catalog lists Purser's machines. The server, the offline audit commands and the diagrams all read this list.
package catalog

import (
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/accesslog"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/fsm/approval"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/logbook"
	"github.com/purser/purser/fsm/notifier"
	"github.com/purser/purser/fsm/organization"
	"github.com/purser/purser/fsm/pool"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

var all = fsm.Catalog{
	accesslog.Lifecycle,
	account.Lifecycle,
	approval.Lifecycle,
	block.Lifecycle,
	block.ListLifecycle,
	campaign.Lifecycle,
	claim.Lifecycle,
	class.Lifecycle,
	admission.Lifecycle, // its name is clusterdeployment
	incident.Lifecycle,
	rotation.Lifecycle,
	rotation.CALifecycle,
	logbook.Lifecycle,
	notifier.Lifecycle,
	organization.Lifecycle,
	pool.Lifecycle,
	revocation.Lifecycle,
}

// All returns every machine, ordered by name.
func All() fsm.Catalog { return slices.Clone(all) }

// Describe is All().Describe.
func Describe(r *pb.Record) string { return all.Describe(r) }
