package trust

import (
	"fmt"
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

	// SettleTime lets an API server put back a CA that it still trusts. On 1.34 it does so once a minute.
	SettleTime = 70 * time.Second

	stillTrusted = "List each replica's own address in apiServers.endpoints, and look for the signer in each one's " +
		"--client-ca-file and " + FrontProxyFlag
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
// If they are gone at the next read and need not settle, it is Answers with that read, which saves a round.
type CleanDelegatedAuth struct {
	// Answers is the inspection that has found them, and Probe what asked for it.
	Probe   Probe
	Answers *Answers
	Drop    Certs
	// Settle says that their absence means nothing until SettleTime has passed. See Observation.SettledAt.
	Settle bool
}

func (CleanDelegatedAuth) String() string { return "write ConfigMap " + DelegatedAuthName }

// UndoneBy implements fsm.Undoable.
func (CleanDelegatedAuth) UndoneBy() string {
	return "an API server still trusts an old signer, and puts it back. " + stillTrusted
}

// Denied is the reason for which the guarded cluster does not let Purser do something.
type Denied string

// Result marks Denied as an effect's result.
func (Denied) Result() {}

// CleanUp decides how to remove the ending keys from the ConfigMap, or returns nil. The same write drops what spent
// selects. A replica that still trusts a key puts it back, so if no probe can rule that out, CleanUp waits to see.
func (o Observation) CleanUp(answers *Answers, ending, spent func(*Cert) bool, now time.Time) *fsm.Decision {
	cas := answers.Inspection.DelegatedAuth.CAs()
	if !slices.ContainsFunc(cas, ending) {
		if answers.Round.GetStartTime().AsTime().Before(o.SettledAt) && o.SettledAt.Sub(now) <= SettleTime {
			return fsm.Await(ReasonWaitingForAvailable, fmt.Sprintf("an API server may still trust an old signer, "+
				"so Purser watches for %s whether that is put back into ConfigMap %s. If this lasts: %s",
				SettleTime, DelegatedAuthName, stillTrusted)).Until(o.SettledAt)
		}
		return nil
	}
	putBack := slices.ContainsFunc(cas, func(c *Cert) bool { return ending(c) && o.Cleaned.HasKey(c.KeyID) })
	return fsm.Do(CleanDelegatedAuth{
		Probe: o.lastProbe(), Answers: answers,
		Drop:   cas.Where(func(c *Cert) bool { return ending(c) || spent(c) }),
		Settle: putBack || o.behindNamesake(answers, ending) != nil,
	})
}

// behindNamesake returns an ending CA in the ConfigMap that a replica may still trust, or nil. Neither a
// probe nor the handshake can tell, since no probe stands for it and another CA has its name.
func (o Observation) behindNamesake(answers *Answers, ending func(*Cert) bool) *Cert {
	shared := answers.Inspection.DelegatedAuth
	for _, c := range shared.CAs().Where(ending) {
		asked := func(r *pb.ReplicaAnswers) bool { return AnswerTo(r, c.Fingerprint) != nil }
		probed := slices.ContainsFunc(answers.Round.GetReplicas(), asked)
		bundled := o.Total.Certs.WithSubject(c.RawSubject)
		named := slices.ContainsFunc(answers.Handshakes, func(h Handshake) bool { return h.Names(c.RawSubject) > bundled })
		if named && (!probed || shared.FrontProxyCAs.Has(c.Fingerprint)) {
			return c
		}
	}
	return nil
}

// CannotClean decides to wait where only the cleaning could show that a replica has dropped a CA, or returns nil.
func (o Observation) CannotClean(answers *Answers, ending func(*Cert) bool) *fsm.Decision {
	c := o.behindNamesake(answers, ending)
	if c == nil {
		return nil
	}
	return fsm.Await(ReasonWaitingForAvailable, fmt.Sprintf(
		"a replica has a client CA of the same name as the old signer %s, which Purser may not take out of ConfigMap %s: "+
			"take it out of each replica's --client-ca-file and %s, and then out of that ConfigMap",
		c, DelegatedAuthName, FrontProxyFlag))
}
