// Package interceptor stands before every gRPC method. It learns who calls, holds the caller to the
// limits and the grants, and records the writes that it denies.
package interceptor

import (
	"context"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/purser/purser/fsm/accesslog"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/command/coalesce"
)

const (
	// maxMessageSize is for what a caller sends.
	maxMessageSize = 4 << 20
	maxHeaderSize  = 64 << 10
	window         = 1 << 20
	recheckEvery   = time.Second
)

// Gate is that of one listener.
type Gate struct {
	Authenticate func(context.Context) (auth.Caller, error)
	Policy       *auth.Policy
	Denials      *coalesce.Recorder
	// Limits is nil for the socket, whose owner could as well stop the server.
	Limits *Limits
	// CatchUp, if set, makes this replica as new as any other, so that a caller reads its own writes.
	CatchUp func(context.Context) error
	// Count hears of each call that has ended.
	Count func(method string, code codes.Code)
}

// Options put the gate before a server's methods. Its streams end when serving does, so that
// a follower cannot hold up a shutdown, and learns that it should connect again.
func (g *Gate) Options(serving context.Context) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.MaxHeaderListSize(maxHeaderSize),
		// With windows that grow, gRPC answers each request with a ping, to measure the line.
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
			err = g.pass(ctx, info.FullMethod, unary, request, func(rights *auth.Rights) error {
				response, err = handle(auth.With(ctx, rights), request)
				return err
			})
			return response, err
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return g.pass(stream.Context(), info.FullMethod, streaming, nil, func(rights *auth.Rights) error {
				ctx, end := context.WithCancelCause(auth.With(stream.Context(), rights))
				defer end(nil)
				go func() { end(g.guard(ctx, serving, info.FullMethod, rights)) }()
				err := handle(service, guardedStream{stream, ctx})
				if err != nil && ctx.Err() != nil && stream.Context().Err() == nil {
					return context.Cause(ctx)
				}
				return err
			})
		}),
	}
}

func (g *Gate) pass(ctx context.Context, method string, kind callKind, request any, run func(*auth.Rights) error) (err error) {
	defer func() { g.Count(path.Base(method), status.Code(err)) }()
	caller, err := g.Authenticate(ctx)
	if err != nil {
		return err
	}
	if g.Limits != nil {
		leave, err := g.Limits.enter(caller.Actor.GetName(), kind, time.Now())
		if err != nil {
			return err
		}
		defer leave()
	}
	rights, err := g.judge(ctx, caller, method)
	if err == nil {
		err = run(rights)
	}
	if err != nil && auth.Rules[method].Writes && auth.IsDenial(err) {
		denial := accesslog.Deny(path.Base(method), target(request))
		denial.Actor = caller.Actor
		g.Denials.Record(ctx, denial)
	}
	return err
}

// judge asks again after catching up, since a grant may have been taken away through another replica.
func (g *Gate) judge(ctx context.Context, caller auth.Caller, method string) (*auth.Rights, error) {
	rights, err := g.Policy.Judge(caller, method)
	if err != nil || g.CatchUp == nil || auth.Rules[method].Stateless {
		return rights, err
	}
	if err := g.CatchUp(ctx); err != nil {
		return nil, apierr.OfLog(err)
	}
	return g.Policy.Judge(caller, method)
}

// guard returns the reason to end a stream, or nil once that has ended by itself.
func (g *Gate) guard(ctx, serving context.Context, method string, began *auth.Rights) error {
	ticker := time.NewTicker(recheckEvery)
	defer ticker.Stop()
	for {
		replaced := g.Policy.Replaced()
		caller, err := g.Authenticate(ctx)
		if err != nil {
			return err
		}
		if now, err := g.Policy.Judge(caller, method); err != nil {
			return err
		} else if !now.May.Includes(began.May) {
			return apierr.GrantsChanged.Errorf("your grants have changed: call again")
		}
		select {
		case <-replaced:
		case <-ticker.C:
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
