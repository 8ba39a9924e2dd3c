package console

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// revocationSpine has the states in the order that the revocation follows.
func revocationSpine(r *pb.Revocation) []fsm.State {
	spine := []fsm.State{
		revocation.Requested, revocation.Started, revocation.SignerRegenerated, revocation.SignerTrusted,
		revocation.LeavesRegenerated, revocation.Pruned, revocation.Revoked,
	}
	if revocation.InEmergency(r) {
		slices.Reverse(spine[3:6])
	}
	return spine
}

func revocationList(v *visit) (*page, error) {
	response, err := v.revocations.ListRevocations(v.ctx,
		&pb.ListRevocationsRequest{State: v.value("state"), PageToken: v.value("page"), PageSize: rowsPerPage})
	p := v.listPage(revocation.Machine, "Revocations",
		"A revocation replaces one class's CA, and so ends all that it has issued.")
	p.offer(v.has(operator), button{Text: "Revoke a class", Href: "/new/revocation"})
	p.add(v.listCard(revocationTable(response.GetRevocations()), response.GetNextPageToken(),
		"No class has been revoked yet."))
	return p, err
}

func revocationTable(all []*pb.Revocation) *table {
	return tableOf(all, []string{"Revocation", "State", "Cluster", "Class", "Requested", "By", "Reason"},
		func(r *pb.Revocation) []cell {
			return []cell{
				linkTo("revocation", r.GetId()), waitingCell(r.GetState(), r.GetWait()), linkTo("cluster", r.GetCluster()),
				text(r.GetSignerClass()), timeCell(r.GetCreateTime()), actorCell(r.GetRequester()), text(r.GetReason()),
			}
		})
}

func (v *visit) revocation(id string) (*pb.Revocation, error) {
	return v.revocations.GetRevocation(v.ctx, &pb.GetRevocationRequest{Id: id})
}

func revocationPage(v *visit) (*page, error) {
	r, err := v.revocation(v.id())
	records, recordsErr := v.records(revocation.Machine.Stream(v.id()))
	if err := cmp.Or(err, recordsErr); err != nil {
		return nil, err
	}
	p := objectPage(revocation.Machine, r.GetId(), r.GetState(), headline.Revocation(r))
	if len(revocation.Caveats(r)) > 0 {
		p.Tone = warning
	}
	if back, err := v.signerIsBack(r); err != nil {
		return nil, err
	} else if back {
		p.Lead, p.Tone = "An old signer has come back since the proof, so its certificates may work again. "+p.Lead, bad
		p.offer(true, button{Text: "See the drift", Href: pathOf("cluster", r.GetCluster()), Style: primary})
	}
	open := v.has(operator) && !revocation.Ended(r)
	p.offer(open && !revocation.InEmergency(r) && !r.GetPruned(),
		actionButton("Force", "force-revocation", r.GetId(), destructive))
	p.offer(open && (!r.GetCommitted() || r.GetClusterGone()), actionButton("Cancel", "cancel-revocation", r.GetId(), ""))
	v.offerReceipt(p, revocation.Machine, r.GetId())

	request := requestCard(r, r.GetReason())
	request.field("Cluster", linkTo("cluster", r.GetCluster()))
	request.field("Class", text(r.GetSignerClass()))
	request.field("Order", text(headline.Order(r)))
	request.field("Campaign", linkTo("campaign", r.GetCampaign()))
	request.field("Took over from", linkTo("revocation", r.GetScope().GetPredecessor()))
	request.field("Successor", linkTo("revocation", r.GetSuccessor()))
	request.field("Only observed", text(r.GetObserved().GetWhy()))
	p.add(waitCard(r.GetWait()), answersCard(r, records), sessionsCard(r.GetSessions().GetReplicas()),
		risksCard(r.GetRisks()),
		signersCard(r), copiesCard(r.GetCopies()), timelineCard(records))
	p.addSide(machineCard(revocation.Machine, revocationSpine(r), records), request)
	return p, nil
}

// signerIsBack is false for a cluster that has left the config.
func (v *visit) signerIsBack(r *pb.Revocation) (bool, error) {
	if !revocation.Proven(r) {
		return false, nil
	}
	response, err := v.classes.ListClasses(v.ctx, &pb.ListClassesRequest{Cluster: r.GetCluster(), PageSize: maxPageSize})
	if status.Code(err) == codes.NotFound {
		return false, nil
	}
	return slices.ContainsFunc(response.GetClasses(), func(c *pb.Class) bool {
		returned := func(t *pb.Target) bool { return slices.Contains(c.GetReturnedKeys(), t.GetCertificate().GetKeyId()) }
		return c.GetName() == r.GetSignerClass() &&
			(slices.ContainsFunc(r.GetTargets(), returned) || class.Drift(c) == class.DriftPresent)
	}), err
}

