package access

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/test/lab"
)

// receiver returns a new receiver, and its entry in the config, which has more keys at its end.
func (s *served) receiver(name, more string) (*lab.Receiver, string) {
	r := lab.NewReceiver(s.t)
	s.write(name+".secret", r.Secret+"\n")
	return r, fmt.Sprintf("{name: %s, url: %q, secretFile: %[1]s.secret, %[3]s}", name, r.URL, more)
}

func (s *served) notify(entries ...string) {
	s.t.Helper()
	s.reload(s.config("notifications: ["+strings.Join(entries, ", ")+"]"), reloaded)
}

// endRevocation requests and cancels a revocation, and returns its notification as a receiver lists it.
func (s *served) endRevocation(id, cluster, reason string) string {
	s.t.Helper()
	s.must(s.revoke(s.owner, id, cluster))
	_, err := pb.NewRevocationServiceClient(s.owner).CancelRevocation(s.ctx,
		&pb.CancelRevocationRequest{Id: id, Reason: reason})
	s.must(err)
	return "revocation.ended revocation/" + id
}

// awaitNotifier waits until a receiver's stream has exactly these events, not counting pass.
func (s *served) awaitNotifier(name, want string) {
	s.t.Helper()
	s.must(lab.Eventually(s.ctx, func() error {
		records, err := s.history(s.owner, "notifier/"+name)
		var events []string
		for _, r := range records {
			if r.GetEvent() != "pass" {
				events = append(events, r.GetEvent())
			}
		}
		if got := strings.Join(events, " "); got != want {
			return fmt.Errorf("its events are %q, want %q (error: %w)", got, want, err)
		}
		return nil
	}))
}

func (s *served) wantMetric(line string) {
	s.t.Helper()
	if !strings.Contains(s.get("/metrics"), "\n"+line+"\n") {
		s.t.Errorf("the metrics lack %s", line)
	}
}

func TestAnOutageLosesNoNotificationAndShowsNoURL(t *testing.T) {
	s := serve(t, "", "")
	s.endRevocation("history", "dev", "")
	r, entry := s.receiver("on-call", "")
	r.Answer(http.StatusNotFound)
	s.notify(entry)
	first, second := s.endRevocation("first", "dev", ""), s.endRevocation("second", "prod", "")
	s.must(r.AwaitRequests(s.ctx, 3))
	s.awaitNotifier("on-call", "add fail")
	s.wantMetric(`purser_streams{machine="notifier",state="Failing"} 1`)
	r.Answer(http.StatusOK)
	s.must(r.AwaitAccepted(s.ctx, first, second))
	s.awaitNotifier("on-call", "add fail deliver deliver")
	s.wantMetric(`purser_notifications{outcome="delivered"} 2`)
	if tried, accepted := r.Requests()[0], r.Accepted(); tried.ID != accepted[0].ID || tried.Body != accepted[0].Body ||
		tried.ID == accepted[1].ID {
		t.Errorf("it tried %v, and delivered %v", tried, accepted)
	}

	shown := s.get("/metrics")
	s.stop()
	shown += fmt.Sprint(s.stored(), r.Requests())
	for _, secret := range []string{r.Host, r.Token, strings.TrimPrefix(r.Secret, "whsec_")} {
		if strings.Contains(shown, secret) || s.logged(secret) > 0 {
			t.Errorf("%s is in the metrics, the event log, a notification or the server's log", secret)
		}
	}
}

func TestAHangingReceiverHoldsUpNothing(t *testing.T) {
	s := serve(t, "", "")
	hanging, hangingEntry := s.receiver("hanging", "")
	hanging.Answer(lab.Hang)
	healthy, healthyEntry := s.receiver("healthy", "")
	s.notify(hangingEntry, healthyEntry)
	first := s.endRevocation("first", "dev", "")
	s.must(lab.Eventually(s.ctx, func() error {
		if len(hanging.Requests()) == 0 {
			return fmt.Errorf("%s has not been sent", first)
		}
		return nil
	}))
	second := s.endRevocation("second", "dev", "")
	s.must(healthy.AwaitAccepted(s.ctx, first, second))

	// The same name with another URL keeps its position.
	mended, mendedEntry := s.receiver("hanging", "")
	s.notify(mendedEntry, healthyEntry)
	s.must(mended.AwaitAccepted(s.ctx, first, second))
	mended.Answer(lab.Hang)
	third := s.endRevocation("third", "dev", "")
	s.must(healthy.AwaitAccepted(s.ctx, first, second, third))
	s.stop()
}

