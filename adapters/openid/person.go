package openid

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4/jwt"
)

// Prefix starts the name of each user and group from OIDC, and of no other.
const Prefix = "oidc:"

const maxNameLength = 250

// Person is the holder of an ID token. The name and the groups have the prefix.
type Person struct {
	Name   string
	Groups []string
	Expiry time.Time
}

// Verifier accepts the ID tokens that an issuer has made for one client.
type Verifier struct {
	Issuer                               *Issuer
	ClientID, UsernameClaim, GroupsClaim string
}

// Verify returns an error that says why a token is refused, or that matches ErrUnavailable.
func (v Verifier) Verify(ctx context.Context, token string) (Person, error) {
	verified, err := v.Issuer.verify(ctx, token, v.ClientID)
	if err != nil {
		return Person{}, err
	}
	var claims map[string]json.RawMessage
	if err := verified.Claims(&claims); err != nil {
		return Person{}, err
	}
	name, err := v.name(claims)
	if err != nil {
		return Person{}, err
	}
	groups, err := v.groups(claims)
	return Person{Name: Prefix + name, Groups: groups, Expiry: verified.Expiry}, err
}

func (v Verifier) name(claims map[string]json.RawMessage) (name string, err error) {
	switch {
	case json.Unmarshal(claims[v.UsernameClaim], &name) != nil || name == "":
		return "", fmt.Errorf("the token has no text in the claim %q, which names the user "+
			"(see grpc.oidc.usernameClaim and scopes)", v.UsernameClaim)
	case len(name) > maxNameLength || strings.ContainsFunc(name, unicode.IsControl):
		return "", fmt.Errorf("the token's claim %q must have at most %d bytes, and no control character",
			v.UsernameClaim, maxNameLength)
	// Some issuers send a string. A missing claim is no proof: people may have typed the address themselves.
	case v.UsernameClaim == "email" && strings.Trim(string(claims["email_verified"]), `"`) != "true":
		return "", errors.New("the issuer has not verified the token's email, so the email is no name " +
			"(verify it there, or have an admin set grpc.oidc.usernameClaim)")
	}
	return name, nil
}

func (v Verifier) groups(claims map[string]json.RawMessage) (groups []string, err error) {
	var names jwt.Audience // a string, or a list of strings
	if raw := claims[v.GroupsClaim]; raw != nil && string(raw) != "null" && json.Unmarshal(raw, &names) != nil {
		return nil, fmt.Errorf("the token's claim %q is not a list of names (see grpc.oidc.groupsClaim)", v.GroupsClaim)
	}
	for _, name := range names {
		if name != "" {
			groups = append(groups, Prefix+name)
		}
	}
	return groups, nil
}

// peek returns a JWT's claims, unverified.
func peek(token string) (claims jwt.Claims, ok bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return claims, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	return claims, err == nil && json.Unmarshal(payload, &claims) == nil
}
