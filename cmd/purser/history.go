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
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) history() pb.HistoryServiceClient { return pb.NewHistoryServiceClient(c.conn) }

var errEnough = errors.New("enough")

func (c *cli) historyCommand() *cobra.Command {
	request := &pb.ReadHistoryRequest{Filter: &pb.HistoryFilter{}}
	var limit uint
	cmd := &cobra.Command{
		Use:   "history [STREAM]",
		Short: "Show the events of one stream, or of all, oldest first",
		Example: "  purser history revocation/ID\n  purser history --actor alice --since 24h\n" +
			"  purser history --after 1200 --follow -o json",
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&request.Follow, "follow", "f", false, "go on with new events; with -o json, print one a line")
	flags.StringVar(&request.Filter.Machine, "machine", "", "only this machine's events, such as revocation")
	flags.StringVar(&request.Filter.Actor, "actor", "", "only those of the actor with this name")
	flags.Var(timeFlag{&request.Filter.StartTime}, "since", "only those at this time or later: RFC 3339, a date in UTC, or a duration ago")
	flags.Var(timeFlag{&request.Filter.EndTime}, "until", "only those before this time")
	flags.Uint64Var(&request.AfterSeq, "after", 0, "only those after this sequence number, to resume")
	flags.UintVar(&limit, "limit", 0, "at most this many (default: all)")
	cmd.RunE = c.client(func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			request.Stream = args[0]
		}
		list := newList(c.format, []string{"SEQ", "TIME", "STREAM", "ACTOR", "EVENT", "STATE", "DETAIL"}, historyRow)
		if request.GetStream() != "" {
			list.hide = "STREAM"
		}
		list.endless = request.GetFollow()
		err := c.readHistory(ctx, request, func(r *pb.Record) error {
			if err := list.add(r); err != nil || list.count != limit {
				return err
			}
			return errEnough
		})
		if err != nil && !errors.Is(err, errEnough) && (!request.GetFollow() || ctx.Err() == nil) {
			return err
		}
		return list.end()
	})
	return cmd
}

func historyRow(r *pb.Record) []string {
	return []string{
		strconv.FormatUint(r.GetSeq(), 10), r.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z"), r.GetStream(),
		actorName(r.GetActor()), r.GetEvent(), r.GetToState(), catalog.Describe(r),
	}
}

var errForked = errors.New("the log was restored, and has lost events that were shown: see purser history --machine log")

// readHistory calls each with the records. When it follows, it goes on across a
// restart of the server, with no gap or repeat.
func (c *cli) readHistory(ctx context.Context, request *pb.ReadHistoryRequest, each func(*pb.Record) error) error {
	var last *pb.Record
	try := func() error {
		// It asks for the last record again, since a restored log may have another in its place.
		overlap := last != nil
		if overlap {
			request.AfterSeq = last.GetSeq() - 1
		}
		stream, err := c.history().ReadHistory(ctx, request)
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

// timeFlag is a flag that sets a timestamp.
type timeFlag struct{ into **timestamppb.Timestamp }

func (timeFlag) String() string { return "" }

func (timeFlag) Type() string { return "time" }

func (f timeFlag) Set(value string) error {
	t, err := parseTime(value)
	*f.into = timestamppb.New(t)
	return err
}

func parseTime(value string) (time.Time, error) {
	if ago, err := time.ParseDuration(value); err == nil && ago > 0 {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, value); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("use a time with its zone such as 2030-01-31T09:00:00Z, a date, or a duration ago such as 24h")
}
