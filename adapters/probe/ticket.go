package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
)

// kube-apiserver seals its TLS session tickets with a key that only that process has.

// ticketCatcher keeps the last ticket that is issued, and offers none.
type ticketCatcher struct {
	ticket atomic.Pointer[tls.ClientSessionState]
}

func (*ticketCatcher) Get(string) (*tls.ClientSessionState, bool) { return nil, false }

func (c *ticketCatcher) Put(_ string, ticket *tls.ClientSessionState) { c.ticket.Store(ticket) }

// ticketOffer offers one ticket to any server, and keeps none.
type ticketOffer struct{ ticket *tls.ClientSessionState }

func (o ticketOffer) Get(string) (*tls.ClientSessionState, bool) { return o.ticket, true }

func (ticketOffer) Put(string, *tls.ClientSessionState) {}

// Resumes reports whether the process that answers a new connection is the one that has issued the ticket.
func Resumes(ctx context.Context, server Server, ticket *tls.ClientSessionState) (bool, error) {
	var resumed atomic.Bool
	transport := server.transport()
	// Go would not offer the ticket under another name. Only its issuer can resume it, and nothing else is sent.
	transport.TLSClientConfig.InsecureSkipVerify = true
	transport.TLSClientConfig.ClientSessionCache = ticketOffer{ticket}
	transport.TLSClientConfig.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256} // the cheapest
	transport.TLSClientConfig.VerifyConnection = func(state tls.ConnectionState) error {
		resumed.Store(state.DidResume)
		return nil
	}
	conn, err := transport.NewClientConn(ctx, "https", server.Address)
	if err != nil {
		return false, errors.New(describe(err))
	}
	_ = conn.Close() // the handshake has told all
	return resumed.Load(), nil
}
