package trust

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The two HTTP statuses of a probe that mean something.
const (
	StatusCreated      = 201
	StatusUnauthorized = 401
)

// AnswerTo returns a replica's answer to the probe of the CA with this fingerprint, or nil.
func AnswerTo(replica *pb.ReplicaAnswers, signer string) *pb.Answer {
	for _, a := range replica.GetAnswers() {
		if a.GetSigner() == signer {
			return a
		}
	}
	return nil
}

// AcceptedProbe returns the fingerprint of the CA's probe if any replica accepted it, and otherwise "".
func AcceptedProbe(round *pb.Round, signer string) string {
	for _, replica := range round.GetReplicas() {
		if a := AnswerTo(replica, signer); a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED {
			return a.GetProbe()
		}
	}
	return ""
}

// ReplicaName names a replica for people.
func ReplicaName(r *pb.Replica) string {
	pod := "pod " + r.GetPod()
	if r.GetTerminating() {
		pod = "terminating " + pod
	}
	switch {
	case r.GetPod() == "":
		return r.GetAddress()
	case r.GetAddress() == "":
		return pod
	}
	return fmt.Sprintf("%s (%s)", r.GetAddress(), pod)
}

// Stopped reports whether a replica is a terminating pod that no longer listens.
// It will not start again. One that is only silent may still serve others.
func Stopped(replica *pb.ReplicaAnswers) bool {
	answers := replica.GetAnswers()
	return replica.GetReplica().GetTerminating() && len(answers) > 0 &&
		!slices.ContainsFunc(answers, func(a *pb.Answer) bool { return !a.GetConnectionRefused() || a.GetHttpStatus() != 0 })
}

// Counted returns the replicas of a round that have not stopped.
func Counted(round *pb.Round) []*pb.ReplicaAnswers {
	return slices.DeleteFunc(slices.Clone(round.GetReplicas()), Stopped)
}

// Unclear says why an answer is neither an acceptance nor a 401.
func Unclear(replica *pb.ReplicaAnswers, a *pb.Answer) string {
	name := ReplicaName(replica.GetReplica())
	switch {
	case a == nil:
		return fmt.Sprintf("replica %s was not asked", name)
	case a.GetHttpStatus() == 0:
		return fmt.Sprintf("replica %s does not answer: %s", name, a.GetDetail())
	default:
		return strings.TrimSuffix(fmt.Sprintf("replica %s answers %d: %s", name, a.GetHttpStatus(), a.GetDetail()), ": ")
	}
}

// NotAccepting says why one replica does not count as accepting the CA with
// this fingerprint, which it calls what. It returns "" if the replica does.
func NotAccepting(replica *pb.ReplicaAnswers, signer, what string) string {
	switch a := AnswerTo(replica, signer); {
	case a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED:
		return ""
	case a.GetHttpStatus() == StatusUnauthorized:
		return fmt.Sprintf("replica %s does not accept %s yet", ReplicaName(replica.GetReplica()), what)
	default:
		return Unclear(replica, a)
	}
}

// Gaps runs check on each replica's answers, and joins what it finds. It
// returns "" only if the round has enough replicas, and all of them pass.
func Gaps(round *pb.Round, check func(*pb.ReplicaAnswers) string) string {
	var gaps []string
	replicas := Counted(round)
	if wanted := int(round.GetWanted()); len(replicas) < wanted {
		gaps = append(gaps, fmt.Sprintf("a pod is missing: Deployment kube-apiserver asks for %d and has %d", wanted, len(replicas)))
	} else if len(replicas) == 0 {
		return "there is no replica to ask"
	}
	for _, replica := range replicas {
		if gap := check(replica); gap != "" {
			gaps = append(gaps, gap)
		}
	}
	return strings.Join(gaps, "; ")
}

// Ask returns the answers to probe or, until they are there, the decision that gets them.
func (o Observation) Ask(probe Probe, now time.Time) (*Answers, *fsm.Decision) {
	if problem := o.APIServers.Refusal + o.APIServers.Problem; problem != "" {
		return nil, fsm.Await(ReasonWaitingForAvailable, problem)
	}
	probe.Replicas = o.APIServers.Replicas
	if answers := o.Answers(probe, now); answers != nil {
		return answers, nil
	}
	return nil, fsm.Do(probe)
}

// AwaitAcceptance returns the round in which every replica accepted ca or,
// until there is one, the decision that leads to it.
func (o Observation) AwaitAcceptance(ca *Cert, what string, patient bool, now time.Time) (*pb.Round, *fsm.Decision) {
	answers, d := o.Ask(Probe{Accept: ca, Patient: patient}, now)
	if d != nil {
		return nil, d
	}
	gaps := Gaps(answers.Round, func(r *pb.ReplicaAnswers) string { return NotAccepting(r, ca.Fingerprint, what) })
	if gaps != "" {
		return nil, fsm.Await(ReasonWaitingForAvailable, gaps+o.Total.DamageNote())
	}
	return answers.Round, nil
}

// DamageNote returns a clause for a wait's message if the bundle has blocks
// that cannot be read, since API servers do not load such a bundle.
func (b Bundle) DamageNote() string {
	if b.Damaged == 0 {
		return ""
	}
	return "; " + b.Damage()
}

// Damage describes the blocks that cannot be read.
func (b Bundle) Damage() string {
	return fmt.Sprintf("ConfigMap %s has %s that cannot be read: repair the bundle", b.ConfigMap, Count(b.Damaged, "certificate block"))
}

// KeepProbe decides to write the observed signer's probe if it is missing.
func (o Observation) KeepProbe(now time.Time) *fsm.Decision {
	if !o.Signer.Usable() || now.After(o.Signer.Cert.NotAfter) || o.ProbeOf(o.Signer.Cert) != nil {
		return nil
	}
	return fsm.Do(WriteProbe{Secret: ProbeSecret(o.Spec, o.Signer.Cert)})
}

// NameReplicas lists the replicas of a round.
func NameReplicas(round *pb.Round) string {
	var names []string
	for _, replica := range Counted(round) {
		names = append(names, ReplicaName(replica.GetReplica()))
	}
	return strings.Join(names, ", ")
}

// Count returns "1 noun" or "n nouns".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
