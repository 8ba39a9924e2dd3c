package openid

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

// algorithms are those with a public key. With any other, whoever can verify a token could make one.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.EdDSA,
}

var errSignature = errors.New("the token's signature is not from a key of the OIDC issuer")

// Claimed reports whether a token names this issuer, whether or not that is true.
func (i *Issuer) Claimed(token string) bool {
	claims, ok := peek(token)
	// Some issuers leave out the scheme, or add a slash.
	bare := func(url string) string { return strings.TrimSuffix(strings.TrimPrefix(url, "https://"), "/") }
	return ok && bare(claims.Issuer) == bare(i.url)
}

// verify checks an ID token's issuer, audience, expiry and signature.
func (i *Issuer) verify(ctx context.Context, token, clientID string) (*oidc.IDToken, error) {
	// These refusals need no keys, so they hold while the issuer is down.
	switch claims, ok := peek(token); {
	case !ok:
		return nil, errors.New("the token is not an OIDC ID token")
	case !i.Claimed(token):
		return nil, fmt.Errorf("the token is from the issuer %.200q, not from %s", claims.Issuer, i.url)
	case !claims.Audience.Contains(clientID):
		return nil, fmt.Errorf("the token is for the audience %.200q, not for %q",
			strings.Join(claims.Audience, ", "), clientID)
	case claims.Expiry == nil:
		return nil, errors.New("the token has no expiry")
	case claims.Expiry.Time().Before(time.Now()):
		return nil, fmt.Errorf("the token expired at %s", claims.Expiry.Time().UTC().Format(time.RFC3339))
	}
	keys := &keySet{issuer: i}
	config := &oidc.Config{ClientID: clientID, SupportedSigningAlgs: algorithms}
	verified, err := oidc.NewVerifier(i.url, keys, config).Verify(ctx, token)
	switch {
	case keys.failure != nil:
		return nil, keys.failure
	case err != nil && !signed(token):
		return nil, errors.New("the token is not signed with a public key algorithm, such as RS256")
	case err != nil:
		return nil, fmt.Errorf("the token is not valid: %.300s", err.Error())
	}
	return verified, nil
}

func signed(token string) bool {
	var allowed []jose.SignatureAlgorithm
	for _, name := range algorithms {
		allowed = append(allowed, jose.SignatureAlgorithm(name))
	}
	_, err := jose.ParseSignedCompact(token, allowed)
	return err == nil
}

// keySet serves one verification. It records its error, since go-oidc passes on only the text.
type keySet struct {
	issuer  *Issuer
	failure error
}

func (k *keySet) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	// The second try is for a key that is newer than our copy.
	for _, get := range []func(context.Context) (*published, error){k.issuer.current, k.issuer.refetch} {
		known, err := get(ctx)
		if err != nil {
			k.failure = err
			return nil, err
		}
		if payload, err := known.keys.VerifySignature(ctx, token); err == nil {
			return payload, nil
		}
	}
	k.failure = errSignature
	return nil, k.failure
}
