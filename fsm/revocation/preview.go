package revocation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// previewer decides as a revocation would, and writes down what it finds.
type previewer struct {
	decider
	*pb.Preview
	read func(fsm.Effect) (fsm.Result, error)
}

// Preview says what a revocation would do, by the revocation's own rules. read gets only effects that change nothing.
func Preview(
	o Observation, request *pb.RevocationRequest, now time.Time, read func(fsm.Effect) (fsm.Result, error),
) *pb.Preview {
	o.Class = proto.CloneOf(cmp.Or(o.Class, &pb.Class{})) // it gets the links that a revocation would record
	p := &previewer{
		decider: decider{Observation: o, now: now, r: &pb.Revocation{
			Emergency: request.GetEmergency(), Routine: request.GetRoutine(), WithClasses: request.GetWithClasses(),
			CreateTime: timestamppb.New(now),
		}},
		Preview: &pb.Preview{Cluster: o.Spec.Cluster, SignerClass: o.Spec.Name},
		read:    read,
	}
	p.Replicas = o.APIServers.Replicas.GetReplicas()
	if o.NamespaceUID == "" {
		p.stick(o.NoNamespace())
		return p.Preview
	}
	p.SessionPolicy, p.Emergency = p.sessionPolicy(), p.emergency()
	p.r.Targets, p.roster = p.firstTargets(), class.NewRoster(o.Class, o.Observation)
	p.targets = parseTargets(p.r.GetTargets())
	p.Signers = p.targets.Protos()
	for _, leaf := range o.Spec.Leaves {
		p.LeafSecrets = append(p.LeafSecrets, leaf.Secret)
	}
	p.Credentials = class.Credentials(o.Class, now)

	if len(p.targets) == 0 {
		p.block(p.noSigner())
	}
	if ahead := o.Line.ahead(p.r); ahead != "" && !request.GetEmergency() &&
		(!p.Emergency || !mayOvertake(p.r, o.Holder)) {
		p.block(fmt.Sprintf("revocation %s of the same class goes first; an emergency would take over from it", ahead))
	}
	p.stick(p.Total.Problem())
	p.note(p.rejectUnsafe(nil))
	p.rehearse()
	p.askReplicas()
	p.previewSessions()
	p.previewDelivery()
	p.previewSigningRequests()
	return p.Preview
}

// block notes a wait that may end by itself. stick notes a wait that needs a person.
func (p *previewer) block(why string) {
	if why != "" {
		p.Blockers = append(p.Blockers, why)
	}
}

func (p *previewer) stick(why string) {
	p.Stuck = p.Stuck || why != ""
	p.block(why)
}

func (p *previewer) warn(what string, lacksRight bool) {
	if p.Warnings = append(p.Warnings, what); lacksRight {
		p.MissingRights = append(p.MissingRights, what)
	}
}

func (p *previewer) note(rejection *fsm.Decision) {
	if rejection != nil && p.Rejection == "" {
		p.Rejection = rejection.Events[0].GetRevocation().GetMessage()
	}
}

// learn reports whether there are new links among the certificates.
func (p *previewer) learn(among trust.Certs) bool {
	links := class.Lineage(p.Class, p.Observation.Observation).Extend(among, p.now)
	p.Class.Links = append(p.Class.Links, links.Protos()...)
	return len(links) > 0
}

func (p *previewer) rehearse() {
	p.learn(p.Certificates())
	var rehearsal *trust.Rehearsal
	// Each new link may have another above it, in a Secret that was read before.
	for range trust.MaxIntermediates {
		effect := trust.Rehearse{Scan: p.scan()}
		result, err := p.read(effect)
		if rehearsal, _ = result.(*trust.Rehearsal); rehearsal == nil {
			p.Incomplete = true
			p.block(fmt.Sprintf("cannot %s: %v", effect, err))
			return
		}
		if !p.learn(rehearsal.Links) {
			break
		}
	}
	if len(rehearsal.Immutable) > 0 {
		p.note(p.rejectImmutable(rehearsal))
	}
	if len(rehearsal.Refused) > 0 {
		p.stick(refusedWrites(rehearsal))
	}
	if risk := p.ownKeyRisk(&rehearsal.Scan); risk != nil {
		p.warnPurserExposed(risk.GetMessage())
	}
	p.findCopies(rehearsal.Holdings)
}

func (p *previewer) findCopies(holdings trust.Holdings) {
	p.Copies = leafCopies(slices.DeleteFunc(p.stranded(holdings), func(h trust.Holding) bool {
		reissued := slices.Contains(p.LeafSecrets, h.Secret) && h.Key == "tls.crt"
		if h.Askable && !reissued {
			p.LeafSecrets = append(p.LeafSecrets, h.Secret)
		}
		return reissued || h.Askable
	}))
	if len(p.Copies) > 0 && !p.Emergency && p.Spec.LeafGracePeriod > 0 {
		p.block(fmt.Sprintf("the certificates in %s would hold the prune for up to %s, unless it is an emergency",
			nameCopies(p.Copies), p.Spec.LeafGracePeriod))
	}
}

