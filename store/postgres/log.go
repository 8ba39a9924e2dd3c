package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/store"
)

const (
	// maxPageBytes bounds the memory and the duration of one read.
	maxPageBytes = 1 << 20
	// slowestBytesPerSecond extends the timeout of a large append.
	slowestBytesPerSecond = 1 << 20

	firstReserve, longestReserve = 10 * time.Millisecond, time.Second
)

// Head asks the primary. If that has records which are not known to be durable, Head confirms them or fails:
// another replica may have acknowledged them, so it cannot leave them out.
func (d *Database) Head(ctx context.Context) (store.Head, error) {
	last, err := d.readLast(ctx, querying)
	if err == nil {
		err = d.confirm(ctx, last.seq)
	}
	logID, newest := d.known()
	return store.Head{LogID: logID, Size: newest.seq}, err
}

// readLast returns the server's last record, and remembers it if it is durable.
// With use set to committing, readLast first makes the record durable.
func (d *Database) readLast(ctx context.Context, use usage) (last mark, err error) {
	_, before := d.known()
	err = d.call(ctx, use, callTimeout, func(ctx context.Context, s *session) error {
		last = mark{}
		err := s.transact(ctx, func(b *pgx.Batch) {
			b.Queue(`SELECT seq, substr(hashes, 1, 32) FROM purser_records ORDER BY seq DESC LIMIT 1`).
				QueryRow(scanOptional(&last.seq, &last.leaf))
			if use == committing {
				b.Queue(barrier)
			}
		})
		switch {
		case err != nil:
			return err
		case last.seq < before.seq:
			return d.setBack(fmt.Sprintf("it has %d records, and had %d", last.seq, before.seq))
		case (use == committing || !s.waitsForStandby) && !d.saw(s.link, last):
			return errMoved
		}
		return nil
	})
	return last, err
}

// Append implements store.Log.
func (d *Database) Append(ctx context.Context, size uint64, entries []store.Entry) error {
	data, hashes, bytes := make([][]byte, len(entries)), make([][]byte, len(entries)), 0
	for i, entry := range entries {
		data[i], bytes = entry.Data, bytes+len(entry.Data)
		for _, hash := range entry.Hashes {
			hashes[i] = append(hashes[i], hash[:]...)
		}
	}
	limit := callTimeout + time.Duration(bytes/slowestBytesPerSecond)*time.Second
	for pause := time.Millisecond; ; pause = min(2*pause, firstReserve) {
		outcome, err := d.tryAppend(ctx, size, data, hashes, limit)
		switch {
		case err != nil:
			return err
		case outcome == "stored":
			d.noteRace(true)
			return nil
		case outcome == "conflict":
			d.noteRace(false)
			return store.ErrConflict
		case outcome == "deposed":
			return store.ErrDeposed
		}
		time.Sleep(pause) // another writer has reserved the log's end
	}
}

func (d *Database) tryAppend(
	ctx context.Context, size uint64, data, hashes [][]byte, limit time.Duration,
) (outcome string, err error) {
	d.mu.Lock()
	reserve := d.reserve
	d.mu.Unlock()
	d.appending.RLock()
	defer d.appending.RUnlock()
	err = d.call(ctx, committing, limit, func(ctx context.Context, s *session) error {
		err := s.transact(ctx, func(b *pgx.Batch) {
			b.Queue(`SELECT purser_append($1, $2, $3, $4, $5, $6)`,
				d.name, store.Epoch(ctx), size, data, hashes, reserve).
				QueryRow(func(row pgx.Row) error { return row.Scan(&outcome) })
		})
		if err != nil || outcome != "stored" || len(data) == 0 {
			return err
		}
		if !d.saw(s.link, mark{size + uint64(len(data)), hashes[len(data)-1][:tlog.HashSize]}) {
			return errors.New("this replica left the server during the commit") // not errMoved, which would repeat it
		}
		return nil
	})
	return outcome, err
}

// noteRace doubles the reserve with each consecutive append race that this process loses.
func (d *Database) noteRace(won bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if won || time.Since(d.lastRace) > longestReserve {
		d.reserve = 0
	}
	if !won {
		d.reserve, d.lastRace = min(max(firstReserve, 2*d.reserve), longestReserve), time.Now()
	}
}

// Read implements store.Log.
func (d *Database) Read(ctx context.Context, seq uint64, limit int) (entries []store.Entry, err error) {
	if seq > d.size.Get() {
		if _, err := d.Head(ctx); err != nil {
			return nil, err
		}
	}
	durable := d.size.Get()
	if seq == 0 || seq > durable {
		return nil, nil
	}
	// Durable records never change, so even a server that has just been fenced gives the right ones.
	err = d.call(ctx, reading, callTimeout, func(ctx context.Context, s *session) error {
		rows, _ := s.conn.Query(ctx, `SELECT seq, data, hashes FROM (
				SELECT *, sum(octet_length(data)) OVER (ORDER BY seq) - octet_length(data) AS before
				FROM (SELECT * FROM purser_records WHERE seq >= $1 ORDER BY seq LIMIT $2) page
			) sized WHERE before < $3 AND seq <= $4 ORDER BY seq`, seq, limit, maxPageBytes, durable) // the rows have its error
		var at uint64
		var data, hashes []byte
		_, err := pgx.ForEachRow(rows, []any{&at, &data, &hashes}, func() error {
			if want := seq + uint64(len(entries)); at != want || len(hashes) == 0 || len(hashes)%tlog.HashSize != 0 {
				return fmt.Errorf("%w at record %d: the record is missing or malformed", store.ErrDamaged, want)
			}
			entry := store.Entry{Data: data, Hashes: make([]tlog.Hash, len(hashes)/tlog.HashSize)}
			for i := range entry.Hashes {
				copy(entry.Hashes[i][:], hashes[i*tlog.HashSize:])
			}
			entries = append(entries, entry)
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}
