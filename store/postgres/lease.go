package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/purser/purser/store"
)

// Acquire takes the lease if it has expired by the database's clock. It returns the new epoch, or 0 if it is taken.
func (d *Database) Acquire(ctx context.Context, life time.Duration) (epoch uint64, err error) {
	err = d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`UPDATE purser_lease SET epoch = epoch + 1, holder = $1, expires = clock_timestamp() + $2
			WHERE expires <= clock_timestamp() RETURNING epoch`, d.name, life).QueryRow(scanOptional(&epoch))
	})
	if err != nil {
		return 0, err // the row comes before the commit, and a failover may give its epoch to another replica
	}
	return epoch, nil
}

// Renew extends a lease to life from now, so 0 releases it. It returns store.ErrDeposed if the lease has expired.
func (d *Database) Renew(ctx context.Context, epoch uint64, life time.Duration) error {
	var renewed bool
	err := d.commit(ctx, callTimeout, func(b *pgx.Batch) {
		b.Queue(`UPDATE purser_lease SET expires = clock_timestamp() + $3
			WHERE holder = $1 AND epoch = $2 AND expires > clock_timestamp() RETURNING true`, d.name, epoch, life).
			QueryRow(scanOptional(&renewed))
	})
	if err == nil && !renewed {
		return store.ErrDeposed
	}
	return err
}
