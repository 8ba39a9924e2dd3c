package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/purser/purser/migrations"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/postgres"
	"github.com/purser/purser/store/storetest"
	"github.com/purser/purser/test/lab"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(ctx context.Context, url string) (*postgres.Database, error) {
	address, err := postgres.ParseAddress(url)
	if err != nil {
		return nil, err
	}
	return postgres.Connect(ctx, address)
}

func open(t *testing.T, url string) *postgres.Database {
	db, err := connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	must(t, db.Create(t.Context(), "log", "checkpoint"))
	_, err = db.Open(t.Context())
	must(t, err)
	return db
}

func journal(t *testing.T, log store.Log) *store.Journal {
	j, err := store.OpenJournal(t.Context(), log, time.Now, nil, func([]*pb.Record) error { return nil })
	must(t, err)
	return j
}

func first(stream string) *pb.Record { return &pb.Record{Stream: stream, StreamVersion: 1} }

func TestContract(t *testing.T) {
	server := lab.NewPostgres(t)
	storetest.Run(t, func(t *testing.T) func() store.Log {
		url := server.URL(server.NewDatabase(t))
		return func() store.Log { return open(t, url) }
	})
}

func TestWritingProcesses(t *testing.T) {
	if url := os.Getenv("PURSER_TEST_DATABASE"); url != "" {
		storetest.Serve(t, open(t, url))
		return
	}
	server := lab.NewPostgres(t)
	url := server.URL(server.NewDatabase(t))
	var commands []*exec.Cmd
	for range 3 { // they also race to make the schema and the log
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestWritingProcesses")
		cmd.Env, cmd.Stderr = append(os.Environ(), "PURSER_TEST_DATABASE="+url), os.Stderr
		commands = append(commands, cmd)
	}
	storetest.RunProcesses(t, commands...)
}

func TestSchema(t *testing.T) {
	server := lab.NewPostgres(t)
	name := server.NewDatabase(t)
	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() {
			db, err := connect(t.Context(), server.URL(name))
			if err != nil || db.Close() != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	must(t, server.Exec(t.Context(), name, "INSERT INTO purser_schema SELECT max(version) + 1 FROM purser_schema"))
	if _, err := connect(t.Context(), server.URL(name)); !errors.Is(err, migrations.ErrNewer) {
		t.Errorf("a newer schema gives %v", err)
	}

	// A step that fails leaves nothing, and runs again.
	name = server.NewDatabase(t)
	must(t, server.Exec(t.Context(), name, "CREATE TABLE purser_lease ()"))
	if _, err := connect(t.Context(), server.URL(name)); err == nil || !strings.Contains(err.Error(), "purser_lease") {
		t.Errorf("a table in the way gives %v", err)
	}
	must(t, server.Exec(t.Context(), name, "DROP TABLE purser_lease"))
	open(t, server.URL(name))
}

func TestADeposedLeaderAppendsNothing(t *testing.T) {
	server, ctx := lab.NewPostgres(t), t.Context()
	name := server.NewDatabase(t)
	one, other := open(t, server.URL(name)), open(t, server.URL(name))
	acquire := func(db *postgres.Database) uint64 {
		epoch, err := db.Acquire(ctx, time.Hour)
		must(t, err)
		return epoch
	}
	j, old := journal(t, one), acquire(one)
	if old == 0 || acquire(other) != 0 {
		t.Fatal("a lease must have one holder")
	}
	must(t, errors.Join(j.Append(store.WithEpoch(ctx, old), first("held")), one.Renew(ctx, old, time.Hour)))
	deposed := func(what string, err error) {
		if !errors.Is(err, store.ErrDeposed) {
			t.Errorf("%s gives %v", what, err)
		}
	}
	deposed("another's epoch", journal(t, other).Append(store.WithEpoch(ctx, old), first("borrowed")))

	must(t, server.Exec(ctx, name, "UPDATE purser_lease SET expires = now()"))
	deposed("a lease that has run out", j.Append(store.WithEpoch(ctx, old), first("late")))
	deposed("its renewal", one.Renew(ctx, old, time.Hour))
	next := acquire(one)

	// Appends that share a commit with a deposed one get in.
	var appends sync.WaitGroup
	for i := range 60 {
		appends.Go(func() {
			epoch := []uint64{0, old, next}[i%3]
			if err := j.Append(store.WithEpoch(ctx, epoch), first(fmt.Sprint(i))); epoch == old {
				deposed("an earlier term", err)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	if appends.Wait(); journal(t, other).Size() != 41 {
		t.Errorf("the log has %d records", j.Size())
	}
	if must(t, one.Renew(ctx, next, 0)); acquire(other) != next+1 {
		t.Error("a lease that was given up is not free")
	}
}

func TestABusyWriterStarvesNoOther(t *testing.T) {
	server := lab.NewPostgres(t)
	url := server.URL(server.NewDatabase(t))
	busy := journal(t, open(t, url))
	// The other is so far away that it loses each fair race.
	far := journal(t,
		open(t, strings.Replace(url, server.Address(), newRelay(t, server.Address(), 5*time.Millisecond).address, 1)))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for writer := range 8 {
		writers.Go(func() {
			for i := 0; busy.Append(ctx, first(fmt.Sprint(writer, "/", i))) == nil; i++ {
				continue
			}
			if ctx.Err() == nil {
				t.Errorf("busy writer %d has stopped early", writer)
			}
		})
	}
	for i := range 5 {
		must(t, far.Append(ctx, first(fmt.Sprint("far", i))))
	}
	must(t, ctx.Err())
}

func TestAFollowerNeedsNoNotice(t *testing.T) {
	server, ctx := lab.NewPostgres(t), t.Context()
	name := server.NewDatabase(t)
	follower, writer := open(t, server.URL(name)), journal(t, open(t, server.URL(name)))
	must(t, server.Exec(ctx, name, `DO $$ BEGIN EXECUTE replace(pg_get_functiondef('purser_append'::regproc), `+
		`'pg_notify(''purser''', 'pg_notify(''nobody'''); END $$`))
	for i := range uint64(2) {
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		if err := follower.Wait(brief, i); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with no new record, a wait gives %v", err)
		}
		cancel()
		must(t, errors.Join(writer.Append(ctx, first(fmt.Sprint(i))), follower.Wait(ctx, i)))
	}
}

// relay passes connections on. Once armed, it cuts the connection in place of the next reply that says "stored".
type relay struct {
	address string
	armed   atomic.Bool
}

func newRelay(t *testing.T, to string, delay time.Duration) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(client, to, delay)
		}
	}()
	return r
}

func (r *relay) pass(client net.Conn, to string, delay time.Duration) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
	for reply := make([]byte, 1<<20); err == nil; {
		var n int
		if n, err = server.Read(reply); bytes.Contains(reply[:n], []byte("stored")) && r.armed.CompareAndSwap(true, false) {
			return
		}
		time.Sleep(delay) // the network's, not a wait
		_, _ = client.Write(reply[:n])
	}
}

