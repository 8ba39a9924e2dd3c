package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/purser/purser/migrations"
	"github.com/purser/purser/store"
)

// usage says what a call does with its connection.
type usage int

const (
	// reading is for pages of records, which have their own pool.
	reading usage = iota
	querying
	// committing may wait for the standby.
	committing
)

// maxLinksPerCall limits a call's reconnects. It allows for a new link that another call drops too.
const maxLinksPerCall = 3

// errMoved says that a link no longer leads to the primary, or may not. Nothing was written, so the call is repeated.
var errMoved = errors.New("the primary is changing: try again")

// commit runs statements in one transaction. If it returns nil, the writes are as durable as the database requires.
func (d *Database) commit(ctx context.Context, limit time.Duration, queue func(*pgx.Batch)) error {
	return d.call(ctx, committing, limit, func(ctx context.Context, s *session) error { return s.transact(ctx, queue) })
}

// work is what a call does on its connection.
type work func(context.Context, *session) error

// call runs work on a connection to the primary, with a timeout.
func (d *Database) call(ctx context.Context, use usage, limit time.Duration, run work) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for links := 1; ; links++ {
		l, err := d.currentLink(bounded)
		if err != nil {
			return d.explain(ctx, err)
		}
		sent, err := l.run(bounded, use, run)
		late := errors.Is(err, context.DeadlineExceeded) || sqlState(err) == lockNotAvailable
		switch {
		case err == nil || ctx.Err() != nil:
		case late && sent && use == committing && l.hasStandby.Load():
			// The standby may be missing because it has been promoted. pgx cancels the backend's wait.
			d.passOver(l)
			err = errUnconfirmed
		case errors.Is(err, errMoved) || !sent && l.isLost(err):
			if l.drop(); links < maxLinksPerCall && bounded.Err() == nil {
				continue
			}
		case late:
			l.drop() // its other connections would each take as long to fail
		}
		if errors.Is(err, errUnconfirmed) {
			d.stalled.Store(true)
		}
		return d.explain(ctx, err)
	}
}

func (l *link) run(ctx context.Context, use usage, run work) (sent bool, err error) {
	pool := l.core
	if use == reading {
		pool = l.readers
	}
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	err = run(ctx, &session{conn: conn.Conn(), link: l})
	if wasCutShort(conn.Conn().PgConn()) { // by a commit outside transact
		err = errUnconfirmed
	}
	return true, err
}

// isLost reports whether a failure to connect ends the link. A server that only refuses extra connections is kept.
func (l *link) isLost(err error) bool {
	return !isRefusal(err) || l.core.Stat().TotalConns() == 0
}

const lockNotAvailable = "55P03"

// sqlState is empty for an error that is not the server's.
func sqlState(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code
	}
	return ""
}

// isRefusal reports an error from the server, other than a connection error or a shutdown.
func isRefusal(err error) bool {
	state := sqlState(err)
	return state != "" && !strings.HasPrefix(state, "08") && !strings.HasPrefix(state, "57")
}

// explain classifies an error, and distinguishes the database's timeout from the caller's.
func (d *Database) explain(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, store.ErrDamaged) || errors.Is(err, migrations.ErrNewer):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case d.life.Err() != nil:
		return context.Cause(d.life)
	case errors.Is(err, store.ErrUnreachable):
		return err
	case isRefusal(err):
		return fmt.Errorf("PostgreSQL refuses: %s", reason(err))
	}
	return fmt.Errorf("%w: PostgreSQL: %s", store.ErrUnreachable, reason(err))
}

// reason says in one line what went wrong with a server.
func reason(err error) string {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, pgconn.ErrReadOnlyConnection):
		return "the server is a standby, or has default_transaction_read_only on"
	case answered:
		return fmt.Sprintf("%s (SQLSTATE %s)", answer.Message, answer.Code)
	case errors.Is(err, context.DeadlineExceeded):
		return "the server does not answer in time"
	}
	lines := strings.Split(err.Error(), "\n")
	return strings.TrimSpace(lines[len(lines)-1])
}
