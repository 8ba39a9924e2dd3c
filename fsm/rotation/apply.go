package rotation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// apply folds a record that the table allows into r, in place. r is nil for a stream's first record.
func apply(r *pb.Rotation, record *pb.Record) (*pb.Rotation, error) {
	e := record.GetRotation()
	if why := forbidden(r, record.GetEvent(), e); why != "" {
		return nil, errors.New(why)
	}
	switch record.GetEvent() {
	case eventRequest:
		_, id := fsm.SplitStream(record.GetStream())
		r = &pb.Rotation{
			Id: id, Cluster: e.GetCluster(), Reason: e.GetMessage(), Incident: e.GetIncident(), MustEnd: e.GetMustEnd(),
			Requester: record.GetActor(), CreateTime: record.GetTime(), Consent: record.GetConsent(),
		}
	case eventStart:
		r.Plan, r.ProbeKey = proto.CloneOf(e.GetPlan()), e.GetProbeKey()
	case eventCreateCA:
		r.NewCa = e.GetNewCa()
	case eventReach, eventLeave, eventSkip:
		applyToNode(r, record.GetEvent(), e)
	case eventRelapse:
		nodeNamed(r, e.GetNode()).Relapses = e.GetRelapses()
		r.Block, r.Revocations, r.Sessions, r.Purge = "", nil, nil, nil
		for _, n := range present(r) {
			n.Stage = min(n.GetStage(), confirm)
		}
	case eventExpel:
		revocations := map[string]string{}
		maps.Copy(revocations, r.GetRevocations())
		maps.Copy(revocations, e.GetRevocations())
		r.Block, r.Revocations = cmp.Or(e.GetBlock(), r.GetBlock()), revocations
	case eventFinishSessions:
		r.Sessions = e.GetSessions()
	case eventPurge:
		r.Purge = e.GetPurge()
	case eventCancel:
		for _, n := range present(r) {
			n.MustRestore = n.GetStage() >= reissue || n == turn(r)
		}
		r.Message = e.GetMessage()
	case eventReject:
		r.Message = e.GetMessage()
	}
	r.Proof, r.Risks = cmp.Or(e.GetProof(), r.GetProof()), append(r.Risks, e.GetRisks()...)
	if r.State = record.GetToState(); Ended(r) {
		r.EndTime = record.GetTime()
	}
	if r.Wait = fsm.WaitAfter(record, r.GetUpdateTime()); r.GetWait() == nil {
		r.UpdateTime = record.GetTime()
	}
	return r, nil
}

func applyToNode(r *pb.Rotation, name string, e *pb.RotationEvent) {
	n := nodeNamed(r, e.GetNode())
	if n == nil { // it has joined since the start
		n = &pb.RotationNode{Name: e.GetNode()}
		r.Plan.Nodes = append(r.Plan.Nodes, n)
	}
	switch {
	case name == eventLeave:
		n.Leaving = true
	case name == eventSkip:
		n.Skipped = true
	case e.GetStage() == prepare:
		n.Keys = e.GetKeys()
	case e.GetStage() == reissue:
		n.Before = e.GetAnswers()
	case e.GetStage() == prove:
		n.After = e.GetAnswers()
	}
	n.Stage = cmp.Or(e.GetStage(), n.GetStage())
}

// forbidden holds the rules of the proof, so that no stream reaches Rotated without each server's evidence.
func forbidden(r *pb.Rotation, name string, e *pb.RotationEvent) string {
	all := func(stage pb.NodeStage) string {
		if late := behind(r, stage); len(late) > 0 {
			return fmt.Sprintf("node %s has not reached %s", late[0].GetName(), stage)
		}
		return ""
	}
	switch name {
	case eventStart:
		if !slices.ContainsFunc(e.GetPlan().GetNodes(), (*pb.RotationNode).GetControlPlane) {
			return "it has no control plane node"
		}
	case eventLeave, eventSkip:
		if r.GetPlan() == nil {
			return "it has no nodes"
		}
	case eventReach:
		return whyNotReached(r, e)
	case eventCreateCA:
		return cmp.Or(all(prepare), whyUnfit(r, e.GetNewCa()))
	case eventDrop:
		if proofGaps(e.GetProof(), refusesOld) == "" { // the log has been restored
			return all(confirm)
		}
		return cmp.Or(all(confirm), proofGaps(e.GetProof(), acceptsBoth))
	case eventConfirmRefusal:
		return cmp.Or(all(fence), proofGaps(e.GetProof(), refusesOld))
	case eventRelapse:
		if nodeNamed(r, e.GetNode()) == nil {
			return "it has no such node"
		}
	case eventFinishSessions:
		unended := func(end *pb.SessionEnd) bool { return end.GetMeans() <= pb.SessionEnd_MEANS_NONE }
		if len(e.GetSessions()) == 0 || slices.ContainsFunc(e.GetSessions(), unended) {
			return "a replica's sessions have not ended"
		}
	case eventPurge:
		if len(r.GetSessions()) == 0 || e.GetPurge() == nil {
			return "the holder may still be in the cluster, or nothing was purged"
		}
	case eventProve:
		return cmp.Or(all(prove), proofGaps(e.GetProof(), refusesOld), sessionGaps(r, e.GetProof()))
	case eventFinishCancel:
		if len(unrestored(r)) > 0 {
			return "a node has not put its files back"
		}
	}
	return ""
}