func TestACommitWhoseReplyIsLostCountsOnce(t *testing.T) {
	server := lab.NewPostgres(t)
	url, relay := server.URL(server.NewDatabase(t)), newRelay(t, server.Address(), 0)
	j := journal(t, open(t, strings.Replace(url, server.Address(), relay.address, 1)))
	relay.armed.Store(true)
	must(t, j.Append(t.Context(), first("a"), first("b")))
	if err := j.Append(t.Context(), first("a")); relay.armed.Load() || !errors.Is(err, store.ErrConflict) ||
		journal(t, open(t, url)).Size() != 2 {
		t.Errorf("a repeat gives %v, and the log has %d records", err, j.Size())
	}
}

func TestALogThatWasSetBackAndRefilledIsNoticed(t *testing.T) {
	server, ctx := lab.NewPostgres(t), t.Context()
	name := server.NewDatabase(t)
	j := journal(t, open(t, server.URL(name)))
	must(t, j.Append(ctx, first("a"), first("lost")))
	server.Crash()
	if err := j.Append(ctx, first("b")); !errors.Is(err, store.ErrUnreachable) ||
		strings.Contains(err.Error(), server.Password) {
		t.Errorf("with no server, an append gives %v", err)
	}
	// The failover: the log has its old size, and another last record.
	must(t, errors.Join(server.Start(ctx),
		server.Exec(ctx, name, `UPDATE purser_records SET hashes = sha256('other') || substr(hashes, 33) WHERE seq = 2`)))
	server.Crash()
	must(t, server.Start(ctx))
	if err := j.Follow(ctx); !errors.Is(err, store.ErrSetBack) || j.Append(ctx, first("c")) == nil {
		t.Errorf("it follows until %v", err)
	}
}

func TestNoErrorHasThePassword(t *testing.T) {
	const secret = "hunter2"
	server := lab.NewPostgres(t)
	for _, url := range []string{
		"postgres://purser:hunter2@HOST/postgres", "postgres://purser@HOST/postgres?password=hunter2",
		"postgres://purser:5432/hunter2@HOST/postgres",
		"postgres://purser:a@hunter2/b@HOST/x", "postgres://purser:hunter2%zz@HOST/x", "postgres://purser:a#hunter2@HOST/x",
		"postgres://purser:a?hunter2@HOST/x",
		"postgres://purser@HOST/x?password=a&hunter2", "postgres://purser:hunter2@HOST/x?sslmode=sure",
		"postgres://purser:hunter2@HOST/x?sslmode=require",
		"postgres://purser:hunter2@HOST/x?sslmode=verify-full&sslrootcert=missing", "postgres://purser:hunter2",
		"postgres://purser:a@hunter2@HOST/x", "password=hunter2 host", "mysql://purser:hunter2@HOST/x",
	} {
		// Its print is checked first, so that no part of a password is looked up as a host.
		address, err := postgres.ParseAddress(strings.Replace(url, "HOST", server.Address(), 1))
		if err == nil && !strings.HasSuffix(address.String(), " at "+server.Address()) {
			t.Fatalf("%s is taken for %s", url, address)
		} else if err == nil {
			_, err = postgres.Connect(t.Context(), address)
		}
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gives %v", url, err)
		}
	}
}
