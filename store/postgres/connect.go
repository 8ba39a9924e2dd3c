// Package postgres is the store.Log in a PostgreSQL database, which several processes may share.
//
// Each operation is one statement, so a process that is frozen or cut off holds no lock.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/purser/purser/migrations"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/internal/signal"
)

const (
	callTimeout = 5 * time.Second
	poolSize    = 4
)

// Address is a database's URL. It prints without its user and password.
type Address struct{ config *pgxpool.Config }

var errNoURL = errors.New("it must be a URL such as postgres://USER@HOST/DATABASE?sslmode=verify-full, with each special character of a password percent-encoded")

// errParameter does not name it, since it may be the rest of a password.
var errParameter = errors.New("it has a parameter that Purser does not take: it takes host, port, user, password, passfile, dbname, service, " +
	"connect_timeout, application_name, options, search_path and those that start with ssl")

// ParseAddress never quotes the URL in an error. What that leaves out comes from libpq's settings, such as PGPASSWORD.
func ParseAddress(url string) (*Address, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	// After a bare @ / ? or # in a password, the rest of it would pass for the host or the database.
	if end := strings.IndexAny(rest, "/?#"); scheme != "postgres" && scheme != "postgresql" || end >= 0 && strings.Contains(rest[end:], "@") || strings.Count(rest, "@") > 1 {
		return nil, errNoURL
	}
	config, err := pgxpool.ParseConfig(url)
	if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("a file that it names cannot be read: %w", unreadable)
	} else if err != nil {
		return nil, errNoURL
	}
	settings := config.ConnConfig.RuntimeParams
	for name := range settings {
		if !slices.Contains([]string{"application_name", "options", "search_path", "timezone"}, name) {
			return nil, errParameter
		}
	}
	settings["application_name"] = cmp.Or(settings["application_name"], "purser")
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	// So that the next of several hosts gets its turn within a call.
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, callTimeout/2)
	config.MaxConns, config.PingTimeout = poolSize, time.Second
	return &Address{config}, nil
}

func (a *Address) String() string {
	c := a.config.ConnConfig
	return fmt.Sprintf("database %s at %s", cmp.Or(c.Database, c.User), net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))))
}

// Database is one process's connections to a database. It is a store.Log once Open or BeginCopy has found or made its log.
type Database struct {
	address *Address
	// name tells this process from all others.
	name string
	// core is for appends, the head and the lease, so that no number of readers holds those up.
	core, readers *pgxpool.Pool

	// life ends with the cause if the database turns out not to be the one that it was.
	life     context.Context
	end      context.CancelCauseFunc
	watchers sync.WaitGroup

	size signal.Size

	mu     sync.Mutex
	logID  string
	newest mark
	losses streak
}

// Connect brings the schema up to date.
func Connect(ctx context.Context, address *Address) (_ *Database, err error) {
	host, _ := os.Hostname() // it only helps a person who reads the lease
	d := &Database{address: address, name: fmt.Sprintf("%s/%d/%s", host, os.Getpid(), rand.Text()[:8])}
	d.life, d.end = context.WithCancelCause(context.WithoutCancel(ctx))
	config := address.config.Copy()
	config.AfterConnect = d.prepare
	if d.core, err = pgxpool.NewWithConfig(d.life, config); err == nil {
		d.readers, err = pgxpool.NewWithConfig(d.life, config.Copy())
	}
	if err != nil {
		return nil, err
	}
	err = d.core.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return migrations.Postgres(ctx, conn.Conn()) })
	if err != nil {
		if !errors.Is(err, migrations.ErrNewer) {
			err = d.explain(ctx, err)
		}
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// prepare undoes the two settings of a server under which the log would not keep its promises.
func (d *Database) prepare(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := conn.Exec(ctx, `SET default_transaction_isolation = 'read committed';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
	if err != nil {
		return err
	}
	return d.recognise(ctx, conn)
}

// Close ends the connections, and not the lease.
func (d *Database) Close() error {
	d.end(errors.New("the log is closed"))
	d.watchers.Wait()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.core.Close()
		d.readers.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second): // a server that hangs would be waited for much longer
	}
	return nil
}

// call bounds a statement.
func (d *Database) call(ctx context.Context, limit time.Duration, run func(context.Context) error) error {
	if err := context.Cause(d.life); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return d.explain(ctx, run(bounded))
}

// explain keeps a timeout of the database apart from the caller's own.
func (d *Database) explain(ctx context.Context, err error) error {
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil || errors.Is(err, store.ErrDamaged) || errors.Is(err, pgx.ErrNoRows):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case answered && !slices.Contains([]string{"08", "57"}, refusal.Code[:min(2, len(refusal.Code))]): // those are of connections and shutdowns
		return fmt.Errorf("PostgreSQL refuses: %s (SQLSTATE %s)", refusal.Message, refusal.Code)
	case answered:
		return fmt.Errorf("%w: PostgreSQL says: %s", store.ErrUnreachable, refusal.Message)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: PostgreSQL does not answer in time", store.ErrUnreachable)
	}
	lines := strings.Split(err.Error(), "\n")
	return fmt.Errorf("%w: PostgreSQL: %s", store.ErrUnreachable, strings.TrimSpace(lines[len(lines)-1]))
}
