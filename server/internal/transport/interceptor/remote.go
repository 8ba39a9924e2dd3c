package interceptor

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/purser/purser/adapters/openid"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/transport/tlsfiles"
)

const (
	// trustFor is how long a connection caches an identity.
	trustFor = 5 * time.Second
	// A connection may fail this many checks at once, and then one a second: each may cost a TokenReview.
	failuresAtOnce = 20
	maxNameLength  = 512
	reviewTimeout  = 5 * time.Second
)

func refusef(format string, args ...any) error { return apierr.Unauthenticated.Errorf(format, args...) }

// Remote authenticates callers over TCP.
type Remote struct {
	Certs *tlsfiles.Source
	// OIDC is nil if ID tokens are not accepted.
	OIDC *OIDC
	// Review is nil if a cluster's tokens are not accepted. It returns nil for a token that is not valid.
	Review func(ctx context.Context, token string) (*authenticationv1.UserInfo, error)
	Log    zerolog.Logger
}

// connection holds one connection's credentials and cached identity.
type connection struct {
	credentials.TLSInfo
	failures *rate.Limiter

	mu      sync.Mutex
	token   [sha256.Size]byte
	known   identity
	checked time.Time
}

type transport struct {
	credentials.TransportCredentials
}

// Credentials accept any certificate whose key the client has. Authenticate verifies it, so a refusal can say why.
func (r *Remote) Credentials() credentials.TransportCredentials {
	return transport{credentials.NewTLS(r.Certs.Config())}
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := t.TransportCredentials.ServerHandshake(raw)
	shown, _ := info.(credentials.TLSInfo)
	return conn, &connection{TLSInfo: shown, failures: rate.NewLimiter(1, failuresAtOnce)}, err
}

// Authenticate uses the client certificate if there is one, and otherwise the token.
func (r *Remote) Authenticate(ctx context.Context) (auth.Caller, error) {
	var c *connection
	from, ok := peer.FromContext(ctx)
	if ok {
		c, ok = from.AuthInfo.(*connection)
	}
	if !ok {
		return auth.Caller{}, refusef("the connection has no TLS")
	}
	header := authorization(ctx)
	token := sha256.Sum256([]byte(header))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token == token && time.Since(c.checked) < trustFor && !c.known.expired() {
		return c.known.Caller, nil
	}
	if header != "" && c.failures.Tokens() < 1 {
		return auth.Caller{}, apierr.LimitReached.Errorf(
			"this connection has failed to authenticate too often: wait a second")
	}
	began := time.Now()
	known, err := r.check(ctx, c.State.PeerCertificates, header)
	if err != nil {
		if c.failures.Allow(); status.Code(err) == codes.Unauthenticated {
			r.Log.Warn().Stringer("from", from.Addr).Str("why", status.Convert(err).Message()).Msg("refused a caller")
		}
		return auth.Caller{}, r.OIDC.withHint(err)
	}
	known.Groups = sortedSet(known.Groups)
	c.token, c.known, c.checked = token, known, began
	return known.Caller, nil
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func authorization(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), " ")
}

func bearerToken(header string) (string, error) {
	fields := strings.Fields(header)
	if len(fields) != 2 || !strings.EqualFold(fields[0], "Bearer") {
		return "", refusef("the authorization header must be Bearer and one token")
	}
	return fields[1], nil
}

func (r *Remote) check(ctx context.Context, chain []*x509.Certificate, header string) (known identity, err error) {
	switch roots := r.Certs.ClientCAs(); {
	case len(chain) > 0 && roots != nil:
		known.Caller, err = checkCertificate(chain, roots)
	case header != "" && (r.Review != nil || r.OIDC != nil):
		known, err = r.checkToken(ctx, header)
	case r.OIDC != nil:
		err = refusef("this server must know who you are: run purser login")
	case r.Review == nil:
		err = refusef("this server needs a client certificate, and takes no token: give --cert and --key")
	case roots == nil:
		err = refusef("this server needs a token, and takes no client certificate: give --token-file")
	default:
		err = refusef("this server needs a client certificate or a token: give --cert and --key, or --token-file")
	}
	switch name := known.Actor.GetName(); {
	case err != nil:
	case name == "" || name == "system:anonymous" || len(name) > maxNameLength || !utf8.ValidString(name):
		err = refusef("the credential names no user: a certificate's common name must have 1 to %d bytes", maxNameLength)
	case r.OIDC != nil && posesAsOIDC(known.Caller):
		err = refusef("the credential has a user or group that starts with %s, which only a login may have: "+
			"run purser login", openid.Prefix)
	}
	return known, err
}

func checkCertificate(chain []*x509.Certificate, roots *x509.CertPool) (auth.Caller, error) {
	leaf, usages := chain[0], []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: usages}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := leaf.Verify(options)
	switch {
	case err == nil:
		actor := &pb.Actor{Kind: pb.Actor_KIND_CERTIFICATE, Name: leaf.Subject.CommonName}
		return auth.Caller{Actor: actor, Groups: leaf.Subject.Organization}, nil
	case time.Now().After(leaf.NotAfter):
		err = refusef("the client certificate expired at %s: get a new one", leaf.NotAfter.UTC().Format(time.RFC3339))
	case errors.As(err, new(x509.UnknownAuthorityError)):
		err = refusef("the client certificate is not from a CA in the server's grpc.clientCAFile")
	default:
		err = refusef("the client certificate is not valid: %.300v", err)
	}
	return auth.Caller{}, err
}

// checkToken never sends the issuer's token to the cluster, which could use it here.
func (r *Remote) checkToken(ctx context.Context, header string) (identity, error) {
	token, err := bearerToken(header)
	switch {
	case err != nil:
		return identity{}, err
	case r.Review == nil || r.OIDC != nil && r.OIDC.Verifier.Issuer.Claimed(token):
		return r.OIDC.check(ctx, token)
	}
	caller, err := r.review(ctx, token)
	return identity{Caller: caller}, err
}

func (r *Remote) review(ctx context.Context, token string) (auth.Caller, error) {
	reviewing, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	switch user, err := r.Review(reviewing, token); {
	case ctx.Err() != nil:
		return auth.Caller{}, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		r.Log.Error().Err(err).Msg("cannot review tokens, so none counts")
		return auth.Caller{}, apierr.ReviewFailed.Errorf(
			"the server cannot check tokens now, and its log says why: try again, or use a client certificate or its socket")
	case user == nil:
		return auth.Caller{}, refusef("the token is not valid: it may have expired, or be for another cluster or audience")
	default:
		return auth.Caller{Actor: &pb.Actor{Kind: pb.Actor_KIND_TOKEN, Name: user.Username}, Groups: user.Groups}, nil
	}
}
