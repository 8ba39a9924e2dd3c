package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/purser/purser/store"
	"github.com/purser/purser/test/lab"
)

const ofPurser = "FROM pg_stat_activity WHERE application_name = 'purser'"

// The standby is asynchronous, so nothing but the fence keeps the old primary from taking a write.
func TestASwitchoverIsFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		target   string
		newFirst bool
	}{
		"the server":                 {target: "SYSTEM"},
		"the server, new host first": {target: "SYSTEM", newFirst: true},
		"the database":               {target: "DATABASE db1"},
		"the role, new host first":   {target: `ROLE "Owner"`, newFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			p, ctx := newPair(t, (*lab.Postgres).NewStandby), t.Context()
			url := p.url()
			if c.newFirst {
				url = p.url(p.standby, p.primary)
			}
			writer, reader := journal(t, open(t, url)), journal(t, open(t, url))
			must(t, errors.Join(writer.Append(ctx, first("before")), reader.CatchUp(ctx)))

			if c.target == "SYSTEM" {
				must(t, p.primary.Set(ctx, "default_transaction_read_only", "on"))
			} else {
				p.sql(p.primary, "ALTER "+c.target+" SET default_transaction_read_only = on")
			}
			err := writer.Append(ctx, first("fenced"))
			says := p.primary.Address() + ": the server is a standby, or has default_transaction_read_only on"
			if !errors.Is(err, store.ErrUnreachable) || !strings.Contains(err.Error(), says) {
				t.Fatalf("with no primary, an append gives %v", err)
			}
			must(t, errors.Join(p.standby.AwaitReplay(ctx, p.primary), p.standby.Promote(ctx)))
			if c.target != "SYSTEM" { // that fence was replicated
				must(t, p.standby.Exec(ctx, "postgres", "ALTER "+c.target+" RESET default_transaction_read_only"))
			}

			eventually(t, func() error { return writer.Append(ctx, first("after")) })
			if eventually(t, func() error { return reader.CatchUp(ctx) }); reader.Tree() != writer.Tree() || reader.Size() != 2 {
				t.Errorf("the reader has %v, and the writer %v", reader.Tree(), writer.Tree())
			}
			p.await(p.primary, "NOT EXISTS (SELECT "+ofPurser+")")
			p.await(p.standby, "(SELECT count(*) "+ofPurser+" AND query LIKE 'LISTEN%') = 2")
		})
	}
}

func TestNoCallFailsOrIsStaleIfTheNewPrimaryIsReady(t *testing.T) {
	p, ctx := newPair(t, (*lab.Postgres).NewStandby), t.Context()
	writer, reader := journal(t, open(t, p.url())), journal(t, open(t, p.url()))
	must(t, errors.Join(writer.Append(ctx, first("before")), reader.CatchUp(ctx)))
	must(t, errors.Join(p.standby.AwaitReplay(ctx, p.primary), p.standby.Promote(ctx)))
	must(t, p.primary.Set(ctx, "default_transaction_read_only", "on"))
	must(t, journal(t, open(t, p.url())).Append(ctx, first("by a new replica")))
	if must(t, reader.CatchUp(ctx)); reader.Size() != 2 {
		t.Errorf("the reader has %d records", reader.Size())
	}
	must(t, writer.Append(ctx, first("after")))
}

func TestAPromotedStandbyIsFoundWithNoFence(t *testing.T) {
	p, ctx := newSynchronousPair(t), t.Context()
	j := journal(t, open(t, p.url()))
	must(t, errors.Join(j.Append(ctx, first("before")), p.standby.Promote(ctx)))
	p.unconfirmed("an append to the old primary", j.Append(ctx, first("after")))
	must(t, j.Append(ctx, first("after")))
	p.await(p.standby, "(SELECT count(*) FROM purser_records) = 2")
}

func TestAnOldPrimaryThatComesBackIsPassedOver(t *testing.T) {
	p, ctx := newPair(t, (*lab.Postgres).NewStandby), t.Context()
	j := journal(t, open(t, p.url()))
	must(t, errors.Join(j.Append(ctx, first("before")), p.standby.AwaitReplay(ctx, p.primary)))
	p.primary.Crash()
	must(t, p.standby.Promote(ctx))
	eventually(t, func() error { return j.CatchUp(ctx) })

	// It is first in the URL, and takes writes.
	must(t, p.primary.Start(ctx))
	for i := range 2 {
		p.sql(p.standby, "SELECT pg_terminate_backend(pid, 60000) "+ofPurser)
		eventually(t, func() error { return j.Append(ctx, first(fmt.Sprint(i))) })
	}
	p.await(p.standby, "(SELECT count(*) FROM purser_records) = 3")

	// A commit that times out has the other host tried first, and that lacks records.
	must(t, p.standby.Set(ctx, "synchronous_standby_names", "missing"))
	must(t, j.CatchUp(ctx))
	p.unconfirmed("an append", j.Append(ctx, first("late")))
	must(t, p.standby.Set(ctx, "synchronous_standby_names", ""))
	eventually(t, func() error { return j.Append(ctx, first("last")) })
	p.await(p.primary, "(SELECT count(*) FROM purser_records) = 1")
}
