package revocation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is about CAs that someone has planted in the total bundle. An agent that follows orders leaves them out.
// A kubelet or an old agent delivers them, and whoever has their keys is then still in the cluster.

func (d decider) unknownAmong(keys []string) []string {
	unknown := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !d.roster.Unknown(key) || isTarget(d.r, key)
	})
	slices.Sort(unknown)
	return slices.Compact(unknown)
}

// unknownChanged reports whether an unknown CA has come or gone since the prune. A replica that has the pruned bundle
// may then be about to load one, or still have one, so that counts as another prune.
func (d decider) unknownChanged() bool {
	intent := d.r.GetPrune()
	differs := func(r trust.Revision) bool { return !slices.Equal(d.unknownAmong(r.Keys), intent.GetUnknownKeys()) }
	since := slices.IndexFunc(d.Total.History, func(r trust.Revision) bool { return r.Version == prunedAt(intent).Total })
	return differs(trust.Revision{Keys: d.Total.Certs.KeyIDs()}) || slices.ContainsFunc(d.Total.History[since+1:], differs)
}

func (d decider) unknownCAs() trust.Certs {
	keys := d.unknownAmong(d.Total.Certs.KeyIDs())
	return d.Total.Certs.Where(func(ca *trust.Cert) bool { _, found := slices.BinarySearch(keys, ca.KeyID); return found })
}

// trustsUnknown says which replica trusts an unknown CA, or returns "". A name that only the base CA could explain
// counts against the replica, unless its own agent reports, with its signature, that it follows orders.
func (d decider) trustsUnknown(answers *trust.Answers) string {
	unknown, admitted := d.unknownCAs(), d.Total.Certs.Where(d.roster.Admits)
	for i, h := range answers.Handshakes {
		agent := d.AgentOf(h.Replica)
		trusted := unknown.Where(func(ca *trust.Cert) bool {
			accounted := admitted.WithSubject(ca.RawSubject)
			if agent != nil && agent.Authenticated && agent.GetOrder() > 0 {
				accounted += d.APIServers.ServerCAs.WithSubject(ca.RawSubject)
			}
			return len(h.ClientCAs) == 0 || h.Names(ca.RawSubject) > accounted
		})
		answered := slices.ContainsFunc(answers.Round.GetReplicas()[i].GetAnswers(), func(a *pb.Answer) bool {
			return a.GetHttpStatus() != 0
		})
		if len(trusted) > 0 && answered {
			return fmt.Sprintf("replica %s trusts a CA whose owner can make any credential. %s",
				trust.ReplicaName(h.Replica), class.DescribeUnknown(trusted, d.Total.ConfigMap))
		}
	}
	return ""
}

func (d decider) awaitUnknown(answers *trust.Answers) *fsm.Decision {
	why := d.trustsUnknown(answers)
	if why == "" {
		return nil
	}
	return cmp.Or(d.reopen(why), fsm.Await(class.ReasonUnknownCA, why))
}
