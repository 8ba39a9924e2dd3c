package revocation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// apply folds one record that the table allows into r, which it changes in place. r is nil for a stream's first record.
// It refuses a record that breaks the order in force, or claims more than the stream has shown.
func apply(r *pb.Revocation, record *pb.Record) (*pb.Revocation, error) {
	if r == nil {
		r = newRevocation(record)
	}
	if err := allowed(r, record); err != nil {
		return nil, err
	}
	r.State = record.GetToState()
	r.Wait = fsm.WaitAfter(record, r.GetUpdateTime())
	if r.Wait == nil {
		r.UpdateTime = record.GetTime()
	}
	applySessions(r, record) // before the replica set changes
	applyProgress(r, record)
	applyFacts(r, record)
	showWait(r)
	if Machine.Final(fsm.State(r.GetState())) {
		applyEnd(r, record)
	}
	return r, nil
}

func newRevocation(record *pb.Record) *pb.Revocation {
	_, id := fsm.SplitStream(record.GetStream())
	request := record.GetRevocation().GetRequest()
	return &pb.Revocation{
		Id:                    id,
		Cluster:               request.GetCluster(),
		SignerClass:           request.GetSignerClass(),
		Reason:                request.GetReason(),
		Emergency:             request.GetEmergency(),
		Routine:               request.GetRoutine(),
		WithClasses:           request.GetWithClasses(),
		Campaign:              request.GetCampaign(),
		Requester:             cmp.Or(request.GetCampaignRequester(), record.GetActor()),
		CreateTime:            record.GetTime(),
		RequestSeq:            record.GetSeq(),
		RequestedNamespaceUid: record.GetRevocation().GetRequestedNamespaceUid(),
		Observed:              record.GetRevocation().GetObserved(),
		Consent:               record.GetConsent(),
		Conditions:            newConditions(record.GetTime()),
	}
}

// allowed holds the rules that the table cannot express.
func allowed(r *pb.Revocation, record *pb.Record) error {
	e, from := record.GetRevocation(), fsm.State(record.GetFromState())
	require := func(ok bool, otherwise string) error {
		if ok {
			return nil
		}
		return errors.New(otherwise)
	}
	switch record.GetEvent() {
	case eventRequest:
		return require(r.GetCluster() != "" && r.GetSignerClass() != "", "the request names no class")
	case eventStart:
		return require(len(e.GetTargets()) > 0, "the revocation has no target")
	case eventRegenerateSigner:
		signer := e.GetCertificate()
		intended := e.GetDelegated() || slices.Contains(r.GetIntendedKeys(), signer.GetKeyId())
		return require(signer != nil && !isTarget(r, signer.GetKeyId()) && intended,
			"the new signer is missing, a target, or not the intended one")
	case eventTrustSigner:
		if !inOrder(r, from == LeavesRegenerated) {
			return errOutOfOrder
		}
		return acceptedByAll(r, e.GetRound(), r.GetNewSigner())
	case eventRegenerateLeaves:
		return require(inOrder(r, from == Pruned) && !leavesWithheld(r), errOutOfOrder.Error())
	case eventReleaseLeaves:
		return require(withholds(r) && !leavesWithheld(r), errOutOfOrder.Error())
	case eventConfirmRefusal, eventEvict, eventEndSessions, eventFinishSessions:
		return allowedSessions(r, record)
	case eventPrune, eventPruneEarly:
		early := record.GetEvent() == eventPruneEarly
		return require(r.GetPrune() != nil && !r.GetPruned() && InEmergency(r) == early, errOutOfOrder.Error())
	case eventIntendPrune:
		return require(e.GetPrune() != nil, "the record describes no prune")
	case eventClearTotal:
		return require(r.GetPrune() != nil, "no prune has begun")
	case eventAddWitness:
		return require(r.GetPruned() && e.GetCertificate() != nil, "a witness counts only after the prune")
	case eventConfirmWitness:
		return acceptedByAll(r, e.GetRound(), r.GetWitness().GetCertificate())
	case eventProve:
		return proven(r, from, e.GetRound())
	case eventForce:
		return require(!r.GetPruned() && !InEmergency(r), "the revocation is past the prune, or already an emergency")
	case eventObserve, eventInheritReport:
		return require(e.GetObserved() != nil, "the record describes no request object")
	case eventCheckReport:
		return require(report(r) != nil && e.GetReportCheck() != nil && !Disputed(r), "there is no report to check")
	case eventCancel:
		return require(!r.GetCommitted(), "the signer is being replaced")
	case eventAbandon:
		return require(r.GetClusterGone(), "the cluster is still there")
	}
	return nil
}

