package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/purser/purser/server/internal/auth/peer"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/transport/httpserver"
	"github.com/purser/purser/server/internal/transport/interceptor"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/server/internal/transport/tlsfiles"
)

const (
	// stopGrace is how long a shutdown waits for clients that have stopped reading.
	stopGrace        = 2 * time.Second
	handshakeTimeout = 2 * time.Second

	// streamWorkers keep their stacks between calls. A call that finds none free gets a goroutine of its own.
	streamWorkers = 64

	remoteHandshakeTimeout = 10 * time.Second
	// maxConnections keeps the network from using up the files that the engine needs.
	maxConnections = 4096
	idleConnection = 5 * time.Minute
	// pingEvery frees the streams of a caller that has vanished, and keeps load balancers from dropping quiet ones.
	pingEvery    = 30 * time.Second
	minPingEvery = 5 * time.Second
)

// planRemote returns nil where there is no section.
func (s *service) planRemote(section *config.GRPC) (remote *interceptor.Remote, err error) {
	if section == nil {
		return nil, nil
	}
	remote = &interceptor.Remote{Log: httpserver.Sampled(s.Log)}
	if remote.Certs, err = tlsfiles.Open(section.Listener, tls.RequestClientCert, []string{"h2"}, s.Log); err != nil || section.TokenReview == nil {
		return remote, err
	}
	kubeconfig, err := s.openKubeconfig(section.TokenReview.Kubeconfig)
	remote.Review = func(ctx context.Context, token string) (*authenticationv1.UserInfo, error) {
		return kubeconfig.Client().ReviewToken(ctx, token, section.TokenReview.Audiences)
	}
	return remote, err
}

func serveSocket(ctx context.Context, listener net.Listener, services *rpc.API, g interceptor.Gate) error {
	return serveAPI(ctx, listener, services, append(g.Options(ctx), grpc.Creds(peer.Credentials()), grpc.ConnectionTimeout(handshakeTimeout)))
}

func (s *service) serveRemote(ctx context.Context, listener net.Listener, services *rpc.API, g interceptor.Gate) error {
	section := s.config.GRPC
	g.Authenticate, g.Limits = s.remote.Authenticate, &interceptor.Limits{RequestsPerSecond: section.RequestsPerSecond, Open: section.OpenStreams}
	s.Log.Info().Stringer("address", listener.Addr()).Int("grants", len(s.config.Access)).Msg("the API listens on TCP")
	return serveAPI(ctx, netutil.LimitListener(listener, maxConnections), services, append(g.Options(ctx),
		grpc.Creds(s.remote.Credentials()),
		grpc.ConnectionTimeout(remoteHandshakeTimeout),
		// Past this a client would wait, so it is above the limits that refuse.
		grpc.MaxConcurrentStreams(uint32(4*section.OpenStreams+1000)), //nolint:gosec // the config bounds it
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleConnection, Time: pingEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingEvery, PermitWithoutStream: true}),
	))
}

// serveAPI returns once ctx has ended and no handler is left running.
func serveAPI(ctx context.Context, listener net.Listener, services *rpc.API, options []grpc.ServerOption) error {
	server := grpc.NewServer(append(options, grpc.WaitForHandlers(true), grpc.NumStreamWorkers(streamWorkers))...)
	services.Register(server)
	status := health.NewServer()
	for name := range server.GetServiceInfo() {
		status.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, status)
	reflection.Register(server)

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		server.Stop()
		return err
	case <-ctx.Done():
	}
	status.Shutdown()
	defer time.AfterFunc(stopGrace, server.Stop).Stop()
	server.GracefulStop()
	if err := <-served; !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
