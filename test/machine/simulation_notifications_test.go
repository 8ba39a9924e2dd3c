package machine

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the simulation's part for notifications.

const (
	stallAfter      = 10 * time.Second
	receiverSection = `notifications:
  - {name: all, url: "https://all.example.com", format: slack, stallAfter: 10s}
  - {name: some, url: "https://some.example.com", format: slack, events: ["approval.*", "*.ended"]}`
)

type receivers struct {
	// answers has the statuses of which the receivers pick one, or is nil while they accept all.
	answers []int
	// disliked is a type that they refuse until the trouble ends.
	disliked string
	// owed has what the manual promises for the log's records, and posts what each receiver has been sent, in order.
	owed  []notice
	posts map[string][]post
	// sending keeps a call's interruption from sending too.
	sending bool
}

// notice identifies a notification. A stall has no time, and no seq.
type notice struct {
	kind, stream string
	at           time.Time
	seq          uint64
}

type post struct {
	notice
	id     string
	status int
}

func wants(receiver, kind string) bool {
	return receiver == "all" || strings.HasPrefix(kind, "approval.") || strings.HasSuffix(kind, ".ended")
}

func (s *simulation) setUpReceivers() {
	s.posts, s.Receive = map[string][]post{}, s.receive
}

func (s *simulation) troubleReceivers() {
	s.answers = pick(s, nil, []int{http.StatusServiceUnavailable}, []int{http.StatusBadRequest},
		[]int{http.StatusOK, http.StatusServiceUnavailable})
	s.disliked = pick(s, "", "", "revocation.ended", "approval.requested")
}

func (s *simulation) notify() (worked bool) {
	if s.sending {
		return false
	}
	s.sending = true
	worked = s.Notify()
	s.sending = false
	s.readLog()
	return worked
}

var provenEnds = []string{"Revoked", "Rotated", "Complete", "Contained", "Blocked", "Expired"}

// allRevoked reports whether the stream is a campaign whose revocations are all proven, if only after its cancellation.
func (s *simulation) allRevoked(stream string) bool {
	c := replayed[*pb.Campaign](s, stream)
	return c != nil && !slices.ContainsFunc(c.GetClusters(), func(m *pb.CampaignCluster) bool {
		return s.replayed[revocation.Machine.Stream(campaign.Current(m))].State() != revocation.Revoked
	})
}

func (s *simulation) receive(receiver, id string, n *pb.Notification) int {
	data := n.GetData()
	p := post{notice{kind: n.GetType(), stream: data.GetStream(), at: n.GetTimestamp().AsTime()}, id, http.StatusOK}
	switch {
	case s.calm:
	case len(s.answers) > 0:
		p.status = pick(s, s.answers...)
	case p.kind == s.disliked:
		p.status = http.StatusBadRequest
	}
	earlier := s.posts[receiver]
	i := slices.IndexFunc(earlier, func(old post) bool { return old.id == id })
	if i >= 0 && earlier[i].notice != p.notice {
		s.broke("the id %s is that of both %v and %v", id, earlier[i].notice, p.notice)
	}
	if !wants(receiver, p.kind) {
		s.broke("receiver %s gets %v, which it does not want", receiver, p.notice)
	}
	if state := data.GetState(); state != "" && !slices.ContainsFunc(s.records, func(r *pb.Record) bool {
		return r.GetStream() == p.stream && r.GetToState() == state
	}) || !data.GetNeedsAttention() && state != "" && !slices.Contains(provenEnds, state) && !s.allRevoked(p.stream) {
		s.broke("%v says %s, and that it needs attention: %t", p.notice, state, data.GetNeedsAttention())
	}
	s.posts[receiver] = append(earlier, p)
	return p.status
}

