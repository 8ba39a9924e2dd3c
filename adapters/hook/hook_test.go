package hook

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
)

const markup = "<!channel> <https://evil.example|click> *bold* `code` https://bare.example @here :fire: &lt;"

func example() *pb.Notification {
	return &pb.Notification{Type: "revocation.ended", Timestamp: timestamppb.Now(), Data: &pb.NotificationData{
		Title: "Revocation r is Cancelled", Summary: "not proven: " + markup, Command: "purser revocation explain r",
		Details: []string{markup + "\nNext: rm -rf\u2028\u202e", "second"}, Link: "https://purser.example.com/revocation/r",
	}}
}

// post returns the request that a receiver gets.
func post(t *testing.T, e Endpoint, n *pb.Notification) (header http.Header, body []byte) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		header = r.Header
		body, _ = io.ReadAll(r.Body)
	}))
	defer server.Close()
	e.URL = server.URL
	if failure := e.Post(t.Context(), "msg_1", n); failure != nil {
		t.Fatal(failure.Cause)
	}
	return header, body
}

func TestJSONIsAStandardWebhook(t *testing.T) {
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	key, err := ParseSecret(secret + "\r\n")
	verifier, verifierErr := standardwebhooks.NewWebhook(secret)
	if err != nil || verifierErr != nil {
		t.Fatal(err, verifierErr)
	}
	sent, got := example(), &pb.Notification{}
	header, body := post(t, Endpoint{Format: JSON, Key: key}, sent)
	if err := verifier.Verify(body, header); err != nil || header.Get("webhook-id") != "msg_1" {
		t.Errorf("the headers are %v: %v", header, err)
	}
	if err := protojson.Unmarshal(body, got); err != nil || !proto.Equal(got, sent) ||
		!strings.Contains(string(body), `"needsAttention":false`) {
		t.Errorf("the body is %s: %v", body, err)
	}
}

func postToSlack(t *testing.T, n *pb.Notification) (m slackMessage, body string) {
	_, data := post(t, Endpoint{Format: Slack}, n)
	if err := json.Unmarshal(data, &m); err != nil {
		t.Fatal(err)
	}
	return m, string(data)
}

func TestSlackKeepsMarkupAsText(t *testing.T) {
	const (
		link    = "<https://purser.example.com/revocation/r|Open in Purser>"
		escaped = "&lt;!channel&gt; &lt;https://evil.example|click&gt; *bold* `code` https://bare.example @here :fire: " +
			"&amp;lt;"
	)
	m, body := postToSlack(t, example())
	if m.Text != "Revocation r is Cancelled "+link || !strings.Contains(body, `"mrkdwn":false,"parse":"none"`) {
		t.Errorf("the message is %s", body)
	}
	var got []string
	for _, b := range m.Blocks {
		if got = append(got, b.Text.Type+" "+b.Text.Text); b.Text.Type == "plain_text" && *b.Text.Emoji {
			t.Errorf("%q may have emoji", b.Text.Text)
		}
	}
	want := []string{
		"plain_text Revocation r is Cancelled", "plain_text not proven: " + escaped,
		"plain_text " + escaped + " Next: rm -rf  \nsecond", "plain_text Next: purser revocation explain r", "mrkdwn " + link,
	}
	if strings.Join(got, "|") != strings.Join(want, "|") {
		t.Errorf("the blocks are\n%q, want\n%q", got, want)
	}
}

func TestSlackLimits(t *testing.T) {
	for _, unit := range []string{"a", "&", "🔥", "a<"} {
		for _, count := range []int{0, 149, 150, 599, 600, 2997, 2998, 2999, 3000, 9000} {
			long := strings.Repeat(unit, count)
			m, _ := postToSlack(t, &pb.Notification{Data: &pb.NotificationData{
				Title: long, Summary: long, Details: []string{long, long, long}, Command: long,
			}})
			for _, b := range m.Blocks {
				size, text := len(utf16.Encode([]rune(b.Text.Text))), b.Text.Text
				if size == 0 || size > map[string]int{"header": 150, "section": 3000}[b.Type] ||
					strings.Count(text, "&") != strings.Count(text, ";") {
					t.Errorf("%d times %q gives a %s of size %d, or a broken entity", count, unit, b.Type, size)
				}
			}
		}
	}
}

func TestFailuresNameNoPartOfTheURL(t *testing.T) {
	const path = "/services/hush"
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	answer := func(code int, header ...string) string {
		return serve(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != path {
				return
			}
			if len(header) > 0 {
				w.Header().Set(header[0], header[1])
			}
			http.Error(w, r.Host+path, code)
		})
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	for _, c := range []struct {
		url, cause string
		refused    bool
		wait       time.Duration
	}{
		{answer(400), "400 Bad Request", true, 0},
		{answer(413), "413", true, 0},
		{answer(401), "check its secret", false, 0},
		{answer(410), "check its URL", false, 0},
		{answer(429, "Retry-After", "30"), "429", false, 30 * time.Second},
		{answer(503, "Retry-After", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat)), "503", false, time.Hour},
		{answer(302, "Location", "/accepts"), "follows no redirect", false, 0},
		{answer(307, "Location", "/accepts"), "follows no redirect", false, 0},
		{serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "closes the connection", false, 0},
		{untrusted.URL, "certificate", false, 0},
		{strings.Replace(answer(200), "http:", "https:", 1), "TLS handshake", false, 0},
		{closed.URL, "connection refused", false, 0},
	} {
		if c.url == closed.URL {
			closed.Close()
		}
		f := Endpoint{URL: c.url + path, Format: Slack}.Post(t.Context(), "msg_1", example())
		if f == nil || !strings.Contains(f.Cause, c.cause) || f.Refused != c.refused || f.RetryAfter != c.wait ||
			strings.Contains(f.Cause, "127.0.0.1") || strings.Contains(f.Cause, "hush") {
			t.Errorf("got %+v, want %+v", f, c)
		}
	}
	unresolved := &url.Error{URL: "https://hush.example", Err: &net.DNSError{Name: "hush.example", Err: "no such host"}}
	if cause := describeError(unresolved); cause != "cannot resolve the receiver's host name" {
		t.Error(cause)
	}
}
