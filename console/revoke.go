package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file starts a revocation, or a campaign.

const (
	routine   = "routine"
	emergency = "emergency"
	// maxPreviews is how many clusters a campaign's dry run shows in full.
	maxPreviews = 10
)

// scopeInputs ask for one cluster, or for a selector.
func (v *visit) scopeInputs() []input {
	return []input{
		{Name: "cluster", Label: "One cluster", Value: v.value("cluster"), Example: "prod-1"},
		{Name: "selector", Label: "Or all clusters with these labels", Value: v.value("selector"), Example: "env=prod"},
	}
}

func revokeForm(v *visit) (*page, error) {
	p := &page{Title: "Revoke a class", Section: "/revocation", Still: true, Command: "purser revoke --help",
		Lead: "This ends every certificate of the class. To end only those of one leaked file, contain the leak instead."}
	p.add(&card{Form: &form{Href: "/do/revoke", Submit: "Show the dry run", Style: primary, Inputs: append(v.scopeInputs(),
		input{Name: "class", Label: "Signer class", Value: v.value("class"), Example: "on-call", Required: true},
		input{Name: "order", Label: "Why", Value: v.value("order"), Options: []option{
			{"", "A leak: also end open sessions"}, {emergency, "An emergency: remove the old CA first, with a short outage"},
			{routine, "A planned rotation: no outage, and no session is ended"},
		}},
		input{Name: "canary", Label: "Canaries", Value: v.value("canary"), Example: "0",
			Hint: "With labels: the other clusters wait until this many are proven."},
	)}})
	return p, v.requireRole(operator)
}

// revokeRequest has a selector only for a campaign.
func (v *visit) revokeRequest() (*pb.CampaignRequest, error) {
	canary, err := strconv.ParseUint(cmp.Or(v.value("canary"), "0"), 10, 32)
	switch order := v.value("order"); {
	case err != nil:
		return nil, invalidf("the number of canaries must be 0 or more")
	case (v.value("cluster") == "") == (v.value("selector") == ""):
		return nil, invalidf("give a cluster or labels, and not both")
	case order != "" && order != routine && order != emergency:
		return nil, invalidf("the order must be routine, emergency or empty")
	}
	return &pb.CampaignRequest{
		Selector: v.value("selector"), SignerClass: v.value("class"), Reason: v.reason(), Canary: uint32(canary),
		Routine: v.value("order") == routine, Emergency: v.value("order") == emergency,
	}, nil
}

var revokeAction = action{role: operator, prepare: previewRevocation, run: revoke}

func revoke(v *visit) (string, error) {
	r, err := v.revokeRequest()
	if err != nil {
		return "", err
	}
	if r.GetSelector() != "" {
		clusters, _, err := v.listClusters(&pb.ListClustersRequest{Selector: r.GetSelector()})
		if err = cmp.Or(err, v.checkSeen(namesOf(clusters, (*pb.Cluster).GetId))); err == nil {
			_, err = v.campaigns.CreateCampaign(v.ctx, &pb.CreateCampaignRequest{Id: v.requestID(), Request: r})
		}
		return pathOf("campaign", v.requestID()), err
	}
	_, err = v.revocations.CreateRevocation(v.ctx, &pb.CreateRevocationRequest{
		Id: v.requestID(), Cluster: v.value("cluster"), SignerClass: r.GetSignerClass(), Reason: r.GetReason(),
		Routine: r.GetRoutine(), Emergency: r.GetEmergency(),
	})
	return pathOf("revocation", v.requestID()), err
}

func previewRevocation(v *visit) (*plan, error) {
	r, err := v.revokeRequest()
	if err != nil {
		return nil, err
	}
	cluster, class := v.value("cluster"), r.GetSignerClass()
	response, err := v.revocations.PreviewRevocation(v.ctx, &pb.PreviewRevocationRequest{
		Cluster: cluster, Selector: r.GetSelector(), SignerClass: class, Routine: r.GetRoutine(), Emergency: r.GetEmergency(),
	})
	previews := response.GetClusters()
	p := &plan{
		title: fmt.Sprintf("Revoke class %s on %s", class, cmp.Or(cluster, words.Count(len(previews), "cluster"))),
		lead: "Everyone who holds a certificate of the class will need a new one. Once the CA is being replaced, this " +
			"cannot be cancelled.",
		submit: "Revoke it", subject: "/new/revocation?" + v.request.URL.RawQuery,
		command: commandLine(strings.TrimSuffix("revoke --"+v.value("order"), " --"), "cluster", cluster, "selector",
			r.GetSelector(), "class", class),
		futile: !slices.ContainsFunc(previews, func(p *pb.Preview) bool { return p.GetRejection() == "" }),
		inputs: []input{seenInput(namesOf(previews, (*pb.Preview).GetCluster))},
	}
	if !r.GetRoutine() {
		p.lead += " Every client's connections are closed, one replica at a time."
	}
	if r.GetCanary() > 0 && cluster == "" {
		p.command += fmt.Sprint(" --canary ", r.GetCanary())
	}
	slices.SortStableFunc(previews, func(a, b *pb.Preview) int { return cmp.Compare(trouble(b), trouble(a)) })
	if cluster == "" {
		p.cards = append(p.cards, previewGrid(previews))
	}
	for _, each := range previews[:min(len(previews), maxPreviews)] {
		p.cards = append(p.cards, previewCard(each))
	}
	return p, err
}

// previewStates has the mildest first.
var previewStates = []*badge{{"Would run", good}, {"Would wait", warning}, {"Would be rejected", bad}}

// trouble is an index of previewStates.
func trouble(p *pb.Preview) int {
	if p.GetRejection() != "" {
		return 2
	}
	return min(len(p.GetBlockers()), 1)
}

func previewGrid(previews []*pb.Preview) *card {
	c, ended := &card{Title: "Clusters"}, 0
	for _, p := range previews {
		c.Tiles = append(c.Tiles, tile{p.GetCluster(), pathOf("cluster", p.GetCluster()), previewStates[trouble(p)]})
		ended += len(p.GetCredentials()) + len(p.GetCopies())
	}
	if c.Note = words.Count(ended, "known credential") + " would stop working."; len(previews) > maxPreviews {
		c.Note += fmt.Sprintf(" The first %d clusters are shown in full below, and --dry-run shows all.", maxPreviews)
	}
	return c
}

func previewCard(p *pb.Preview) *card {
	c := &card{Title: "Cluster " + p.GetCluster(), Tone: previewStates[trouble(p)].Tone}
	c.field("Would be rejected", text(sentence(p.GetRejection())))
	c.field("Would wait", texts(p.GetBlockers())...)
	c.field("Order", text(headline.PreviewedOrder(p)))
	c.field("Would revoke", texts(namesOf(p.GetSigners(), trust.Describe))...)
	c.field("Would reissue", texts(namesOf(p.GetLeafSecrets(), func(name string) string { return "Secret " + name }))...)
	c.field("Would end", texts(slices.Concat(
		namesOf(p.GetCredentials(), func(issued *pb.Credential) string {
			return fmt.Sprintf("the credential of %s, valid until %s", issued.GetUser(), stamp(issued.GetNotAfter()))
		}),
		namesOf(p.GetCopies(),
			func(copied *pb.LeafCopy) string { return copied.GetSubject() + ", in Secret " + copied.GetSecret() }),
	))...)
	c.field("Would prove on", code(words.Join(p.GetReplicas(), ", ", trust.ReplicaName)))
	c.field("Warnings", texts(p.GetWarnings())...)
	return c
}
