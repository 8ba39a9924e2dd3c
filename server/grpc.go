package server

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/purser/purser/server/internal/api"
	"github.com/purser/purser/server/internal/peer"
)

const (
	// stopGrace is how long a shutdown waits for clients that have stopped reading.
	stopGrace        = 2 * time.Second
	handshakeTimeout = 2 * time.Second
)

// serveAPI returns once ctx has ended and no handler is left running.
func serveAPI(ctx context.Context, listener net.Listener, services *api.API) error {
	server := grpc.NewServer(
		grpc.Creds(peer.Credentials()),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.StreamInterceptor(api.EndStreamsWith(ctx)),
		grpc.WaitForHandlers(true),
	)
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
