// Package interceptor runs before every gRPC method. It authenticates the caller, applies the rate limits,
// and hands the call to the command layer to authorize.
package interceptor

import (
	"context"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
)

const (
	// maxMessageSize is for what a caller sends.
	maxMessageSize = 4 << 20
	maxHeaderSize  = 64 << 10
	window         = 1 << 20
	recheckEvery   = time.Second
)

// Interceptor serves one listener.
type Interceptor struct {
	Authenticate func(context.Context) (auth.Caller, error)
	Authorizer   *command.Authorizer
	// Limits is nil for the socket, whose owner could as well stop the server.
	Limits *Limits
	// Count is called when a call ends.
	Count func(method string, code codes.Code)
}

// Options install the interceptor on a server. Streams end when serving does, so that a follower cannot hold up a
// shutdown, and learns that it should reconnect.
func (i *Interceptor) Options(serving context.Context) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.MaxHeaderListSize(maxHeaderSize),
		// With dynamic windows, gRPC answers each request with a ping, to estimate the bandwidth.
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.UnaryInterceptor(i.unary),
		grpc.StreamInterceptor(i.streaming(serving)),
	}
}

func (i *Interceptor) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo,
	handle grpc.UnaryHandler) (response any, err error) {
	err = i.call(ctx, info.FullMethod, unary, request, func(ctx context.Context) error {
		response, err = handle(ctx, request)
		return err
	})
	return response, err
}

func (i *Interceptor) streaming(serving context.Context) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return i.call(stream.Context(), info.FullMethod, streaming, nil, func(ctx context.Context) error {
			ctx, end := context.WithCancelCause(ctx)
			defer end(nil)
			go func() { end(i.supervise(ctx, serving, info.FullMethod)) }()
			err := handle(service, guardedStream{stream, ctx})
			if err != nil && ctx.Err() != nil && stream.Context().Err() == nil {
				return context.Cause(ctx)
			}
			return err
		})
	}
}

func (i *Interceptor) call(ctx context.Context, method string, kind callKind, request any,
	handle func(context.Context) error) (err error) {
	defer func() { i.Count(path.Base(method), status.Code(err)) }()
	caller, err := i.Authenticate(ctx)
	if err != nil {
		return err
	}
	if i.Limits != nil {
		leave, err := i.Limits.enter(caller.Actor.GetName(), kind, time.Now())
		if err != nil {
			return err
		}
		defer leave()
	}
	return i.Authorizer.Call(ctx, caller, method, request, handle)
}

// supervise returns the reason to end a stream, or nil once the stream has ended by itself.
func (i *Interceptor) supervise(ctx, serving context.Context, method string) error {
	for tick := time.Tick(recheckEvery); ; {
		replaced := i.Authorizer.Policy.Replaced()
		caller, err := i.Authenticate(ctx)
		if err != nil {
			return err
		}
		if err := i.Authorizer.Recheck(ctx, caller, method); err != nil {
			return err
		}
		select {
		case <-replaced:
		case <-tick:
		case <-serving.Done():
			return apierr.ShuttingDown.Errorf("the server is shutting down")
		case <-ctx.Done():
			return nil
		}
	}
}

// guardedStream passes no message once its context has ended.
type guardedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s guardedStream) Context() context.Context { return s.ctx }

func (s guardedStream) SendMsg(m any) error {
	if err := s.ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	return s.ServerStream.SendMsg(m)
}

func (s guardedStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	if s.ctx.Err() != nil {
		return status.FromContextError(s.ctx.Err()).Err()
	}
	return err
}
