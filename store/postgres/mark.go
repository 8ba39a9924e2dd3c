package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/purser/purser/store"
)

var errLacksRecord = errors.New("the server no longer has the last record that this replica saw")

// mark is a record's seq and leaf hash.
type mark struct {
	seq  uint64
	leaf []byte
}

// known returns the last record that this process knows to be durable.
func (d *Database) known() (logID string, newest mark) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logID, d.newest
}

// saw remembers a durable record. It returns false for a link that has been dropped,
// since the next server may already have been accepted without that record.
func (d *Database) saw(l *link, last mark) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.life.Err() != nil {
		return false
	}
	if last.seq > d.newest.seq {
		d.newest = last
		d.size.Set(last.seq)
		d.stalled.Store(false)
	}
	return true
}

// recognise checks that a new connection's server has the newest known record. The size alone would
// not tell, since another replica may have refilled a log that was rolled back.
func (d *Database) recognise(ctx context.Context, conn *pgx.Conn) error {
	_, newest := d.known()
	if newest.seq == 0 {
		return nil
	}
	var hashes []byte
	err := conn.QueryRow(ctx, `SELECT (SELECT hashes FROM purser_records WHERE seq = $1)`, newest.seq).Scan(&hashes)
	if err == nil && !bytes.HasPrefix(hashes, newest.leaf) {
		return errLacksRecord
	}
	return err
}

func (d *Database) setBack(how string) error {
	err := fmt.Errorf("%w: %w: %s", store.ErrBroken, store.ErrSetBack, how)
	d.end(err)
	return err
}
