package credcache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/purser/purser/adapters/openid"
)

const lockPause = 20 * time.Millisecond

// Login is what purser login has got for one server, and what a refresh needs.
type Login struct {
	Issuer, ClientID, ClientSecret string
	Tokens                         openid.Tokens
}

// LoginSlot is the place of one server's login.
type LoginSlot struct{ slot *Slot }

// OpenLogin makes the directory private, or fails.
func OpenLogin(dir, server string) (LoginSlot, error) {
	slot, err := Open(dir, strings.ToLower(server))
	return LoginSlot{slot}, err
}

// Load returns nil unless the slot has a login that is intact and private.
func (s LoginSlot) Load() *Login { return read[Login](s.slot) }

// Lock must be held from the Load before a refresh to the Save after it, since a refresh token may work only once.
func (s LoginSlot) Lock(ctx context.Context) (unlock func() error, err error) {
	for {
		if unlock, err = s.slot.Lock(false); !errors.Is(err, syscall.EWOULDBLOCK) {
			return unlock, err
		}
		select {
		case <-time.After(lockPause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Save replaces the login.
func (s LoginSlot) Save(login *Login) error { return write(s.slot, login) }

// CredentialDir is for the credentials that were got with the login.
func (s LoginSlot) CredentialDir() string { return strings.TrimSuffix(s.slot.path, ".json") }

// Delete removes the login, and the credentials that were got with it.
func (s LoginSlot) Delete() error {
	err := os.Remove(s.slot.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(s.CredentialDir()))
}
