package lab

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
)

// Shared is one lab for all the tests of a package. It starts when it is first needed.
type Shared struct {
	Replicas int

	once sync.Once
	lab  *Lab
	err  error
}

// Need fails a test after an error. Where a server's program is missing, it skips the test instead, unless CI is true.
func Need(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") != "true" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Site returns a new site that lasts until the test ends.
func (s *Shared) Site(tb testing.TB) *Site {
	tb.Helper()
	s.once.Do(func() { s.lab, s.err = Start(context.Background(), s.Replicas) })
	Need(tb, s.err)
	for _, r := range s.lab.Replicas {
		if err := r.Start(tb.Context()); err != nil { // an earlier test may have stopped it
			tb.Fatal(err)
		}
	}
	site, err := s.lab.NewSite(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		site.Stop()
		if tb.Failed() && site.Server != nil {
			tb.Log("the server's log ends:\n" + tail(site.Server.Output()))
		}
	})
	return site
}

// Main runs the tests, stops the lab, and returns the exit status.
func (s *Shared) Main(m *testing.M) (exit int) {
	defer func() {
		if s.lab != nil && s.lab.Stop() != nil {
			exit = 1
		}
	}()
	return m.Run()
}
