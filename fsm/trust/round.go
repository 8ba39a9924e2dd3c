package trust

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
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
	pod := strings.TrimSpace(r.GetAggregated() + " pod " + r.GetPod())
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

// KubeAPIServers returns the replicas that are not aggregated API servers. set may be nil.
func KubeAPIServers(set *pb.ReplicaSet) []*pb.Replica {
	return slices.DeleteFunc(slices.Clone(set.GetReplicas()), func(r *pb.Replica) bool { return r.GetAggregated() != "" })
}

// CountedKubeAPIServers is Counted without the aggregated API servers.
func CountedKubeAPIServers(round *pb.Round) []*pb.ReplicaAnswers {
	aggregated := func(r *pb.ReplicaAnswers) bool { return r.GetReplica().GetAggregated() != "" }
	return slices.DeleteFunc(Counted(round), aggregated)
}

// Authenticated reports whether a replica took the probe for some user. a may be nil.
func Authenticated(a *pb.Answer) bool {
	return a.GetHttpStatus() == StatusCreated || a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED || a.GetFrontProxy()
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

// StillAccepting says that a replica accepts an old signer, or returns "".
func StillAccepting(replica *pb.ReplicaAnswers, signer *pb.Certificate) string {
	name := ReplicaName(replica.GetReplica())
	switch a := AnswerTo(replica, signer.GetFingerprint()); {
	case a.GetFrontProxy():
		return fmt.Sprintf("replica %s takes the leaves of %s for front proxies, which can name any user: "+
			"take that signer out of its %s", name, Describe(signer), FrontProxyFlag)
	case Authenticated(a):
		return fmt.Sprintf("replica %s still accepts the old signer %s", name, Describe(signer))
	}
	return ""
}

// Gaps runs check on each replica's answers, and joins what it finds. It
// returns "" only if the round has enough replicas, and all of them pass.
func Gaps(round *pb.Round, check func(*pb.ReplicaAnswers) string) string {
	gaps, replicas := replicaGaps(Counted(round), check), CountedKubeAPIServers(round)
	if wanted := int(round.GetWanted()); len(replicas) < wanted {
		missing := fmt.Sprintf("a pod is missing: Deployment kube-apiserver asks for %d and has %d", wanted, len(replicas))
		gaps = slices.Insert(gaps, 0, missing)
	} else if len(replicas) == 0 {
		return "there is no replica to ask"
	}
	return strings.Join(gaps, "; ")
}

func replicaGaps(replicas []*pb.ReplicaAnswers, check func(*pb.ReplicaAnswers) string) (gaps []string) {
	for i, replica := range replicas {
		if gap := cmp.Or(notItsOwn(replica, replicas[:i]), check(replica)); gap != "" {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// Ask returns the answers if the previous step ran this probe on the same replicas, and else a decision to get them.
func (o Observation) Ask(probe Probe, now time.Time) (*Answers, *fsm.Decision) {
	const maxRoundAge = time.Minute // keeps a process that was suspended from acting on old answers
	if problem := o.APIServers.Refusal + o.APIServers.Problem; problem != "" {
		return nil, fsm.Await(ReasonWaitingForAvailable, problem)
	}
	probe.Replicas = o.APIServers.Replicas
	answers, _ := o.Last.Result.(*Answers)
	if answers == nil || !o.lastProbe().same(probe) || now.Sub(answers.Round.GetStartTime().AsTime()) > maxRoundAge {
		return nil, fsm.Do(probe)
	}
	return answers, nil
}

func (o Observation) lastProbe() Probe {
	if clean, ok := o.Last.Effect.(CleanDelegatedAuth); ok {
		return clean.Probe
	}
	probe, _ := o.Last.Effect.(Probe)
	return probe
}

// AwaitAcceptance returns the answers once every replica accepts probe.Accept, and until then a decision to probe or to
// wait. what names that CA in the wait's message.
func (o Observation) AwaitAcceptance(probe Probe, what string, now time.Time) (*Answers, *fsm.Decision) {
	answers, d := o.Ask(probe, now)
	if d != nil {
		return nil, d
	}
	signer := probe.Accept.Fingerprint
	notAccepting := func(r *pb.ReplicaAnswers) string { return NotAccepting(r, signer, what) }
	if gaps := Gaps(answers.Round, notAccepting); gaps != "" {
		return answers, o.AwaitReplicas(gaps, answers.Round, signer, now)
	}
	return answers, nil
}

// Problem says why an API server cannot load the bundle, or returns "".
func (b Bundle) Problem() string { return cmp.Or(b.Damage(), b.Excess()) }

// Damage describes the blocks that cannot be read, or returns "".
func (b Bundle) Damage() string {
	if b.Damaged == 0 {
		return ""
	}
	return fmt.Sprintf("ConfigMap %s has %s that cannot be read: repair the bundle",
		b.ConfigMap, words.Count(b.Damaged, "certificate block"))
}

// Excess says that the bundle has more CAs than an API server can serve with, or returns "".
func (b Bundle) Excess() string {
	if b.Certs.NameBytes() <= MaxNameBytes {
		return ""
	}
	return fmt.Sprintf("ConfigMap %s has so many CAs that their names do not fit into a TLS handshake (%d KiB), "+
		"so no new one reaches the API servers: take out those that are not needed", b.ConfigMap, MaxNameBytes>>10)
}

// NameReplicas lists the replicas of a round.
func NameReplicas(round *pb.Round) string {
	return words.Join(Counted(round), ", ", func(r *pb.ReplicaAnswers) string { return ReplicaName(r.GetReplica()) })
}
