// Package httpserver runs an HTTP server that no slow client can hold up.
package httpserver

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"
)

// ReadTimeout is for a whole request.
const ReadTimeout = 4 * time.Second

const (
	writeTimeout = 30 * time.Second
	idleTimeout  = 2 * time.Minute
	stopGrace    = 2 * time.Second

	browserHeaderTimeout = 10 * time.Second
	browserReadTimeout   = time.Minute
	pingEvery            = 30 * time.Second
)

// Serve returns once ctx has ended, and the requests under way have been answered.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, logger zerolog.Logger) error {
	return run(ctx, listener, &http.Server{Handler: handler, ReadTimeout: ReadTimeout, WriteTimeout: writeTimeout}, logger)
}

// ServeStreams is Serve for browsers, and for responses that have no end. Each request's context ends with ctx.
func ServeStreams(ctx context.Context, listener net.Listener, handler http.Handler, logger zerolog.Logger) error {
	return run(ctx, listener, &http.Server{
		Handler: handler, ReadHeaderTimeout: browserHeaderTimeout, ReadTimeout: browserReadTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
		// These free the streams of a browser that has vanished.
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingEvery, WriteByteTimeout: writeTimeout},
	}, logger)
}

func run(ctx context.Context, listener net.Listener, server *http.Server, logger zerolog.Logger) error {
	server.IdleTimeout, server.MaxHeaderBytes = idleTimeout, 64<<10
	server.ErrorLog = log.New(Sampled(logger).With().Str("level", "warn").Logger(), "", 0)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if server.Shutdown(stopping) != nil {
		_ = server.Close() // a client that is that slow gets no answer
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Sampled rate-limits a logger, for lines that anyone on the network can cause.
func Sampled(logger zerolog.Logger) zerolog.Logger {
	return logger.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute})
}
