package revocation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Reasons for waits, beside those in package trust.
const (
	reasonWaitingForTurn    = "WaitingForTurn"
	reasonWaitingForSigner  = "WaitingForSigner"
	reasonLeafCopies        = "LeafCopies"
	reasonDamagedBundle     = "DamagedBundle"
	reasonWaitingForBlock   = "WaitingForBlock"
	reasonWaitingForClasses = "WaitingForOtherClasses"
)

// Observation is a snapshot of the class, with the logged states that bear on a revocation.
type Observation struct {
	trust.Observation
	Class *pb.Class
	// Holder is the revocation that holds the class, if that is another.
	Holder *pb.Revocation
	Line   Line
	// Peers has the running and the queued revocations of the cluster's other classes.
	Peers []*pb.Revocation
}

// Prepare returns the decision that needs no snapshot of the cluster, or nil.
// configured says whether the revocation's class is in the configuration.
func Prepare(r, holder *pb.Revocation, line Line, configured bool) *fsm.Decision {
	state := fsm.State(r.GetState())
	switch {
	case Machine.Final(state):
		return &fsm.Decision{}
	case !configured:
		return loseCluster(r, fmt.Sprintf("class %s is no longer configured", ClassID(r)))
	case state != Requested || InEmergency(r) || mayOvertake(r, holder) || reportUnchecked(r):
		return nil
	}
	return awaitTurn(r, line)
}

// Needs returns what the next step wants read. r and holder may be nil.
func Needs(r, holder *pb.Revocation, c *pb.Class, now time.Time) trust.Needs {
	needs := trust.Needs{Probes: class.Needs(c).Probes, Since: prunedAt(r.GetPrune())}
	add := func(signer *pb.Certificate) {
		if !now.After(signer.GetNotAfter().AsTime()) {
			needs.Probes = append(needs.Probes, signer.GetFingerprint())
		}
	}
	for _, s := range c.GetSigners() {
		if !class.Revoked(s) {
			add(s.GetCertificate())
		}
	}
	for _, t := range slices.Concat(r.GetTargets(), holder.GetTargets()) {
		add(t.GetCertificate())
	}
	return needs
}

// Decide returns the revocation's next step, where Prepare had none.
func Decide(r *pb.Revocation, o Observation, now time.Time) *fsm.Decision {
	d := decider{Observation: o, r: r, class: class.Events(ClassID(r)), now: now}
	decision := class.WithOrder(d.next(), o.Class, o.Observation, now)
	// A write may rest on a cached snapshot, since it fails if its object has changed.
	if _, probed := o.Last.Result.(*trust.Answers); probed {
		// After the prune, a round counts only with reads that were made after the round.
		decision.CacheOK = !r.GetPruned() || len(decision.Events) == 0
	} else {
		decision.CacheOK = decision.Wait == nil
	}
	return decision
}

func (d decider) next() *fsm.Decision {
	if fsm.In(d.r, Requested) {
		return fsm.First(d.watchCluster, d.checkQueuedReport, d.start)
	}
	d.targets, d.roster = parseTargets(d.r.GetTargets()), class.NewRoster(d.Class, d.Observation.Observation)
	watched := fsm.First(d.reportDrift, d.watchCluster, d.watchBaseline, d.reportIntrusions,
		d.watchLinks, d.watchReplicas, d.watchSigner, d.watchTargets, d.checkReport)
	if watched != nil {
		return watched
	}
	step := fsm.First(d.steps()...)
	return cmp.Or(d.removeDrift(step), d.keepOrder(step), d.endEarly(step), d.promptEarly(step), step)
}

// keepOrder goes before a wait, since the agents may be waiting for the order.
func (d decider) keepOrder(step *fsm.Decision) *fsm.Decision {
	if step.Wait == nil {
		return nil
	}
	return class.KeepOrder(d.Class, d.Observation.Observation, d.now)
}

// promptEarly gets the pruned bundle to the pods while a step waits for something else, such as the leaves.
func (d decider) promptEarly(step *fsm.Decision) *fsm.Decision {
	bundle := d.Delivered()
	if step.Wait == nil || !d.r.GetPruned() || d.r.GetSessions().GetRefusal() != nil ||
		d.Prompts.Version == bundle.Version || slices.ContainsFunc(bundle.Certs, d.isTarget) {
		return nil
	}
	return d.Prompt(d.APIServers.Replicas.GetReplicas(), d.now)
}