var errOutOfOrder = errors.New("the step does not belong to the order in force")

// inOrder reports whether a step of the emergency order, or else of the graceful one, may be taken.
func inOrder(r *pb.Revocation, emergencyStep bool) bool {
	return InEmergency(r) == emergencyStep && r.GetPruned() == emergencyStep
}

// applyProgress applies the steps of the two orders.
func applyProgress(r *pb.Revocation, record *pb.Record) {
	e, at := record.GetRevocation(), record.GetTime()
	switch record.GetEvent() {
	case eventStart:
		r.StartTime, r.Scope, r.Targets, r.ReplicaSet = at, e.GetScope(), slices.Clone(e.GetTargets()), e.GetReplicaSet()
		r.Committed = e.GetScope().GetInheritsCommitment()
		setCondition(r, signerClassValid, true, at)
		addSessionsCondition(r, at)
	case eventIntendSigner:
		r.Committed, r.IntendedKeys = true, append(r.IntendedKeys, e.GetCertificate().GetKeyId())
	case eventAskSigner:
		r.Committed = true
	case eventClearTotal:
		r.Prune = proto.CloneOf(r.GetPrune()) // the original is part of an earlier record
		r.Prune.TotalCleared, r.Prune.ClearedVersion = true, e.GetClearedVersion()
	case eventRegenerateSigner:
		r.Committed, r.NewSigner = true, e.GetCertificate()
		setCondition(r, rootCertificatesRegenerated, true, at)
	case eventTrustSigner:
		setCondition(r, newCertificatesTrusted, true, at)
	case eventRegenerateLeaves:
		r.Copies, r.CopiesOutcome = e.GetCopies(), e.GetCopiesOutcome()
		setCondition(r, leafCertificatesRegenerated, true, at)
	case eventIntendPrune:
		// A witness from before this prune shows nothing about it.
		r.Prune, r.PruneCount, r.Witness = e.GetPrune(), r.GetPruneCount()+1, nil
	case eventPrune, eventPruneEarly:
		if r.Pruned = true; e.GetClearedVersion() != "" {
			r.Prune = proto.CloneOf(r.GetPrune())
			r.Prune.ClearedVersion = e.GetClearedVersion()
		}
	case eventLoseSigner:
		r.Targets = append(r.Targets, e.GetTargets()...)
		r.NewSigner, r.Prune, r.Pruned, r.Witness, r.LeavesExposed = nil, nil, false, nil, false
		for _, which := range []int{rootCertificatesRegenerated, newCertificatesTrusted, leafCertificatesRegenerated} {
			setCondition(r, which, false, at)
		}
	}
}

