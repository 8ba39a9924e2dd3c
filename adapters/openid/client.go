package openid

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const maxRefreshMargin = time.Minute

// Tokens are one login.
type Tokens struct {
	ID string
	// Refresh is empty if the issuer gave none.
	Refresh string
	// Expiry is the ID token's, by this machine's clock. From RefreshTime on, the token should be replaced.
	Expiry, RefreshTime time.Time
}

// Expired reports whether the ID token is of no more use.
func (t Tokens) Expired() bool { return !time.Now().Before(t.Expiry) }

// Due reports whether the ID token should be refreshed, and can be.
func (t Tokens) Due() bool { return t.Refresh != "" && !time.Now().Before(t.RefreshTime) }

// Client gets tokens from an issuer.
type Client struct {
	Issuer *Issuer
	// Secret is empty for a public client.
	ID, Secret string
	// Scopes may be empty, for the usual ones that the issuer offers.
	Scopes []string
}

// config also returns the context for the calls of package oauth2.
func (c Client) config(ctx context.Context) (context.Context, *oauth2.Config, error) {
	known, err := c.Issuer.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	config := &oauth2.Config{ClientID: c.ID, ClientSecret: c.Secret, Endpoint: known.endpoint, Scopes: c.scopes(known)}
	if c.Secret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return oidc.ClientContext(ctx, c.Issuer.client), config, nil
}

func (c Client) scopes(known *published) []string {
	scopes := c.Scopes
	if len(scopes) == 0 {
		scopes = []string{oidc.ScopeEmail, oidc.ScopeProfile}
		// Many issuers refuse a login that asks for a scope that they do not know.
		for _, scope := range []string{"groups", oidc.ScopeOfflineAccess} {
			if slices.Contains(known.Scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	if !slices.Contains(scopes, oidc.ScopeOpenID) {
		scopes = append([]string{oidc.ScopeOpenID}, scopes...)
	}
	return scopes
}

// accept verifies the result of a call to the token endpoint.
func (c Client) accept(ctx context.Context, answer *oauth2.Token, err error) (Tokens, *oidc.IDToken, error) {
	if err != nil {
		return Tokens{}, nil, c.explain(err)
	}
	raw, _ := answer.Extra("id_token").(string)
	if raw == "" {
		return Tokens{}, nil, errors.New("the issuer's answer has no ID token")
	}
	verified, err := c.Issuer.verify(ctx, raw, c.ID)
	if err != nil {
		return Tokens{}, nil, err
	}
	left := time.Until(verified.Expiry)
	if !verified.IssuedAt.IsZero() { // this machine's clock may be behind
		left = min(left, verified.Expiry.Sub(verified.IssuedAt))
	}
	expiry := time.Now().Add(left).Round(0) // the monotonic clock stops while a laptop sleeps
	return Tokens{raw, answer.RefreshToken, expiry, expiry.Add(-min(left/2, maxRefreshMargin))}, verified, nil
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// ErrClientRefused is matched if the issuer does not accept the client's id and secret.
var ErrClientRefused = errors.New("the issuer does not accept the client")

// explain keeps only the code of an issuer's refusal, since its text may quote the request.
func (c Client) explain(err error) error {
	var refusal *oauth2.RetrieveError
	if !errors.As(err, &refusal) {
		return c.Issuer.unavailable(err)
	}
	switch status := refusal.Response.StatusCode; {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		!errorCode.MatchString(refusal.ErrorCode):
		return c.Issuer.unavailable(fmt.Errorf("it answers with status %d", status))
	case refusal.ErrorCode == "invalid_client" || refusal.ErrorCode == "unauthorized_client":
		return fmt.Errorf("%w %q (%s)", ErrClientRefused, c.ID, refusal.ErrorCode)
	}
	return fmt.Errorf("the issuer refuses (%s)", refusal.ErrorCode)
}

// Refresh returns new tokens of the same person. The old refresh token may be of no use afterwards, so the end of ctx
// does not interrupt it.
func (c Client) Refresh(ctx context.Context, old Tokens) (Tokens, error) {
	ctx, config, err := c.config(context.WithoutCancel(ctx))
	if err != nil {
		return Tokens{}, err
	}
	answer, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: old.Refresh}).Token()
	fresh, verified, err := c.accept(ctx, answer, err)
	if before, _ := peek(old.ID); err == nil && verified.Subject != before.Subject {
		return Tokens{}, errors.New("the issuer's new token is of another user")
	}
	return fresh, err
}

// Revoke ends a refresh token, if the issuer has an endpoint for that.
func (c Client) Revoke(ctx context.Context, tokens Tokens) error {
	if tokens.Refresh == "" {
		return nil
	}
	known, err := c.Issuer.current(ctx)
	if err != nil || known.RevocationURL == "" {
		return err
	}
	form := url.Values{"token": {tokens.Refresh}, "token_type_hint": {"refresh_token"}, "client_id": {c.ID}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, known.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.Secret != "" {
		request.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.Secret))
	}
	response, err := c.Issuer.client.Do(request)
	if err != nil {
		return c.Issuer.unavailable(err)
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("the issuer answers with status %d", response.StatusCode)
	}
	return nil
}
