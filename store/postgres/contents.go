package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// Contents says which log a database holds. Its zero value is for a database that holds none.
type Contents struct {
	LogID string
	// CopyID names the migration or restore that made the log, or is making it.
	CopyID string
	// Checkpoint is a signed note. It is empty until the copy is complete.
	Checkpoint string
}

// Open returns what the database durably holds. If that is a complete log, the Database serves it from then on.
func (d *Database) Open(ctx context.Context) (c Contents, err error) {
	err = d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`SELECT log_id, copy_id, coalesce(checkpoint, '') FROM purser_log`).
			QueryRow(scanOptional(&c.LogID, &c.CopyID, &c.Checkpoint))
		b.Queue(barrier)
	})
	if err != nil {
		return Contents{}, err
	}
	if c.Checkpoint != "" {
		d.become(c.LogID)
	}
	return c, nil
}

func (d *Database) become(logID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logID == "" {
		d.logID = logID
		d.watch()
	}
}

// Create makes an empty log, unless the database already holds a log. Call Open to learn which log it holds.
func (d *Database) Create(ctx context.Context, logID, checkpoint string) error {
	return d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`INSERT INTO purser_log (log_id, copy_id, checkpoint) SELECT $1, '', $2
			WHERE NOT EXISTS (SELECT FROM purser_records) ON CONFLICT DO NOTHING`, logID, checkpoint)
	})
}

// ErrOccupied says that a database has a log that a copy may not replace.
var ErrOccupied = errors.New("the database holds a log already")

// BeginCopy makes the Database an empty log that cannot be opened before its first SaveCheckpoint. It drops
// an earlier, interrupted copy of the same log.
func (d *Database) BeginCopy(ctx context.Context, logID, copyID string) error {
	var begun bool
	err := d.call(ctx, committing, setupTimeout, func(ctx context.Context, s *session) error {
		return pgx.BeginFunc(ctx, s.conn, func(tx pgx.Tx) error {
			err := s.transact(ctx, func(b *pgx.Batch) {
				b.Queue(`INSERT INTO purser_log (log_id, copy_id) SELECT $1, $2
					WHERE EXISTS (SELECT FROM purser_log) OR NOT EXISTS (SELECT FROM purser_records)
					ON CONFLICT (singleton) DO UPDATE SET copy_id = $2
					WHERE purser_log.log_id = $1 AND purser_log.checkpoint IS NULL
					RETURNING true`, logID, copyID).QueryRow(scanOptional(&begun))
			})
			if err == nil && begun {
				_, err = tx.Exec(ctx, `TRUNCATE purser_records`)
			}
			return err
		})
	})
	switch {
	case err != nil:
		return err
	case !begun:
		return ErrOccupied
	}
	d.become(logID)
	return nil
}

// AbandonCopy empties the database, if it still holds this copy and the copy is incomplete.
func (d *Database) AbandonCopy(ctx context.Context, copyID string) error {
	limit := time.Minute
	if d.stalled.Load() { // the long timeout is for deleting many rows, not for a missing standby
		limit = stalledWait
	}
	return d.commit(ctx, limit, func(b *pgx.Batch) {
		b.Queue(`WITH gone AS (DELETE FROM purser_log WHERE copy_id = $1 AND checkpoint IS NULL RETURNING 1)
			DELETE FROM purser_records WHERE EXISTS (SELECT FROM gone)`, copyID)
	})
}

// SaveCheckpoint keeps a signed head beside the log, unless a later one is there or the log has been set back.
func (d *Database) SaveCheckpoint(ctx context.Context, size uint64, checkpoint string) error {
	return d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`UPDATE purser_log SET checkpoint = $2, checkpoint_size = $1
			WHERE (checkpoint_size < $1 OR checkpoint IS NULL)
			AND $1 <= (SELECT coalesce(max(seq), 0) FROM purser_records)`, size, checkpoint)
		b.Queue(barrier) // the stored checkpoint may be from a failed attempt
	})
}

// Durable reports whether the server syncs its commits to disk.
func (d *Database) Durable(ctx context.Context) (on bool, err error) {
	err = d.call(ctx, querying, callTimeout, func(ctx context.Context, s *session) error {
		return s.conn.QueryRow(ctx, `SELECT current_setting('fsync')::boolean`).Scan(&on)
	})
	return on, err
}
