package main

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/credcache"
	"github.com/purser/purser/adapters/openid"
)

// refreshPause spares an issuer that has just failed.
const refreshPause = 2 * time.Second

func loginSlot(address string) (credcache.LoginSlot, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return credcache.LoginSlot{}, err
	}
	return credcache.OpenLogin(filepath.Join(dir, "purser", "logins"), address)
}

// savedLogin returns a nil login if there is none.
func savedLogin(address string) (credcache.LoginSlot, *credcache.Login) {
	slot, err := loginSlot(address)
	if err != nil {
		return slot, nil // purser login reports it
	}
	return slot, slot.Load()
}

// issuerClient trusts the CAs of --cacert besides the system's, since a private issuer often shares the server's CA.
func issuerClient(login *credcache.Login, ca []byte) (openid.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return openid.Client{}, err
	}
	roots.AppendCertsFromPEM(ca)
	issuer, err := openid.NewIssuer(login.Issuer, roots)
	return openid.Client{Issuer: issuer, ID: login.ClientID, Secret: login.ClientSecret}, err
}

// loginToken sends the saved login's ID token with each call, and refreshes it. It reads the file each time, since
// another process may have refreshed the login, or logged out.
type loginToken struct {
	address string
	slot    credcache.LoginSlot
	ca      []byte

	mu sync.Mutex
	// failure is the last refresh's.
	failure error
	failed  time.Time
}

func (*loginToken) RequireTransportSecurity() bool { return true }

func (t *loginToken) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := t.current(ctx)
	return map[string]string{"authorization": "Bearer " + token}, err
}

func (t *loginToken) current(ctx context.Context) (string, error) {
	var err error
	login := t.slot.Load()
	if login != nil && login.Tokens.Due() {
		err = t.refreshUnlessPaused(ctx)
		login = t.slot.Load()
	}
	again := "run purser login --server " + t.address
	switch {
	case login == nil:
		return "", status.Errorf(codes.Unauthenticated, "you have logged out: %s", again)
	case !login.Tokens.Expired():
		return login.Tokens.ID, nil
	case ctx.Err() != nil:
		return "", status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, openid.ErrUnavailable):
		return "", status.Errorf(codes.Unavailable, "cannot refresh your login: %v; try again, or %s", err, again)
	case err != nil:
		return "", status.Errorf(codes.Unauthenticated, "your login has ended, since %v: %s", err, again)
	}
	return "", status.Errorf(codes.Unauthenticated, "your login has expired: %s", again)
}

func (t *loginToken) refreshUnlessPaused(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil || time.Since(t.failed) > refreshPause {
		err := t.refresh(ctx)
		if ctx.Err() != nil {
			return err // the next call must not inherit this one's end
		}
		t.failure, t.failed = err, time.Now()
	}
	return t.failure
}

func (t *loginToken) refresh(ctx context.Context) error {
	unlock, err := t.slot.Lock(ctx)
	if err != nil {
		return fmt.Errorf("its file cannot be locked (%w)", err)
	}
	defer func() { _ = unlock() }()
	login := t.slot.Load()
	if login == nil || !login.Tokens.Due() {
		return nil // another process came first
	}
	client, err := issuerClient(login, t.ca)
	if err != nil {
		return err
	}
	if login.Tokens, err = client.Refresh(ctx, login.Tokens); err != nil {
		return err
	}
	if err := t.slot.Save(login); err != nil {
		return fmt.Errorf("its file cannot be written (%w)", err)
	}
	return nil
}
