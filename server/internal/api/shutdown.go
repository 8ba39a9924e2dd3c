package api

import (
	"context"

	"google.golang.org/grpc"
)

// EndStreamsWith ends every open stream when serving does, so that a follower
// cannot hold up a shutdown, and learns that it should connect again.
func EndStreamsWith(serving context.Context) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		err := handle(service, boundStream{stream, ctx})
		if err != nil && serving.Err() != nil {
			return shuttingDown.errorf("the server is shutting down")
		}
		return err
	}
}

type boundStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s boundStream) Context() context.Context { return s.ctx }
