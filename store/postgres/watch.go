package postgres

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/store"
)

// pollEvery covers a notice that is lost.
const pollEvery = time.Second

// mark is a record that this process has seen in the log.
type mark struct {
	seq  uint64
	leaf tlog.Hash
}

func (d *Database) known() (logID string, newest mark) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logID, d.newest
}

// saw takes note of durable entries that follow seq after.
func (d *Database) saw(after uint64, entries []store.Entry) {
	if len(entries) == 0 {
		return
	}
	last := mark{after + uint64(len(entries)), entries[len(entries)-1].Hashes[0]}
	d.mu.Lock()
	if last.seq > d.newest.seq {
		d.newest = last
	}
	d.mu.Unlock()
	d.size.Set(last.seq)
}

// recognise runs on each new connection, and a failover or a restore leaves no old one. Another replica
// may have filled a log that was set back up to its old size, so the size alone would not tell.
func (d *Database) recognise(ctx context.Context, conn *pgx.Conn) error {
	_, newest := d.known()
	if newest.seq == 0 {
		return nil
	}
	var hashes []byte
	err := conn.QueryRow(ctx, `SELECT (SELECT hashes FROM purser_records WHERE seq = $1)`, newest.seq).Scan(&hashes)
	if err == nil && !bytes.HasPrefix(hashes, newest.leaf[:]) {
		return d.setBack(fmt.Sprintf("it no longer has record %d as this replica saw it", newest.seq))
	}
	return err
}

func (d *Database) setBack(how string) error {
	err := fmt.Errorf("%w: %w: %s", store.ErrBroken, store.ErrSetBack, how)
	d.end(err)
	return err
}

// Wait keeps store.Log's contract.
func (d *Database) Wait(ctx context.Context, size uint64) error {
	for {
		now, grown := d.size.Watch()
		if now > size {
			return context.Cause(d.life)
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		case <-d.life.Done():
			return context.Cause(d.life)
		}
	}
}

// watch keeps the size up to date. A notice only says when to ask, since any user of the database can send one.
func (d *Database) watch() {
	noticed := make(chan struct{}, 1)
	d.watchers.Go(func() {
		for d.life.Err() == nil {
			select {
			case <-noticed:
			case <-time.After(pollEvery):
			case <-d.life.Done():
			}
			_, _ = d.Head(d.life) // whoever needs the log hears of a failure
		}
	})
	d.watchers.Go(func() {
		for d.life.Err() == nil {
			d.listen(noticed)
			select {
			case <-time.After(pollEvery):
			case <-d.life.Done():
			}
		}
	})
}

// listen returns when its connection fails.
func (d *Database) listen(noticed chan<- struct{}) {
	conn, err := pgx.ConnectConfig(d.life, d.address.config.ConnConfig)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(d.life) }()
	_, err = conn.Exec(d.life, `LISTEN purser`)
	for from := ""; err == nil; {
		if from != d.name {
			select {
			case noticed <- struct{}{}:
			default:
			}
		}
		notice, waitErr := conn.WaitForNotification(d.life)
		if err = waitErr; notice != nil {
			from = notice.Payload
		}
	}
}
