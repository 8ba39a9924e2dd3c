package login

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purser/purser/adapters/openid"
)

// retryPause spares an issuer that has just failed to refresh a session.
const retryPause = 2 * time.Second

var errNoSession = errors.New("there is no session")

// session is what the cookies hold.
type session struct {
	ID, User      string
	Start, Expiry time.Time
	Tokens        tokens
}

// tokens are numbered, since requests with older cookies arrive after a refresh.
type tokens struct {
	openid.Tokens
	Generation int
}

// live is what this replica has learnt about a session since its cookies were written.
type live struct {
	expiry    time.Time
	loggedOut atomic.Bool

	// mu is held during a refresh, since an issuer may end a login whose refresh token is used twice.
	mu      sync.Mutex
	tokens  tokens
	failure error
	failed  time.Time
}

type liveSessions struct {
	mu   sync.Mutex
	byID map[string]*live
}

func (all *liveSessions) of(s session) *live {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[string]*live{}
	}
	if all.byID[s.ID] == nil {
		maps.DeleteFunc(all.byID, func(_ string, other *live) bool { return time.Now().After(other.expiry) })
		all.byID[s.ID] = &live{expiry: s.Expiry}
	}
	return all.byID[s.ID]
}

// newest returns the newer of a request's tokens and the last refresh's. It needs mu.
func (v *live) newest(carried tokens) tokens {
	if carried.Generation > v.tokens.Generation {
		v.tokens, v.failure = carried, nil
	}
	return v.tokens
}

func (l *Login) ended(s session) bool {
	// The lifetime may have been shortened since the login.
	return time.Now().After(s.Expiry) || time.Since(s.Start) > l.options.Lifetime ||
		l.live.of(s).loggedOut.Load() || l.options.Logouts.Has(s.ID)
}

// resume returns a request's session with a token that has not expired, and renews the cookies if it is a new token.
func (l *Login) resume(w http.ResponseWriter, r *http.Request) (session, error) {
	s, ok := l.read(r)
	if !ok {
		return s, errNoSession
	}
	carried := s.Tokens
	var err error
	if carried.Due() {
		s.Tokens, err = l.refresh(r.Context(), s)
	}
	if s.Tokens.Expired() {
		// The cookies stay, since another replica may just have replaced them.
		return s, errors.Join(errNoSession, err)
	}
	// The issuer may have withdrawn the token's key. Then the way out is a new login, not a page of errors.
	if _, err := l.options.Verifier.Verify(r.Context(), s.Tokens.ID); err != nil || s.Tokens == carried {
		return s, err
	}
	return s, l.write(w, r, s)
}

// refresh returns the newest tokens even with an error.
func (l *Login) refresh(ctx context.Context, s session) (tokens, error) {
	v := l.live.of(s)
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.newest(s.Tokens).Due() || v.failure != nil && time.Since(v.failed) < retryPause {
		return v.tokens, v.failure
	}
	fresh, err := l.options.Client.Refresh(ctx, v.tokens.Tokens)
	if v.failure, v.failed = err, time.Now(); err != nil {
		l.options.Log.Warn().Err(err).Str("user", s.User).Msg("cannot refresh a session of the console")
		return v.tokens, err
	}
	v.tokens = tokens{fresh, v.tokens.Generation + 1}
	return v.tokens, nil
}
