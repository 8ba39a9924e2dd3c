package bench

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
	"github.com/purser/purser/test/lab"
)

var etcdProgram = flag.String("etcd", "", "the etcd to compare with, which make bench builds")

const (
	clients = 64
	loadFor = 2 * time.Second
)

// load is clients that each have a connection, and one thing to change again and again.
type load []func() error

// perSecond runs the first few clients, each of which waits for one call before it makes the next.
func (l load) perSecond(b *testing.B, clients int) func() float64 {
	return func() float64 {
		var calls atomic.Int64
		var group errgroup.Group
		start := time.Now()
		for _, call := range l[:clients] {
			group.Go(func() (err error) {
				for ; err == nil && time.Since(start) < loadFor; calls.Add(1) {
					err = call()
				}
				return err
			})
		}
		must(b, group.Wait())
		return float64(calls.Load()) / time.Since(start).Seconds()
	}
}

func dial(b *testing.B, socket string) *grpc.ClientConn {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(b, err)
	b.Cleanup(func() { must(b, conn.Close()) })
	return conn
}

// shortDir has room for a socket.
func shortDir(b *testing.B) string {
	dir, err := os.MkdirTemp("", "purser-") //nolint:usetesting // the benchmark's own is too long
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(dir)) })
	return dir
}

// serve starts the built binary with its defaults, and returns its socket.
func serve(b *testing.B, purser, dir, config string) string {
	must(b, os.WriteFile(filepath.Join(dir, "purser.yaml"), []byte(config), 0o600))
	process, err := lab.Spawn(filepath.Join(dir, "serve.log"), purser, "serve", "--data-dir", dir, "--config",
		filepath.Join(dir, "purser.yaml"))
	must(b, err)
	b.Cleanup(process.Kill)
	must(b, process.Until(b.Context(), func() error { return listens(dir) }))
	return server.SocketPath(dir)
}

// pausing returns clients that each pause and resume an account, and the size of their records. They take the sockets
// in turn.
func pausing(b *testing.B, sockets ...string) (l load, recordSize int) {
	var file strings.Builder
	for i := range clients {
		fmt.Fprintf(&file, "---\n{kind: Account, metadata: {name: account-%02d}, spec: {accountPool: default, "+
			"awsAccountID: '2%011[1]d'}, status: {state: Ready}}\n", i)
	}
	first := dial(b, sockets[0])
	importing, err := pb.NewAccountServiceClient(first).ImportAccounts(b.Context())
	must(b, err)
	must(b, importing.Send(&pb.ImportAccountsRequest{FileName: "accounts", Data: []byte(file.String())}))
	imported, err := importing.CloseAndRecv()
	must(b, err)
	for i, id := range imported.GetImported() {
		client, paused := pb.NewAccountServiceClient(dial(b, sockets[i%len(sockets)])), true
		l = append(l, func() (err error) {
			var a *pb.Account
			if paused {
				a, err = client.ResumeAccount(b.Context(), &pb.ResumeAccountRequest{Id: id})
			} else {
				a, err = client.PauseAccount(b.Context(), &pb.PauseAccountRequest{Id: id})
			}
			if paused = !paused; err == nil && a.GetPaused() != paused {
				return errors.New("a call has changed nothing")
			}
			return err
		})
	}
	l.perSecond(b, clients)()
	history, err := pb.NewHistoryServiceClient(first).ReadHistory(b.Context(),
		&pb.ReadHistoryRequest{Stream: "account/account-00"})
	for err == nil {
		var r *pb.Record
		if r, err = history.Recv(); r.GetEvent() == "pause" {
			recordSize = proto.Size(r)
		}
	}
	return l, recordSize
}

