package rpc

import (
	"context"
	"iter"
	"slices"
	"strconv"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/store"
)

// This file has what lists and watches of any machine share.

// query selects the objects of one machine.
type query[S fsm.Snapshot] struct {
	machine *fsm.Machine
	// state, if set, leaves out the objects in any other.
	state string
	// matches, if set, is a further filter. It also sees the summaries of finished streams.
	matches     func(S) bool
	newestFirst bool
	// open leaves out the objects that are in a final state.
	open bool
}

// list returns one page of the objects that the caller may see, and the token of the next page.
func (q query[S]) list(ctx context.Context, a *API, req pageRequest) ([]S, string, error) {
	states := q.machine.States()
	if q.state != "" && !slices.Contains(states, fsm.State(q.state)) {
		known := words.List(states, len(states), ", ", func(s fsm.State) string { return string(s) })
		return nil, "", invalidf("there is no state %.64q: the states are %s", q.state, known)
	}
	page, position, err := newPage[S](q.machine.Name(), req)
	if err != nil {
		return nil, "", err
	}
	// A position lies between two streams: the list goes on with the later one, or backwards with the earlier.
	names, may := a.Projection.Names(q.machine.Name()), a.Rights(ctx).May
	from, step, back := 0, 1, 0
	if q.newestFirst {
		from, step, back = len(names), -1, 1
	}
	if req.GetPageToken() != "" {
		if from, err = strconv.Atoi(position); err != nil || from < 0 || from > len(names) {
			return nil, "", errPageToken
		}
	}
	states = slices.DeleteFunc(states, func(s fsm.State) bool {
		return !passes(q.state, string(s)) || q.open && q.machine.Final(s)
	})
	wanted := func(stream fsm.Stream) (S, bool) {
		s, _ := stream.Snapshot.(S)
		return s, slices.Contains(states, stream.State()) && (q.matches == nil || q.matches(s)) && a.Covers(may, s)
	}
	for i, name := range a.Projection.Walk(q.machine.Name(), from-back, step, states...) {
		if _, ok := wanted(a.Projection.Peek(name)); !ok {
			continue
		}
		next := pageToken(q.machine.Name(), strconv.Itoa(i+back))
		if page.full() {
			return page.items, next, nil
		}
		stream, err := a.Projection.Get(ctx, name)
		if err != nil {
			return nil, "", apierr.OfLog(err)
		}
		if s, ok := wanted(stream); ok && !page.add(s) {
			return page.items, next, nil
		}
	}
	return page.items, "", nil
}

// watch sends an object's state, and then each record with the state after it, until the state is final.
func watch[S command.Object](ctx context.Context, a *API, machine *fsm.Machine, find command.Finder[S], id string,
	send func(S, *pb.Record) error) error {
	view, name, machines := a.Projection.View(), machine.Stream(id), a.Projection.Catalog()
	state, err := find(ctx, view, id)
	if err != nil {
		return apierr.OfLog(err)
	}
	stream, err := view.Get(ctx, name) // the version that find read
	if err == nil {
		err = send(state, nil)
	}
	if err != nil {
		return err
	}
	for record, err := range a.history(ctx, name, stream.LastSeq, true) {
		if err == nil {
			stream, err = machines.Advance(machines.Clone(machine.Name(), stream), record.Record)
		}
		if err == nil {
			state, _ = stream.Snapshot.(S)
			err = send(state, record.Record)
		}
		if err != nil {
			return apierr.OfLog(err)
		}
	}
	return nil
}

// history yields a stream's records for as long as the caller's grants cover it. Its cluster's labels may change.
func (a *API) history(ctx context.Context, name string, after uint64, follow bool) iter.Seq2[store.Stored, error] {
	return func(yield func(store.Stored, error) bool) {
		may := a.Rights(ctx).May
		for r, err := range a.Projection.History(ctx, name, after, follow) {
			if !a.CoversStream(may, name) {
				r, err = store.Stored{}, unknownStream(name)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func unknownStream(name string) error {
	machine, _ := fsm.SplitStream(name)
	return apierr.UnknownStream.Errorf("there is no stream %.300q: see purser history --machine %s", name, machine)
}
