package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/server"
)

const (
	// callTimeout keeps a server that hangs from hanging its clients.
	callTimeout    = 30 * time.Second
	reconnectPause = 200 * time.Millisecond
	maxMessageSize = 64 << 20
)

// cli is the flags that all commands share, and the connection of a client.
type cli struct {
	address string
	format  format
	conn    *grpc.ClientConn
}

func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "purser"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", badInput(errors.New("there is no default data directory, since neither XDG_STATE_HOME nor HOME is set: set one, or give --data-dir or --server"))
	}
	return filepath.Join(home, ".local", "state", "purser"), nil
}

func (c *cli) socket() (string, error) {
	address := cmp.Or(c.address, os.Getenv("PURSER_SERVER"))
	if address == "" {
		dir, err := defaultDataDir()
		return server.SocketPath(dir), err
	}
	path, ok := strings.CutPrefix(address, "unix://")
	if !ok || !filepath.IsAbs(path) {
		return "", badInput(fmt.Errorf("the server's address %.200q must be unix:// and an absolute path, such as unix:///var/lib/purser/purser.sock", address))
	}
	return path, nil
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

func (c *cli) connect(ctx context.Context) error {
	path, err := c.socket()
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	// gRPC would bury the cause.
	first, err := dial(ctx, "")
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to open the socket %s: run this as the user who runs purser serve", path)
	case err != nil:
		return fmt.Errorf("no server is listening on the socket %s: start purser serve, or name its socket with --server or PURSER_SERVER", path)
	}
	_ = first.Close()
	c.conn, err = grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageSize)),
		grpc.WithUnaryInterceptor(boundCall),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: reconnectPause, Multiplier: 1, MaxDelay: reconnectPause},
			MinConnectTimeout: callTimeout,
		}),
	)
	return err
}

func boundCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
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
		err := try()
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
