package lab

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Hang is the answer of a receiver that never answers.
const Hang = 0

// Receiver takes notifications on loopback. Like many real ones, it answers a wrong signature with 400.
type Receiver struct {
	// URL ends in Token.
	URL, Host, Token, Secret string

	mu       sync.Mutex
	answer   func(Delivery) int
	requests []Delivery
}

// Delivery is one request, and the status that it got.
type Delivery struct {
	*pb.Notification
	ID, Body string
	Status   int
}

// NewReceiver returns a receiver that accepts all that is signed with its secret, and all that is not signed.
func NewReceiver(tb testing.TB) *Receiver {
	r := &Receiver{Token: rand.Text(), Secret: "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	r.Answer(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	tb.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	r.URL, r.Host = server.URL+"/"+r.Token, server.Listener.Addr().String()
	return r
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the sender has died
	}
	d := Delivery{Notification: &pb.Notification{}, ID: request.Header.Get("webhook-id"), Body: string(body)}
	r.mu.Lock()
	if request.Header.Get("webhook-signature") != "" && !r.verify(d, request.Header) {
		d.Status = http.StatusBadRequest
	} else {
		d.Status = r.answer(d)
	}
	r.requests = append(r.requests, d)
	r.mu.Unlock()
	if d.Status == Hang {
		<-request.Context().Done()
		return
	}
	http.Error(w, r.URL, d.Status)
}

// verify also fills in the notification.
func (r *Receiver) verify(d Delivery, header http.Header) bool {
	verifier, err := standardwebhooks.NewWebhook(r.Secret)
	return err == nil && verifier.Verify([]byte(d.Body), header) == nil &&
		protojson.Unmarshal([]byte(d.Body), d.Notification) == nil
}

// Answer sets the status of each request from now on.
func (r *Receiver) Answer(status int) { r.AnswerWith(func(Delivery) int { return status }) }

// AnswerWith is Answer with a status for each request.
func (r *Receiver) AnswerWith(answer func(Delivery) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

// Requests returns all so far, oldest first.
func (r *Receiver) Requests() []Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Accepted returns the requests that got a 2xx.
func (r *Receiver) Accepted() []Delivery {
	return slices.DeleteFunc(r.Requests(), func(d Delivery) bool { return d.Status/100 != 2 })
}

// AwaitRequests waits for so many more requests.
func (r *Receiver) AwaitRequests(ctx context.Context, more int) error {
	want := len(r.Requests()) + more
	return Eventually(ctx, func() error {
		if got := len(r.Requests()); got < want {
			return fmt.Errorf("the receiver has had %d requests, want %d", got, want)
		}
		return nil
	})
}

// AwaitAccepted waits until the receiver has accepted exactly these signed notifications, each as "TYPE STREAM".
func (r *Receiver) AwaitAccepted(ctx context.Context, want ...string) error {
	return Eventually(ctx, func() error {
		var got []string
		for _, d := range r.Accepted() {
			got = append(got, d.GetType()+" "+d.GetData().GetStream())
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the receiver has accepted %q, want %q", got, want)
		}
		return nil
	})
}
