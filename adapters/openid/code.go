package openid

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// Flow is a login in a browser that is under way: the authorization code flow, with PKCE. It is a secret.
type Flow struct{ State, Nonce, Verifier, RedirectURL string }

// Begin returns a new flow, and the issuer's page that the browser must open.
func (c Client) Begin(ctx context.Context, redirectURL string) (_ Flow, page string, err error) {
	_, config, err := c.config(ctx)
	if err != nil {
		return Flow{}, "", err
	}
	if config.Endpoint.AuthURL == "" {
		return Flow{}, "", errors.New("the issuer has no authorization_endpoint, so nobody can log in with a browser")
	}
	config.RedirectURL = redirectURL
	f := Flow{rand.Text(), rand.Text(), oauth2.GenerateVerifier(), redirectURL}
	// Google gives a refresh token only for access_type=offline. Other issuers ignore the parameter.
	options := []oauth2.AuthCodeOption{oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier),
		oauth2.AccessTypeOffline}
	return f, config.AuthCodeURL(f.State, options...), nil
}

// Finish takes the query with which the browser has come back.
func (c Client) Finish(ctx context.Context, f Flow, query url.Values) (Tokens, error) {
	switch {
	case query.Get("state") != f.State:
		return Tokens{}, errors.New("the issuer's answer belongs to another login")
	case query.Has("error"):
		return Tokens{}, fmt.Errorf("the issuer refuses (%.60s): %.300q", query.Get("error"), query.Get("error_description"))
	case query.Has("iss") && query.Get("iss") != c.Issuer.url:
		return Tokens{}, errors.New("the answer is from another issuer")
	}
	ctx, config, err := c.config(ctx)
	if err != nil {
		return Tokens{}, err
	}
	config.RedirectURL = f.RedirectURL
	answer, err := config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(f.Verifier))
	tokens, verified, err := c.accept(ctx, answer, err)
	if err == nil && verified.Nonce != f.Nonce {
		return Tokens{}, errors.New("the issuer's token belongs to another login: its nonce differs")
	}
	return tokens, err
}
