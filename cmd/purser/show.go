package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func ended(r *pb.Revocation) bool { return revocation.Machine.Final(fsm.State(r.GetState())) }

func proven(r *pb.Revocation) bool { return r.GetState() == string(revocation.Revoked) }

func headline(r *pb.Revocation) string {
	text := fmt.Sprintf("Revocation %s of %s is %s", r.GetId(), revocation.ClassID(r), r.GetState())
	switch {
	case proven(r):
		main := len(trust.CountedKubeAPIServers(r.GetProof()))
		replicas := words.Count(main, "replica")
		if others := len(trust.Counted(r.GetProof())) - main; others > 0 {
			replicas += " and " + words.Count(others, "aggregated API server")
		}
		text = fmt.Sprintf("%s: proven on %s after %s.", text, replicas, elapsed(r.GetCreateTime(), r.GetEndTime()))
		if sessionsEnded(r) {
			text += " Open sessions have ended."
		}
		for _, caveat := range revocation.Caveats(r) {
			text += " " + caveat.GetMessage()
		}
		return text
	case ended(r):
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

func showBrief(p *page, r *pb.Revocation) {
	p.row(headline(r))
	if !ended(r) {
		p.row("To follow it: purser revocation wait " + r.GetId())
	}
}

// showResult says where a revocation stands, and what to do next.
func showResult(p *page, r *pb.Revocation) {
	p.row(headline(r))
	showOutcome(p, r)
}

func showOutcome(p *page, r *pb.Revocation) {
	switch {
	case proven(r):
		showEvidence(p, r)
		showKubeconfig(p, r)
	case r.GetSuccessor() != "":
		p.section("To follow its successor: purser revocation wait " + r.GetSuccessor())
	case !ended(r):
		showWait(p, r)
	}
}

func showRevocation(p *page, r *pb.Revocation) {
	p.row(headline(r))
	p.row()
	showRequest(p, r)
	showConditions(p, r.GetConditions())
	if !proven(r) && len(r.GetTargets()) > 0 {
		showSigners(p, r)
	}
	showOutcome(p, r)
}

func actorName(actor *pb.Actor) string {
	if actor.GetUnverified() {
		return actor.GetName() + " (unverified)"
	}
	return actor.GetName()
}

func showRequest(p *page, r *pb.Revocation) {
	p.field("Requested by", actorName(r.GetRequester()))
	p.field("Campaign", r.GetCampaign())
	p.field("Reason", r.GetReason())
	p.field("Requested", stamp(r.GetCreateTime()))
	p.field("Started", stamp(r.GetStartTime()))
	p.field("Ended", stamp(r.GetEndTime()))
	switch forced := r.GetForced(); {
	case forced != nil:
		p.fieldf("Order", "emergency, forced by %s at %s: %s",
			forced.GetActor().GetName(), stamp(forced.GetTime()), forced.GetReason())
	case r.GetEmergency():
		p.field("Order", "emergency")
	case revocation.InEmergency(r):
		p.field("Order", "emergency, since the class's Secrets are in the guarded cluster")
	case r.GetRoutine():
		p.field("Order", "graceful, as a routine rotation")
	default:
		p.field("Order", "graceful")
	}
	if why := r.GetObserved().GetWhy(); why != "" {
		p.field("Served by", "another controller; Purser observes and proves, since "+why)
	}
	p.field("Took over from", r.GetScope().GetPredecessor())
}

func showWait(p *page, r *pb.Revocation) {
	if showWaiting(p, r.GetWait()); r.GetWait() == nil {
		p.sectionf("No wait is on record; a new wait shows here within a second. The last step was at %s.",
			stamp(r.GetUpdateTime()))
	}
	p.section("Purser continues automatically when it can. Meanwhile you can:")
	p.row("  purser revocation wait "+r.GetId(), "follow it")
	if r.GetWait().GetForcible() && !revocation.InEmergency(r) {
		p.row("  purser revocation force "+r.GetId()+" --reason TEXT", "prune now; the class has a short outage")
	}
	switch {
	case r.GetClusterGone():
		p.row("  purser revocation cancel "+r.GetId(), "abandon it")
	case !r.GetCommitted():
		p.row("  purser revocation cancel "+r.GetId(), "end it; nothing has been changed")
	}
}

func showSigners(p *page, r *pb.Revocation) {
	p.section("Signers:")
	if r.GetNewSigner() != nil {
		p.row("  new", trust.Describe(r.GetNewSigner()))
	}
	for _, t := range r.GetTargets() {
		var note string
		switch {
		case t.GetRevokedBy() != "":
			note = "already revoked by " + t.GetRevokedBy()
		case t.GetExpired() && proven(r):
			note = "it had expired, and no replica names its key as a CA"
		case t.GetNoProbeReason() != "":
			note = "proven by witness: " + t.GetNoProbeReason()
		}
		p.row("  old", trust.Describe(t.GetCertificate()), note)
	}
}

var countSources = map[pb.ReplicaCount_Source]string{
	pb.ReplicaCount_SOURCE_LEASES:         "identity Leases",
	pb.ReplicaCount_SOURCE_ENDPOINT_SLICE: "advertised addresses",
	pb.ReplicaCount_SOURCE_PODS:           "API server pods",
}

// showEvidence shows the proof of a revocation, and the risks that remain.
func showEvidence(p *page, r *pb.Revocation) {
	showSigners(p, r)
	p.section("Answers at " + stamp(r.GetProof().GetStartTime()) + ":")
	for _, replica := range trust.Counted(r.GetProof()) {
		for _, a := range replica.GetAnswers() {
			p.row("  "+trust.ReplicaName(replica.GetReplica()), signerName(r, a.GetSigner()), verdict(a))
		}
	}
	for _, count := range r.GetProof().GetCounts() {
		p.rowf("  The cluster's %s: %s", countSources[count.GetSource()], strings.Join(count.GetNames(), ", "))
	}
	if witness := r.GetWitness().GetAccepted(); witness != nil {
		p.sectionf("At %s, a witness that was added after the prune was accepted by %s.",
			stamp(witness.GetStartTime()), trust.NameReplicas(witness))
	}
	for i, end := range r.GetSessions().GetReplicas() {
		if i == 0 {
			p.section("Sessions:")
		}
		p.row("  "+trust.ReplicaName(end.GetReplica()), trust.DescribeSessionEnd(end))
	}
	if len(r.GetCopies()) > 0 {
		p.section("Certificates that Purser could not reissue, and that no longer work:")
		for _, c := range r.GetCopies() {
			var note string
			if c.GetAsked() {
				note = "the platform's operator was asked, and may have reissued it since"
			}
			p.row(fmt.Sprintf("  Secret %s (%s)", c.GetSecret(), c.GetKey()), c.GetSubject(), note)
		}
	}
	p.section("Risks that remain:")
	for _, risk := range r.GetRisks() {
		if !slices.Contains(revocation.Caveats(r), risk) { // the first line has those
			p.row("  - " + risk.GetMessage())
		}
	}
}

func signerName(r *pb.Revocation, fingerprint string) string {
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

func verdict(a *pb.Answer) string {
	if a.GetVerdict() == pb.Answer_VERDICT_UNKNOWN {
		return fmt.Sprintf("%d not counted, since its probe was never seen accepted", a.GetHttpStatus())
	}
	name := strings.TrimPrefix(a.GetVerdict().String(), "VERDICT_")
	return fmt.Sprintf("%d %s", a.GetHttpStatus(), strings.ToLower(name))
}

func showKubeconfig(p *page, r *pb.Revocation) {
	scope, secrets := r.GetScope(), r.GetScope().GetLeafSecrets()
	if len(secrets) == 0 {
		return
	}
	p.sectionf("The new leaves are in namespace %s, in Secret %s.", scope.GetNamespace(), strings.Join(secrets, ", "))
	p.row("To make an old kubeconfig work again, set OLD to its path, and run this with access to that namespace:")
	secret := fmt.Sprintf("kubectl -n %s get secret %s", quote(scope.GetNamespace()), quote(secrets[0]))
	p.row(`  leaf=$(mktemp -d)`)
	for _, part := range []string{"crt", "key"} {
		p.rowf(`  %s -o 'jsonpath={.data.tls\.%s}' | base64 -d > "$leaf/%s"`, secret, part, part)
	}
	p.row(`  kubectl --kubeconfig "$OLD" config set-credentials new-leaf --embed-certs ` +
		`--client-certificate "$leaf/crt" --client-key "$leaf/key"`)
	p.row(`  kubectl --kubeconfig "$OLD" config set-context --current --user new-leaf; rm -r "$leaf"`)
	if scope.GetServer() != "" {
		p.row("For a new kubeconfig, the server is " + scope.GetServer() + ".")
	}
}

var shellWord = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func quote(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
