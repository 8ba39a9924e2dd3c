package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// SentinelState is what has become of a sentinel.
type SentinelState int32

// The states. Only the first can change.
const (
	Open SentinelState = iota
	// Ended says that the server has ended the watch in good order, which shows nothing about other sessions.
	Ended
	// Reset says that the connection has broken.
	Reset
	// Abandoned says that Purser has closed the watch itself.
	Abandoned
)

// abandonAfter closes a sentinel that nobody asks about, as after a change of leader.
const abandonAfter = 10 * time.Minute

// Sentinel is a watch on one API server process, on a connection of its own.
type Sentinel struct {
	// Ticket resumes only at that process. It may be nil.
	Ticket *tls.ClientSessionState

	state  atomic.Int32
	cancel context.CancelFunc
	idle   *time.Timer
}

// End sets the state of a sentinel that is still open.
func (s *Sentinel) End(state SentinelState) { s.state.CompareAndSwap(int32(Open), int32(state)) }

// State also keeps the sentinel from being abandoned.
func (s *Sentinel) State() SentinelState {
	state := SentinelState(s.state.Load())
	if state == Open && s.idle != nil {
		s.idle.Reset(abandonAfter)
	}
	return state
}

// Close ends the watch.
func (s *Sentinel) Close() {
	if s.End(Abandoned); s.cancel != nil {
		s.cancel()
	}
}

// Credentials are those of a sentinel's request.
type Credentials struct {
	// Certificate may be nil. Wrap adds a token.
	Certificate func(*tls.CertificateRequestInfo) (*tls.Certificate, error)
	Wrap        func(http.RoundTripper) (http.RoundTripper, error)
}

// StatusError is a refusal of a sentinel's request.
type StatusError int

func (e StatusError) Error() string {
	return fmt.Sprintf("it answers %d %s", int(e), http.StatusText(int(e)))
}

// Watch opens a sentinel over HTTP/1.1, where the end of a watch differs from the end of its connection.
// ctx bounds only the opening.
func Watch(ctx context.Context, server Server, as Credentials, path string) (*Sentinel, error) {
	transport, tickets := server.transport(), &ticketCache{}
	transport.TLSClientConfig.ClientSessionCache, transport.TLSClientConfig.GetClientCertificate = tickets, as.Certificate
	wrapped, err := as.Wrap(transport)
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Sentinel{cancel: cancel}
	defer context.AfterFunc(ctx, s.Close)()
	request, err := http.NewRequestWithContext(life, http.MethodGet, "https://"+server.Address+path, nil)
	if err != nil {
		cancel()
		return nil, err
	}
	response, err := wrapped.RoundTrip(request) //nolint:bodyclose // the goroutine below closes it, as does cancel
	switch {
	case err != nil:
		cancel()
		return nil, errors.New(describe(cmp.Or(ctx.Err(), err)))
	case response.StatusCode != http.StatusOK:
		cancel()
		return nil, StatusError(response.StatusCode)
	}
	s.Ticket, s.idle = tickets.issued.Load(), time.AfterFunc(abandonAfter, s.Close)
	go func() {
		defer s.idle.Stop()
		defer cancel()
		if _, err := io.Copy(io.Discard, response.Body); errors.Join(err, response.Body.Close()) != nil {
			s.End(Reset)
		}
		s.End(Ended)
	}()
	return s, nil
}
