package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/util/wait"
)

// pollEvery is the fallback for a lost NOTIFY.
const pollEvery = time.Second

// Wait implements store.Log.
func (d *Database) Wait(ctx context.Context, size uint64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	err := d.size.Wait(ctx, size)
	return cmp.Or(context.Cause(d.life), err)
}

// watch keeps the size up to date. A NOTIFY only triggers a query, since any user of the database can send one.
func (d *Database) watch() {
	noticed := make(chan struct{}, 1)
	d.watchers.Go(func() {
		for d.life.Err() == nil {
			select {
			case <-noticed:
			case <-time.After(pollEvery):
			case <-d.life.Done():
			}
			_, _ = d.Head(d.life) // the next caller that needs the log gets the error
		}
	})
	d.watchers.Go(func() { wait.Until(func() { d.listen(noticed) }, pollEvery, d.life.Done()) })
}

// listen returns when its connection fails, or its link is dropped.
func (d *Database) listen(noticed chan<- struct{}) {
	l, err := d.currentLink(d.life)
	if err != nil {
		return
	}
	conn, err := pgx.ConnectConfig(l.life, d.hosts[l.host].ConnConfig)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(l.life) }()
	_, err = conn.Exec(l.life, `LISTEN purser`)
	for from := ""; err == nil; {
		if from != d.name {
			select {
			case noticed <- struct{}{}:
			default:
			}
		}
		notice, waitErr := conn.WaitForNotification(l.life)
		if err = waitErr; notice != nil {
			from = notice.Payload
		}
	}
}
