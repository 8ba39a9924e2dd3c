package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/store"
)

const (
	// maxPageBytes bounds the memory and the duration of one read.
	maxPageBytes = 1 << 20
	// slowestBytesPerSecond gives a large append its time.
	slowestBytesPerSecond = 1 << 20

	firstReserve, longestReserve = 10 * time.Millisecond, time.Second
)

// Head asks the database.
func (d *Database) Head(ctx context.Context) (store.Head, error) {
	logID, newest := d.known()
	head, before := store.Head{LogID: logID}, max(d.size.Get(), newest.seq)
	err := d.call(ctx, callTimeout, func(ctx context.Context) error {
		return d.core.QueryRow(ctx, `SELECT coalesce(max(seq), 0) FROM purser_records`).Scan(&head.Size)
	})
	if err == nil && head.Size < before {
		err = d.setBack(fmt.Sprintf("it has %d records, and had %d", head.Size, before))
	}
	d.size.Set(head.Size)
	return head, err
}

// Append keeps store.Log's contract.
func (d *Database) Append(ctx context.Context, size uint64, entries []store.Entry) error {
	data, hashes, bytes := make([][]byte, len(entries)), make([][]byte, len(entries)), 0
	for i, entry := range entries {
		data[i], bytes = entry.Data, bytes+len(entry.Data)
		for _, hash := range entry.Hashes {
			hashes[i] = append(hashes[i], hash[:]...)
		}
	}
	for pause := time.Millisecond; ; pause = min(2*pause, firstReserve) {
		var outcome string
		err := d.call(ctx, callTimeout+time.Duration(bytes/slowestBytesPerSecond)*time.Second, func(ctx context.Context) error {
			return d.core.QueryRow(ctx, `SELECT purser_append($1, $2, $3, $4, $5, $6)`, d.name, store.Epoch(ctx), size, data, hashes, d.reserve()).Scan(&outcome)
		})
		switch {
		case err != nil:
			return err
		case outcome == "stored":
			d.noteRace(true)
			d.saw(size, entries)
			return nil
		case outcome == "conflict":
			d.noteRace(false)
			return store.ErrConflict
		case outcome == "deposed":
			return store.ErrDeposed
		}
		time.Sleep(pause) // another writer has its moment
	}
}

// streak is a run of races for the log's end that this process has lost.
type streak struct {
	count int
	last  time.Time
}

func (d *Database) noteRace(won bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if won || time.Since(d.losses.last) > longestReserve {
		d.losses = streak{}
	}
	if !won {
		d.losses = streak{d.losses.count + 1, time.Now()}
	}
}

// reserve is how long to hold the others back if this append loses too. Otherwise a busy
// replica would always be one commit ahead of one that has to catch up first.
func (d *Database) reserve() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.losses.count == 0 {
		return 0
	}
	return min(firstReserve<<min(d.losses.count-1, 10), longestReserve)
}

// Read keeps store.Log's contract.
func (d *Database) Read(ctx context.Context, seq uint64, limit int) (entries []store.Entry, err error) {
	if seq == 0 {
		return nil, nil
	}
	err = d.call(ctx, callTimeout, func(ctx context.Context) error {
		rows, _ := d.readers.Query(ctx, `SELECT seq, data, hashes FROM (
				SELECT *, sum(octet_length(data)) OVER (ORDER BY seq) - octet_length(data) AS before
				FROM (SELECT * FROM purser_records WHERE seq >= $1 ORDER BY seq LIMIT $2) page
			) sized WHERE before < $3 ORDER BY seq`, seq, limit, maxPageBytes) // the rows have its error
		var at uint64
		var data, hashes []byte
		_, err := pgx.ForEachRow(rows, []any{&at, &data, &hashes}, func() error {
			if want := seq + uint64(len(entries)); at != want || len(hashes) == 0 || len(hashes)%tlog.HashSize != 0 {
				return fmt.Errorf("%w at record %d: it is missing or malformed", store.ErrDamaged, want)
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
	d.saw(seq-1, entries)
	return entries, nil
}