func (d decider) watchBaseline() *fsm.Decision {
	return class.AdoptBaseline(d.Class, d.Observation.Observation)
}

func (d decider) reportIntrusions() *fsm.Decision {
	return class.ReportIntrusions(d.Class, d.Observation.Observation, d.now)
}

// reportDrift stands in for the class, which rests while it is held.
func (d decider) reportDrift() *fsm.Decision {
	if d.NamespaceUID == "" {
		return nil
	}
	return class.ReportDrift(d.Class, d.Observation.Observation)
}

// removeDrift goes before a step only if the step is stuck, so that a writer who keeps putting a key back cannot block
// the revocation. Once the prune has begun, the prune removes such keys itself, with a logged intent.
func (d decider) removeDrift(step *fsm.Decision) *fsm.Decision {
	_, edited := d.Last.Effect.(trust.EditBundle)
	if stuck := step.Wait != nil || step.Effect != nil && d.Last.Err != nil && !edited; !stuck || d.r.GetPrune() != nil {
		return nil
	}
	return class.RemoveDrift(d.Class, d.Observation.Observation)
}

// steps lists the rules for the current state. The last takes the revocation
// forward. Those before it redo whatever someone else has undone.
func (d decider) steps() []func() *fsm.Decision {
	type rules = []func() *fsm.Decision
	state := fsm.State(d.r.GetState())
	switch {
	case state == Started:
		return rules{d.closeRequestsEarly, d.regenerateSigner}
	case !d.r.GetPruned() && (InEmergency(d.r) || d.r.GetPrune() != nil):
		return rules{d.pruneBundles, d.finishPrune}
	case !d.r.GetPruned() && state == SignerRegenerated:
		return rules{d.publishSigner, d.keepProbe, d.trustSigner}
	case !d.r.GetPruned() && state == SignerTrusted:
		return rules{d.publishSigner, d.reissueLeaves, d.finishLeaves}
	case !d.r.GetPruned():
		return rules{d.publishSigner, d.reissueLeaves, d.pruneBundles}
	case leavesWithheld(d.r):
		return rules{d.pruneBundles, d.keepProbe, d.checkTotal, d.endSessions, d.useWitness, d.prove}
	case InEmergency(d.r) && state == Pruned:
		return rules{d.pruneBundles, d.releaseLeaves, d.reissueLeaves, d.finishLeaves}
	case InEmergency(d.r) && state == LeavesRegenerated:
		return rules{d.pruneBundles, d.reissueLeaves, d.keepProbe, d.checkTotal, d.trustAfterPrune}
	}
	return rules{
		d.pruneBundles, d.reissueLeaves, d.keepProbe, d.checkTotal, d.endSessions, d.useWitness, d.closeRequests, d.prove,
	}
}

type decider struct {
	Observation
	r       *pb.Revocation
	class   class.Events
	targets trust.Certs
	roster  class.Roster
	now     time.Time
}

func (d decider) event(name string, payload *pb.RevocationEvent) *pb.Record {
	return event(d.r.GetId(), name, payload)
}

// patient allows probes more time only once a wait is logged, so that the first wait is reported quickly.
func (d decider) patient() bool { return d.r.GetWait() != nil }

func (d decider) isTarget(c *trust.Cert) bool { return isTarget(d.r, c.KeyID) }

func loseCluster(r *pb.Revocation, why string) *fsm.Decision {
	if !r.GetClusterGone() {
		return fsm.Emit(event(r.GetId(), eventLoseCluster, &pb.RevocationEvent{Message: why}))
	}
	return fsm.Await(trust.ReasonClusterGone, why+": if that is for good, cancel the revocation to abandon it")
}

