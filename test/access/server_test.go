// Package access tests who gets in over TCP, on a server in this process whose clusters and AWS are down.
package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/test/lab"
)

const (
	deadEnd = "127.0.0.1:1"
	class   = "sre-break-glass"
	base    = `clusters:
  - &cluster {name: dev, labels: {env: dev}, kubeconfig: dead, namespace: dev, layout: hypershift, signing: managed, apiServers: {endpoints: ["https://127.0.0.1:1"]}}
  - {<<: *cluster, name: prod, labels: {env: prod}, namespace: prod}
aws: {emailTemplate: "aws+{name}@example.com", kubeconfig: dead, pools: [{name: small, size: 0}, {name: large, size: 0}]}
metrics: {address: "127.0.0.1:%d"}
grpc: {address: "127.0.0.1:%d", certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt%s}
`
)

type served struct {
	t       *testing.T
	ctx     context.Context
	dir     string
	ca      lab.Pair
	ports   []int
	limits  string
	reloads chan os.Signal
	owner   *grpc.ClientConn
	stop    func()

	mu  sync.Mutex
	log strings.Builder
}

// serve starts a server. limits are further keys of its grpc section.
func serve(t *testing.T, limits, access string) *served {
	s := prepare(t, limits)
	s.start(s.config(access))
	return s
}

// prepare writes the files of a server. Its ports are for the metrics, the API and the console.
func prepare(t *testing.T, limits string) *served {
	for _, setting := range lab.AWSEnv("http://" + deadEnd) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	s := &served{t: t, ctx: t.Context(), limits: limits, reloads: make(chan os.Signal)}
	var errs [3]error
	s.dir, errs[0] = os.MkdirTemp("", "purser-") //nolint:usetesting // the test's own is too long for a socket
	s.ca, errs[1] = lab.NewCA("operators")
	s.ports, errs[2] = lab.FreePorts(3)
	s.must(errors.Join(errs[:]...))
	s.must(errors.Join(s.pair(s.ca.Server()).Save(s.path("tls")), s.ca.Save(s.path("ca"))))
	s.write("dead",
		`{clusters: [{name: c, cluster: {server: "https://`+deadEnd+`"}}], contexts: [{name: c, context: {cluster: c}}]}`)
	t.Cleanup(func() { s.must(os.RemoveAll(s.dir)) })
	return s
}

// start may be called again after stop.
func (s *served) start(config string) {
	const serving = `"message":"serving"`
	before := s.logged(serving)
	s.write("purser.yaml", config)
	running, cancel := context.WithCancel(s.ctx)
	stopped := make(chan error, 1)
	go func() {
		stopped <- server.Run(running, server.Options{DataDir: s.dir, ConfigFile: s.path("purser.yaml"), Log: zerolog.New(s),
			Reload: s.reloads})
	}()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(s.stop)
	s.must(lab.Eventually(s.ctx, func() error {
		if s.logged(serving) == before && len(stopped) == 0 {
			return errors.New("the server does not serve")
		}
		return nil
	}))
	if len(stopped) > 0 {
		s.stop()
		s.t.FailNow()
	}
	s.owner = s.connect("unix://"+server.SocketPath(s.dir), insecure.NewCredentials())
}

func (s *served) config(access string) string {
	return fmt.Sprintf(base, s.ports[0], s.ports[1], s.limits) + access
}

func (s *served) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *served) logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

func (s *served) awaitLog(text string, times int) {
	s.t.Helper()
	s.must(lab.Eventually(s.ctx, func() error {
		if s.logged(text) < times {
			return fmt.Errorf("the server has not logged %s", text)
		}
		return nil
	}))
}

// reload returns once the server has logged this of a new config.
func (s *served) reload(config, outcome string) {
	s.t.Helper()
	before := s.logged(outcome)
	s.write("purser.yaml", config)
	s.reloads <- syscall.SIGHUP
	s.awaitLog(outcome, before+1)
}

func (s *served) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *served) pair(p lab.Pair, err error) lab.Pair {
	s.t.Helper()
	s.must(err)
	return p
}

func (s *served) path(name string) string { return filepath.Join(s.dir, name) }

func (s *served) write(name, text string) { s.must(os.WriteFile(s.path(name), []byte(text), 0o600)) }

func (s *served) address() string { return fmt.Sprintf("127.0.0.1:%d", s.ports[1]) }

func (s *served) connect(target string, transport credentials.TransportCredentials) *grpc.ClientConn {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(transport))
	s.must(err)
	s.t.Cleanup(func() { _ = conn.Close() }) // the test may have closed it
	return conn
}

// with connects with a certificate, or with none for an empty pair.
func (s *served) with(client lab.Pair) *grpc.ClientConn {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(s.ca.Cert)
	if client.Cert != nil {
		cert, err := tls.X509KeyPair(client.Cert, client.Key)
		s.must(err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
	}
	return s.connect(s.address(), credentials.NewTLS(config))
}

func (s *served) as(user string, groups ...string) *grpc.ClientConn {
	return s.with(s.pair(s.ca.Client(user, groups...)))
}

func (s *served) wantCode(what string, err error, want codes.Code) {
	s.t.Helper()
	if status.Code(err) != want {
		s.t.Errorf("%s gives %v, want %s", what, err, want)
	}
}

// history returns what a caller can read of the log.
func (s *served) history(conn *grpc.ClientConn, stream string) (records []*pb.Record, err error) {
	reading, err := pb.NewHistoryServiceClient(conn).ReadHistory(s.ctx, &pb.ReadHistoryRequest{Stream: stream})
	for err == nil {
		var r *pb.Record
		if r, err = reading.Recv(); err == nil {
			records = append(records, r)
		}
	}
	if errors.Is(err, io.EOF) {
		return records, nil
	}
	return records, err
}

// stored returns the records of a server that has stopped.
func (s *served) stored() (records []*pb.Record) {
	log, err := bolt.Open(s.path("log.db"))
	s.must(err)
	entries, err := log.Read(s.ctx, 1, math.MaxInt)
	s.must(errors.Join(err, log.Close()))
	for _, entry := range entries {
		records = append(records, &pb.Record{})
		s.must(proto.Unmarshal(entry.Data, records[len(records)-1]))
	}
	return records
}

// follow returns a stream that has had its first record.
func (s *served) follow(conn *grpc.ClientConn) (grpc.ServerStreamingClient[pb.Record], error) {
	stream, err := pb.NewHistoryServiceClient(conn).ReadHistory(s.ctx, &pb.ReadHistoryRequest{Follow: true})
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

// drain returns the error that ends a stream.
func drain(stream grpc.ServerStreamingClient[pb.Record]) (err error) {
	for err == nil {
		_, err = stream.Recv()
	}
	return err
}

func (s *served) revoke(conn *grpc.ClientConn, id, cluster string) error {
	_, err := pb.NewRevocationServiceClient(conn).CreateRevocation(s.ctx,
		&pb.CreateRevocationRequest{Id: id, Cluster: cluster, SignerClass: class})
	return err
}

func (s *served) whoami(conn *grpc.ClientConn) error {
	_, err := pb.NewAccessServiceClient(conn).GetIdentity(s.ctx, &pb.GetIdentityRequest{})
	return err
}

func (s *served) get(route string) string {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", s.ports[0], route))
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return response.Status + "\n" + string(body)
}