// applyFacts applies the events that leave the state as it is.
func applyFacts(r *pb.Revocation, record *pb.Record) {
	e, at := record.GetRevocation(), record.GetTime()
	switch record.GetEvent() {
	case eventAddTargets:
		r.Targets, r.Witness = append(r.Targets, e.GetTargets()...), nil
	case eventChangeReplicas:
		r.ReplicaSet = e.GetReplicaSet()
	case eventFindCopies:
		r.Copies, r.CopiesSince = e.GetCopies(), at
	case eventAddWitness:
		r.Witness = &pb.Witness{Certificate: e.GetCertificate()}
	case eventConfirmWitness:
		r.Witness.Accepted = e.GetRound()
	case eventDropWitness:
		r.Witness = nil
	case eventNoteRisk:
		r.Risks = append(r.Risks, e.GetRisks()...)
	case eventObserve, eventServe:
		r.Observed, r.Consent = e.GetObserved(), cmp.Or(r.GetConsent(), record.GetConsent())
	case eventCheckReport:
		r.ReportCheck = e.GetReportCheck()
	case eventCloseRequests:
		r.OpenSigningRequests = append(r.OpenSigningRequests, e.GetSigningRequests()...)
	case eventSettleRequests:
		settled := func(name string) bool { return slices.Contains(e.GetSigningRequests(), name) }
		r.OpenSigningRequests = slices.DeleteFunc(r.OpenSigningRequests, settled)
		r.ClosedSigningRequests = append(slices.DeleteFunc(r.ClosedSigningRequests, settled), e.GetSigningRequests()...)
	case eventInheritReport:
		r.PredecessorReport = e.GetObserved()
	case eventLoseCluster, eventFindCluster:
		r.ClusterGone = record.GetEvent() == eventLoseCluster
	case eventForce:
		r.Forced = &pb.Intervention{Actor: record.GetActor(), Reason: e.GetMessage(), Time: at, Consent: record.GetConsent()}
	}
}

func applyEnd(r *pb.Revocation, record *pb.Record) {
	e := record.GetRevocation()
	r.EndTime = record.GetTime()
	byActor := func(verb string) string {
		return strings.TrimSuffix(fmt.Sprintf("%s by %s: %s", verb, record.GetActor().GetName(), e.GetMessage()), ": ")
	}
	switch record.GetEvent() {
	case eventProve:
		r.Proof, r.Risks = e.GetRound(), append(slices.Clone(e.GetRisks()), r.Risks...)
		for _, missing := range e.GetMissingProbes() {
			if i := slices.IndexFunc(r.GetTargets(), hasFingerprint(missing.GetFingerprint())); i >= 0 {
				r.Targets[i] = proto.CloneOf(r.GetTargets()[i]) // the original is part of an earlier record
				r.Targets[i].NoProbeReason = missing.GetReason()
			}
		}
		setCondition(r, previousCertificatesRevoked, true, record.GetTime())
		explainOpenSessions(r)
	case eventReject:
		endUnproven(r, e.GetCode(), e.GetMessage())
	case eventCancel:
		endUnproven(r, r.GetState(), byActor("cancelled"))
	case eventAbandon:
		endUnproven(r, r.GetState(), byActor("its cluster was gone, and it was abandoned"))
	case eventSupersede:
		r.Successor = e.GetSuccessor()
		which := "the emergency revocation "
		if follows(r) {
			which = "revocation "
		}
		endUnproven(r, r.GetState(), which+r.GetSuccessor()+" took the class over, with these targets")
	}
}

func isTarget(r *pb.Revocation, keyID string) bool {
	return slices.ContainsFunc(r.GetTargets(), func(t *pb.Target) bool { return t.GetCertificate().GetKeyId() == keyID })
}

func hasFingerprint(fingerprint string) func(*pb.Target) bool {
	return func(t *pb.Target) bool { return t.GetCertificate().GetFingerprint() == fingerprint }
}

// acceptedByAll checks that the round shows each recorded replica accepting ca.
func acceptedByAll(r *pb.Revocation, round *pb.Round, ca *pb.Certificate) error {
	if ca == nil {
		return errors.New("there is no certificate to accept")
	}
	name := trust.Describe(ca)
	return wholeRound(r, round, func(replica *pb.ReplicaAnswers) string {
		return trust.NotAccepting(replica, ca.GetFingerprint(), name)
	})
}
