package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/purser/purser/store"
)

// Acquire takes the lease if it has run out by the database's clock. It returns the new epoch, or 0 while the lease is held.
func (d *Database) Acquire(ctx context.Context, life time.Duration) (epoch uint64, err error) {
	err = d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`UPDATE purser_lease SET epoch = epoch + 1, holder = $1, expires = clock_timestamp() + $2
			WHERE expires <= clock_timestamp() RETURNING epoch`, d.name, life).
			QueryRow(func(row pgx.Row) error { return optional(row.Scan(&epoch)) })
	})
	if err != nil {
		return 0, err // the row comes before the commit, and a failover may give its epoch to another replica
	}
	return epoch, nil
}

// Renew makes a lease last for life from now, so 0 gives it up. One that has run out gives store.ErrDeposed.
func (d *Database) Renew(ctx context.Context, epoch uint64, life time.Duration) error {
	var renewed bool
	err := d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`UPDATE purser_lease SET expires = clock_timestamp() + $3
			WHERE holder = $1 AND epoch = $2 AND expires > clock_timestamp() RETURNING true`, d.name, epoch, life).
			QueryRow(func(row pgx.Row) error { return optional(row.Scan(&renewed)) })
	})
	if err == nil && !renewed {
		return store.ErrDeposed
	}
	return err
}
