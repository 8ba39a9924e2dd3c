package revocation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Preview says what a revocation would do, by the rules that one follows. read gets only effects that change nothing.
func Preview(o Observation, emergency bool, now time.Time, read func(fsm.Effect) (fsm.Result, error)) *pb.Preview {
	p := &pb.Preview{Cluster: o.Spec.Cluster, SignerClass: o.Spec.Name, Replicas: o.APIServers.Replicas.GetReplicas()}
	block := func(why string) {
		if why != "" {
			p.Blockers = append(p.Blockers, why)
		}
	}
	if o.NamespaceUID == "" {
		block(fmt.Sprintf("namespace %s does not exist", o.Spec.Namespace))
		return p
	}
	d := decider{Observation: o, now: now, r: &pb.Revocation{Emergency: emergency}}
	d.r.Targets = d.firstTargets()
	d.targets = parseTargets(d.r.GetTargets())
	for _, t := range d.r.GetTargets() {
		if t.GetRevokedBy() == "" || d.Total.Certs.HasKey(t.GetCertificate().GetKeyId()) {
			p.Signers = append(p.Signers, t.GetCertificate())
		}
	}
	for _, leaf := range o.Spec.Leaves {
		p.LeafSecrets = append(p.LeafSecrets, leaf.Secret)
	}
	p.Credentials = class.Credentials(o.Class, now)

	if len(d.targets) == 0 {
		block(d.noSigner())
	}
	if ahead := class.Ahead(o.Class); ahead != "" && !emergency {
		block(fmt.Sprintf("revocation %s of the same class goes first; an emergency would take over from it", ahead))
	}
	if d.Total.Damaged > 0 {
		block(d.Total.Damage())
	}
	serving, heard, silent := d.previewReplicas(read)
	block(silent)
	if rejection := cmp.Or(d.rejectUnsafe(nil, nil), d.rejectUnsafe(serving, heard)); rejection != nil {
		p.Rejection = rejection.Events[0].GetRevocation().GetMessage()
	}
	block(d.previewCopies(p, read))
	return p
}

// previewReplicas asks as a revocation's start does, and says which replicas would hold up the proof.
func (d decider) previewReplicas(read func(fsm.Effect) (fsm.Result, error)) (serving trust.Certs, heard []trust.Handshake, why string) {
	serving = d.APIServers.ServerCAs
	if d.APIServers.Problem+d.APIServers.Refusal != "" {
		return serving, nil, d.APIServers.Problem
	}
	live := d.liveTargets()
	result, err := read(trust.Probe{Replicas: d.APIServers.Replicas, Refuse: live, Patient: true})
	answers, ok := result.(*trust.Answers)
	if !ok || len(live) == 0 {
		return serving, nil, "the replicas could not be asked, so they may hold it up: " + fmt.Sprint(cmp.Or(err, errNoProbe))
	}
	if len(answers.Serving()) > 0 {
		serving = answers.Serving()
	}
	return serving, answers.Handshakes, trust.Gaps(answers.Round, func(r *pb.ReplicaAnswers) string {
		if !d.Signer.Usable() || !live.Has(d.Signer.Cert.Fingerprint) {
			if a := trust.AnswerTo(r, live[0].Fingerprint); a.GetHttpStatus() != trust.StatusCreated && a.GetHttpStatus() != trust.StatusUnauthorized {
				return trust.Unclear(r, a)
			}
			return ""
		}
		// One that lacks the present signer may not be getting new bundles.
		return trust.NotAccepting(r, d.Signer.Cert.Fingerprint, "the present signer")
	})
}

var errNoProbe = errors.New("no signer of the class has a probe")

func (d decider) previewCopies(p *pb.Preview, read func(fsm.Effect) (fsm.Result, error)) (why string) {
	result, err := read(trust.ScanSecrets{})
	if p.Incomplete = err != nil; err != nil {
		return fmt.Sprintf("cannot %s: %v", trust.ScanSecrets{}, err)
	}
	holdings, _ := result.(trust.Holdings)
	p.Copies = leafCopies(slices.DeleteFunc(d.stranded(holdings), func(h trust.Holding) bool {
		reissued := slices.Contains(p.GetLeafSecrets(), h.Secret) && h.Key == "tls.crt"
		if h.Askable && !reissued {
			p.LeafSecrets = append(p.LeafSecrets, h.Secret)
		}
		return reissued || h.Askable
	}))
	if len(p.GetCopies()) == 0 || d.r.GetEmergency() || d.Spec.LeafGracePeriod == 0 {
		return ""
	}
	return fmt.Sprintf("the certificates in %s would hold the prune for up to %s, unless it is an emergency", nameCopies(p.GetCopies()), d.Spec.LeafGracePeriod)
}
