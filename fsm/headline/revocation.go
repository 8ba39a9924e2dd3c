package headline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Revocation says where a revocation stands.
func Revocation(r *pb.Revocation) string {
	text := fmt.Sprintf("Revocation %s of %s is %s", r.GetId(), revocation.ClassID(r), r.GetState())
	switch {
	case revocation.Proven(r):
		main := len(trust.CountedKubeAPIServers(r.GetProof()))
		replicas := words.Count(main, "replica")
		if others := len(trust.Counted(r.GetProof())) - main; others > 0 {
			replicas += " and " + words.Count(others, "aggregated API server")
		}
		text = fmt.Sprintf("%s: proven on %s after %s.", text, replicas, Elapsed(r.GetCreateTime(), r.GetEndTime()))
		if sessionsEnded(r) {
			text += " Open sessions have ended."
		}
		for _, caveat := range revocation.Caveats(r) {
			text += " " + caveat.GetMessage()
		}
		return text
	case revocation.Ended(r):
		return fmt.Sprintf("%s, and not proven: %s", text, r.GetEndMessage())
	}
	if revocation.Disputed(r) && r.GetSessions().GetRefusal() == nil {
		return fmt.Sprintf("%s, and not proven yet. %s.", text, r.GetReportCheck().GetContradiction())
	}
	if r.GetSessions().GetRefusal() != nil && !r.GetSessions().GetFinished() {
		return text + ", and not proven yet: the old certificates are refused, but a holder may still have a session."
	}
	return text + ", and not proven yet: the old certificates may still work."
}

func sessionsEnded(r *pb.Revocation) bool {
	return slices.ContainsFunc(r.GetConditions(), func(c *pb.Condition) bool {
		return c.GetType() == "SessionsEnded" && c.GetStatus() == "True"
	})
}

// Signer names one of the signers that a revocation has asked about.
func Signer(r *pb.Revocation, fingerprint string) string {
	if fingerprint == r.GetNewSigner().GetFingerprint() {
		return "new signer " + trust.Short(r.GetNewSigner().GetKeyId())
	}
	for _, t := range r.GetTargets() {
		if t.GetCertificate().GetFingerprint() == fingerprint {
			return "old signer " + trust.Short(t.GetCertificate().GetKeyId())
		}
	}
	return "certificate " + trust.Short(fingerprint)
}

// Verdict words a replica's answer.
func Verdict(a *pb.Answer) string {
	if a.GetVerdict() == pb.Answer_VERDICT_UNKNOWN {
		return fmt.Sprintf("%d not counted, since its probe was never seen accepted", a.GetHttpStatus())
	}
	name := strings.TrimPrefix(a.GetVerdict().String(), "VERDICT_")
	return fmt.Sprintf("%d %s", a.GetHttpStatus(), strings.ToLower(name))
}

// CountSources names the cluster's own lists of replicas.
var CountSources = map[pb.ReplicaCount_Source]string{
	pb.ReplicaCount_SOURCE_LEASES:         "identity Leases",
	pb.ReplicaCount_SOURCE_ENDPOINT_SLICE: "advertised addresses",
	pb.ReplicaCount_SOURCE_PODS:           "API server pods",
}

// PreviewedOrder says which order a revocation would take, or returns "".
func PreviewedOrder(p *pb.Preview) string {
	switch {
	case p.GetSessionPolicy() == pb.SessionPolicy_SESSION_POLICY_UNSPECIFIED:
		return ""
	case p.GetSessionPolicy() == pb.SessionPolicy_SESSION_POLICY_END_BEFORE_LEAVES:
		return "emergency: the class's Secrets are in the guarded cluster, so leaves are withheld until sessions have ended"
	case p.GetEmergency():
		return "emergency"
	}
	return "graceful"
}

// Order says which order a revocation follows, and why.
func Order(r *pb.Revocation) string {
	switch forced := r.GetForced(); {
	case forced != nil:
		return fmt.Sprintf("emergency, forced by %s at %s: %s",
			forced.GetActor().GetName(), forced.GetTime().AsTime().Format(time.RFC3339), forced.GetReason())
	case r.GetEmergency():
		return "emergency"
	case revocation.InEmergency(r):
		return "emergency, since the class's Secrets are in the guarded cluster"
	case r.GetRoutine():
		return "graceful, as a routine rotation"
	}
	return "graceful"
}

// TargetNote says what is unusual about the proof for one old signer, or returns "".
func TargetNote(r *pb.Revocation, t *pb.Target) string {
	switch {
	case t.GetRevokedBy() != "":
		return "already revoked by " + t.GetRevokedBy()
	case t.GetExpired() && revocation.Proven(r):
		return "it had expired, and no replica names its key as a CA"
	case t.GetNoProbeReason() != "":
		return "proven by witness: " + t.GetNoProbeReason()
	}
	return ""
}
