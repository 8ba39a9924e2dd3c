package interceptor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/openid"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
)

// OIDC authenticates callers by their ID tokens.
type OIDC struct {
	Verifier openid.Verifier
	// Scopes are those that a client should ask for.
	Scopes []string
	Log    zerolog.Logger
}

// Authenticate is for a connection that many people share. It keeps nothing from one call to the next.
func (o *OIDC) Authenticate(ctx context.Context) (auth.Caller, error) {
	token, err := bearerToken(authorization(ctx))
	if err != nil {
		return auth.Caller{}, err
	}
	known, err := o.check(ctx, token)
	return known.Caller, err
}

func (o *OIDC) check(ctx context.Context, token string) (identity, error) {
	switch person, err := o.Verifier.Verify(ctx, token); {
	case ctx.Err() != nil:
		return identity{}, status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, openid.ErrUnavailable):
		o.Log.Error().Err(err).Msg("cannot fetch the OIDC issuer's keys")
		return identity{}, apierr.ReviewFailed.Errorf("the server cannot fetch the OIDC issuer's keys now, " +
			"and its log says why: try again, or use a client certificate or its socket")
	case err != nil:
		return identity{}, refusef("%v: run purser login", err)
	default:
		actor := &pb.Actor{Kind: pb.Actor_KIND_OIDC, Name: person.Name}
		return identity{auth.Caller{Actor: actor, Groups: sortedSet(person.Groups)}, person.Expiry}, nil
	}
}

// withHint tells a refused caller where to log in, so that no method needs to be anonymous.
func (o *OIDC) withHint(err error) error {
	if o == nil || status.Code(err) != codes.Unauthenticated {
		return err
	}
	hint := &pb.LoginHint{Issuer: o.Verifier.Issuer.URL(), ClientId: o.Verifier.ClientID, Scopes: o.Scopes}
	if detailed, failed := status.Convert(err).WithDetails(hint); failed == nil {
		return detailed.Err()
	}
	return err
}

// posesAsOIDC reports whether a certificate or a cluster's token would get the grants of a person who logs in.
func posesAsOIDC(caller auth.Caller) bool {
	prefixed := func(name string) bool { return strings.HasPrefix(name, openid.Prefix) }
	return caller.Actor.GetKind() != pb.Actor_KIND_OIDC &&
		(prefixed(caller.Actor.GetName()) || slices.ContainsFunc(caller.Groups, prefixed))
}

// identity is a caller. expiry is zero unless the caller's token has one.
type identity struct {
	auth.Caller
	expiry time.Time
}

func (i identity) expired() bool { return !i.expiry.IsZero() && time.Now().After(i.expiry) }
