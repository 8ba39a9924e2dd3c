package lab

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// NewStandby returns an asynchronous standby of the server, which lasts until the test ends.
func (p *Postgres) NewStandby(tb testing.TB) *Postgres {
	tb.Helper()
	standby := &Postgres{Password: p.Password, programs: p.programs}
	tb.Cleanup(func() { Need(tb, standby.Remove()) })
	Need(tb, standby.makeDir())
	backup := standby.command("pg_basebackup", "--pgdata", standby.path("data"), "--write-recovery-conf",
		"--checkpoint", "fast", "--no-sync", "--dbname", strings.Replace(p.URL(""), ":"+p.Password, "", 1))
	backup.Env = append(backup.Env, "PGPASSWORD="+p.Password)
	if out, err := backup.CombinedOutput(); err != nil {
		tb.Fatalf("pg_basebackup: %v\n%s", err, tail(string(out)))
	}
	Need(tb, standby.Start(tb.Context()))
	return standby
}

// NewSynchronousStandby is NewStandby, and has each commit wait for the standby. Once promoted, that waits for none.
func (p *Postgres) NewSynchronousStandby(tb testing.TB) *Postgres {
	tb.Helper()
	standby := p.NewStandby(tb)
	Need(tb, p.Set(tb.Context(), "synchronous_standby_names", "*"))
	Need(tb, p.Await(tb.Context(), "postgres", "EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')"))
	return standby
}

// Set changes a setting by ALTER SYSTEM and a reload, and waits until new sessions have it.
func (p *Postgres) Set(ctx context.Context, name, value string) error {
	err := p.Exec(ctx, "postgres", fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	if err = errors.Join(err, p.Exec(ctx, "postgres", "SELECT pg_reload_conf()")); err != nil {
		return err
	}
	return p.Await(ctx, "postgres", fmt.Sprintf("current_setting('%s') = '%s'", name, value))
}

// Promote makes a standby a primary.
func (p *Postgres) Promote(ctx context.Context) error {
	if err := p.Exec(ctx, "postgres", "SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return p.Await(ctx, "postgres", "NOT pg_is_in_recovery()")
}

// AwaitReplay waits until a standby has replayed all that its primary has flushed.
func (p *Postgres) AwaitReplay(ctx context.Context, primary *Postgres) error {
	flushed, err := primary.Value(ctx, "postgres", "pg_current_wal_flush_lsn()")
	if err != nil {
		return err
	}
	return p.Await(ctx, "postgres", fmt.Sprintf("pg_last_wal_replay_lsn() >= '%s'", flushed))
}

// Value returns an SQL expression's value as text.
func (p *Postgres) Value(ctx context.Context, database, expression string) (value string, err error) {
	conn, err := pgx.Connect(ctx, p.URL(database))
	if err != nil {
		return "", err
	}
	err = conn.QueryRow(ctx, "SELECT ("+expression+")::text").Scan(&value)
	return value, errors.Join(err, conn.Close(ctx))
}

// Await waits until an SQL condition holds.
func (p *Postgres) Await(ctx context.Context, database, condition string) error {
	return p.process.Until(ctx, func() error {
		value, err := p.Value(ctx, database, condition)
		if err == nil && value != "true" {
			err = fmt.Errorf("this does not hold: %s", condition)
		}
		return err
	})
}

// URLOfHosts returns the URL of a database that names these servers, in this order.
func URLOfHosts(database string, servers ...*Postgres) string {
	var hosts []string
	for _, server := range servers {
		hosts = append(hosts, server.Address())
	}
	return strings.Replace(servers[0].URL(database), hosts[0], strings.Join(hosts, ","), 1)
}
