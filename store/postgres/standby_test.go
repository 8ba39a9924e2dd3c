package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/purser/purser/store"
	"github.com/purser/purser/test/lab"
)

const waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

// pair is a primary and its standby. The database's owner has no privileges, and is told of no warning.
type pair struct {
	t                *testing.T
	primary, standby *lab.Postgres
	name             string
}

func newPair(t *testing.T, newStandby func(*lab.Postgres, testing.TB) *lab.Postgres) *pair {
	t.Parallel()
	p := &pair{t: t, primary: lab.NewPostgres(t)}
	p.name = p.primary.NewDatabase(t)
	p.sql(p.primary, fmt.Sprintf(`CREATE ROLE "Owner" LOGIN PASSWORD '%s'; ALTER DATABASE %s OWNER TO "Owner";
		ALTER ROLE "Owner" SET client_min_messages = error`, p.primary.Password, p.name))
	p.standby = newStandby(p.primary, t)
	return p
}

func newSynchronousPair(t *testing.T) *pair { return newPair(t, (*lab.Postgres).NewSynchronousStandby) }

func (p *pair) url(hosts ...*lab.Postgres) string {
	if len(hosts) == 0 {
		hosts = []*lab.Postgres{p.primary, p.standby}
	}
	return strings.Replace(lab.URLOfHosts(p.name, hosts...), "purser:", "Owner:", 1)
}

func (p *pair) sql(server *lab.Postgres, statement string) {
	p.t.Helper()
	must(p.t, server.Exec(p.t.Context(), p.name, statement))
}

func (p *pair) await(server *lab.Postgres, condition string) {
	p.t.Helper()
	must(p.t, server.Await(p.t.Context(), p.name, condition))
}

// cancelWaits cancels each wait for the standby until stop is called, which also spares a test the timeouts.
func (p *pair) cancelWaits() (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var cancelling sync.WaitGroup
	cancelling.Go(func() {
		_ = lab.Eventually(ctx, func() error { // it ends with ctx
			return errors.Join(p.primary.Exec(ctx, p.name, "SELECT pg_cancel_backend(pid) "+waiting), errors.New("again"))
		})
	})
	stop = func() { cancel(); cancelling.Wait() }
	p.t.Cleanup(stop)
	return stop
}

