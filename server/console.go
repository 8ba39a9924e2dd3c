package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"unicode"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/purser/purser/adapters/openid"
	"github.com/purser/purser/console"
	"github.com/purser/purser/console/login"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/transport/httpserver"
	"github.com/purser/purser/server/internal/transport/interceptor"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/server/internal/transport/tlsfiles"
)

const (
	pipeSize = 1 << 20
	// maxReplySize is the command line's too.
	maxReplySize = 64 << 20
)

// consolePlan is what the console section's files hold.
type consolePlan struct {
	url    *url.URL
	certs  *tlsfiles.Source
	client openid.Client
	// oidc accepts the tokens of the console's client, which may differ from the API's.
	oidc interceptor.OIDC
}

// planConsole needs s.remote.
func (s *service) planConsole(section *config.Console) (plan consolePlan, err error) {
	if section == nil {
		return plan, nil
	}
	plan.oidc = *s.remote.OIDC
	plan.oidc.Verifier.ClientID = section.ClientID
	plan.client = openid.Client{Issuer: plan.oidc.Verifier.Issuer, ID: section.ClientID, Scopes: plan.oidc.Scopes}
	if plan.client.Secret, err = readClientSecret(section.ClientSecretFile); err != nil {
		return plan, section.ClientSecretFile.Wrap(err)
	}
	if plan.url, err = url.Parse(section.PublicURL); err != nil {
		return plan, err
	}
	plan.certs, err = tlsfiles.Open(section.Listener, tls.NoClientCert, []string{"h2", "http/1.1"}, s.Log)
	return plan, err
}

func readClientSecret(file config.File) (string, error) {
	content, err := file.ReadPEM()
	secret := strings.TrimSpace(string(content))
	if err == nil && file.Path != "" && (secret == "" || strings.ContainsFunc(secret, unicode.IsControl)) {
		return "", errors.New("it must hold the client's secret, on one line of UTF-8")
	}
	return secret, err
}

// serveConsole serves the pages, and the API for them on a pipe. remote has the limits of callers over TCP.
func (s *service) serveConsole(ctx context.Context, tcp net.Listener, api *rpc.API,
	remote interceptor.Interceptor) error {
	plan, pipe := s.console, bufconn.Listen(pipeSize)
	conn, err := grpc.NewClient("passthrough:///console",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplySize)))
	if err != nil {
		return errors.Join(err, tcp.Close())
	}
	defer func() { _ = conn.Close() }()
	// A change of any of these ends all sessions. So does a new signing key, since the old one may have leaked.
	purpose := fmt.Sprintf("console sessions %q %q %q", plan.url, plan.client.Issuer.URL(), plan.client.ID)
	sessions := login.New(login.Options{
		URL: plan.url, Client: plan.client, Verifier: plan.oidc.Verifier, Key: api.Signer.Keyring().Derive(purpose)[0],
		Lifetime: s.config.Console.SessionLifetime, Logouts: logouts{api.Projection}, Log: httpserver.Sampled(s.Log),
	})
	pages := console.New(console.Options{Conn: conn, URL: plan.url, Login: sessions.Wrap})

	remote.Authenticate = plan.oidc.Authenticate
	s.Log.Info().Stringer("address", tcp.Addr()).Stringer("url", plan.url).Msg("the console is served")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serveAPI(ctx, pipe, api, remote.Options(ctx)) })
	group.Go(func() error {
		listener := tls.NewListener(netutil.LimitListener(tcp, maxConnections), plan.certs.Config())
		return httpserver.ServeStreams(ctx, listener, pages, s.Log)
	})
	return group.Wait()
}
