package trust

import (
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// DelegatedAuthName is the ConfigMap from which the scheduler, the controller manager and
	// aggregated API servers take their client CAs. kube-apiserver only ever adds to it.
	DelegatedAuthName = "kube-system/extension-apiserver-authentication"
	// FrontProxyFlag names the CAs whose leaves may name any user in a header.
	FrontProxyFlag = "--requestheader-client-ca-file"

	// settleTime lets an API server put back a CA that it still trusts. It watches the ConfigMap for that.
	settleTime = 400 * time.Millisecond
)

// DelegatedAuth is the ConfigMap DelegatedAuthName.
type DelegatedAuth struct {
	ClientCAs, FrontProxyCAs Certs
	// Denied says why Purser may not read it, and ReadOnly why it may not update it, where that was tried.
	Denied, ReadOnly Denied
}

// CAs returns those of both kinds.
func (d DelegatedAuth) CAs() Certs { return slices.Concat(d.ClientCAs, d.FrontProxyCAs) }

// CleanDelegatedAuth takes certificates out of the ConfigMap DelegatedAuthName. Its result is Denied, or nil.
type CleanDelegatedAuth struct {
	Via  *pb.Replica
	Drop Certs
	// Settle is how long it takes until their absence means something. See Observation.SettledAt.
	Settle time.Duration
}

func (CleanDelegatedAuth) String() string { return "write ConfigMap " + DelegatedAuthName }

// UndoneBy implements fsm.Undoable.
func (CleanDelegatedAuth) UndoneBy() string {
	return "an API server still trusts an old signer, and puts it back. List each replica's own address in " +
		"apiServers.endpoints, and look for that signer in each one's --client-ca-file and " + FrontProxyFlag
}

// Denied is the reason for which the guarded cluster does not let Purser do something.
type Denied string

// Result marks Denied as an effect's result.
func (Denied) Result() {}

// CleanUp decides what it takes to rid the ConfigMap of the ending keys, or returns nil. That sticks only
// once every replica has dropped them, so it also gives away a replica that nothing else has shown.
// What spent selects goes in the same write.
func (o Observation) CleanUp(answers *Answers, ending, spent func(*Cert) bool, now time.Time) *fsm.Decision {
	cas := answers.Inspection.DelegatedAuth.CAs()
	if !slices.ContainsFunc(cas, ending) {
		if answers.Round.GetStartTime().AsTime().Before(o.SettledAt) && o.SettledAt.Sub(now) <= settleTime {
			return fsm.Await(ReasonWaitingForAvailable, "watching whether an API server puts an old signer back into ConfigMap "+
				DelegatedAuthName).Until(o.SettledAt)
		}
		return nil
	}
	clean := CleanDelegatedAuth{Via: answers.Inspection.Via, Drop: cas.Where(func(c *Cert) bool { return ending(c) || spent(c) })}
	// One address may be a load balancer that nothing counts, and a namesake may hide a CA in the handshake.
	hasNamesake := func(c *Cert) bool {
		bundled := o.Total.Certs.WithSubject(c.RawSubject)
		return slices.ContainsFunc(answers.Handshakes, func(h Handshake) bool { return h.Names(c.RawSubject) > bundled })
	}
	if countProcesses(answers.Round) == 1 || slices.ContainsFunc(cas.Where(ending), hasNamesake) {
		clean.Settle = settleTime
	}
	return fsm.Do(clean)
}
