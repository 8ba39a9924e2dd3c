package approval

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file finds, in the events that a command has decided, what a rule can hold.

// The actions that a rule can name.
const (
	Revocation   = "revocation"
	Block        = "block"
	Campaign     = "campaign"
	Rotation     = "rotation"
	Issue        = "issue"
	CloseAccount = "close-account"
)

// Actions has every action.
var Actions = []string{Revocation, Block, Campaign, Rotation, Issue, CloseAccount}

// Log returns a stream's state before the events, or nil.
type Log func(stream string) fsm.Snapshot

// Plan is what a rule can hold of one command.
type Plan struct {
	Deeds []*pb.Deed
	// Stream is the first that has a deed.
	Stream string
	// remedies are those of the incident that the command opens.
	remedies []*pb.Remedy
}

type planner struct {
	Plan
	log Log
	// rejected has the streams that end in the same commit, and so do nothing.
	rejected map[string]bool
	// byDescription has the deeds, and stream is that of the current event.
	byDescription map[string]*pb.Deed
	stream        string
}

// PlanOf returns what the events would do.
func PlanOf(events []*pb.Record, log Log) Plan {
	p := &planner{log: log, rejected: map[string]bool{}, byDescription: map[string]*pb.Deed{}}
	for _, r := range events {
		if revocation.Rejects(r) || block.Rejects(r) {
			p.rejected[r.GetStream()] = true
		}
	}
	for _, r := range events {
		if p.stream = r.GetStream(); !p.rejected[p.stream] {
			p.read(r)
		}
	}
	several := len(clustersOf(p.Deeds)) > 1
	for _, deed := range p.Deeds {
		if deed.Clusters = sorted(deed.GetClusters()); several {
			deed.Actions = append(deed.Actions, Campaign)
		}
		deed.Actions = sorted(deed.GetActions())
	}
	return p.Plan
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func clustersOf(deeds []*pb.Deed) (names []string) {
	for _, deed := range deeds {
		names = append(names, deed.GetClusters()...)
	}
	return sorted(names)
}

func (p *planner) add(description string, clusters []string, actions ...string) {
	if p.Stream == "" {
		p.Stream = p.stream
	}
	deed := p.byDescription[description]
	if deed == nil {
		deed = &pb.Deed{Description: description, Actions: actions}
		p.byDescription[description], p.Deeds = deed, append(p.Deeds, deed)
	}
	deed.Clusters = append(deed.Clusters, clusters...)
}

func (p *planner) read(r *pb.Record) {
	switch request := r.GetRevocation().GetRequest(); {
	case request != nil && r.GetRevocation().GetObserved() == nil:
		p.add(describeRevocation(request), []string{request.GetCluster()}, Revocation)
	case revocation.Serves(r):
		p.serve()
	case revocation.Forces(r):
		forced, _ := p.log(p.stream).(*pb.Revocation)
		p.add(fmt.Sprintf("Force revocation %s of class %s to the emergency order", forced.GetId(), forced.GetSignerClass()),
			[]string{forced.GetCluster()}, Revocation)
	case class.Withdraws(r):
		p.withdraw()
	case r.GetCampaign().GetRequest() != nil:
		p.add(describeRevocation(r.GetCampaign().GetRequest()), members(r.GetCampaign().GetClusters()), Revocation, Campaign)
	case campaign.Forces(r):
		c, _ := p.log(p.stream).(*pb.Campaign)
		p.add(fmt.Sprintf("Force campaign %s of class %s to the emergency order", c.GetId(), c.GetRequest().GetSignerClass()),
			members(c.GetClusters()), Revocation, Campaign)
	case r.GetBlock().GetTarget() != nil:
		p.add(describeBlock(r.GetBlock().GetTarget()), []string{r.GetBlock().GetCluster()}, Block)
	case rotation.Requests(r):
		p.add("Replace the cluster's own CA, and revoke each signer class", []string{r.GetRotation().GetCluster()},
			Rotation, Revocation)
	case len(r.GetIncident().GetCredentials()) > 0:
		p.contain(r.GetIncident())
	case r.GetClass().GetCredential() != nil:
		c, _ := p.log(p.stream).(*pb.Class)
		issued := r.GetClass().GetCredential()
		p.add(fmt.Sprintf("Issue a credential of class %s to user %q with the groups %q",
			c.GetName(), issued.GetUser(), issued.GetGroups()), []string{c.GetCluster()}, Issue)
	case account.Closes(r):
		a, _ := p.log(p.stream).(*pb.Account)
		p.add(fmt.Sprintf("Close account %s (AWS account %s), with everything in it", a.GetId(), a.GetAwsAccountId()),
			nil, CloseAccount)
	}
}

// serve is for a request object that has needed no approval so far, since Purser has only observed it.
func (p *planner) serve() {
	if r, _ := p.log(p.stream).(*pb.Revocation); r.GetConsent() == nil && r.GetForced() == nil {
		p.add(describeRevocation(r), []string{r.GetCluster()}, Revocation)
	}
}

// withdraw is for an order by hand, which ends the old signers as early as force would.
func (p *planner) withdraw() {
	c, _ := p.log(p.stream).(*pb.Class)
	r, _ := p.log(revocation.Machine.Stream(class.Ahead(c))).(*pb.Revocation)
	if !revocation.InEmergency(r) {
		p.add(fmt.Sprintf("Sign an order that ends the old signers of class %s at once, ahead of revocation %s",
			c.GetName(), r.GetId()), []string{c.GetCluster()}, Revocation)
	}
}

// contain counts the remedies that may follow an existing block or revocation, since the incident may later start more
// for those. A new revocation is a deed of its own besides, so that an approval to follow one starts none.
func (p *planner) contain(e *pb.IncidentEvent) {
	for _, change := range e.GetChanges() {
		r := change.GetRemedy()
		p.remedies = append(p.remedies, r)
		switch cluster := []string{r.GetCluster()}; {
		case r.GetState() == incident.NeedsPerson:
		case r.GetKind() == pb.Remedy_KIND_REVOKE:
			p.add("Revoke class "+r.GetSignerClass()+" or follow its revocation, and end the sessions that remain", cluster,
				Revocation)
		case r.GetKind() == pb.Remedy_KIND_BLOCK || r.GetKind() == pb.Remedy_KIND_REPLACE_LEAF:
			p.add(describeBlock(r.GetTarget()), cluster, Block)
		}
	}
}

func members(clusters []*pb.CampaignCluster) (names []string) {
	for _, m := range clusters {
		names = append(names, m.GetCluster())
	}
	return names
}

type revoking interface {
	GetSignerClass() string
	GetEmergency() bool
	GetRoutine() bool
}

func describeRevocation(r revoking) string {
	switch text := "Revoke class " + r.GetSignerClass(); {
	case r.GetEmergency():
		return text + " as an emergency"
	case r.GetRoutine():
		return text + " as a routine rotation"
	default:
		return text
	}
}

func describeBlock(t *pb.BlockTarget) string {
	switch t.GetKind() {
	case block.Sessions:
		return "End " + block.Name(t)
	case block.TokenSecret:
		return "Delete " + block.Name(t)
	}
	text := []string{"Block", block.Name(t)}
	if t.GetLogin() {
		text = append(text, "and its login to Purser")
	}
	if t.GetUntil() != nil {
		text = append(text, "until", t.GetUntil().AsTime().Format(time.RFC3339))
	}
	if t.GetKubelets() {
		text = append(text, "with a restart of the kubelets")
	}
	return strings.Join(text, " ")
}
