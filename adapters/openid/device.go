package openid

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"
)

// LogInWithDeviceCode calls show with a page to open on any device, and the code to confirm there. Then it waits.
func (c Client) LogInWithDeviceCode(ctx context.Context, show func(page, code string)) (Tokens, error) {
	ctx, config, err := c.config(ctx)
	if err != nil {
		return Tokens{}, err
	}
	if config.Endpoint.DeviceAuthURL == "" {
		return Tokens{}, errors.New("the issuer offers no device codes: log in with a browser")
	}
	// Keycloak requires PKCE here too, of a client that is set to use it.
	verifier := oauth2.GenerateVerifier()
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}
	if c.Secret != "" {
		options = append(options, oauth2.SetAuthURLParam("client_secret", c.Secret))
	}
	device, err := config.DeviceAuth(ctx, options...)
	if err != nil {
		return Tokens{}, c.explain(err)
	}
	show(cmp.Or(device.VerificationURIComplete, device.VerificationURI), device.UserCode)
	device.Interval = max(device.Interval, 0) // a negative one makes package oauth2 panic
	answer, err := config.DeviceAccessToken(ctx, device, oauth2.VerifierOption(verifier))
	if err != nil && !device.Expiry.IsZero() && !time.Now().Before(device.Expiry) {
		return Tokens{}, errors.New("the code expired before it was confirmed")
	}
	tokens, _, err := c.accept(ctx, answer, err)
	return tokens, err
}
