package main

import (
	"cmp"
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

func timeoutFlag(cmd *cobra.Command) *time.Duration {
	limit := 30 * time.Minute
	cmd.Flags().Var((*timeout)(&limit), "timeout", "how long to wait, or 0 for no limit; the work continues afterwards")
	return &limit
}

// within cancels ctx after limit, or never if limit is 0. It sets no deadline, since the server might act on a
// deadline first, and the timeout would then be reported as a different error.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if limit > 0 {
		time.AfterFunc(limit, cancel)
	}
	return ctx, cancel
}

// await shows a revocation's steps, prints its last state, and fails unless that state is Revoked.
func (c *cli) await(ctx context.Context, id string, limit time.Duration) error {
	return c.follow(ctx, id, limit, func(r *pb.Revocation) error { return printOne(c.format, r, showResult) })
}

// followTogether prints the revocations of one request as a list. With wait, it fails unless all are Revoked.
func (c *cli) followTogether(ctx context.Context, first *pb.Revocation, wait bool, limit time.Duration) (failed error) {
	all, deadline := newList[*pb.Revocation](c, nil, nil), time.Now().Add(limit)
	show := func(r *pb.Revocation) error {
		switch {
		case c.format != formatTable:
			return all.add(r)
		case wait:
			return printOne(c.format, r, showResult)
		}
		return printOne(c.format, r, showBrief)
	}
	request := &pb.RevocationRequest{SignerClass: first.GetSignerClass(), WithClasses: first.GetWithClasses()}
	for id := range revocation.Split(first.GetId(), request) {
		if wait {
			failed = cmp.Or(failed, c.follow(ctx, id, min(limit, max(time.Until(deadline), time.Second)), show))
			continue
		}
		r, err := c.getRevocation(ctx, id)
		if err == nil {
			err = show(r)
		}
		failed = cmp.Or(failed, err)
	}
	if c.format != formatTable {
		failed = cmp.Or(failed, all.end(nil))
	}
	return failed
}

func (c *cli) follow(ctx context.Context, id string, limit time.Duration, show func(*pb.Revocation) error) error {
	following, cancel := within(ctx, limit)
	defer cancel()
	var r *pb.Revocation
	err := persist(following, func() (err error) {
		r, err = c.getRevocation(ctx, id)
		return err
	})
	if errors.Is(err, context.Canceled) {
		return errUnavailable(id)
	} else if err != nil {
		return err
	}
	progress("Revocation " + id)
	request := &pb.ReadHistoryRequest{Stream: revocation.Machine.Stream(id), Follow: true}
	err = c.readHistory(following, request, func(record *pb.Record) error {
		progress(stepLine(record))
		return nil
	})
	if err != nil && following.Err() == nil {
		return err
	}

	// This also runs after an interrupt, to print the current state.
	latest := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		r, err = c.getRevocation(ctx, id)
		return err
	}
	if err := persist(following, latest); err != nil {
		return errUnavailable(id)
	}
	progress("")
	if err := show(r); err != nil {
		return err
	}
	switch {
	case revocation.Proven(r):
		return nil
	case revocation.Ended(r):
		return fmt.Errorf("not proven: revocation %s is %s: %s", id, r.GetState(), r.GetEndMessage())
	}
	return errStillRunning(ctx, limit, "revocation", id)
}

// whyStopped says why a wait ended before its goal.
func whyStopped(ctx context.Context, limit time.Duration) string {
	if ctx.Err() != nil {
		return "interrupted"
	}
	return "timed out after " + limit.Round(time.Millisecond).String()
}

func errStillRunning(ctx context.Context, limit time.Duration, what, id string) error {
	return fmt.Errorf("not proven: %s; %s %s continues, and to follow it run: purser %[2]s wait %[3]s",
		whyStopped(ctx, limit), what, id)
}

func errUnavailable(id string) error {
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
