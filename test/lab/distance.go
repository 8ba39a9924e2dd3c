package lab

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// Distance makes servers on loopback seem far away. Its zero value is no distance.
type Distance struct{ roundTrip atomic.Int64 }

// Set gives new connections this round trip time.
func (d *Distance) Set(roundTrip time.Duration) { d.roundTrip.Store(int64(roundTrip)) }

// Listener holds back all that a client sends for one round trip, and its first bytes for another, which stands for
// the TCP handshake. It limits no bandwidth, and loses nothing.
func (d *Distance) Listener(l net.Listener) net.Listener { return distantListener{l, d} }

// Relay returns the address at which a replica is at this distance, until the test ends.
func (d *Distance) Relay(tb testing.TB, r *Replica) string {
	return relay(tb, d.Listener(listen(tb)), func(net.Conn) *Replica { return r })
}

type distantListener struct {
	net.Listener
	*Distance
}

func (l distantListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	roundTrip := time.Duration(l.roundTrip.Load())
	if err != nil || roundTrip == 0 {
		return conn, err
	}
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(conn, far)
		_ = conn.Close()
	}()
	go delay(far, conn, roundTrip)
	return near, nil
}

// delay goes on reading while earlier bytes are under way, so that requests on one connection overlap.
func delay(to io.WriteCloser, from io.Reader, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 4096)
	ctx, closed := context.WithCancel(context.Background())
	defer closed()
	go func() {
		defer close(underWay)
		for buffer, wait := make([]byte, 16<<10), 2*by; ; wait = by {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			select {
			case underWay <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(wait)}:
			case <-ctx.Done():
				return
			}
		}
	}()
	defer func() { _ = to.Close() }()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
}
