package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/purser/purser/store"
)

// link is all connections to one run of one server. They are dropped together, so that no record is read from
// an old primary on the word of the new one.
type link struct {
	life context.Context
	drop context.CancelFunc
	// found is closed when the search for the primary has set err, or the fields below.
	found chan struct{}
	err   error

	host int
	// started tells servers apart, even behind one address.
	started time.Time
	// settings is storedSettings from before the first connection of the pools.
	settings int64
	// hasStandby is the last answer to waitsForStandby.
	hasStandby atomic.Bool
	// core is for appends, the head and the lease, so that no number of readers holds those up.
	core, readers *pgxpool.Pool
}

// currentLink searches for the primary if the last link has been dropped. Callers share a search, which outlasts them.
func (d *Database) currentLink(ctx context.Context) (*link, error) {
	d.mu.Lock()
	if d.life.Err() != nil {
		d.mu.Unlock()
		return nil, context.Cause(d.life)
	}
	if d.link == nil || d.link.life.Err() != nil {
		l, first := &link{found: make(chan struct{})}, d.firstHost
		l.life, l.drop = context.WithCancel(d.life)
		d.link = l
		d.links.Go(func() { d.keep(l, first) })
	}
	l := d.link
	d.mu.Unlock()
	select {
	case <-l.found:
		return l, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// keep runs for the life of a link.
func (d *Database) keep(l *link, firstHost int) {
	if l.err = d.search(l, firstHost); l.err == nil {
		l.err = d.openPools(l)
	}
	if l.err != nil {
		l.drop()
		close(l.found)
		return
	}
	d.mu.Lock()
	d.firstHost = l.host
	d.mu.Unlock()
	close(l.found)
	<-l.life.Done()
	var closing sync.WaitGroup
	closing.Go(l.core.Close)
	l.readers.Close()
	closing.Wait()
}

// passOver drops a link, and has the next search try its host last.
func (d *Database) passOver(l *link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.life.Err() == nil {
		d.firstHost = (l.host + 1) % len(d.hosts)
		l.drop()
	}
}

// search takes the first host that accepts writes, and has all that this process has seen.
func (d *Database) search(l *link, firstHost int) (err error) {
	var lacking bool
	reasons := make([]string, len(d.hosts))
	for i := range d.hosts {
		l.host = (firstHost + i) % len(d.hosts)
		if err = d.probe(l); err == nil {
			return nil
		}
		lacking = lacking || errors.Is(err, errLacksRecord)
		reasons[l.host] = hostName(d.hosts[l.host]) + ": " + reason(err)
	}
	switch _, newest := d.known(); {
	case lacking:
		return d.setBack(fmt.Sprintf("it no longer has record %d as this replica saw it", newest.seq))
	case len(d.hosts) == 1:
		return err
	}
	return fmt.Errorf("%w: no PostgreSQL host of the URL takes writes: %s", store.ErrUnreachable, strings.Join(reasons, "; "))
}

func (d *Database) probe(l *link) error {
	conn, err := pgx.ConnectConfig(l.life, d.hosts[l.host].ConnConfig)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.life, callTimeout)
	defer cancel()
	defer func() { _ = conn.Close(ctx) }()
	var waits bool
	err = conn.QueryRow(ctx, `SELECT pg_postmaster_start_time(), `+storedSettings+`, `+waitsForStandby).
		Scan(&l.started, &l.settings, &waits)
	if err != nil {
		return err
	}
	l.hasStandby.Store(waits)
	return d.recognise(ctx, conn)
}

func (d *Database) openPools(l *link) (err error) {
	config := d.hosts[l.host].Copy()
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return d.prepare(ctx, l, conn) }
	if l.core, err = pgxpool.NewWithConfig(l.life, config); err != nil {
		return err
	}
	if l.readers, err = pgxpool.NewWithConfig(l.life, config.Copy()); err != nil {
		l.core.Close()
	}
	return err
}

// prepare sets up a connection of the pools, and refuses one that has reached another server.
func (d *Database) prepare(ctx context.Context, l *link, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := conn.Exec(ctx, sessionSettings); err != nil {
		return err
	}
	var same bool
	if err := conn.QueryRow(ctx, `SELECT pg_postmaster_start_time() = $1`, l.started).Scan(&same); err != nil {
		return err
	}
	if !same {
		return errMoved
	}
	return d.recognise(ctx, conn)
}