func unrestored(r *pb.Rotation) []*pb.RotationNode {
	return slices.DeleteFunc(behind(r, restore), func(n *pb.RotationNode) bool { return !n.GetMustRestore() })
}

var (
	workerServers       = []string{"kubelet"}
	controlPlaneServers = []string{"kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
)

// whyNotReached checks a node's claim to have reached a stage.
func whyNotReached(r *pb.Rotation, e *pb.RotationEvent) string {
	n, order := nodeNamed(r, e.GetNode()), orderOf(r)
	servers := workerServers
	if n.GetControlPlane() {
		servers = controlPlaneServers
	}
	switch stage := e.GetStage(); {
	case n == nil || stage != cmp.Or(order.GetStages()[n.GetName()], order.GetStage()) || stage <= n.GetStage():
		return "the node was not ordered to reach that stage"
	case stage == prepare && (e.GetKeys().GetNode() != n.GetName() || len(e.GetKeys().GetKubeletKey()) == 0 ||
		n.GetControlPlane() != (len(e.GetKeys().GetSealKey()) > 0)):
		return "its keys are not those of this node"
	case stage == reissue:
		return answerGaps(servers, e.GetAnswers(), acceptsBoth)
	case stage == prove:
		return answerGaps(servers, e.GetAnswers(), refusesOld)
	}
	return ""
}

// whyUnfit checks the signatures of a new CA. Above all, the old CA must vouch for the new one, and not the reverse.
func whyUnfit(r *pb.Rotation, ca *pb.NewCA) string {
	certs := trust.ParseLogged(r.GetPlan().GetOldCa(), ca.GetCertificate(), ca.GetCross(), ca.GetOldProbe(),
		ca.GetNewProbe())
	if len(certs) < 5 {
		return "a certificate of the new CA cannot be read"
	}
	old, created, cross, oldProbe, newProbe := certs[0], certs[1], certs[2], certs[3], certs[4]
	key := trust.KeyID(r.GetProbeKey())
	if !created.SelfSigned() || !created.CanSign() || created.KeyID == old.KeyID ||
		created.KeyID != ca.GetCertificate().GetKeyId() ||
		cross.KeyID != created.KeyID || !cross.IssuedBy(old) ||
		!oldProbe.IssuedBy(old) || !newProbe.IssuedBy(created) || oldProbe.KeyID != key || newProbe.KeyID != key {
		return "the new CA, its cross-certificate and the probes do not fit together"
	}
	return ""
}

// A verdict says what is wrong with a server's answers, or returns "".
type verdict func(*pb.ServerAnswer) string

func acceptsNew(a *pb.ServerAnswer) string {
	switch status := a.GetNewStatus(); {
	case status == 0:
		return "does not answer"
	case !trust.Admits(status):
		return fmt.Sprintf("answers %d to the new CA", status)
	}
	return ""
}

func acceptsBoth(a *pb.ServerAnswer) string {
	if !trust.Admits(a.GetOldStatus()) {
		return cmp.Or(acceptsNew(a),
			fmt.Sprintf("answers %d to the old CA, so a refusal would prove nothing", a.GetOldStatus()))
	}
	return acceptsNew(a)
}

func refusesOld(a *pb.ServerAnswer) string {
	switch status := a.GetOldStatus(); {
	case trust.Admits(status):
		return "still accepts the old CA"
	case status != trust.StatusUnauthorized:
		return cmp.Or(acceptsNew(a), fmt.Sprintf("answers %d to the old CA", status))
	}
	return acceptsNew(a)
}

func answerGaps(servers []string, answers []*pb.ServerAnswer, judge verdict) string {
	for _, server := range servers {
		var answer *pb.ServerAnswer
		if i := slices.IndexFunc(answers, func(a *pb.ServerAnswer) bool { return a.GetServer() == server }); i >= 0 {
			answer = answers[i]
		}
		if why := judge(answer); why != "" {
			return server + " " + why
		}
	}
	return ""
}

func proofGaps(proof *pb.RotationProof, judge verdict) string {
	return cmp.Or(trust.Gaps(proof.GetRound(), func(counted *pb.ReplicaAnswers) string {
		if why := answerGaps([]string{counted.GetReplica().GetAddress()}, proof.GetAnswers(), judge); why != "" {
			return "replica " + why
		}
		return ""
	}), trust.CheckCounts(proof.GetRound()))
}

func sessionGaps(r *pb.Rotation, proof *pb.RotationProof) string {
	for _, a := range proof.GetAnswers() {
		ended := func(end *pb.SessionEnd) bool { return end.GetReplica().GetAddress() == a.GetServer() }
		if !slices.ContainsFunc(r.GetSessions(), ended) {
			return fmt.Sprintf("replica %s has joined the config since the sessions were ended: take it out again",
				a.GetServer())
		}
	}
	return ""
}
