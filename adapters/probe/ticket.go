package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
)

// ticketCache offers a fixed TLS session ticket, if it has one, and keeps the last ticket issued. kube-apiserver
// seals tickets with a key that only that process has, so a ticket identifies the process.
type ticketCache struct {
	offer  *tls.ClientSessionState
	issued atomic.Pointer[tls.ClientSessionState]
}

func (c *ticketCache) Get(string) (*tls.ClientSessionState, bool)   { return c.offer, c.offer != nil }
func (c *ticketCache) Put(_ string, ticket *tls.ClientSessionState) { c.issued.Store(ticket) }

// Resumes reports whether the process that answers a new connection issued the ticket.
func Resumes(ctx context.Context, server Server, ticket *tls.ClientSessionState) (bool, error) {
	var resumed atomic.Bool
	transport := server.transport()
	// Go would not offer the ticket under another name. This is safe: only its issuer can resume it, and no data is sent.
	transport.TLSClientConfig.InsecureSkipVerify = true
	transport.TLSClientConfig.ClientSessionCache = &ticketCache{offer: ticket}
	transport.TLSClientConfig.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256} // the cheapest
	transport.TLSClientConfig.VerifyConnection = func(state tls.ConnectionState) error {
		resumed.Store(state.DidResume)
		return nil
	}
	conn, err := transport.NewClientConn(ctx, "https", server.Address)
	if err != nil {
		return false, errors.New(describe(err))
	}
	_ = conn.Close() // only the handshake matters
	return resumed.Load(), nil
}
