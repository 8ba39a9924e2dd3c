package lab

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
)

// Shared is the labs of one package's tests. A test has a lab to itself, and then leaves it to the next,
// so there are as many labs as tests have run at once.
type Shared struct {
	Replicas int
	// Thrifty is for labs that share a machine, and time nothing. Each Kubernetes server runs on one core at a time,
	// and etcd does not sync.
	Thrifty bool

	mu        sync.Mutex
	all, free []*Lab
	// err is why a lab has not started. No later test tries again.
	err error
}

func (s *Shared) take() (*Lab, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.free); n > 0 {
		l := s.free[n-1]
		s.free = s.free[:n-1]
		return l, nil
	}
	if s.err != nil {
		return nil, s.err
	}
	s.mu.Unlock()
	var env []string
	if s.Thrifty {
		env = []string{"GOMAXPROCS=1", "ETCD_UNSAFE_NO_FSYNC=true"}
	}
	l, err := startLab(context.Background(), s.Replicas, env)
	if s.mu.Lock(); err != nil {
		s.err = err
		return nil, err
	}
	s.all = append(s.all, l)
	return l, nil
}

func (s *Shared) giveBack(l *Lab) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, l)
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
	l, err := s.take()
	Need(tb, err)
	tb.Cleanup(func() { s.giveBack(l) })
	for _, r := range l.Replicas {
		if err := r.Start(tb.Context()); err != nil { // an earlier test may have stopped it
			tb.Fatal(err)
		}
	}
	site, err := l.NewSite(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		site.Stop()
		if err := site.deleteSecrets(context.WithoutCancel(tb.Context())); err != nil {
			tb.Error(err)
		}
		if tb.Failed() && site.Server != nil {
			tb.Log("the server's log ends:\n" + tail(site.Server.Output()))
		}
	})
	return site
}

// Stop ends the labs, so that the next site gets a new one. No test may be using them.
func (s *Shared) Stop() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.all {
		err = errors.Join(err, l.Stop())
	}
	s.all, s.free = nil, nil
	return err
}

// Main runs the tests, stops the labs, and returns the exit status.
func (s *Shared) Main(m *testing.M) (exit int) {
	defer func() {
		if s.Stop() != nil {
			exit = 1
		}
	}()
	return m.Run()
}