// answersCard shows the proof, or else the last round on record.
func answersCard(r *pb.Revocation, records []*pb.Record) *card {
	round := r.GetProof()
	for _, record := range slices.Backward(records) {
		round = cmp.Or(round, record.GetRevocation().GetRound())
	}
	c := &card{Title: "Each replica's answers", Note: "The proof, from " + stamp(round.GetStartTime()) + ".",
		Table: &table{Header: []string{"Replica", "Certificate", "Answer"}}}
	if !revocation.Proven(r) {
		c.Note = "The last round on record, from " + stamp(round.GetStartTime()) + ". It is not a proof."
	}
	for _, replica := range trust.Counted(round) {
		for _, a := range replica.GetAnswers() {
			answer := text(headline.Verdict(a))
			if a.GetVerdict() == pb.Answer_VERDICT_UNKNOWN && a.GetHttpStatus() != trust.StatusUnauthorized {
				answer = cell{Text: "no usable answer", Hint: a.GetDetail()}
			}
			c.Table.Rows = append(c.Table.Rows,
				[]cell{code(trust.ReplicaName(replica.GetReplica())), text(headline.Signer(r, a.GetSigner())), answer})
		}
	}
	for _, listed := range round.GetCounts() {
		c.Details = append(c.Details, field{"The cluster's " + headline.CountSources[listed.GetSource()],
			[]cell{code(strings.Join(listed.GetNames(), ", "))}})
	}
	return c
}

func signersCard(r *pb.Revocation) *card {
	c := &card{Title: "Signers"}
	if r.GetNewSigner() != nil {
		c.field("New", code(trust.Describe(r.GetNewSigner())))
	}
	for _, t := range r.GetTargets() {
		c.field("Old", cell{Text: trust.Describe(t.GetCertificate()), Code: true, Hint: headline.TargetNote(r, t)})
	}
	if scope := r.GetScope(); revocation.Proven(r) {
		for _, secret := range scope.GetLeafSecrets() {
			c.field("New leaf", code("Secret "+scope.GetNamespace()+"/"+secret))
		}
	}
	return c
}

func copiesCard(copies []*pb.LeafCopy) *card {
	return &card{Title: "Certificates that Purser cannot reissue", Tone: warning,
		Note: "They stop working with the old signer.",
		Table: tableOf(copies, []string{"Secret", "Key", "Subject"}, func(c *pb.LeafCopy) []cell {
			return []cell{code(c.GetSecret()), code(c.GetKey()), text(c.GetSubject())}
		})}
}

var forceRevocationAction = action{role: operator,
	prepare: func(v *visit) (*plan, error) {
		r, err := v.revocation(v.value("id"))
		return &plan{
			title: "Force revocation " + r.GetId(), submit: "Force it", subject: pathOf("revocation", r.GetId()),
			lead: "Purser removes the old CA now, before the new leaves work. Class " + revocation.ClassID(r) +
				" has a short outage. The proof is the same.",
			command: "purser revocation force " + r.GetId(), cards: []*card{waitCard(r.GetWait()), copiesCard(r.GetCopies())},
		}, err
	},
	run: func(v *visit) (string, error) {
		r, err := v.revocations.ForceRevocation(v.ctx, &pb.ForceRevocationRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("revocation", r.GetId()), err
	},
}

var cancelRevocationAction = action{role: operator,
	prepare: func(v *visit) (*plan, error) {
		r, err := v.revocation(v.value("id"))
		return &plan{
			title: "Cancel revocation " + r.GetId(), submit: "Cancel the revocation", subject: pathOf("revocation", r.GetId()),
			lead:    "It ends with no proof. The old certificates of class " + revocation.ClassID(r) + " may go on working.",
			command: "purser revocation cancel " + r.GetId(), cards: []*card{waitCard(r.GetWait())},
		}, err
	},
	run: func(v *visit) (string, error) {
		r, err := v.revocations.CancelRevocation(v.ctx, &pb.CancelRevocationRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("revocation", r.GetId()), err
	},
}
