package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
	"github.com/purser/purser/server/servertest"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/test/lab"
)

// The template's cluster and revocation have this name. Each copy gets another of the same length.
const placeholder = "xxxxxxxx"

func copyName(i int) string { return fmt.Sprintf("n%07d", i) }

// template returns the records of one class's bootstrap and revocation, on two replicas.
func template(b *testing.B) (records [][]byte) {
	h, err := servertest.New(`clusters: [{name: `+placeholder+
		`, namespace: clusters-prod, apiServers: {endpoints: ["https://10.0.0.1:6443", "https://10.0.0.2:6443"]},
  signerClasses: [{name: on-call, signerSecret: on-call-signer, bundleConfigMap: on-call-ca, leaves: [{secret: on-call-admin, commonName: on-call}]}]}]`, 1)
	must(b, err)
	h.Run(time.Second)
	_, err = h.Revocations().CreateRevocation(b.Context(),
		&pb.CreateRevocationRequest{Id: placeholder, Cluster: placeholder, SignerClass: "on-call", Reason: "laptop stolen"})
	must(b, err)
	h.Run(time.Second)
	for _, r := range h.Records(0) {
		data, err := proto.Marshal(r)
		must(b, err)
		records = append(records, data)
	}
	return records
}

// writeLog makes a log in which half of the streams are classes, and half their revocations.
func writeLog(b *testing.B, dir string, streams int) (events uint64) {
	path := filepath.Join(dir, "log.db")
	must(b, bolt.Create(path, "00000000-0000-0000-0000-000000000000"))
	log, err := bolt.Open(path)
	must(b, err)
	journal, err := store.OpenJournal(b.Context(), log, time.Now, nil, func([]*pb.Record) error { return nil })
	must(b, err)
	records := template(b)
	var batch []*pb.Record
	for i := range streams / 2 {
		for _, data := range records {
			r := &pb.Record{}
			must(b, proto.Unmarshal(bytes.ReplaceAll(data, []byte(placeholder), []byte(copyName(i))), r))
			batch = append(batch, r)
		}
		if len(batch) > 2000 || i == streams/2-1 {
			must(b, journal.Append(b.Context(), batch...))
			batch = nil
		}
	}
	must(b, log.Close())
	return journal.Size()
}

// BenchmarkLog measures start-up, reads and verification at two sizes. Each figure is a median.
func BenchmarkLog(b *testing.B) {
	purser, err := lab.Build(b.Context())
	must(b, err)
	for _, streams := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(streams, "-streams"), func(b *testing.B) {
			dir := b.TempDir()
			events := writeLog(b, dir, streams)
			var ready, history, receipt, verify []time.Duration
			var heap, verifyHeap float64
			for b.Loop() {
				s := startServer(b, dir)
				ready, heap = append(ready, s.ready), max(heap, s.heap)
				for i := range 200 {
					id := copyName(i * streams / 2 / 200)
					history = append(history, timed(func() { s.history(id) }))
					receipt = append(receipt, timed(func() { s.receipt(id) }))
				}
				if len(ready) == 1 {
					must(b, errors.Join(save(dir, "key", purser, "audit", "key"), save(dir, "export", purser, "audit", "export")))
				}
				s.stop()
				verify = append(verify, timed(func() { verifyHeap = max(verifyHeap, runVerify(b, dir, purser)) }))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(events), "events")
			b.ReportMetric(median(ready).Seconds(), "ready-s")
			b.ReportMetric(heap, "heap-MiB")
			b.ReportMetric(median(history).Seconds()*1000, "history-ms")
			b.ReportMetric(median(receipt).Seconds()*1000, "receipt-ms")
			b.ReportMetric(float64(events)/median(verify).Seconds(), "verified/s")
			b.ReportMetric(verifyHeap, "verify-heap-MiB")
		})
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// running is a server in this process, so that its heap can be measured.
type running struct {
	b     *testing.B
	conn  *grpc.ClientConn
	stop  func()
	ready time.Duration
	heap  float64
}

func liveHeapMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func startServer(b *testing.B, dir string) *running {
	s, before := &running{b: b}, liveHeapMiB()
	ctx, cancel := context.WithCancel(b.Context())
	stopped := make(chan error, 1)
	s.ready = timed(func() {
		go func() { stopped <- server.Run(ctx, server.Options{DataDir: dir}) }()
		must(b, lab.Eventually(ctx, func() error { return listens(dir) }))
		var err error
		s.conn, err = grpc.NewClient("unix://"+server.SocketPath(dir),
			grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(b, err)
		s.history(copyName(0))
	})
	s.heap = liveHeapMiB() - before
	s.stop = func() {
		cancel()
		must(b, errors.Join(s.conn.Close(), <-stopped))
	}
	return s
}

func drain[M any](stream grpc.ServerStreamingClient[M], err error) error {
	for err == nil {
		if _, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

func (s *running) history(id string) {
	must(s.b, drain(pb.NewHistoryServiceClient(s.conn).ReadHistory(s.b.Context(),
		&pb.ReadHistoryRequest{Stream: "revocation/" + id})))
}

func (s *running) receipt(id string) {
	must(s.b,
		drain(pb.NewAuditServiceClient(s.conn).ExportReceipt(s.b.Context(), &pb.ExportReceiptRequest{Revocation: id})))
}

func save(dir, name, purser string, args ...string) error {
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	cmd := exec.Command(purser, append(args, "--server", "unix://"+server.SocketPath(dir))...)
	cmd.Stdout = file
	return errors.Join(cmd.Run(), file.Close())
}

var liveAfterGC = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// runVerify returns the most heap that any garbage collection left.
func runVerify(b *testing.B, dir, purser string) (heap float64) {
	cmd := exec.Command(purser, "audit", "verify", "export", "--key", "key")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GODEBUG=gctrace=1")
	out, err := cmd.CombinedOutput()
	must(b, err)
	for _, match := range liveAfterGC.FindAllSubmatch(out, -1) {
		size, _ := strconv.ParseFloat(string(match[1]), 64)
		heap = max(heap, size)
	}
	return heap
}
