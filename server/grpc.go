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
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	oldreflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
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
	// pingEvery frees the streams of vanished callers, and keeps load balancers from dropping idle streams.
	pingEvery    = 30 * time.Second
	minPingEvery = 5 * time.Second
)

// standardMethods are those of gRPC's health and reflection services, which every role may call.
var standardMethods = []string{
	grpc_health_v1.Health_Check_FullMethodName,
	grpc_health_v1.Health_List_FullMethodName,
	grpc_health_v1.Health_Watch_FullMethodName,
	reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName,
	oldreflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName,
}

// planRemote returns nil if the config has no grpc section.
func (s *service) planRemote(section *config.GRPC) (remote *interceptor.Remote, err error) {
	if section == nil {
		return nil, nil
	}
	remote = &interceptor.Remote{Log: httpserver.Sampled(s.Log)}
	if remote.OIDC, err = s.planOIDC(section.OIDC); err != nil {
		return nil, err
	}
	remote.Certs, err = tlsfiles.Open(section.Listener, tls.RequestClientCert, []string{"h2"}, s.Log)
	if err != nil || section.TokenReview == nil {
		return remote, err
	}
	kubeconfig, err := s.openKubeconfig(section.TokenReview.Kubeconfig)
	remote.Review = func(ctx context.Context, token string) (*authenticationv1.UserInfo, error) {
		return kubeconfig.Client().ReviewToken(ctx, token, section.TokenReview.Audiences)
	}
	return remote, err
}

func serveSocket(ctx context.Context, listener net.Listener, api *rpc.API, i interceptor.Interceptor) error {
	options := append(i.Options(ctx), grpc.Creds(peer.Credentials()), grpc.ConnectionTimeout(handshakeTimeout))
	return serveAPI(ctx, listener, api, options)
}

// remoteInterceptor adds the limits, which count a user's calls over TCP and from the console together.
func (s *service) remoteInterceptor(i interceptor.Interceptor) interceptor.Interceptor {
	section := s.config.GRPC
	i.Authenticate = s.remote.Authenticate
	i.Limits = &interceptor.Limits{RequestsPerSecond: section.RequestsPerSecond, Open: section.OpenStreams}
	return i
}

func (s *service) serveRemote(ctx context.Context, tcp net.Listener, api *rpc.API, i interceptor.Interceptor) error {
	section := s.config.GRPC
	s.Log.Info().Stringer("address", tcp.Addr()).Int("grants", len(s.config.Access)).Msg("the API listens on TCP")
	return serveAPI(ctx, netutil.LimitListener(tcp, maxConnections), api, append(i.Options(ctx),
		grpc.Creds(s.remote.Credentials()),
		grpc.ConnectionTimeout(remoteHandshakeTimeout),
		// A client waits at this limit, so it is set above the limits that refuse a call.
		grpc.MaxConcurrentStreams(uint32(4*section.OpenStreams+1000)), //nolint:gosec // the config bounds it
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleConnection, Time: pingEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingEvery, PermitWithoutStream: true}),
	))
}

// serveAPI returns once ctx has ended and no handler is left running.
func serveAPI(ctx context.Context, listener net.Listener, api *rpc.API, options []grpc.ServerOption) error {
	server := grpc.NewServer(append(options, grpc.WaitForHandlers(true), grpc.NumStreamWorkers(streamWorkers))...)
	api.Register(server)
	status := health.NewServer()
	for name := range server.GetServiceInfo() {
		status.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, status)
	reflection.Register(server)

	defer context.AfterFunc(ctx, func() {
		status.Shutdown()
		defer time.AfterFunc(stopGrace, server.Stop).Stop()
		server.GracefulStop()
	})()
	defer server.Stop()
	// After a stop has begun, Serve returns only once the stop is complete.
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}
