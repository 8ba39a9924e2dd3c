package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/purser/purser/server"
)

const (
	// callTimeout keeps a server that hangs from hanging its clients.
	callTimeout    = 30 * time.Second
	reconnectPause = 200 * time.Millisecond
	maxMessageSize = 64 << 20
)

func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "purser"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", badInputf("there is no default data directory, since neither XDG_STATE_HOME nor HOME is set: " +
			"set one, or give --data-dir or --server")
	}
	return filepath.Join(home, ".local", "state", "purser"), nil
}

func (c *cli) serverAddress() (string, error) {
	if address := cmp.Or(c.address, os.Getenv("PURSER_SERVER")); address != "" {
		return address, nil
	}
	dir, err := defaultDataDir()
	return "unix://" + server.SocketPath(dir), err
}

func (c *cli) connect(ctx context.Context) error {
	address, err := c.serverAddress()
	if err != nil {
		return err
	}
	if path, ok := strings.CutPrefix(address, "unix://"); ok && filepath.IsAbs(path) {
		return c.connectSocket(ctx, path)
	}
	if err := checkTCPAddress(address); err != nil {
		return err
	}
	return c.connectRemote(ctx, address)
}

func checkTCPAddress(address string) error {
	host, port, _ := net.SplitHostPort(address)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || host == "" || strings.ContainsAny(host, "/@ ") {
		return badInputf("the server's address %.200q must be host:port, or unix:// and an absolute path, "+
			"such as unix:///var/lib/purser/purser.sock", address)
	}
	return nil
}

func (c *cli) connectSocket(ctx context.Context, path string) error {
	if c.remote != (remoteFiles{}) {
		// The server would see the socket's owner, not the identity that the flags name.
		return badInputf("--cacert, --cert, --key and --token-file are for a server on TCP: " +
			"give --server host:port, or leave them out")
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	// Dial once here, since gRPC's error would hide the cause.
	first, err := dial(ctx, "")
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to open the socket %s: run this as the user who runs purser serve", path)
	case err != nil:
		return fmt.Errorf("no server is listening on the socket %s: start purser serve, "+
			"or name its socket with --server or PURSER_SERVER", path)
	}
	_ = first.Close()
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	return c.conn.open("passthrough:///localhost", grpc.WithContextDialer(dial), plain)
}

// connection adds a rate limit to all calls, and a timeout to unary calls.
type connection struct {
	*grpc.ClientConn
	pace *rate.Limiter
}

func (c *connection) open(target string, options ...grpc.DialOption) (err error) {
	c.ClientConn, err = grpc.NewClient(target, append(options,
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageSize)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: reconnectPause, Multiplier: 1, MaxDelay: reconnectPause},
			MinConnectTimeout: callTimeout,
		}),
	)...)
	return err
}

// close does nothing if open has failed.
func (c *connection) close() {
	if c.ClientConn != nil {
		_ = c.Close()
	}
}

func (c *connection) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = c.pace.Wait(ctx) // if ctx has ended, the call reports it
	return c.ClientConn.Invoke(ctx, method, request, reply, options...)
}

func (c *connection) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	_ = c.pace.Wait(ctx)
	return c.ClientConn.NewStream(ctx, desc, method, options...)
}
