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

// Set publishes a size, and never blocks on a waiter.
func (s *Size) Set(size uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size = size
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
}

// Wait returns once the size is above size, or ctx ends.
func (s *Size) Wait(ctx context.Context, size uint64) error {
	for {
		s.mu.Lock()
		if s.size > size {
			s.mu.Unlock()
			return nil
		}
		if s.grown == nil {
			s.grown = make(chan struct{})
		}
		grown := s.grown
		s.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
