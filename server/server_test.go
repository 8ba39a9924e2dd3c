package server_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a server whose one cluster is down, and returns how to connect to it.
func start(t *testing.T) (dir string, dial func() *grpc.ClientConn) {
	dir, err := os.MkdirTemp("", "purser-") //nolint:usetesting // the test's own is too long for a socket
	must(t, err)
	options := server.Options{DataDir: dir, ConfigFile: filepath.Join(dir, "purser.yaml")}
	must(t, os.WriteFile(filepath.Join(dir, "k"),
		[]byte(`{clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], contexts: [{name: c, `+
			`context: {cluster: c}}]}`), 0o600))
	must(t, os.WriteFile(options.ConfigFile, []byte(`clusters: [{name: prod, kubeconfig: k, namespace: n, `+
		`layout: hypershift, signing: managed, apiServers: {endpoints: ["https://127.0.0.1:1"]}}]`), 0o600))
	stopped := make(chan error)
	go func() { stopped <- server.Run(t.Context(), options) }()
	t.Cleanup(func() { must(t, errors.Join(<-stopped, os.RemoveAll(dir))) })
	return dir, func() *grpc.ClientConn {
		// A fixed window, so that the client's own buffers do not hide the server's.
		conn, err := grpc.NewClient("unix://"+server.SocketPath(dir),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.WaitForReady(true)), grpc.WithStaticStreamWindowSize(64<<10))
		must(t, err)
		t.Cleanup(func() { must(t, conn.Close()) })
		return conn
	}
}

func TestFollowersThatStopReadingCostNothing(t *testing.T) {
	dir, dial := start(t)
	writer := pb.NewRevocationServiceClient(dial())
	var id int
	// grow appends about 1 MiB, and returns how much the file and the heap grew.
	grow := func() (file, heap int64) {
		measure := func() (int64, int64) {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			info, err := os.Stat(filepath.Join(dir, "log.db"))
			must(t, err)
			return info.Size(), int64(stats.HeapAlloc)
		}
		fileBefore, heapBefore := measure()
		for range 400 {
			id++
			reason := strings.Repeat("r", 1024)
			_, err := writer.CreateRevocation(t.Context(), &pb.CreateRevocationRequest{Id: fmt.Sprint(id), Cluster: "prod",
				SignerClass: "sre-break-glass", Reason: reason})
			must(t, err)
			_, err = writer.CancelRevocation(t.Context(), &pb.CancelRevocationRequest{Id: fmt.Sprint(id), Reason: reason})
			must(t, err)
		}
		file, heap = measure()
		return file - fileBefore, heap - heapBefore
	}
	_, err := writer.ListRevocations(t.Context(), &pb.ListRevocationsRequest{})
	must(t, err)
	fileAlone, heapAlone := grow()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var followers []grpc.ServerStreamingClient[pb.Record]
	for range 8 {
		follower, err := pb.NewHistoryServiceClient(dial()).ReadHistory(ctx, &pb.ReadHistoryRequest{Follow: true})
		must(t, err)
		_, err = follower.Recv()
		must(t, err)
		followers = append(followers, follower)
	}
	export, err := pb.NewAuditServiceClient(dial()).ExportLog(ctx, &pb.ExportLogRequest{})
	must(t, err)
	_, err = export.Recv()
	must(t, err)

	// To keep the records for them would take 8 MiB more.
	if file, heap := grow(); file > fileAlone+2<<20 || heap > heapAlone+2<<20 {
		t.Errorf("the file grew by %d and the heap by %d; with no follower, by %d and %d", file, heap, fileAlone, heapAlone)
	}
	for seq := uint64(2); seq <= 3200; seq++ {
		if r, err := followers[0].Recv(); err != nil || r.GetSeq() != seq {
			t.Fatalf("once it reads again, it gets record %d for %d: %v", r.GetSeq(), seq, err)
		}
	}
}
