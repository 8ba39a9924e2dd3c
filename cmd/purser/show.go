package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func showBrief(p *page, r *pb.Revocation) {
	p.row(headline.Revocation(r))
	if !revocation.Ended(r) {
		p.row("To follow it: purser revocation wait " + r.GetId())
	}
}

// showResult says where a revocation stands, and what to do next.
func showResult(p *page, r *pb.Revocation) {
	p.row(headline.Revocation(r))
	showOutcome(p, r)
}

func showOutcome(p *page, r *pb.Revocation) {
	switch {
	case revocation.Proven(r):
		showEvidence(p, r)
		showKubeconfig(p, r)
	case r.GetSuccessor() != "":
		p.section("To follow its successor: purser revocation wait " + r.GetSuccessor())
	case !revocation.Ended(r):
		showWait(p, r)
	}
}

func showRevocation(p *page, r *pb.Revocation) {
	p.row(headline.Revocation(r))
	p.row()
	showRequest(p, r)
	showConditions(p, r.GetConditions())
	if !revocation.Proven(r) && len(r.GetTargets()) > 0 {
		showSigners(p, r)
	}
	showOutcome(p, r)
}

func showRequest(p *page, r *pb.Revocation) {
	p.field("Requested by", headline.Actor(r.GetRequester()))
	showConsent(p, r.GetConsent())
	p.field("Campaign", r.GetCampaign())
	p.field("Reason", r.GetReason())
	p.field("Requested", stamp(r.GetCreateTime()))
	p.field("Started", stamp(r.GetStartTime()))
	p.field("Ended", stamp(r.GetEndTime()))
	p.field("Order", headline.Order(r))
	p.field("Approval to force", headline.Consent(r.GetForced().GetConsent()))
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
		p.row("  old", trust.Describe(t.GetCertificate()), headline.TargetNote(r, t))
	}
}

// showEvidence shows the proof of a revocation, and the risks that remain.
func showEvidence(p *page, r *pb.Revocation) {
	showSigners(p, r)
	p.section("Answers at " + stamp(r.GetProof().GetStartTime()) + ":")
	for _, replica := range trust.Counted(r.GetProof()) {
		for _, a := range replica.GetAnswers() {
			p.row("  "+trust.ReplicaName(replica.GetReplica()), headline.Signer(r, a.GetSigner()), headline.Verdict(a))
		}
	}
	for _, count := range r.GetProof().GetCounts() {
		p.rowf("  The cluster's %s: %s", headline.CountSources[count.GetSource()], strings.Join(count.GetNames(), ", "))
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

func showKubeconfig(p *page, r *pb.Revocation) {
	scope, secrets := r.GetScope(), r.GetScope().GetLeafSecrets()
	if len(secrets) == 0 {
		return
	}
	p.sectionf("The new leaves are in namespace %s, in Secret %s.", scope.GetNamespace(), strings.Join(secrets, ", "))
	p.row("To make an old kubeconfig work again, set OLD to its path, and run this with access to that namespace:")
	secret := fmt.Sprintf("kubectl -n %s get secret %s", words.Quote(scope.GetNamespace()), words.Quote(secrets[0]))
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
