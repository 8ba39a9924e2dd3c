package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/ledger"
)

// This file has what lists and watches of any machine share.

func checkState(machine *fsm.Machine, state string) error {
	if state != "" && !slices.Contains(machine.States(), fsm.State(state)) {
		return invalidField.errorf("there is no state %.64q: the states are %s", state, strings.ReplaceAll(strings.Trim(fmt.Sprint(machine.States()), "[]"), " ", ", "))
	}
	return nil
}

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// listOldestFirst returns one page, and the next one's token. matches also sees the summaries of finished streams.
func listOldestFirst[S fsm.Snapshot](ctx context.Context, l *ledger.Ledger, machine *fsm.Machine, req pageRequest, matches func(S) bool) ([]S, string, error) {
	page, sizeErr := newPage[S](req.GetPageSize())
	position, tokenErr := pagePosition(machine.Name(), req.GetPageToken())
	if err := cmp.Or(sizeErr, tokenErr); err != nil {
		return nil, "", err
	}
	names := l.Names(machine.Name())
	from, err := strconv.Atoi(cmp.Or(position, "0"))
	if err != nil || from < 0 || from > len(names) {
		return nil, "", errPageToken
	}
	for i := from; i < len(names); i++ {
		if s, _ := l.Peek(names[i]).Snapshot.(S); !matches(s) {
			continue
		}
		stream, err := l.Get(ctx, names[i])
		if err != nil {
			return nil, "", asStatus(err)
		}
		if s, _ := stream.Snapshot.(S); matches(s) && !page.add(s) {
			return page.items, pageToken(machine.Name(), strconv.Itoa(i)), nil
		}
	}
	return page.items, "", nil
}

// watch sends a stream's state, and then each record with the state after it, until that is final.
func watch[S fsm.Snapshot](ctx context.Context, l *ledger.Ledger, name string, stream fsm.Stream, send func(S, *pb.Record) error) error {
	state, _ := stream.Snapshot.(S)
	if err := send(state, nil); err != nil {
		return err
	}
	for record, err := range l.History(ctx, name, stream.LastSeq, true) {
		if err == nil {
			stream, err = l.Catalog().Advance(stream.Clone(), record.Record)
		}
		if err == nil {
			state, _ = stream.Snapshot.(S)
			err = send(state, record.Record)
		}
		if err != nil {
			return asStatus(err)
		}
	}
	return nil
}
