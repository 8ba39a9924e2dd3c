// Package hook posts notifications to a receiver, as signed Standard Webhooks or as Slack messages.
// A receiver's URL may be a secret, so no error holds any part of it, or of what the receiver has replied.
package hook

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/purser/purser/adapters/fence"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Format is the shape of a request's body.
type Format string

// The formats.
const (
	JSON  Format = "json"
	Slack Format = "slack"
)

const (
	timeout     = 15 * time.Second
	minKeyBytes = 16
	// maxReplyBytes is read of a reply, so that its connection can be used again.
	maxReplyBytes = 64 << 10
)

var client = &http.Client{
	Transport: fence.Transport{Next: http.DefaultTransport},
	Timeout:   timeout,
	// A redirect could take the notification to another host, or turn the POST into a GET that succeeds.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Endpoint is where and how notifications are posted.
type Endpoint struct {
	URL    string
	Format Format
	// Key signs each request, unless it is empty.
	Key string
}

// ParseURL returns the URL in text, if it is safe to post to.
func ParseURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(text, " ") {
		return "", errors.New("must be one URL that starts with https://")
	}
	if u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return "", errors.New("must start with https://, unless the receiver is on loopback")
	}
	return text, nil
}

// ParseSecret returns the key in a Standard Webhooks secret.
func ParseSecret(text string) (string, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(text), "whsec_"))
	if err != nil || len(key) < minKeyBytes {
		return "", fmt.Errorf("must be whsec_ and then %d or more random bytes in base64: "+
			"make a secret with echo whsec_$(openssl rand -base64 32)", minKeyBytes)
	}
	return string(key), nil
}

// Post sends a notification once, and returns nil if the receiver has accepted it.
func (e Endpoint) Post(ctx context.Context, id string, n *pb.Notification) *Failure {
	request, err := e.request(ctx, id, n)
	if err != nil {
		return &Failure{Cause: "the request cannot be built", Refused: true}
	}
	response, err := client.Do(request)
	if err != nil {
		return &Failure{Cause: describeError(err)}
	}
	// The status is the answer, whatever becomes of the body.
	_, _ = io.CopyN(io.Discard, response.Body, maxReplyBytes)
	_ = response.Body.Close()
	return judge(response)
}

func (e Endpoint) request(ctx context.Context, id string, n *pb.Notification) (*http.Request, error) {
	body, err := e.body(n)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "purser")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	if e.Key == "" {
		return request, nil
	}
	signer, err := standardwebhooks.NewWebhookRaw([]byte(e.Key))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, err
}

func (e Endpoint) body(n *pb.Notification) ([]byte, error) {
	if e.Format == Slack {
		return json.Marshal(forSlack(n.GetData()))
	}
	spaced, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(n)
	if err != nil {
		return nil, err
	}
	return json.Marshal(json.RawMessage(spaced)) // protojson varies its white space from build to build
}
