package projection

import (
	"context"
	"slices"
	"sync"

	"github.com/purser/purser/fsm"
)

// A page that lists finished campaigns asks for the same few at each refresh, and each has thousands of records.
const (
	maxRebuilt = 8
	longStream = 100
)

// rebuilt has the whole states of the long finished streams that were read last, the latest first.
type rebuilt struct {
	mu      sync.Mutex
	streams []fsm.Stream
}

func (r *rebuilt) find(lastSeq uint64) (_ fsm.Stream, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.streams {
		if s.LastSeq == lastSeq {
			return s, true
		}
	}
	return fsm.Stream{}, false
}

func (r *rebuilt) note(s fsm.Stream) {
	if s.Version < longStream {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(r.streams, func(other fsm.Stream) bool { return other.LastSeq == s.LastSeq })
	r.streams = slices.Insert(others[:min(len(others), maxRebuilt-1)], 0, s)
}

// whole gives a summary its whole state.
func (p *Projection) whole(ctx context.Context, s fsm.Stream) (_ fsm.Stream, err error) {
	if !s.Summary {
		return s, nil
	}
	whole, found := p.rebuilt.find(s.LastSeq)
	if !found {
		if whole, err = p.replay(ctx, s.LastSeq); err != nil {
			return fsm.Stream{}, err
		}
	}
	p.rebuilt.note(whole)
	return whole, nil
}

func (p *Projection) replay(ctx context.Context, lastSeq uint64) (s fsm.Stream, _ error) {
	for r, err := range p.journal.History(ctx, 0, lastSeq) {
		if err == nil {
			s, err = p.catalog.Advance(s, r.Record)
		}
		if err != nil {
			return fsm.Stream{}, err
		}
	}
	return s, nil
}