func TestARefusedNotificationIsDroppedOnlyIfOthersAreAccepted(t *testing.T) {
	s := serve(t, "", "")
	r, entry := s.receiver("on-call", "")
	s.write("on-call.secret", lab.NewReceiver(t).Secret)
	s.notify(entry)
	first, second := s.endRevocation("first", "dev", ""), s.endRevocation("second", "dev", "")
	s.must(r.AwaitRequests(s.ctx, 4))
	s.write("on-call.secret", r.Secret)
	s.notify(entry)
	s.must(r.AwaitAccepted(s.ctx, first, second))

	r.AnswerWith(func(d lab.Delivery) int {
		if d.GetData().GetStream() == "revocation/refused" {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	s.endRevocation("refused", "dev", "")
	s.must(r.AwaitAccepted(s.ctx, first, second, s.endRevocation("later", "dev", "")))
	s.awaitNotifier("on-call", "add fail deliver deliver fail deliver drop")
	s.wantMetric(`purser_notifications{outcome="dropped"} 1`)
	s.awaitLog("gave up on revocation.ended of revocation/refused", 1)
}

func TestAReceiverIsOwedNothingFromBeforeItsConfig(t *testing.T) {
	s := serve(t, "", "")
	r, entry := s.receiver("on-call", "clusterSelector: env=prod, events: [revocation.*]")
	blocks, blocksEntry := s.receiver("blocks", "events: [block.*]")
	s.notify(entry, blocksEntry)
	prod := s.endRevocation("prod", "prod", "")
	s.endRevocation("dev", "dev", "")
	s.must(lab.Eventually(s.ctx, func() error {
		records, err := s.history(s.owner, "")
		var ended uint64
		for _, r := range records {
			if r.GetStream() == "revocation/dev" {
				ended = r.GetSeq()
			} else if r.GetStream() == "notifier/on-call" && ended > 0 && r.GetNotifier().GetPosition() >= ended &&
				r.GetToState() == "Active" {
				return nil
			}
		}
		return fmt.Errorf("the position has not passed what the receiver does not want (error: %w)", err)
	}))
	wider := strings.Replace(entry, "env=prod", "env", 1)
	s.notify(wider, blocksEntry)
	widened := s.endRevocation("widened", "dev", "")
	s.must(r.AwaitAccepted(s.ctx, prod, widened))
	s.awaitNotifier("on-call", "add deliver deliver") // a delivery is recorded after its answer

	s.notify(blocksEntry)
	s.awaitNotifier("on-call", "add deliver deliver remove")
	s.endRevocation("while-removed", "prod", "")
	s.notify(entry, blocksEntry)
	s.reload(s.config("notifications: ["+strings.Replace(entry, "on-call.secret", "missing", 1)+"]"), kept)
	s.must(r.AwaitAccepted(s.ctx, prod, widened, s.endRevocation("back", "prod", "")))
	if got := blocks.Requests(); len(got) > 0 {
		t.Errorf("a receiver of blocks got %v", got)
	}
}

func TestAStallIsNotifiedOnce(t *testing.T) {
	s := serve(t, "", "")
	r, entry := s.receiver("on-call", "stallAfter: 1s")
	s.notify(entry)
	s.must(s.revoke(s.owner, "first", "dev"))
	s.must(r.AwaitAccepted(s.ctx, "revocation.stalled revocation/first"))
	s.awaitNotifier("on-call", "add note-stall deliver")
	s.notify(strings.Replace(entry, "1s", "1100ms", 1)) // a changed receiver keeps only what is in the event log
	s.must(s.revoke(s.owner, "second", "prod"))
	s.must(r.AwaitAccepted(s.ctx, "revocation.stalled revocation/first", "revocation.stalled revocation/second"))
}

func TestSlackGetsAReasonAsText(t *testing.T) {
	s := serve(t, "", "")
	r := lab.NewReceiver(t)
	s.write("slack.url", r.URL+"\n")
	s.notify("{name: chat, urlFile: slack.url, format: slack}")
	s.endRevocation("r", "dev", "<!channel> oops")
	s.awaitNotifier("chat", "add deliver")
	if body := r.Requests()[0].Body; strings.Contains(body, `\u003c`) ||
		!strings.Contains(body, `: \u0026lt;!channel\u0026gt; oops`) {
		t.Errorf("the message is %s", body)
	}
}

func TestApprovalsAreNotifiedWithALink(t *testing.T) {
	s := prepare(t, ", "+startIssuer(t).Config())
	r, entry := s.receiver("approvers", "")
	s.start(s.config(approvers + rule("revocation", "env=prod") + "notifications: [" + entry + "]\n" +
		`console: {address: "127.0.0.1:0", certFile: tls.crt, keyFile: tls.key, publicURL: https://purser.example.com}`))
	olga, ada := s.as("olga", "sre"), pb.NewApprovalServiceClient(s.as("ada"))
	rejected := s.held(s.revoke(olga, "first", "prod"))
	_, err := ada.Reject(s.ctx, &pb.RejectRequest{Id: rejected, Reason: "not now"})
	s.must(err)
	overridden := s.held(s.revoke(s.as("ada"), "second", "prod"))
	_, err = ada.Approve(s.ctx, &pb.ApproveRequest{Id: overridden, Override: true, Reason: "nobody is awake"})
	s.must(err)
	s.must(r.AwaitAccepted(s.ctx, "approval.requested approval/"+rejected, "approval.ended approval/"+rejected,
		"approval.requested approval/"+overridden, "approval.overridden approval/"+overridden))
	for i, parts := range [][]string{
		{"is Pending", "Requested by: olga", class, `"purser approve ` + rejected,
			`"link":"https://purser.example.com/approval/` + rejected + `"`},
		{"is Rejected by ada, and nothing was done: not now"},
		{`"clusters":["prod"]`},
		{"Overridden by: ada, with the reason: nobody is awake"},
	} {
		for _, part := range parts {
			if body := r.Accepted()[i].Body; !strings.Contains(body, part) {
				t.Errorf("%s is missing from %s", part, body)
			}
		}
	}
}
