package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/purser/purser/store"
)

// PostgreSQL commits on the primary first, and then waits for the synchronous standby. If a cancel, a killed backend or
// a restart ends that wait, the rows become visible although a failover would lose them, and nothing marks them.
//
// WAL is replicated in order. So a commit whose wait completed confirms everything that was visible before it,
// at the level of synchronous_commit. A process trusts a row only after such a commit of its own has followed it.

const (
	waitsForStandby = `(current_setting('synchronous_standby_names') <> ''
		AND current_setting('synchronous_commit') <> 'local')`

	// barrier makes its transaction's commit wait for the standby, if there is one. Only a transaction that has written
	// WAL waits, and a row lock writes some without leaving a dead row. Appends do not need this row. The lock is
	// exclusive so that the backends of killed processes queue for it, where lock_timeout ends them.
	barrier = `SELECT FROM purser_log WHERE ` + waitsForStandby + ` FOR UPDATE`

	// stalledWait replaces callTimeout once the standby is known to be missing, so that callers fail fast.
	stalledWait = time.Second

	cutShortKey = "purser.cutShort"
)

var errUnconfirmed = fmt.Errorf("%w: PostgreSQL's synchronous standby has not confirmed a commit: "+
	"see pg_stat_replication on the primary, and bring the standby back or change synchronous_standby_names",
	store.ErrUnreachable)

// noteCutShort catches the warning that is the only sign of an interrupted wait: the commit itself succeeds.
// The match is on the source file, since the text depends on lc_messages, and every warning has the same code.
func noteCutShort(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.SeverityUnlocalized == "WARNING" && notice.File == "syncrep.c" {
		conn.CustomData()[cutShortKey] = true
	}
}

// wasCutShort reports whether noteCutShort has seen the warning since the last call.
func wasCutShort(conn *pgconn.PgConn) bool {
	_, warned := conn.CustomData()[cutShortKey]
	delete(conn.CustomData(), cutShortKey)
	return warned
}

// confirm returns once the first size records that the primary has shown are durable, or a failover has dropped them.
// Concurrent callers share one barrier commit, which they cannot cancel.
func (d *Database) confirm(ctx context.Context, size uint64) error {
	limit := callTimeout
	if d.stalled.Load() {
		limit = stalledWait
	}
	turn, done, late := d.confirming, make(chan error, 1), time.After(limit)
	for {
		durable, grown := d.size.Watch()
		if durable >= size {
			return nil
		}
		select {
		case <-grown:
		case turn <- struct{}{}:
			turn = nil
			go func() {
				done <- d.commitBarrier(size)
				<-d.confirming
			}()
		case err := <-done:
			return err
		case <-late:
			return errUnconfirmed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *Database) commitBarrier(size uint64) error {
	// The records may be this process's own, with the reply still on its way.
	d.appending.Lock()
	own := d.size.Get() >= size
	d.appending.Unlock()
	if own {
		return nil
	}
	_, err := d.readLast(d.life, committing)
	if err != nil && d.life.Err() != nil {
		return context.Cause(d.life)
	}
	return err
}
