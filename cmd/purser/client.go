package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// cli is the flags that all commands share, and the connection of a client.
type cli struct {
	address string
	remote  remoteFiles
	format  format
	conn    *grpc.ClientConn
}

// client is action for a command that calls the server.
func (c *cli) client(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		for _, arg := range os.Args[1:] {
			if !utf8.ValidString(arg) {
				return badInput(fmt.Errorf("the argument %.100q is not valid UTF-8", arg))
			}
		}
		if err := c.connect(ctx); err != nil {
			return err
		}
		defer func() { _ = c.conn.Close() }()
		return run(ctx, args)
	})
}

// receive calls each with every message of a stream that was just opened.
func receive[M any](stream grpc.ServerStreamingClient[M], err error, each func(*M) error) error {
	for err == nil {
		var message *M
		if message, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = each(message)
		}
	}
	return err
}

// persist repeats try while the server is away, so that following outlives a restart.
func persist(ctx context.Context, try func() error) error {
	var lastTry time.Time
	for {
		began := time.Now()
		err := try()
		if status.Code(err) == codes.Unauthenticated && time.Since(began) > 5*reconnectPause {
			continue // the token has run out under a stream, and its file may have the next
		}
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if time.Since(lastTry) > 5*reconnectPause {
			progress("The server is away. Trying again; the work goes on when it is back.")
		}
		lastTry = time.Now()
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// showing is a command that makes one call about one resource, which it then shows.
func showing[M proto.Message](c *cli, use, short string, show func(*page, M), call func(ctx context.Context, id string) (M, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: needs("its " + strings.Fields(use)[1]), RunE: c.client(func(ctx context.Context, args []string) error {
		resource, err := call(ctx, args[0])
		if err != nil {
			return err
		}
		return printOne(c.format, resource, show)
	})}
}