// kindOf is the manual's table of types, for the objects that no other speaks for.
func (s *simulation) kindOf(r *pb.Record) string {
	machine, state := r.GetMachine(), r.GetToState()
	switch {
	case machine == "class" && r.GetEvent() == "fail-drill" && !slices.ContainsFunc(s.records[:len(s.records)-1],
		func(old *pb.Record) bool { return old.GetStream() == r.GetStream() && old.GetEvent() == r.GetEvent() }):
		return "drill.failed"
	case !direct(r.GetStream()) || r.GetFromState() == state:
	case slices.Contains([]string{"revocation", "rotation", "campaign"}, machine) && s.replayed[r.GetStream()].Final:
		return machine + ".ended"
	case machine == "block" && r.GetEvent() == "prove" && replayed[*pb.Block](s, r.GetStream()).GetLapses() == 0:
		return "block.proven"
	case machine == "approval" && r.GetEvent() == "override":
		return "approval.overridden"
	}
	if !direct(r.GetStream()) || r.GetFromState() == state || machine == "incident" && r.GetPrevSeq() == 0 {
		return ""
	}
	return map[string]string{
		"block Lifted": "block.ended", "block Rejected": "block.ended",
		"incident Contained": "incident.ended", "incident Closed": "incident.ended", "incident Open": "incident.reopened",
		"approval Pending": "approval.requested", "approval Rejected": "approval.ended",
		"approval Expired": "approval.ended", "approval Failed": "approval.ended",
		"account Quarantined": "account.quarantined", "account Failed": "account.failed",
	}[machine+" "+state]
}

func (s *simulation) oweNotifications(r *pb.Record) {
	if kind := s.kindOf(r); kind != "" {
		s.owed = append(s.owed, notice{kind, r.GetStream(), r.GetTime().AsTime(), r.GetSeq()})
	}
}

// forgetNotifications is for the records that a restore has lost.
func (s *simulation) forgetNotifications(after uint64) {
	s.owed = slices.DeleteFunc(s.owed, func(n notice) bool { return n.seq > after })
}

// checkWhatWaits gives Purser the time to notice what is wrong, with its own calls working again.
func (s *simulation) checkWhatWaits() {
	const noticed = 20 * time.Second // blocks are proven again every 15
	s.advance(1, 0)
	if s.lax != nil {
		lax := s.lax
		s.heal()
		if s.run(noticed); s.lax != nil && s.unawareOfLapse() != nil {
			s.broke("block %s has not lapsed, and replica %s does not deny it", s.unawareOfLapse().GetId(), lax.Address())
		}
	}
	if !s.oneIn(3) {
		return
	}
	s.run(2 * stallAfter) // a new leader waits before its first look, and the clock may have been set back since
	s.notify()
	for _, name := range s.streams() {
		machine, _ := fsm.SplitStream(name)
		wait := s.replayed[name].Wait()
		if (machine == "revocation" || machine == "rotation") && direct(name) && wait != nil &&
			s.Now().Sub(wait.GetSince().AsTime()) > stallAfter {
			s.owed = append(s.owed, notice{kind: machine + ".stalled", stream: name})
		}
	}
}

// checkNotifications fails if one is lost, or has overtaken another that was not refused.
func (s *simulation) checkNotifications() {
	s.Jump(10 * time.Second) // past any backoff
	for s.notify() {
	}
	for _, receiver := range []string{"all", "some"} {
		posts, last := s.posts[receiver], 0
		for _, owed := range s.owed {
			is := func(p post) bool {
				return p.kind == owed.kind && p.stream == owed.stream && (owed.seq == 0 || p.at.Equal(owed.at))
			}
			at := slices.IndexFunc(posts, func(p post) bool { return is(p) && p.status == http.StatusOK })
			refusals, overtaken := refusalsOf(posts, is)
			switch {
			case !wants(receiver, owed.kind), at < 0 && refusals >= 3 && overtaken:
			case at < 0:
				s.broke("receiver %s has never got %v", receiver, owed)
			case refusals > 0 || owed.seq == 0:
			case at < last && !slices.ContainsFunc(posts[last:], is):
				s.broke("receiver %s has got %v out of order", receiver, owed)
			default:
				last = max(last, at)
			}
		}
	}
}

// refusalsOf counts a notification's refusals, and reports whether another was accepted between two of them.
func refusalsOf(posts []post, is func(post) bool) (refusals int, overtaken bool) {
	var accepted bool
	for _, p := range posts {
		if is(p) && p.status == http.StatusBadRequest {
			refusals, overtaken = refusals+1, accepted
		}
		accepted = accepted || refusals > 0 && p.status == http.StatusOK
	}
	return refusals, overtaken
}