var errNoProbe = errors.New("no signer of the class has a probe")

// askReplicas asks as a revocation's start does, and says what would hold up the proof.
func (p *previewer) askReplicas() {
	answers, live := &trust.Answers{}, p.liveTargets()
	defer func() { p.note(p.rejectUnsafe(answers)) }()
	if p.APIServers.Problem+p.APIServers.Refusal != "" {
		p.block(p.APIServers.Problem)
		return
	}
	result, err := p.read(trust.Probe{
		Replicas: p.APIServers.Replicas, Refuse: live, Identify: true, Inspect: true, Rehearse: true, Patient: true,
	})
	heard, ok := result.(*trust.Answers)
	if !ok || len(live) == 0 {
		p.block("the replicas could not be asked, so they may hold it up: " + fmt.Sprint(cmp.Or(err, errNoProbe)))
		return
	}
	answers = heard
	shared := trust.SharedAddresses(answers.Round)
	p.stick(shared)
	if shared == "" {
		p.block(trust.Gaps(answers.Round, func(r *pb.ReplicaAnswers) string { return p.replicaGap(r, live) }))
	}
	if answers.Inspection != nil {
		p.inspected(answers)
	}
	p.stick(p.trustsUnknown(answers))
	p.findFrontProxies(answers)
	if p.rejectFutile(answers) == nil {
		for _, route := range p.routes(answers) {
			p.stick("the signer " + route.String())
		}
	}
}

func (p *previewer) replicaGap(r *pb.ReplicaAnswers, live trust.Certs) string {
	if p.Signer.Usable() && live.Has(p.Signer.Cert.Fingerprint) &&
		!trust.AnswerTo(r, p.Signer.Cert.Fingerprint).GetFrontProxy() {
		if trust.AnswerTo(r, p.Signer.Cert.Fingerprint).GetHttpStatus() == trust.StatusUnauthorized {
			p.LackingSigner = append(p.LackingSigner, r.GetReplica().GetAddress())
		}
		// A replica that lacks the present signer may not be getting new bundles.
		return trust.NotAccepting(r, p.Signer.Cert.Fingerprint, "the present signer")
	}
	a := trust.AnswerTo(r, live[0].Fingerprint)
	if !trust.Authenticated(a) && a.GetHttpStatus() != trust.StatusUnauthorized {
		return trust.Unclear(r, a)
	}
	return ""
}

func (p *previewer) inspected(answers *trust.Answers) {
	p.learn(answers.Inspection.DelegatedAuth.CAs())
	census := answers.Census(p.now)
	if p.block(census.Missing); census.Stuck {
		p.Stuck = true
	}
	if census.Unsure != "" {
		denied := slices.ContainsFunc(answers.Inspection.Listings, func(l trust.Listing) bool { return l.Denied != "" })
		p.warn("Purser could not check that its list of replicas is complete: "+census.Unsure, denied)
	}
	if shared := answers.Inspection.DelegatedAuth; shared.Denied+shared.ReadOnly != "" {
		p.warn("the scheduler, the controller manager and aggregated API servers would go on accepting "+
			"the old certificates: "+string(cmp.Or(shared.Denied, shared.ReadOnly)), true)
	}
	// A prune cannot remove a signer that is in no bundle.
	unbundled := p.targets.Where(func(c *trust.Cert) bool { return !p.Total.Certs.HasKey(c.KeyID) })
	cas := p.Authorities(answers, func(c *trust.Cert) bool { return unbundled.HasKey(c.KeyID) })
	for _, c := range unbundled {
		p.stick(cas.Named(c, p.links()))
	}
}

func (p *previewer) findFrontProxies(answers *trust.Answers) {
	for _, c := range p.targets {
		taken := slices.ContainsFunc(answers.Round.GetReplicas(), func(r *pb.ReplicaAnswers) bool {
			return trust.AnswerTo(r, c.Fingerprint).GetFrontProxy()
		})
		if taken || answers.Inspection != nil && answers.Inspection.DelegatedAuth.FrontProxyCAs.HasKey(c.KeyID) {
			p.stick(fmt.Sprintf("the signer %s is or was in an API server's %s, where its leaves can name any user: "+
				"take it out of that file, and then out of requestheader-client-ca-file in ConfigMap %s",
				c, trust.FrontProxyFlag, trust.DelegatedAuthName))
		}
	}
}
