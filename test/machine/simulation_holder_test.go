package machine

import (
	"strings"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/class"
)

// This file is the simulation's holder, for the seeds whose cluster holds its own Secrets.

func (s *simulation) setUpHolder(seed uint64) {
	if s.operator != nil || seed/8%2 != 0 {
		return
	}
	s.moveIn(2 + int(seed/16%2))
	s.holder = s.newHolder([]string{"sre", ""}[seed/32%2])
}

// intrude leaks a leaf, or lets the holder do what a cluster-admin can.
func (s *simulation) intrude() {
	h := s.holder
	switch n := s.rand.IntN(6); {
	case h == nil:
	case n < 2:
		if class.Ahead(s.Class("prod", "ops"))+class.Ahead(s.Class("prod", "sre")) == "" {
			h.steal("ops-leaf")
			s.oldOrder = s.cluster.ConfigMap(total)[orders.Key]
		}
	case n == 2:
		pick(s, s.cluster.Replicas()...).DropSentinels()
	case !h.canWrite() || s.cluster.Bundle(total) == "":
	case n == 3 && s.revoked[h.ownCA.Cert.KeyID] == "": // a revoked CA's return is drift, which has its own step
		s.addToBundle(pick(s, total, "ops-ca"), h.ownCA.Cert)
	case n == 4:
		data := s.cluster.ConfigMap(total)
		data[orders.Key] = s.oldOrder
		s.cluster.SetConfigMap(total, data)
	default:
		h.forgeReports()
	}
}

// obey does what the waiting revocations ask of a person.
func (s *simulation) obey() {
	for _, name := range []string{"ops", "sre"} {
		switch wait := s.Revocation(s.Class("prod", name).GetHolder()).GetWait(); {
		case wait.GetReason() == class.ReasonUnknownCA:
			for _, ca := range parse(s.cluster.Bundle(total)) {
				if strings.Contains(wait.GetMessage(), ca.Fingerprint) {
					s.removeFromBundle(total, ca)
				}
			}
		case wait.GetReason() == "WaitingForRestart":
			for _, r := range s.cluster.Replicas() {
				if strings.Contains(wait.GetMessage(), "restart replica "+r.Address()) {
					r.Restart()
				}
			}
		}
	}
}
