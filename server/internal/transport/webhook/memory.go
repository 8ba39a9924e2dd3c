package webhook

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/purser/purser/fsm/admission"
)

var errBusy = errors.New("too many large reviews are under way: try again")

// meteredReader fails rather than waits, since over HTTP/2 an unread body blocks the connection's other requests.
type meteredReader struct {
	source      io.Reader
	held        *atomic.Int64
	read, taken int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	m.read += int64(n)
	if more := m.read - ownBytes - m.taken; more > 0 {
		if m.taken += more; m.held.Add(more) > sharedBytes {
			m.release()
			return n, errBusy
		}
	}
	return n, err
}

func (m *meteredReader) release() {
	m.held.Add(-m.taken)
	m.taken = 0
}

// turns limits concurrent reviews of large objects, since decoding can take many times an object's size.
var turns = make(chan struct{}, 2)

func (h *Webhook) judge(r admission.Request) admission.Answer {
	const small = 16 << 10
	if len(r.Object)+len(r.OldObject) > small {
		turns <- struct{}{}
		defer func() { <-turns }()
	}
	return h.Rules.Review(r, h.Features())
}
