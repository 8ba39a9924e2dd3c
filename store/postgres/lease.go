package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/purser/purser/store"
)

// Acquire takes the lease if it has run out by the database's clock. It returns the new epoch, or 0 while the lease is held.
func (d *Database) Acquire(ctx context.Context, life time.Duration) (epoch uint64, err error) {
	err = d.call(ctx, callTimeout, func(ctx context.Context) error {
		return d.core.QueryRow(ctx, `UPDATE purser_lease SET epoch = epoch + 1, holder = $1, expires = clock_timestamp() + $2
			WHERE expires <= clock_timestamp() RETURNING epoch`, d.name, life).Scan(&epoch)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, nil
	}
	return epoch, err
}

// Renew makes a lease last for life from now, so 0 gives it up. One that has run out gives store.ErrDeposed.
func (d *Database) Renew(ctx context.Context, epoch uint64, life time.Duration) error {
	err := d.call(ctx, callTimeout, func(ctx context.Context) error {
		return d.core.QueryRow(ctx, `UPDATE purser_lease SET expires = clock_timestamp() + $3
			WHERE holder = $1 AND epoch = $2 AND expires > clock_timestamp() RETURNING epoch`, d.name, epoch, life).Scan(&epoch)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return store.ErrDeposed
	}
	return err
}
