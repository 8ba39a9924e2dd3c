package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) history() pb.HistoryServiceClient { return pb.NewHistoryServiceClient(c.conn) }

func (c *cli) historyCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:     "history STREAM",
		Short:   "Show a stream's events, oldest first",
		Example: "  purser history revocation/ID\n  purser history class/CLUSTER/NAME --follow -o json",
		Args:    needs("a STREAM, such as revocation/ID or class/CLUSTER/NAME"),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new events; with -o json, print one a line")
	cmd.RunE = c.client(func(ctx context.Context, args []string) error {
		if follow {
			if err := c.follow(ctx, args[0], c.printFollowed); ctx.Err() == nil {
				return err
			}
			return nil
		}
		var records []*pb.Record
		stream, err := c.history().ReadHistory(ctx, &pb.ReadHistoryRequest{Stream: args[0]})
		if err := receive(stream, err, func(r *pb.Record) error { records = append(records, r); return nil }); err != nil {
			return err
		}
		return printList(c.format, records, []string{"SEQ", "TIME", "ACTOR", "EVENT", "STATE", "DETAIL"}, historyRow)
	})
	return cmd
}

func historyRow(r *pb.Record) []string {
	return []string{
		strconv.FormatUint(r.GetSeq(), 10), r.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z"),
		r.GetActor().GetName(), r.GetEvent(), r.GetToState(), catalog.Describe(r),
	}
}

// follow calls each with a stream's records until it ends, with no gap or repeat across a restart of the server.
func (c *cli) follow(ctx context.Context, name string, each func(*pb.Record) error) error {
	request := &pb.ReadHistoryRequest{Stream: name, Follow: true}
	return persist(ctx, func() error {
		stream, err := c.history().ReadHistory(ctx, request)
		return receive(stream, err, func(r *pb.Record) error {
			request.AfterSeq = r.GetSeq()
			return each(r)
		})
	})
}

// printFollowed prints one record of a list that has no end.
func (c *cli) printFollowed(r *pb.Record) error {
	data, err := marshal(r)
	if err != nil {
		return err
	}
	switch c.format {
	case formatJSON:
		_, err = fmt.Printf("%s\n", data)
	case formatYAML:
		if _, err = fmt.Println("---"); err == nil {
			err = c.format.printJSON(data)
		}
	default:
		row := historyRow(r)
		_, err = fmt.Println(escape(fmt.Sprintf("%-6s %s  %-10s %-18s %-18s %s", row[0], row[1], row[2], row[3], row[4], row[5])))
	}
	return err
}
