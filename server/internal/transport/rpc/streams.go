package rpc

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/store"
)

// This file has what lists and watches of any machine share.

func checkState(machine *fsm.Machine, state string) error {
	if state != "" && !slices.Contains(machine.States(), fsm.State(state)) {
		return apierr.InvalidField.Errorf("there is no state %.64q: the states are %s", state, strings.ReplaceAll(strings.Trim(fmt.Sprint(machine.States()), "[]"), " ", ", "))
	}
	return nil
}

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// find returns a stream that exists and that the call may have, with its state.
func find[S fsm.Snapshot](ctx context.Context, a *API, view *projection.View, name string, missing func() error) (state S, stream fsm.Stream, err error) {
	if err = a.admit(ctx, name, missing); err == nil {
		stream, err = view.Get(ctx, name)
		state, _ = stream.Snapshot.(S)
	}
	return state, stream, err
}

// listOldestFirst returns one page, and the next one's token. matches also sees the summaries of finished streams.
func listOldestFirst[S fsm.Snapshot](ctx context.Context, a *API, machine *fsm.Machine, req pageRequest, matches func(S) bool) ([]S, string, error) {
	page, sizeErr := newPage[S](req.GetPageSize())
	position, tokenErr := pagePosition(machine.Name(), req.GetPageToken())
	if err := cmp.Or(sizeErr, tokenErr); err != nil {
		return nil, "", err
	}
	l, may := a.Projection, a.Rights(ctx).May
	names := l.Names(machine.Name())
	from, err := strconv.Atoi(cmp.Or(position, "0"))
	if err != nil || from < 0 || from > len(names) {
		return nil, "", errPageToken
	}
	for i := from; i < len(names); i++ {
		if s, _ := l.Peek(names[i]).Snapshot.(S); !matches(s) || !a.covers(may, s) {
			continue
		}
		stream, err := l.Get(ctx, names[i])
		if err != nil {
			return nil, "", apierr.OfLog(err)
		}
		if s, _ := stream.Snapshot.(S); matches(s) && !page.add(s) {
			return page.items, pageToken(machine.Name(), strconv.Itoa(i)), nil
		}
	}
	return page.items, "", nil
}

// watch sends a stream's state, and then each record with the state after it, until that is final.
func watch[S fsm.Snapshot](ctx context.Context, a *API, name string, stream fsm.Stream, send func(S, *pb.Record) error) error {
	state, _ := stream.Snapshot.(S)
	if err := send(state, nil); err != nil {
		return err
	}
	for record, err := range a.history(ctx, name, stream.LastSeq, true) {
		if err == nil {
			stream, err = a.Projection.Catalog().Advance(stream.Clone(), record.Record)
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

// history is the projection's, for as long as the stream is within reach. Its cluster may get other labels.
func (a *API) history(ctx context.Context, name string, after uint64, follow bool) iter.Seq2[store.Stored, error] {
	return func(yield func(store.Stored, error) bool) {
		may := a.Rights(ctx).May
		for r, err := range a.Projection.History(ctx, name, after, follow) {
			if !a.coversStream(may, name) {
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
