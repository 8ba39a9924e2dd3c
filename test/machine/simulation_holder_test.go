package machine

import (
	"maps"
	"slices"
	"strings"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's holders. Each starts from one leak, and keeps all that it can get from there.

const maxLeaks = 3

type holders struct {
	leaks []*leaking
	// powerless names a class whose leaf may not read Secrets, or is empty.
	powerless string
	// oldOrder is one that a holder may replay.
	oldOrder string
	// stirred says that a person or a fault may have changed whom the replicas let in. seen sums their versions.
	stirred bool
	seen    int
	// dropped has the replicas whose sentinels have dropped by accident, and forged the reports that holders have written.
	dropped, forged []string
	// deceived says that both have met at an agent with no key, whose reports the manual calls hints.
	deceived bool
}

// leaking is a leak and its holder.
type leaking struct {
	*holder
	root []byte
	// class is empty for a certificate of the cluster's own CA. inSecret says that root is the class's leaf.
	class    string
	inSecret bool
	at       int
	// login is the member whose login was stolen too, until an admin lifts that member's block.
	login string
	// settledIn says that it has a certificate from a CSR. What a holder has made is ended by a rotation alone.
	settledIn bool
	// requested says that it has left a CSR that is yet to be signed.
	requested bool
	// forgotten says that a restore has lost the records of how it got back in.
	forgotten bool
	// planted says that it has put its CA into a bundle, and adopted that it did so before Purser had a baseline.
	planted, adopted bool
	looted           int
}

// leak gives a new holder a leaf, an issued credential, or a certificate of the cluster's own CA.
func (s *simulation) leak() {
	if len(s.leaks) >= maxLeaks {
		return
	}
	l := &leaking{class: "ops", at: s.moment}
	switch {
	case s.kubeadm != nil && (len(s.leaks) == 0 || s.oneIn(2)):
		l.class, l.root = "", s.kubeadm.issue(pick(s, trust.Masters, trust.Masters, "admins"))
	case len(s.issued) > 0 && !s.oneIn(3):
		issued := s.issued[len(s.issued)-1-s.rand.IntN(min(3, len(s.issued)))]
		if l.root = issued.certPEM; issued.member {
			l.login = issued.user
		}
	default:
		l.root, l.inSecret = s.cluster.Secret("ops-leaf")["tls.crt"], true
	}
	if l.root != nil {
		l.holder = s.newHolder(s.powerless)
		l.loot = append(l.loot, stolen{"the leaked certificate", l.root})
		s.leaks, s.oldOrder, s.stirred = append(s.leaks, l), s.cluster.ConfigMap(total)[orders.Key], true
	}
}

// connectAll lets each holder and each user try all keys, as soon as anything has changed.
func (s *simulation) connectAll() {
	var versions int
	for _, r := range s.cluster.Replicas() {
		versions += r.Version()
	}
	changed := s.stirred || versions != s.seen
	s.stirred, s.seen = false, versions
	for _, l := range s.leaks {
		if changed || l.looted != len(l.loot) {
			l.connect()
			l.looted = len(l.loot)
		}
	}
	if changed {
		s.connectUsers()
	}
}

// intrude lets a holder do what a cluster-admin can.
func (s *simulation) intrude() {
	if len(s.leaks) == 0 {
		return
	}
	switch l, n := pick(s, s.leaks...), s.rand.IntN(6); {
	case n == 0:
		r := pick(s, s.cluster.Replicas()...)
		r.DropSentinels()
		s.dropped = append(s.dropped, r.Address())
	case n < 3 && l.login != "":
		if issued := s.issueAsMember(l.login); issued != nil {
			l.loot = append(l.loot, stolen{"a credential that it has asked for as " + l.login, issued})
		}
	case !l.canWrite():
	case n < 3 && s.kubeadm != nil:
		if l.requested = true; n == 1 {
			s.signRequest(l)
		}
	case !s.cluster.HoldsSecrets || s.cluster.Bundle(total) == "": // the namespace is out of its reach
	case n < 4:
		s.bringBack(l.ownCA.Cert.KeyID)
		s.addToBundle(pick(s, total, "ops-ca"), l.ownCA.Cert)
		l.planted = true
		s.noteAdoption()
	case n == 4:
		data := s.cluster.ConfigMap(total)
		data[orders.Key] = s.oldOrder
		s.cluster.SetConfigMap(total, data)
	default:
		l.forgeReports()
		s.forged = slices.AppendSeq(s.forged, maps.Values(s.cluster.ConfigMap(reportsName)))
	}
}

func (s *simulation) noteDeception(end *pb.SessionEnd) {
	report := s.cluster.ConfigMap(reportsName)[orders.AgentID(end.GetAgent(), 6443)]
	s.deceived = s.deceived || end.GetMeans() == pb.SessionEnd_MEANS_AGENT && !end.GetAuthenticated() &&
		slices.Contains(s.dropped, end.GetReplica().GetAddress()) && slices.Contains(s.forged, report)
}

// noteAdoption is for a log that has not adopted the bundles, as after a restore of an early backup. Purser then takes
// the CAs that it finds for the cluster's own.
func (s *simulation) noteAdoption() {
	lacks := func(name string) bool { return replayed[*pb.Class](s, "class/prod/"+name).GetBaseline() == nil }
	for _, l := range s.leaks {
		l.adopted = l.adopted || l.planted && (lacks("ops") || lacks("sre"))
	}
}

// checkRevoked holds a revocation's result against each holder of a certificate that it has ended.
func (s *simulation) checkRevoked(r *pb.Revocation) {
	for _, l := range s.leaks {
		ended := slices.ContainsFunc(r.GetTargets(), func(target *pb.Target) bool {
			return s.leafIn(l.root).IssuedBy(trust.ParseLogged(target.GetCertificate())[0])
		})
		// Where it could read the Secrets, a result must name the other classes that it has left.
		ofClass := l.class == r.GetSignerClass() || l.inSecret && s.cluster.HoldsSecrets
		earlier := ofClass && l.at < s.requested[revocation.Machine.Stream(r.GetId())]
		if (ended || earlier) && l.login == "" && !l.settledIn && !l.adopted && !s.deceived {
			l.judge(r)
		}
	}
}

// obey does what Purser's waits ask of a person.
func (s *simulation) obey() {
	for _, name := range s.streams() {
		switch wait := s.replayed[name].Wait(); {
		case wait.GetReason() == class.ReasonUnknownCA:
			for _, ca := range parse(s.cluster.Bundle(total)) {
				if strings.Contains(wait.GetMessage(), ca.Fingerprint) {
					s.removeFromBundle(total, ca)
				}
			}
		case name == "blocklist/prod" && s.agents == 2 && strings.Contains(wait.GetMessage(), "c:6443 does not deny it"):
			s.agents = 3
			s.cluster.Replicas()[2].StartAgent("")
			s.cluster.Replicas()[2].SetBlocking(true)
		case strings.HasPrefix(name, "revocation/") || strings.HasPrefix(name, "blocklist/"):
			for _, r := range slices.Concat(s.cluster.Replicas(), s.Cluster("edge").Replicas()) {
				if strings.Contains(wait.GetMessage(), "restart replica "+r.Address()) {
					r.Restart()
				}
			}
		}
	}
}
