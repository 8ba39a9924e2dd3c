// Package peer learns from the kernel who is at the other end of a Unix socket.
package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcpeer "google.golang.org/grpc/peer"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
)

// Credentials are those of a server on a Unix socket. They let in this
// process's user and root, whatever the socket's mode is.
func Credentials() credentials.TransportCredentials { return socket{insecure.NewCredentials()} }

type socket struct {
	credentials.TransportCredentials
}

type caller struct{ actor *pb.Actor }

func (caller) AuthType() string { return "unix" }

func (s socket) Clone() credentials.TransportCredentials { return s }

func (socket) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, nil, errors.New("the connection is not on a Unix socket")
	}
	raw, err := unixConn.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var uid int
	var uidErr error
	if err := raw.Control(func(fd uintptr) { uid, uidErr = userOf(int(fd)) }); err != nil || uidErr != nil {
		return nil, nil, errors.Join(err, uidErr)
	}
	if uid != os.Geteuid() && uid != 0 {
		return nil, nil, fmt.Errorf("user %d does not own the socket", uid)
	}
	return conn, caller{actor(uid)}, nil
}

func actor(uid int) *pb.Actor {
	name := "uid:" + strconv.Itoa(uid)
	if known, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		name = known.Username
	}
	return &pb.Actor{Kind: pb.Actor_KIND_OS_USER, Name: name}
}

// Self returns the user that this process runs as.
func Self() *pb.Actor { return actor(os.Geteuid()) }

// Authenticate returns the caller of a request.
func Authenticate(ctx context.Context) (auth.Caller, error) {
	if p, ok := grpcpeer.FromContext(ctx); ok {
		if c, ok := p.AuthInfo.(caller); ok {
			return auth.Caller{Actor: c.actor}, nil
		}
	}
	return auth.Caller{}, apierr.Unauthenticated.Errorf("the caller is not known")
}
