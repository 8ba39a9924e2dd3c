package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

const (
	// sessionSettings override settings that would break the log's guarantees. noteCutShort needs the warnings.
	// A call cancels its own statement, so lock_timeout is for the backend of a process that has died.
	sessionSettings = `SET default_transaction_isolation = 'read committed';
		SET client_min_messages = warning; SET lock_timeout = '10s'`

	// storedSettings is a hash of what ALTER DATABASE and ALTER ROLE have set for this session's database and user.
	// PostgreSQL applies those only to new sessions.
	storedSettings = `(SELECT coalesce(sum(hashtext(s::text)), 0) FROM pg_db_role_setting s
		WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		AND setrole IN (0, to_regrole(quote_ident(session_user))::oid))`

	// guard opens a transaction, and makes it read-only if the stored settings have changed, which may be a fence.
	// guard also turns synchronous_commit on if it is off, but only for one transaction, so that a reload still counts.
	guard = `SELECT
		set_config('transaction_read_only',
			(current_setting('transaction_read_only')::boolean OR ` + storedSettings + ` <> $1)::text, true)::boolean,
		` + waitsForStandby + `,
		set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)`
)

// session is a connection for the length of one call.
type session struct {
	conn *pgx.Conn
	link *link
	// waitsForStandby is set by transact.
	waitsForStandby bool
}

// transact runs the queued statements in one round trip and one transaction. Their rows arrive before the commit,
// so they count only after nil. On a server that is fenced, it writes nothing and returns errMoved, even for a read.
func (s *session) transact(ctx context.Context, queue func(*pgx.Batch)) error {
	var b pgx.Batch
	var readOnly bool
	b.Queue(guard, s.link.settings).QueryRow(func(row pgx.Row) error {
		err := row.Scan(&readOnly, &s.waitsForStandby, nil)
		if err == nil {
			s.link.hasStandby.Store(s.waitsForStandby)
		}
		return err
	})
	queue(&b)
	err := s.conn.SendBatch(ctx, &b).Close()
	switch {
	case wasCutShort(s.conn.PgConn()):
		return errUnconfirmed
	case readOnly:
		return errMoved
	}
	return err
}

// scanOptional scans a row that may be missing.
func scanOptional(into ...any) func(pgx.Row) error {
	return func(row pgx.Row) error {
		if err := row.Scan(into...); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return nil
	}
}