// watchCluster stops all work while the namespace is not the one that the revocation began in.
func (d decider) watchCluster() *fsm.Decision {
	scope := d.r.GetScope()
	switch {
	case d.NamespaceUID == "":
		return loseCluster(d.r, d.NoNamespace())
	case scope != nil && scope.GetNamespaceUid() != d.NamespaceUID:
		return loseCluster(d.r,
			fmt.Sprintf("namespace %s is not the one in which the revocation started: it was made again", d.Spec.Namespace))
	case scope == nil && d.r.GetRequestedNamespaceUid() != "" && d.r.GetRequestedNamespaceUid() != d.NamespaceUID &&
		d.NamespaceCreated.After(d.r.GetCreateTime().AsTime()): // the UID alone may have been out of date at the request
		return loseCluster(d.r, fmt.Sprintf("namespace %s was made again after the request", d.Spec.Namespace))
	case d.r.GetClusterGone():
		return fsm.Emit(d.event(eventFindCluster, nil))
	}
	return nil
}

func (d decider) watchLinks() *fsm.Decision { return d.seeLinks(d.Certificates()) }

func (d decider) seeLinks(among trust.Certs) *fsm.Decision {
	return class.SeeLinks(d.Class, d.Observation.Observation, among, d.now)
}

func (d decider) watchReplicas() *fsm.Decision {
	if replicas := d.APIServers.Replicas; replicas != nil && !proto.Equal(replicas, d.r.GetReplicaSet()) {
		return fsm.Emit(d.event(eventChangeReplicas, &pb.RevocationEvent{ReplicaSet: replicas}))
	}
	return nil
}

// watchSigner starts over if someone else has changed the signer Secret. Unless
// it still holds the new key, that key is in unknown hands and becomes a target.
func (d decider) watchSigner() *fsm.Decision {
	signer := d.r.GetNewSigner()
	if signer == nil {
		return nil
	}
	message := fmt.Sprintf("Secret %s no longer holds the new signer %s", d.Signer.Secret, trust.Describe(signer))
	lost := &pb.RevocationEvent{Message: message}
	sameKey := d.Signer.Usable() && d.Signer.Cert.KeyID == signer.GetKeyId()
	switch {
	case d.r.GetLeavesExposed():
		lost.Message = "a replica may have accepted an old certificate after the new leaves were written, " +
			"so the new signer is revoked too"
	case sameKey && d.now.After(d.Signer.Cert.NotAfter):
		lost.Message = fmt.Sprintf("the new signer %s has expired", trust.Describe(signer))
	case sameKey && d.Signer.Cert.Fingerprint == signer.GetFingerprint():
		return nil
	case sameKey || d.Spec.Delegated: // the platform renews when it likes
		return fsm.Emit(d.event(eventLoseSigner, lost))
	}
	lost.Targets = []*pb.Target{d.target(signer)}
	return fsm.Emit(d.event(eventLoseSigner, lost))
}

// watchTargets adds signers planted since the start, new certificates of old keys, and revoked signers that are back.
func (d decider) watchTargets() *fsm.Decision {
	ours := func(c *trust.Cert) bool {
		return slices.Contains(d.r.GetIntendedKeys(), c.KeyID) && !d.isTarget(c) &&
			d.Signer.Usable() && d.Signer.Cert.KeyID == c.KeyID
	}
	planted := d.Held().Where(func(c *trust.Cert) bool {
		mayGo := d.revocable(c) && !d.outOfReach(c) && !chainsTo(d.APIServers.ClientCerts, c)
		if d.Spec.Delegated { // a new key is the platform's
			old := d.isOldStranger(c) || d.dated() && predates(d.r.GetObserved())(c)
			return d.isTarget(c) || old && mayGo && c.KeyID != d.r.GetNewSigner().GetKeyId()
		}
		return !ours(c) && mayGo
	})
	returned := trust.ParseLogged(class.Returned(d.Class)...)
	return d.addTargets(slices.Concat(planted, d.Total.Certs.Where(d.isTarget), returned))
}

func (d decider) addTargets(signers trust.Certs) *fsm.Decision {
	var added []*pb.Target
	for _, c := range signers.Where(func(c *trust.Cert) bool { return !d.targets.Has(c.Fingerprint) }) {
		added = append(added, d.target(c.Proto()))
	}
	if len(added) == 0 {
		return nil
	}
	return fsm.Emit(d.event(eventAddTargets, &pb.RevocationEvent{Targets: added}))
}

// parseTargets drops what does not parse. A target without a certificate is proven by a witness.
func parseTargets(targets []*pb.Target) (certs trust.Certs) {
	for _, t := range targets {
		certs = append(certs, trust.ParseLogged(t.GetCertificate())...)
	}
	return certs
}
