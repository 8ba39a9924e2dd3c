// Package postgres is the store.Log in a PostgreSQL database, which several processes may share.
//
// Each operation is one round trip, so a frozen or partitioned process holds no lock.
// The package returns only records that are as durable as the database's settings require: see confirm.go.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/purser/purser/migrations"
	"github.com/purser/purser/store/internal/signal"
)

const (
	callTimeout = 5 * time.Second
	// setupTimeout is for the migrations and the start of a copy. A migration that rewrites records would need more.
	setupTimeout = 3 * callTimeout
	poolSize     = 4
)

// Database is one process's connections to a database. It is a store.Log once Open or BeginCopy has set its log.
type Database struct {
	hosts []*pgxpool.Config
	// name identifies this process among the replicas.
	name string

	// life is cancelled, with the cause, on Close or if the database turns out to have been rolled back.
	life            context.Context
	end             context.CancelCauseFunc
	watchers, links sync.WaitGroup

	// size mirrors newest.seq, for waiters.
	size signal.Size
	// confirming is held by the one goroutine that commits a barrier.
	confirming chan struct{}
	// appending is read-locked by each append, so that a barrier can wait for those under way.
	appending sync.RWMutex
	// stalled is set from a commit that the standby did not confirm until the next durable record.
	stalled atomic.Bool

	mu   sync.Mutex
	link *link
	// firstHost is where the next search for the primary starts.
	firstHost int
	logID     string
	newest    mark
	// reserve is how long to hold other writers back if the next append loses its race too. Otherwise a busy
	// replica would always stay one commit ahead of a replica that has to catch up first.
	reserve  time.Duration
	lastRace time.Time
}

// Connect finds the primary, and brings the schema up to date.
func Connect(ctx context.Context, address *Address) (*Database, error) {
	host, _ := os.Hostname() // it only helps a person who reads the lease
	d := &Database{
		hosts:      address.hosts(),
		name:       fmt.Sprintf("%s/%d/%s", host, os.Getpid(), rand.Text()[:8]),
		confirming: make(chan struct{}, 1),
	}
	d.life, d.end = context.WithCancelCause(context.WithoutCancel(ctx))
	// A migration needs no barrier, since each later commit confirms it too.
	err := d.call(ctx, committing, setupTimeout, func(ctx context.Context, s *session) error {
		return migrations.Postgres(ctx, s.conn)
	})
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close closes the connections. It does not release the lease.
func (d *Database) Close() error {
	d.mu.Lock()
	d.end(errors.New("the log is closed"))
	d.mu.Unlock()
	d.watchers.Wait()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.links.Wait()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second): // do not wait for a server that hangs
	}
	return nil
}
