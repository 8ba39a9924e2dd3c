// Package signal lets readers wait for a log to grow.
package signal

import (
	"context"
	"sync"
)

// Size is a number that only grows. Its zero value is ready for use.
type Size struct {
	mu    sync.Mutex
	size  uint64
	grown chan struct{} // made by the first waiter, so that Set costs nothing without one
}

// Get returns the size.
func (s *Size) Get() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Set raises the size, and ignores a smaller value. It never blocks on a waiter.
func (s *Size) Set(size uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size <= s.size {
		return
	}
	s.size = size
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
}

// Watch returns the size, and a channel that is closed when it next grows.
func (s *Size) Watch() (uint64, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.grown == nil {
		s.grown = make(chan struct{})
	}
	return s.size, s.grown
}

// Wait returns once the size is above size, or ctx ends.
func (s *Size) Wait(ctx context.Context, size uint64) error {
	for {
		now, grown := s.Watch()
		if now > size {
			return nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
