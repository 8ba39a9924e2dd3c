package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/purser/purser/test/lab"
)

var receiverOutage = flag.Duration("receiver-outage", 0, "the least time for which a receiver of notifications is down")

// receiver returns a new receiver, and its section of the config.
func (s site) receiver() (*lab.Receiver, string) {
	r := lab.NewReceiver(s.t)
	s.must(os.WriteFile(s.Path("hook.secret"), []byte(r.Secret+"\n"), 0o600))
	return r, fmt.Sprintf("notifications: [{name: on-call, url: %q, format: json, secretFile: hook.secret}]\n", r.URL)
}

func TestNotificationsOutlastAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r, section := s.receiver()
	r.Answer(http.StatusServiceUnavailable)
	s.serve(oneClass() + section)
	back := time.After(*receiverOutage)
	s.revoke(0, "before", "ci", "--routine", "--wait")
	s.revoke(0, "also-before", "ci", "--routine", "--wait")
	s.must(r.AwaitRequests(s.ctx, 1))
	s.Server.Kill()
	shown := s.Server.Output()
	s.must(s.Serve(s.ctx))
	s.must(r.AwaitRequests(s.ctx, 2))
	s.revoke(0, "after", "ci", "--routine", "--wait")
	<-back
	r.Answer(http.StatusOK)
	returned := time.Now()
	s.must(r.AwaitAccepted(s.ctx, "revocation.ended revocation/before", "revocation.ended revocation/also-before",
		"revocation.ended revocation/after"))
	t.Logf("%d requests; all were delivered %s after the receiver's return", len(r.Requests()), time.Since(returned))
	first := r.Accepted()[0]
	if tried := r.Requests()[0]; tried.ID != first.ID || tried.Body != first.Body {
		t.Errorf("before the kill it sent %v, and after it %v", tried, first)
	}
	s.contains(first.GetData().GetSummary(), "is Revoked: proven on 3 replicas")
	s.says(strings.TrimPrefix(first.GetData().GetCommand(), "purser "), "Revoked")
	s.says("history notifier/on-call", "503 Service Unavailable", first.ID)

	shown += s.Server.Output() + s.out(0, "audit export") + s.out(0, "history -o json") + fmt.Sprint(r.Requests())
	for _, secret := range []string{r.Host, r.Token, strings.TrimPrefix(r.Secret, "whsec_")} {
		s.lacks(shown, secret)
	}
}

func TestANewLeaderDeliversWhatTheOldOneOwed(t *testing.T) {
	t.Parallel()
	replicas := newReplicas(newSite(t))
	a, b := replicas.a, replicas.b
	r, section := a.receiver()
	r.Answer(http.StatusServiceUnavailable)
	replicas.configure(oneClass() + section)
	a.must(a.Serve(a.ctx))
	a.must(a.AwaitTrusted(a.ctx, "prod"))
	b.must(b.Serve(b.ctx))
	b.revoke(0, "owed", "ci", "--routine", "--wait")
	a.must(r.AwaitRequests(a.ctx, 1))
	a.Server.Terminate()
	r.Answer(http.StatusOK)
	b.must(r.AwaitAccepted(b.ctx, "revocation.ended revocation/owed"))
	b.awaitSaid("history notifier/on-call -o json", `"event": "deliver"`)
	requests := r.Requests()
	if slices.ContainsFunc(requests, func(d lab.Delivery) bool { return d.ID != requests[0].ID }) {
		t.Errorf("the replicas give one notification several ids: %v", requests)
	}
	b.contains(r.Accepted()[0].GetData().GetTitle(), "Revocation owed is Revoked")
}
