package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/purser/purser/proto/purser/v1"
)

// cli holds the global flags, and the API clients. The clients work once connect has run.
type cli struct {
	address string
	remote  remoteFiles
	format  format
	conn    *connection

	access      pb.AccessServiceClient
	accounts    pb.AccountServiceClient
	audit       pb.AuditServiceClient
	blocks      pb.BlockServiceClient
	rotations   pb.RotationServiceClient
	incidents   pb.IncidentServiceClient
	campaigns   pb.CampaignServiceClient
	claims      pb.ClaimServiceClient
	classes     pb.ClassServiceClient
	clusters    pb.ClusterServiceClient
	credentials pb.CredentialServiceClient
	history     pb.HistoryServiceClient
	pools       pb.PoolServiceClient
	revocations pb.RevocationServiceClient
}

func newCLI() *cli {
	conn := &connection{pace: rate.NewLimiter(rate.Inf, 0)}
	return &cli{
		format: formatTable, conn: conn,
		access: pb.NewAccessServiceClient(conn), accounts: pb.NewAccountServiceClient(conn),
		audit: pb.NewAuditServiceClient(conn), campaigns: pb.NewCampaignServiceClient(conn),
		claims: pb.NewClaimServiceClient(conn), classes: pb.NewClassServiceClient(conn),
		credentials: pb.NewCredentialServiceClient(conn), history: pb.NewHistoryServiceClient(conn),
		pools: pb.NewPoolServiceClient(conn), revocations: pb.NewRevocationServiceClient(conn),
		clusters: pb.NewClusterServiceClient(conn), blocks: pb.NewBlockServiceClient(conn),
		incidents: pb.NewIncidentServiceClient(conn), rotations: pb.NewRotationServiceClient(conn),
	}
}

// client is action for a command that calls the server.
func (c *cli) client(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	return action(cmd, func(ctx context.Context, args []string) error {
		for _, arg := range os.Args[1:] {
			if !utf8.ValidString(arg) {
				return badInputf("the argument %.100q is not valid UTF-8", arg)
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

// persist retries while the server is unavailable, so that a command that follows a stream survives a restart.
func persist(ctx context.Context, try func() error) error {
	var lastTry time.Time
	for {
		began := time.Now()
		err := try()
		if status.Code(err) == codes.Unauthenticated && time.Since(began) > 5*reconnectPause {
			continue // the token expired during the stream, and its file may hold a new token
		}
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if time.Since(lastTry) > 5*reconnectPause {
			progress("The server is unavailable. Trying again; the work continues when it is back.")
		}
		lastTry = time.Now()
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// rpc is a unary method of an API client.
type rpc[Q, R any] = func(context.Context, Q, ...grpc.CallOption) (R, error)

// setField sets a string field that many requests have in common.
func setField(request proto.Message, name protoreflect.Name, value string) {
	m := request.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName(name), protoreflect.ValueOfString(value))
}

func printReply[Q, R proto.Message](ctx context.Context, f format, call rpc[Q, R], q Q, show func(*page, R)) error {
	reply, err := call(ctx, q)
	if err != nil {
		return err
	}
	return printOne(f, reply, show)
}

// group is a command such as purser account, with a subcommand for each verb.
type group struct {
	*cobra.Command
	*cli
}

func (c *cli) group(name, plural, short string, verbs ...*cobra.Command) group {
	cmd := &cobra.Command{Use: name, Aliases: []string{plural}, Short: short}
	cmd.AddCommand(verbs...)
	return group{cmd, c}
}

type requestWithID[Q any] interface {
	*Q
	proto.Message
	GetId() string
}

// addVerb adds a subcommand that sends its argument as a request's id, and prints the reply. A request that has a
// reason gets the flag --reason. The caller can bind more flags to the request.
func addVerb[Q any, P requestWithID[Q], R proto.Message](
	g group, use, short string, call rpc[P, R], show func(*page, R),
) (*cobra.Command, P) {
	cmd, request := command(use, short), P(new(Q))
	if _, ok := any(request).(interface{ GetReason() string }); ok {
		cmd.Flags().String("reason", "", reasonUsage)
	}
	g.AddCommand(g.client(cmd, func(ctx context.Context, args []string) error {
		setField(request, "id", args[0])
		if reason := cmd.Flags().Lookup("reason"); reason != nil {
			setField(request, "reason", reason.Value.String())
		}
		return printReply(ctx, g.format, call, request, show)
	}))
	return cmd, request
}
