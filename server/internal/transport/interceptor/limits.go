package interceptor

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/purser/purser/server/internal/command/apierr"
)

const (
	// burstSeconds is how many seconds' worth of calls a caller may make at once.
	burstSeconds = 4
	forgetEvery  = time.Minute
)

type callKind int

const (
	unary callKind = iota
	streaming
)

// Limits apply to each caller separately, across all of its connections.
type Limits struct {
	RequestsPerSecond int
	// Open bounds a caller's open streams and, separately, its unary calls under way.
	Open int

	mu        sync.Mutex
	callers   map[string]*usage
	forgotten time.Time
}

type usage struct {
	requests *rate.Limiter
	open     [2]int
}

func (l *Limits) enter(caller string, kind callKind, now time.Time) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	burst := burstSeconds * l.RequestsPerSecond
	if l.callers == nil {
		l.callers = map[string]*usage{}
	}
	if now.Sub(l.forgotten) > forgetEvery {
		l.forgotten = now
		idle := func(_ string, u *usage) bool { return u.open == [2]int{} && u.requests.TokensAt(now) >= float64(burst) }
		maps.DeleteFunc(l.callers, idle)
	}
	u := l.callers[caller]
	if u == nil {
		u = &usage{requests: rate.NewLimiter(rate.Limit(l.RequestsPerSecond), burst)}
		l.callers[caller] = u
	}
	switch {
	case u.open[kind] >= l.Open && kind == streaming:
		return nil, apierr.LimitReached.Errorf("%q has %d streams open, which is the limit: close one", caller, l.Open)
	case u.open[kind] >= l.Open:
		return nil, apierr.LimitReached.Errorf("%q has %d calls under way, which is the limit: wait for one to end",
			caller, l.Open)
	case !u.requests.AllowN(now, 1):
		return nil, apierr.LimitReached.Errorf("%q is past the limit of %d requests a second: slow down",
			caller, l.RequestsPerSecond)
	}
	u.open[kind]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		u.open[kind]--
	}, nil
}
