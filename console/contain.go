package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file takes a leak. static/contain.js reads the file, and sends only the public parts of its credentials.

func containPage(v *visit) (*page, error) {
	p := &page{Title: "Contain a leak", Section: "/contain", Still: true, Command: "purser contain FILE --dry-run",
		Lead: "Purser finds each credential in the file, and takes the narrowest remedy that really ends it. " +
			"You see the plan before anything changes."}
	p.add(&card{Title: "The leaked file", Drop: true,
		Note: "A kubeconfig, a certificate, a token, or a log that has them. " +
			"Your browser reads it, and sends only the certificates and token claims. Keys and tokens stay on this device."})
	return p, v.requireRole(operator)
}

// sendTokenKeys lets the browser tell which cluster has signed a token.
func (c *console) sendTokenKeys(w http.ResponseWriter, r *http.Request) {
	keys, err := c.incidents.ListTokenKeys(r.Context(), &pb.ListTokenKeysRequest{})
	var body []byte
	if err == nil {
		body, err = protojson.Marshal(keys)
	}
	if err != nil {
		sendError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // an error is a visitor who has left
}

func (v *visit) createIncident(dryRun bool) (*pb.Incident, error) {
	var found pb.CreateIncidentRequest
	if protojson.Unmarshal([]byte(v.request.PostForm.Get("credentials")), &found) != nil {
		return nil, cmp.Or(v.requireRole(operator), invalidf("the form has no credentials: start again at Contain a leak"))
	}
	return v.incidents.CreateIncident(v.ctx, &pb.CreateIncidentRequest{
		Id: v.requestID(), Reason: v.reason(), Credentials: found.GetCredentials(), RotateCa: v.value("rotate") != "",
		ValidateOnly: dryRun,
	})
}

// remedyKinds leaves out the descriptions, which count the people affected.
func remedyKinds(i *pb.Incident) []string {
	return namesOf(i.GetRemedies(), func(r *pb.Remedy) string {
		return fmt.Sprint(r.GetKind(), r.GetCluster(), r.GetSignerClass(), r.GetLeafSecret(), block.Name(r.GetTarget()))
	})
}

var containAction = action{role: operator, prepare: planIncident,
	run: func(v *visit) (string, error) {
		next := pathOf("incident", v.requestID())
		if _, err := v.incidents.GetIncident(v.ctx, &pb.GetIncidentRequest{Id: v.requestID()}); err != nil {
			planned, err := v.createIncident(true)
			if err := cmp.Or(err, v.checkSeen(remedyKinds(planned))); err != nil {
				return "", err
			}
		}
		_, err := v.createIncident(false)
		return next, err
	},
}

func planIncident(v *visit) (*plan, error) {
	i, err := v.createIncident(true)
	credentials := input{Name: "credentials", Value: v.request.PostForm.Get("credentials"), Hidden: true}
	p := &plan{
		title: "Contain " + words.Count(len(i.GetCredentials()), "credential"), submit: "Contain it", subject: "/contain",
		lead:    "Each remedy closes all clients' connections, one replica at a time. Clients reconnect.",
		command: "purser contain FILE --wait", cards: remedyCards(i, true),
		inputs: []input{credentials, seenInput(remedyKinds(i))},
	}
	has := func(kind pb.Remedy_Kind) bool {
		return slices.ContainsFunc(i.GetRemedies(), func(r *pb.Remedy) bool { return r.GetKind() == kind })
	}
	if has(pb.Remedy_KIND_REVOKE) {
		p.lead = "A whole class is revoked, so everyone who holds one of its certificates needs a new one. " + p.lead
	}
	if has(pb.Remedy_KIND_ROTATE) {
		p.lead = "A cluster's own CA is replaced. " + rotationBreaks + " " + p.lead
	}
	manual := len(incident.In(i, incident.NeedsPerson))
	if manual > 0 {
		p.lead = fmt.Sprintf("Purser cannot end all of it: a person must take %s. %s", words.Count(manual, "step"), p.lead)
	}
	if slices.ContainsFunc(i.GetCredentials(),
		func(c *pb.LeakedCredential) bool { return leak.Kind(c.GetKind()).Unread() }) {
		p.lead = "Your browser could not read a part of the file. The command below reads more formats, so try that first. " +
			p.lead
	}
	if v.value("rotate") != "" {
		p.command += " --rotate-ca"
	} else if v.has(admin) && slices.ContainsFunc(i.GetRemedies(), mentionsRotation) {
		p.cards = append(p.cards,
			&card{Title: "Or replace the cluster's own CA", Note: "Only that ends some of these credentials.",
				Form: &form{Href: address("/do/contain", "rotate", "yes"), Post: true, Submit: "Show that dry run",
					Inputs: []input{credentials}}})
	}
	return p, err
}

func mentionsRotation(r *pb.Remedy) bool { return strings.Contains(r.GetMessage(), "--rotate-ca") }
