package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// errEnough stops a stream or a list early.
var errEnough = errors.New("enough")

func (c *cli) historyCommand() *cobra.Command {
	request := &pb.ReadHistoryRequest{Filter: &pb.HistoryFilter{}}
	list := newList(c, []string{"SEQ", "TIME", "STREAM", "ACTOR", "EVENT", "STATE", "DETAIL"}, historyRow)
	cmd := command("history [STREAM]", "Show the events of one stream, or of all streams, oldest first")
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Example = `  purser history revocation/ID
  purser history --actor alice --since 24h
  purser history --after 1200 --follow -o json`
	flags := cmd.Flags()
	flags.BoolVarP(&request.Follow, "follow", "f", false, "keep printing new events; with -o json, one per line")
	flags.StringVar(&request.Filter.Machine, "machine", "", "only this machine's events, such as revocation")
	flags.StringVar(&request.Filter.Actor, "actor", "", "only events of the actor with this name")
	flags.StringVar(&request.Filter.StreamContains, "stream-contains", "",
		"only events of the streams whose names have this text, such as a cluster's name")
	flags.Func("since", "only events at this `time` or later: RFC 3339, a date in UTC, or a duration ago",
		setTime(&request.Filter.StartTime))
	flags.Func("until", "only events before this `time`", setTime(&request.Filter.EndTime))
	flags.Uint64Var(&request.AfterSeq, "after", 0, "only events after this sequence number, to resume")
	flags.UintVar(&list.limit, "limit", 0, "at most this many (default: all)")
	return c.client(cmd, func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			request.Stream = args[0]
		}
		if request.GetStream() != "" {
			list.hide = "STREAM"
		}
		list.endless = request.GetFollow()
		err := c.readHistory(ctx, request, list.add)
		if request.GetFollow() && ctx.Err() != nil {
			err = nil // an interrupt is the normal end of --follow
		}
		return list.end(err)
	})
}

func historyRow(r *pb.Record) []string {
	return []string{
		strconv.FormatUint(r.GetSeq(), 10), r.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z"), r.GetStream(),
		headline.Actor(r.GetActor()), r.GetEvent(), r.GetToState(), catalog.Describe(r),
	}
}

var errForked = errors.New("the log was restored, and has lost events that were shown: " +
	"see purser history --machine log")

// readHistory calls each with every record. When following, it resumes after a server restart with no gap or repeat.
func (c *cli) readHistory(ctx context.Context, request *pb.ReadHistoryRequest, each func(*pb.Record) error) error {
	var last *pb.Record
	try := func() error {
		// Read the last record again, since a restored log may have a different record at that position.
		overlap := last != nil
		if overlap {
			request.AfterSeq = last.GetSeq() - 1
		}
		stream, err := c.history.ReadHistory(ctx, request)
		err = receive(stream, err, func(r *pb.Record) error {
			switch {
			case !overlap:
				last = r
				return each(r)
			case !proto.Equal(r, last):
				return errForked
			}
			overlap = false
			return nil
		})
		if err == nil && overlap {
			return errForked
		}
		return err
	}
	if request.GetFollow() {
		return persist(ctx, try)
	}
	return try()
}

// setTime parses a flag's value into a timestamp.
func setTime(into **timestamppb.Timestamp) func(string) error {
	return func(value string) error {
		t, err := parseTime(value)
		*into = timestamppb.New(t)
		return err
	}
}

func parseTime(value string) (time.Time, error) { return words.ParseTime(value, time.Now()) }
