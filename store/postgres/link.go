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

// link is all connections to one server process. They are dropped together, so that a record which the new
// primary reported is never read from the old primary.
type link struct {
	life context.Context
	drop context.CancelFunc
	// found is closed when the search for the primary has set err, or the fields below.
	found chan struct{}
	err   error

	host int
	// started is the server's start time, which distinguishes servers even behind one address.
	started time.Time
	// settings is storedSettings from before the first connection of the pools.
	settings int64
	// hasStandby is the last answer to waitsForStandby.
	hasStandby atomic.Bool
	// core serves appends, the head and the lease, so that readers cannot starve them.
	core, readers *pgxpool.Pool
}

// currentLink searches for the primary if the last link was dropped. Callers share the search, and cannot cancel it.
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

// keep opens a link, and closes its pools once the link is dropped.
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

// search picks the first host that accepts writes, and has every record that this process has seen.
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
		return d.setBack(fmt.Sprintf("the server no longer has record %d as this replica saw it", newest.seq))
	case len(d.hosts) == 1:
		return err
	}
	all := strings.Join(reasons, "; ")
	return fmt.Errorf("%w: no PostgreSQL host of the URL takes writes: %s", store.ErrUnreachable, all)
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
