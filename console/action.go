package console

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/held"
	pb "github.com/purser/purser/proto/purser/v1"
)

// action is something that a visitor can do. Its page shows what would happen, and a second request does it.
type action struct {
	// role is needed at the least. It is empty where prepare asks the server.
	role string
	// harmless asks for no reason.
	harmless bool
	prepare  func(*visit) (*plan, error)
	// run returns the page to go to.
	run func(*visit) (next string, err error)
}

// plan is an action's dry run.
type plan struct {
	title, lead, submit string
	// subject is the page to go back to.
	subject string
	cards   []*card
	// command lacks --reason.
	command string
	// futile has no button, since the dry run shows that the request would be rejected.
	futile bool
	// inputs are further fields of the form.
	inputs []input
}

var actions = map[string]action{
	"contain": containAction, "close-incident": closeIncidentAction,
	"revoke": revokeAction, "force-revocation": forceRevocationAction, "cancel-revocation": cancelRevocationAction,
	"pause-campaign": pauseCampaignAction, "resume-campaign": resumeCampaignAction,
	"force-campaign": forceCampaignAction, "cancel-campaign": cancelCampaignAction,
	"block": blockAction, "lift-block": liftBlockAction, "drill": drillAction,
	"rotate": rotateAction, "cancel-rotation": cancelRotationAction, "skip-node": skipNodeAction,
	"release-claim": releaseClaimAction, "extend-claim": extendClaimAction, "account": accountAction,
	"pause-pool": pausePoolAction, "resume-pool": resumePoolAction,
	"approve": approveAction, "override": overrideAction, "reject": rejectAction,
}

// actionButton leads to an action on one object.
func actionButton(label, name, id string, style buttonStyle) button {
	return button{Text: label, Href: address("/do/"+name, "id", id), Style: style}
}

// requestID is the idempotency key of what an action creates, so that a form that is sent twice starts one thing.
func (v *visit) requestID() string {
	if v.value("request") == "" {
		v.request.Form.Set("request", time.Now().UTC().Format("20060102-150405-")+strings.ToLower(rand.Text()[:6]))
	}
	return v.value("request")
}

func (v *visit) reason() string { return strings.TrimSpace(v.request.PostForm.Get("reason")) }

// confirmPage runs an action if its form was sent. Otherwise, or if that fails, it shows the dry run.
func confirmPage(v *visit) (*page, error) {
	a, known := actions[v.request.PathValue("action")]
	if !known {
		return notFound(v)
	}
	var failure error
	if v.request.PostForm.Has("confirm") {
		var next string
		if next, failure = a.submit(v); failure == nil {
			return &page{Next: next}, nil
		}
	}
	if failure != nil &&
		(httpStatus(failure) == http.StatusServiceUnavailable || httpStatus(failure) == http.StatusForbidden) {
		return nil, failure
	}
	dryRun, err := a.prepare(v)
	switch {
	case err != nil:
		return nil, err
	case a.role != "" && !v.has(a.role):
		return nil, v.requireRole(a.role)
	}
	p := a.page(v, dryRun)
	if failure != nil {
		p.Status = httpStatus(failure)
		p.Main = slices.Insert(p.Main, 0, &card{Title: "The request has failed", Tone: bad, Empty: explain(failure)})
	}
	return p, nil
}

// retryPage offers the same form again, with its id, since only the reply may have been lost.
func retryPage(r *http.Request, failure error) *page {
	f := &form{Href: r.URL.RequestURI(), Post: true, Submit: "Send it again", Style: primary, Cancel: "/"}
	for _, name := range slices.Sorted(maps.Keys(r.PostForm)) {
		f.Inputs = append(f.Inputs, input{Name: name, Value: r.PostForm.Get(name), Hidden: true})
	}
	p := &page{Title: "No answer", Lead: explain(failure), Tone: bad, Status: httpStatus(failure), Still: true}
	p.add(&card{Title: "The request may or may not have arrived", Note: "Sending it again starts nothing twice.", Form: f})
	return p
}

// submit leads to the approval, if a rule holds the request.
func (a action) submit(v *visit) (next string, err error) {
	if !a.harmless && v.reason() == "" {
		return "", invalidf("give a reason: the log records it")
	}
	v.ctx = metadata.AppendToOutgoingContext(v.ctx, pb.AnyIDHeader, "true") // each dry run has made up its own
	if next, err = a.run(v); held.By(err) != "" {
		return pathOf("approval", held.By(err)), nil
	}
	return next, err
}

func (a action) page(v *visit, dryRun *plan) *page {
	p := &page{Kind: "Dry run", Title: dryRun.title, Lead: dryRun.lead, Tone: warning, Command: dryRun.command,
		Still: true}
	f := &form{Href: v.request.URL.RequestURI(), Post: true, Submit: dryRun.submit, Style: primary, Cancel: dryRun.subject}
	f.Inputs = slices.Concat(dryRun.inputs, []input{
		{Name: "confirm", Value: "yes", Hidden: true}, {Name: "request", Value: v.requestID(), Hidden: true},
	})
	if a.harmless {
		p.Tone = working
	} else {
		p.Command, f.Style = p.Command+" --reason TEXT", destructive
		f.Inputs = append(f.Inputs, input{
			Name: "reason", Label: "Reason", Value: v.reason(), Required: true, Hint: "The log keeps it, with your name.",
		})
	}
	if p.add(dryRun.cards...); dryRun.futile {
		p.Tone, p.Buttons = bad, []button{{Text: "Go back", Href: dryRun.subject}}
	} else {
		p.add(&card{Title: "Confirm", Note: "Nothing has been changed yet.", Form: f})
	}
	return p
}

// seenInput keeps a digest of what a dry run has shown.
func seenInput(shown []string) input {
	return input{Name: "seen", Value: fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", shown))), Hidden: true}
}

// checkSeen keeps a page that has been open for a while from confirming more than it shows.
func (v *visit) checkSeen(now []string) error {
	if v.value("seen") == seenInput(now).Value {
		return nil
	}
	return status.Error(codes.FailedPrecondition, "nothing was done, since the dry run has changed: read it again")
}
