package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/approval"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/servertest"
)

// This file is the simulation's part for approvals.

const expireAfter = 90 * time.Second

// people knows who has approved what from the calls that it has made, and not from the log.
type people struct {
	// rules has the actions that are held.
	rules       []string
	approvalIDs []string
	approvals   map[string]*consent
	// deeds are the records that need an approval, unless their commit also rejects them.
	deeds []deed
}

type consent struct {
	requester string
	expires   time.Time
	// given says that a second person has tried to approve in time, or an admin to override.
	given, rejected bool
	// usedIn is the batch of the log in which the request ran, or 0.
	usedIn int
}

type deed struct {
	*pb.Record
	batch int
}

func (s *simulation) approvalSection() string {
	if s.approvals = map[string]*consent{}; !s.oneIn(3) {
		return ""
	}
	all := s.oneIn(2)
	s.rules = slices.DeleteFunc(slices.Clone(approval.Actions), func(string) bool { return !all && s.oneIn(2) })
	if len(s.rules) == 0 {
		return ""
	}
	selector := pick(s, "", ", clusterSelector: env=prod")
	if slices.Equal(s.rules, []string{"close-account"}) {
		selector = "" // the config refuses a selector that could select nothing
	}
	return fmt.Sprintf("approvals: [{actions: [%s], expireAfter: %s%s}]", strings.Join(s.rules, ", "), expireAfter,
		selector)
}

// actionsOf is the manual's table of what a rule holds, for the records that a person's request appends.
func (s *simulation) actionsOf(r *pb.Record) []string {
	switch r.GetMachine() + " " + r.GetEvent() {
	case "revocation request", "revocation force":
		if replayed[*pb.Revocation](s, r.GetStream()).GetCluster() == "prod" {
			return []string{"revocation"}
		}
	case "campaign request", "campaign force":
		return []string{"revocation", "campaign"}
	case "block request":
		if r.GetBlock().GetCluster() == "prod" {
			return []string{"block"}
		}
	case "rotation request":
		return []string{"rotation", "revocation"}
	case "class issue-credential":
		return []string{"issue"}
	case "account close":
		return []string{"close-account"}
	}
	return nil
}

func (s *simulation) seeDeed(r *pb.Record) {
	if r.GetMachine() == "approval" && r.GetPrevSeq() == 0 {
		_, id := fsm.SplitStream(r.GetStream())
		if len(s.rules) == 0 {
			s.broke("approval %s holds a request, and there is no rule", id)
		}
		s.approvalIDs = append(s.approvalIDs, id)
		s.approvals[id] = &consent{requester: r.GetActor().GetName(), expires: r.GetTime().AsTime().Add(expireAfter)}
	}
	isRuled := func(action string) bool { return slices.Contains(s.rules, action) }
	if r.GetToState() == "Rejected" {
		s.deeds = slices.DeleteFunc(s.deeds, func(d deed) bool { return d.GetSeq() == r.GetPrevSeq() && d.batch == s.batch })
	} else if slices.ContainsFunc(s.actionsOf(r), isRuled) {
		s.deeds = append(s.deeds, deed{r, s.batch})
	}
}

// checkDeeds fails if a request that a rule holds has run without a second person, too late, or twice.
func (s *simulation) checkDeeds() {
	for _, d := range s.deeds {
		c, what := s.approvals[d.GetConsent().GetApproval()], d.GetEvent()+" of "+d.GetStream()
		switch byPurser := d.GetActor().GetKind() == pb.Actor_KIND_SYSTEM; {
		case byPurser && c == nil: // it finishes a request that no rule holds, or that a restore has lost
		case c == nil || !c.given:
			s.broke("the %s has no approval of a second person", what)
		case byPurser:
		case c.rejected || !d.GetTime().AsTime().Before(c.expires):
			s.broke("the %s has an approval that was rejected, or has expired", what)
		case c.usedIn != 0 && c.usedIn != d.batch:
			s.broke("the %s has an approval that was used before", what)
		default:
			c.usedIn = d.batch
		}
	}
	s.deeds = nil
}

func (s *simulation) approveAs(user, id string, override bool) {
	if c := s.approvals[id]; c != nil && s.Now().Before(c.expires) && (override || !strings.EqualFold(user, c.requester)) {
		c.given = true
	}
	request := &pb.ApproveRequest{Id: id, Override: override, Reason: "confirmed"}
	_, _ = s.Approvals().Approve(servertest.As(s.ctx, user), request) // the log shows what has come of it
	s.readLog()
	s.checkDeeds()
}

// decideApproval approves or rejects, also as the requester, and also what has expired or has run.
func (s *simulation) decideApproval() {
	s.readLog()
	s.checkDeeds()
	switch id, n := s.recent(s.approvalIDs), s.rand.IntN(10); {
	case n < 5:
		s.approveAs("bob", id, false)
	case n < 7:
		s.approveAs(pick(s, "test", "Test"), id, false)
	case n == 7:
		s.approveAs("test", id, true)
	case n == 8 && s.approvals[id] != nil && !s.nested && s.approvals[id].expires.After(s.Now()):
		s.Jump(s.approvals[id].expires.Sub(s.Now())) // before the engine has recorded the expiry
		s.approveAs("bob", id, false)
	default:
		_, err := s.Approvals().Reject(servertest.As(s.ctx, "bob"), &pb.RejectRequest{Id: id})
		if s.readLog(); err == nil {
			s.approvals[id].rejected = true
		}
	}
}