func field(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

// comparingAndPutting returns clients of one etcd node that each put a key, if it has the version that they expect.
// They write etcd's messages by hand, which keeps its modules out of go.mod.
func comparingAndPutting(b *testing.B, size int) (l load) {
	if *etcdProgram == "" {
		b.Skip("it needs -etcd: run make bench")
	}
	dir := shortDir(b)
	socket, peer := filepath.Join(dir, "etcd.sock"), "unix://"+filepath.Join(dir, "peer.sock")
	process, err := lab.Spawn(filepath.Join(dir, "etcd.log"), *etcdProgram, "--data-dir", filepath.Join(dir, "data"),
		"--listen-client-urls", "unix://"+socket,
		"--advertise-client-urls", "unix://"+socket, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		"--initial-cluster", "default="+peer)
	must(b, err)
	b.Cleanup(process.Kill)
	for i := range clients {
		conn, key, version := dial(b, socket), fmt.Appendf(nil, "account-%02d", i), uint64(0)
		put := field(2, field(2, append(field(1, key), field(2, make([]byte, size-len(key)))...)))
		l = append(l, func() error {
			compare := protowire.AppendVarint(protowire.AppendTag(field(3, key), 4, protowire.VarintType), version)
			var request, response emptypb.Empty
			request.ProtoReflect().SetUnknown(append(field(1, compare), put...))
			if err := conn.Invoke(b.Context(), "/etcdserverpb.KV/Txn", &request, &response,
				grpc.WaitForReady(true)); err != nil {
				return err
			}
			_, _, header := protowire.ConsumeField(response.ProtoReflect().GetUnknown())
			if version++; !strings.HasPrefix(string(response.ProtoReflect().GetUnknown()[header:]), "\x10\x01") { // succeeded
				return errors.New("a compare has failed")
			}
			return nil
		})
	}
	l.perSecond(b, clients)()
	return l
}

func built(b *testing.B) string {
	purser, err := lab.Build(b.Context())
	must(b, err)
	return purser
}

const perSecond = "%.0f/s"

func BenchmarkGoalTransitions(b *testing.B) {
	ours, size := pausing(b, serve(b, built(b), shortDir(b), ""))
	etcd := comparingAndPutting(b, size)
	beside := fmt.Sprintf("etcd's compare-and-put of %d bytes", size)
	comparison{work: "Durable transitions, 64 clients", beside: beside, unit: perSecond, atLeast: 1.3}.measure(b,
		ours.perSecond(b, clients), etcd.perSecond(b, clients))
	comparison{work: "The same, 1 client", beside: "The same", unit: perSecond}.measure(b, ours.perSecond(b, 1),
		etcd.perSecond(b, 1))
}

func listens(dir string) error {
	conn, err := net.Dial("unix", server.SocketPath(dir))
	if err != nil {
		return err
	}
	return conn.Close()
}

// timeStart runs the built binary until its first answer. The live heap is that of a server in this process.
func timeStart(b *testing.B, purser, dir, size string) {
	var seconds []float64
	for range rounds {
		start := time.Now()
		process, err := lab.Spawn(filepath.Join(dir, "serve.log"), purser, "serve", "--data-dir", dir)
		must(b, err)
		b.Cleanup(process.Kill)
		must(b, process.Until(b.Context(), func() error { return listens(dir) }))
		(&running{b: b, conn: dial(b, server.SocketPath(dir))}).history(copyName(0))
		if seconds = append(seconds, time.Since(start).Seconds()); process.Terminate() != 0 {
			b.Fatal(process.Output())
		}
	}
	fmt.Printf("The starts took %.2f s\n", seconds)
	reportAtMost("Start at "+size, "%.1f s", middle(seconds), 3)
	s := startServer(b, dir)
	s.stop()
	reportAtMost("Its live heap", "%.0f MiB", s.heap, 100)
}

func BenchmarkGoalLargeLog(b *testing.B) {
	purser, dir := built(b), shortDir(b)
	const streams = 100_000
	events := writeLog(b, dir, streams)
	timeStart(b, purser, dir, fmt.Sprintf("%d events in %d streams", events, streams))
	large, _ := pausing(b, serve(b, purser, dir, ""))
	empty, _ := pausing(b, serve(b, purser, shortDir(b), ""))
	comparison{work: fmt.Sprintf("64 clients, on a log of %d events", events), beside: "A log that began empty",
		unit: perSecond, atLeast: 0.8}.
		measure(b, large.perSecond(b, clients), empty.perSecond(b, clients))
}

func BenchmarkGoalPostgres(b *testing.B) {
	purser, postgres := built(b), lab.NewPostgres(b)
	replicas := func(n int) load {
		config := fmt.Sprintf("store: {postgres: %q, signingKeyFile: %q}", postgres.URL(postgres.NewDatabase(b)),
			filepath.Join(b.TempDir(), "key"))
		var sockets []string
		for range n {
			sockets = append(sockets, serve(b, purser, shortDir(b), config))
		}
		l, _ := pausing(b, sockets...)
		return l
	}
	file, _ := pausing(b, serve(b, purser, shortDir(b), ""))
	one, two := replicas(1), replicas(2)
	comparison{work: "64 clients, on PostgreSQL", beside: "On bbolt", unit: perSecond}.measure(b,
		one.perSecond(b, clients), file.perSecond(b, clients))
	comparison{work: "The same, through two replicas", beside: "Through one", unit: perSecond}.measure(b,
		two.perSecond(b, clients), one.perSecond(b, clients))
}
