package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
)

var errArrived = errors.New("arrived")

// pursuit follows an object that may go on after its goal, as a block or an incident does.
type pursuit[S fsm.Snapshot] struct {
	machine *fsm.Machine
	id      string
	get     func(context.Context) (S, error)
	// arrived reports whether there is nothing more to wait for.
	arrived func(S) bool
}

// run shows each record until the object has arrived or ctx ends, and returns the object's last state.
func (p pursuit[S]) run(ctx context.Context, c *cli) (state S, err error) {
	latest := func() error { // this also runs after an interrupt, to print the current state
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		state, err = p.get(ctx)
		return err
	}
	unavailable := fmt.Errorf("not proven: the server does not answer; when it is back, run: purser %s wait %s",
		p.machine.Name(), p.id)
	var stream fsm.Stream
	machines := catalog.All()
	for err = persist(ctx, latest); err == nil && ctx.Err() == nil && (stream.Version == 0 || !p.arrived(state)); {
		request := &pb.ReadHistoryRequest{Stream: p.machine.Stream(p.id), AfterSeq: stream.LastSeq, Follow: true}
		err = c.readHistory(ctx, request, func(record *pb.Record) (err error) {
			progress(stepLine(record))
			if stream, err = machines.Advance(stream, record); err == nil && p.arrived(stream.Snapshot.(S)) {
				return errArrived // perhaps only in the past, so the state is read again
			}
			return err
		})
		if err == nil || errors.Is(err, errArrived) || ctx.Err() != nil {
			err = persist(ctx, latest)
		}
	}
	if errors.Is(err, context.Canceled) {
		return state, unavailable
	}
	return state, err
}
