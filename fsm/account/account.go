// Package account is the machine for one AWS account: it creates the account, sets it up, hands it to a claim,
// cleans it for reuse, and closes it. Its decisions also append to the streams of the claim, pool and organisation.
package account

import (
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states of an account.
const (
	Requested           fsm.State = "Requested"
	Creating            fsm.State = "Creating"
	OptingInRegions     fsm.State = "OptingInRegions"
	OptInRegionsEnabled fsm.State = "OptInRegionsEnabled"
	InitializingRegions fsm.State = "InitializingRegions"
	PendingVerification fsm.State = "PendingVerification"
	Ready               fsm.State = "Ready"
	Claimed             fsm.State = "Claimed"
	Cleaning            fsm.State = "Cleaning"
	Quarantined         fsm.State = "Quarantined"
	Failed              fsm.State = "Failed"
	Closing             fsm.State = "Closing"
	Closed              fsm.State = "Closed"
	Deleting            fsm.State = "Deleting"
	Deleted             fsm.State = "Deleted"
)

const (
	eventRequest          = "request"
	eventIntendCreate     = "intend-create"
	eventCreate           = "create"
	eventMiss             = "miss"
	eventAdopt            = "adopt"
	eventOptIn            = "opt-in"
	eventUpdateRegions    = "update-regions"
	eventEnableRegions    = "enable-regions"
	eventInitialize       = "initialize"
	eventInitializeRegion = "initialize-region"
	eventVerify           = "verify"
	eventIntendCase       = "intend-case"
	eventOpenCase         = "open-case"
	eventResolveCase      = "resolve-case"
	eventUpdateQuotas     = "update-quotas"
	eventWaive            = "waive"
	eventReady            = "ready"
	eventHandOver         = "hand-over"
	eventFail             = "fail"
	eventEndTest          = "end-test"

	eventBind           = "bind"
	eventTakeStock      = "take-stock"
	eventTag            = "tag"
	eventMove           = "move"
	eventStoreKey       = "store-key"
	eventUnbind         = "unbind"
	eventRotate         = "rotate"
	eventRotateConsole  = "rotate-console"
	eventRemovePassword = "remove-password"
	eventRemoveKeys     = "remove-keys"
	eventRepair         = "repair" // only in logs of format 1
	eventReview         = "review"
	eventCoolDown       = "cool-down"
	eventSupply         = "supply"
	eventInherit        = "inherit"
	eventOutlast        = "outlast"

	eventRelease      = "release"
	eventUnlink       = "unlink"
	eventRemoveUser   = "remove-user"
	eventCutOff       = "cut-off"
	eventSweep        = "sweep"
	eventFindClean    = "find-clean"
	eventReuse        = "reuse"
	eventQuarantine   = "quarantine"
	eventClose        = "close"
	eventIntendClose  = "intend-close"
	eventFinishClose  = "finish-close"
	eventDelete       = "delete"
	eventRemoveOwn    = "remove-own"
	eventLeaveSecret  = "leave-secret"
	eventFind         = "find"
	eventFinishDelete = "finish-delete"

	eventPause  = "pause"
	eventResume = "resume"
	// These two events are followed by the state that they lead to, as in retry-cleaning.
	eventRetry  = "retry"
	eventImport = "import"
)

var (
	provisioning = []fsm.State{
		Requested, Creating, OptingInRegions, OptInRegionsEnabled, InitializingRegions, PendingVerification,
	}
	// A customer's account, or an imported one, has its claim before it is set up.
	withClaim = with(provisioning, Claimed, Failed)
	live      = with(withClaim, Ready, Cleaning, Quarantined, Closing, Deleting)
)

// Machine is the transition table of an account.
var Machine = fsm.Define("account", Requested, slices.Concat([]fsm.Edges{
	fsm.Edge(fsm.None, eventRequest, Requested),
	fsm.Stay(eventIntendCreate, Requested),
	fsm.Edge(Requested, eventCreate, Creating),
	fsm.Join([]fsm.State{Requested, Creating}, eventMiss, Requested),
	fsm.Join([]fsm.State{Requested, Creating}, eventAdopt, Creating),
	fsm.Edge(Creating, eventOptIn, OptingInRegions),
	fsm.Stay(eventUpdateRegions, OptingInRegions),
	fsm.Edge(OptingInRegions, eventEnableRegions, OptInRegionsEnabled),
	fsm.Join([]fsm.State{Creating, OptInRegionsEnabled}, eventInitialize, InitializingRegions),
	fsm.Stay(eventInitialize, InitializingRegions),
	fsm.Stay(eventInitializeRegion, InitializingRegions),
	fsm.Edge(InitializingRegions, eventVerify, PendingVerification),
	fsm.Stay(eventIntendCase, PendingVerification),
	fsm.Stay(eventOpenCase, PendingVerification),
	fsm.Stay(eventResolveCase, PendingVerification),
	fsm.Stay(eventUpdateQuotas, PendingVerification),
	fsm.Stay(eventWaive, PendingVerification, Failed),
	fsm.Edge(PendingVerification, eventReady, Ready),
	fsm.Join([]fsm.State{InitializingRegions, PendingVerification}, eventHandOver, Claimed),
	fsm.Join(provisioning, eventFail, Failed),
	fsm.Stay(eventEndTest, Failed, Cleaning, Closing, Deleting),

	fsm.Edge(Ready, eventBind, Claimed),
	fsm.Stay(eventTakeStock, Claimed, Cleaning),
	fsm.Stay(eventTag, Claimed, Cleaning),
	fsm.Stay(eventMove, Claimed),
	fsm.Stay(eventStoreKey, Claimed),
	fsm.Edge(Claimed, eventUnbind, Quarantined),
	fsm.Stay(eventRotate, Claimed),
	fsm.Stay(eventRotateConsole, Ready, Claimed),
	fsm.Stay(eventRemovePassword, Ready, Claimed),
	fsm.Stay(eventRemoveKeys, Ready),
	fsm.Stay(eventRepair, Ready),
	fsm.Stay(eventReview, Ready),
	fsm.Stay(eventCoolDown, Ready),
	fsm.Stay(eventSupply, withClaim...),
	fsm.Stay(eventInherit, inheritable...),
	fsm.Stay(eventOutlast, Ready),

	fsm.Join(withClaim, eventRelease, Cleaning),
	fsm.Stay(eventUnlink, Requested, Creating, Failed),
	fsm.Stay(eventRemoveUser, Cleaning),
	fsm.Stay(eventCutOff, Cleaning),
	fsm.Stay(eventSweep, Cleaning),
	fsm.Stay(eventFindClean, Cleaning),
	fsm.Edge(Cleaning, eventReuse, Ready),
	fsm.Join([]fsm.State{Ready, Cleaning, Closing, Deleting}, eventQuarantine, Quarantined),
	fsm.Join([]fsm.State{Ready, Quarantined, Failed}, eventClose, Closing),
	fsm.Stay(eventIntendClose, Closing),
	fsm.Edge(Closing, eventFinishClose, Closed),
	fsm.Join(with(withClaim, Ready, Quarantined, Closing, Deleting), eventDelete, Deleting),
	fsm.Stay(eventFind, Deleting),
	fsm.Stay(eventRemoveOwn, Deleting),
	fsm.Stay(eventLeaveSecret, Cleaning, Deleting),
	fsm.Edge(Deleting, eventFinishDelete, Deleted),

	fsm.Stay(eventPause, live...),
	fsm.Stay(eventResume, live...),
},
	fan(Failed, eventRetry, with(provisioning, Cleaning)),
	fan(Quarantined, eventRetry, []fsm.State{Ready, Cleaning, Closing, Deleting}),
	fan(fsm.None, eventImport, with(withClaim, Ready, Quarantined, Closed)),
)...)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Account]{
	Apply: apply, Describe: describe, AfterRestore: afterRestore, AfterTakeover: afterTakeover,
})

func with(states []fsm.State, more ...fsm.State) []fsm.State { return slices.Concat(states, more) }

// fan returns an edge to each of the states, with the event that toward names.
func fan(from fsm.State, verb string, to []fsm.State) (edges []fsm.Edges) {
	for _, state := range to {
		edges = append(edges, fsm.Edge(from, toward(verb, state), state))
	}
	return edges
}

func toward(verb string, state fsm.State) string { return verb + "-" + strings.ToLower(string(state)) }

// verbOf strips the state from a retry or import event, and returns any other event unchanged.
func verbOf(event string) string {
	if verb, _, _ := strings.Cut(event, "-"); verb == eventRetry || verb == eventImport {
		return verb
	}
	return event
}

func event(a *pb.Account, name string, payload *pb.AccountEvent) *pb.Record {
	r := &pb.Record{Stream: Machine.Stream(a.GetId()), Event: name}
	if payload != nil {
		r.Payload = &pb.Record_Account{Account: payload}
	}
	return r
}
