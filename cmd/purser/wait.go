package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// timeout is a duration that is not negative.
type timeout time.Duration

func (t *timeout) String() string { return time.Duration(*t).String() }

func (t *timeout) Type() string { return "duration" }

func (t *timeout) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return errors.New("use a duration such as 90s or 10m, or 0 for no limit")
	}
	*t = timeout(d)
	return nil
}

func timeoutFlag(cmd *cobra.Command) *timeout {
	t := timeout(30 * time.Minute)
	cmd.Flags().Var(&t, "timeout", "how long to wait, or 0 for no limit; the work goes on afterwards")
	return &t
}

// within takes 0 for no limit. It sets no deadline, since the server might act on that first, and a timeout would read as another error.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if limit > 0 {
		time.AfterFunc(limit, cancel)
	}
	return ctx, cancel
}

// await shows a revocation's steps, prints where it has got to, and fails unless that is Revoked.
func (c *cli) await(ctx context.Context, id string, limit time.Duration) error {
	following, cancel := within(ctx, limit)
	defer cancel()
	var r *pb.Revocation
	err := persist(following, func() (err error) {
		r, err = c.getRevocation(ctx, id)
		return err
	})
	if errors.Is(err, context.Canceled) {
		return errAway(id)
	} else if err != nil {
		return err
	}
	progress("Revocation " + id)
	err = c.readHistory(following, &pb.ReadHistoryRequest{Stream: revocation.Machine.Stream(id), Follow: true}, func(record *pb.Record) error {
		progress(stepLine(record))
		return nil
	})
	if err != nil && following.Err() == nil {
		return err
	}

	// This also runs after an interrupt, to say where things stand.
	latest := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		r, err = c.getRevocation(ctx, id)
		return err
	}
	if err := persist(following, latest); err != nil {
		return errAway(id)
	}
	progress("")
	if err := printOne(c.format, r, showResult); err != nil {
		return err
	}
	switch state := fsm.State(r.GetState()); {
	case state == revocation.Revoked:
		return nil
	case revocation.Machine.Final(state):
		return fmt.Errorf("not proven: revocation %s is %s: %s", id, state, r.GetEndMessage())
	case ctx.Err() != nil:
		return fmt.Errorf("not proven: interrupted; revocation %s goes on, and to follow it run: purser revocation wait %s", id, id)
	}
	return fmt.Errorf("not proven: timed out after %s; revocation %s goes on, and to follow it run: purser revocation wait %s", limit, id, id)
}

func errAway(id string) error {
	return fmt.Errorf("not proven: the server does not answer; when it is back, run: purser revocation wait %s", id)
}

func stepLine(r *pb.Record) string {
	label, detail := r.GetToState(), catalog.Describe(r)
	switch {
	case r.GetEvent() == fsm.EventWait:
		label = "  waiting"
	case r.GetFromState() == r.GetToState():
		label = "  " + r.GetEvent()
	}
	return fmt.Sprintf("%s  %-18s %s", r.GetTime().AsTime().Format("15:04:05.000Z"), label, detail)
}
