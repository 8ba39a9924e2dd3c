package install

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	pollEvery   = 250 * time.Millisecond
	pollTimeout = 5 * time.Second
)

var (
	errRefused     = errors.New("it refuses the credentials")
	errInterrupted = errors.New("interrupted")
)

// process identifies one API server process by a TLS session ticket, which only its issuer can resume.
type process struct{ Ticket, State []byte }

// ticketCache offers one process's ticket, and keeps the last that was issued.
type ticketCache struct {
	offer  *process
	issued atomic.Pointer[process]
}

func (c *ticketCache) Get(string) (*tls.ClientSessionState, bool) {
	if c.offer == nil {
		return nil, false
	}
	state, err := tls.ParseSessionState(c.offer.State)
	if err != nil {
		return nil, false
	}
	session, err := tls.NewResumptionState(c.offer.Ticket, state)
	return session, err == nil
}

func (c *ticketCache) Put(_ string, session *tls.ClientSessionState) {
	if ticket, state, err := session.ResumptionState(); err == nil && state != nil {
		if data, err := state.Bytes(); err == nil {
			c.issued.Store(&process{ticket, data})
		}
	}
}

// apiServer is this node's replica, with someone's credentials.
type apiServer struct{ config *rest.Config }

// poll is one answer to /readyz.
type poll struct {
	// process is nil if nothing answered. same says that it is the process that was asked about.
	process *process
	same    bool
	// notReady is nil if the API server is ready.
	notReady error
}

// poll asks on a new connection. earlier may be nil.
func (s apiServer) poll(ctx context.Context, earlier *process) poll {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	config, err := rest.TLSConfigFor(s.config)
	if err != nil {
		return poll{notReady: err}
	}
	tickets := &ticketCache{offer: earlier}
	config.ClientSessionCache = tickets
	direct := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	transport, wrapErr := rest.HTTPWrappersForConfig(s.config, direct)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.config.Host+"/readyz", nil)
	if err := errors.Join(wrapErr, err); err != nil {
		return poll{notReady: err}
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return poll{notReady: err}
	}
	_ = response.Body.Close() // only the status matters
	p := poll{process: tickets.issued.Load(), same: response.TLS.DidResume}
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized:
		p.notReady = errRefused
	default:
		p.notReady = fmt.Errorf("/readyz answers %s", response.Status)
	}
	return p
}

// await waits until a process other than earlier is ready. The earlier process will do once it has stayed ready for
// settle, unless that is 0.
func (s apiServer) await(ctx context.Context, earlier *process, timeout, settle time.Duration) error {
	deadline, steadySince := time.Now().Add(timeout), time.Now()
	for {
		p := s.poll(ctx, earlier)
		switch {
		case p.notReady != nil:
			steadySince = time.Now()
		case !p.same, settle > 0 && time.Since(steadySince) >= settle:
			return nil
		default:
			p.notReady = errors.New("the old process still runs, so check that the kubelet does")
		}
		if time.Now().After(deadline) && ctx.Err() == nil {
			return fmt.Errorf("the API server at %s did not return within %s: %w", s.address(), timeout, p.notReady)
		}
		select {
		case <-ctx.Done():
			return errInterrupted
		case <-time.After(pollEvery):
		}
	}
}

func (s apiServer) address() string {
	server, _ := url.Parse(s.config.Host) // the kubeconfig's loader has checked it
	return server.Host
}
