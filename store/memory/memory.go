// Package memory is a store.Log that keeps nothing on disk, for tests.
package memory

import (
	"context"
	"slices"
	"sync"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/signal"
)

type log struct {
	id      string
	mu      sync.RWMutex
	entries []store.Entry
	size    signal.Size
}

// New returns an empty log. Close keeps the entries, so that a test can
// reopen the log like a file.
func New(id string) store.Log { return &log{id: id} }

func (l *log) Head(context.Context) (store.Head, error) {
	return store.Head{LogID: l.id, Size: l.size.Get()}, nil
}

func (l *log) Append(_ context.Context, size uint64, entries []store.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if size != uint64(len(l.entries)) {
		return store.ErrConflict
	}
	for _, e := range entries {
		l.entries = append(l.entries, store.Entry{Data: slices.Clone(e.Data), Hashes: slices.Clone(e.Hashes)})
	}
	l.size.Set(uint64(len(l.entries)))
	return nil
}

func (l *log) Read(_ context.Context, seq uint64, limit int) ([]store.Entry, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if seq == 0 || seq > uint64(len(l.entries)) {
		return nil, nil
	}
	rest := l.entries[seq-1:]
	return slices.Clone(rest[:min(limit, len(rest))]), nil
}

func (l *log) Wait(ctx context.Context, size uint64) error { return l.size.Wait(ctx, size) }

func (l *log) Close() error { return nil }