func (p *pair) unconfirmed(what string, err error) {
	p.t.Helper()
	if !errors.Is(err, store.ErrUnreachable) || !strings.Contains(err.Error(), "synchronous_standby_names") {
		p.t.Errorf("%s gives %v", what, err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	must(t, lab.Eventually(t.Context(), check))
}

func TestACommitThatOnlyThePrimaryHasCountsNowhere(t *testing.T) {
	for name, cutShort := range map[string]func(*pair){
		"timed out": func(*pair) {},
		"cancelled": func(p *pair) { p.sql(p.primary, "SELECT pg_cancel_backend(pid) "+waiting) },
		"killed":    func(p *pair) { p.sql(p.primary, "SELECT pg_terminate_backend(pid) "+waiting) },
		"restarted": func(p *pair) { p.primary.Crash(); must(p.t, p.primary.Start(p.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			p, ctx := newSynchronousPair(t), t.Context()
			j, other := journal(t, open(t, p.url())), open(t, p.url())
			must(t, errors.Join(j.Append(ctx, first("kept")), other.Wait(ctx, 0)))
			p.standby.Crash()
			appended := make(chan error, 1)
			go func() { appended <- j.Append(ctx, first("doubtful")) }()
			p.await(p.primary, "EXISTS (SELECT "+waiting+" AND query LIKE '%purser_append%')")
			cutShort(p)
			// The row shows once its backend no longer waits.
			p.await(p.primary, "(SELECT count(*) FROM purser_records) = 2")

			stop := p.cancelWaits()
			if err := <-appended; !errors.Is(err, store.ErrUnreachable) {
				t.Fatalf("the append gives %v", err)
			}
			for what, call := range map[string]func() error{
				"a repeat":         func() error { return j.Append(ctx, first("doubtful")) },
				"catching up":      func() error { return j.CatchUp(ctx) },
				"another's head":   func() error { _, err := other.Head(ctx); return err },
				"another's read":   func() error { _, err := other.Read(ctx, 2, 1); return err },
				"a process's open": func() error { return openOnce(ctx, p.url()) },
			} {
				eventually(t, func() error { // a connection may be from before the restart
					err := call()
					if errors.Is(err, store.ErrUnreachable) && !strings.Contains(err.Error(), "standby has") {
						return err
					}
					p.unconfirmed(what, err)
					return nil
				})
			}
			if entries, err := other.Read(ctx, 1, 10); len(entries) != 1 || j.Size() != 1 {
				t.Errorf("a page has %d records (%v), and the journal %d", len(entries), err, j.Size())
			}

			stop()
			must(t, errors.Join(p.standby.Start(ctx), other.Wait(ctx, 1)))
			eventually(t, func() error { return j.CatchUp(ctx) })
			if err := j.Append(ctx, first("doubtful")); !errors.Is(err, store.ErrConflict) {
				t.Errorf("with the standby back, a repeat gives %v", err)
			}
		})
	}
}

func openOnce(ctx context.Context, url string) error {
	db, err := connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = db.Open(ctx)
	return errors.Join(err, db.Close())
}

func TestAFailoverLosesNothingThatWasSeen(t *testing.T) {
	p, ctx := newSynchronousPair(t), t.Context()
	j, other := journal(t, open(t, p.url())), journal(t, open(t, p.url()))
	must(t, j.Append(ctx, first("kept")))
	p.standby.Crash()
	stop := p.cancelWaits()
	p.unconfirmed("an append", j.Append(ctx, first("lost")))
	p.unconfirmed("catching up", other.CatchUp(ctx))
	stop()
	p.primary.Crash()
	must(t, errors.Join(p.standby.Start(ctx), p.standby.Promote(ctx)))
	for _, replica := range []*store.Journal{j, other} {
		eventually(t, func() error { return replica.CatchUp(ctx) })
	}
	if must(t, errors.Join(j.Append(ctx, first("lost")), other.CatchUp(ctx))); other.Size() != 2 ||
		other.Tree() != j.Tree() {
		t.Errorf("the replicas have %v and %v", j.Tree(), other.Tree())
	}
}

func TestNoOtherWriteCountsWithoutTheStandby(t *testing.T) {
	p, ctx := newSynchronousPair(t), t.Context()
	db, err := connect(ctx, p.url())
	must(t, err)
	defer func() { must(t, db.Close()) }()
	epoch, err := db.Acquire(ctx, time.Hour)
	must(t, err)
	p.standby.Crash()
	p.cancelWaits()

	p.unconfirmed("a renewal", db.Renew(ctx, epoch, time.Hour))
	p.unconfirmed("giving the lease up", db.Renew(ctx, epoch, 0))
	if epoch, err = db.Acquire(ctx, time.Hour); epoch != 0 {
		t.Errorf("epoch %d is granted", epoch)
	}
	p.unconfirmed("taking the lease", err)
	p.unconfirmed("making a log", db.Create(ctx, "log", "checkpoint"))
	p.unconfirmed("opening that log", openOnce(ctx, p.url()))

	p.sql(p.primary, "DELETE FROM purser_log")
	p.unconfirmed("beginning a copy", db.BeginCopy(ctx, "log", "copy"))
	for range 2 { // the second changes no row
		p.unconfirmed("a checkpoint", db.SaveCheckpoint(ctx, 0, "checkpoint"))
	}
	p.unconfirmed("making the schema", openOnce(ctx, p.primary.URL(p.primary.NewDatabase(t))))
}

func TestCommitsFollowTheSettingsAsTheyChange(t *testing.T) {
	p, ctx := newSynchronousPair(t), t.Context()
	must(t, p.primary.Set(ctx, "synchronous_commit", "off"))
	j, streams := journal(t, open(t, p.url())), 0
	next := func() error { streams++; return j.Append(ctx, first(fmt.Sprint(streams))) }
	waits := func(what string) {
		stop := p.cancelWaits()
		p.unconfirmed(what, next())
		stop()
	}
	must(t, next())

	// The standby still flushes, which is enough for on.
	p.sql(p.standby, "SELECT pg_wal_replay_pause()")
	p.await(p.standby, "pg_get_wal_replay_pause_state() = 'paused'")
	must(t, p.primary.Set(ctx, "synchronous_commit", "remote_apply"))
	waits("remote_apply by a reload")
	must(t, p.primary.Set(ctx, "synchronous_commit", "on"))
	eventually(t, next) // a poll's barrier may still wait at the old level
	p.sql(p.primary, "ALTER DATABASE "+p.name+" SET synchronous_commit = remote_apply")
	waits("remote_apply for the database")
	p.sql(p.primary, "SET synchronous_commit = local; ALTER DATABASE "+p.name+" RESET synchronous_commit")
	eventually(t, next)

	p.standby.Crash()
	must(t, p.primary.Set(ctx, "synchronous_commit", "off"))
	waits("off by a reload")
	must(t, errors.Join(p.primary.Set(ctx, "synchronous_commit", "local"), next()))
	must(t, p.primary.Set(ctx, "synchronous_commit", "on"))
	waits("on")
	must(t, errors.Join(p.primary.Set(ctx, "synchronous_standby_names", ""), next()))
}

func TestOnlyAnothersNewRecordsCostAWrite(t *testing.T) {
	p, ctx := newSynchronousPair(t), t.Context()
	free := func(what string, run func()) {
		const lastBarrier = "SELECT xmax FROM purser_log"
		before, err := p.primary.Value(ctx, p.name, lastBarrier)
		must(t, err)
		run()
		if after, err := p.primary.Value(ctx, p.name, lastBarrier); after != before {
			t.Errorf("%s commits a barrier (%v)", what, err)
		}
	}
	j := journal(t, open(t, p.url()))
	free("a replica on its own", func() {
		var writers sync.WaitGroup
		for i := range 40 {
			writers.Go(func() {
				if err := errors.Join(j.Append(ctx, first(fmt.Sprint(i))), j.CatchUp(ctx)); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
	})
	follower := journal(t, open(t, p.url()))
	p.standby.Crash()
	free("an idle log", func() { must(t, errors.Join(j.CatchUp(ctx), follower.CatchUp(ctx))) })
	must(t, p.primary.Set(ctx, "synchronous_standby_names", ""))
	free("a database with no standby", func() { must(t, errors.Join(j.Append(ctx, first("a")), follower.CatchUp(ctx))) })
}
