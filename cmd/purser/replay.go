package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) auditReplay() *cobra.Command {
	var trusted trustFlags
	var only string
	var options evidence.Options
	cmd := command("replay FILE", "Rebuild state from an export, offline")
	cmd.Long = `Rebuild the state of each stream from an export or a receipt, with the state machines that the
server runs. A replay changes nothing in any cluster or account.`
	trusted.add(cmd, "the output of purser audit key; without it, the signature is not checked")
	cmd.Flags().StringVar(&only, "stream", "", "show this stream in full, as the get commands do")
	cmd.Flags().Func("until", "stop after this `sequence number or time`", func(value string) (err error) {
		options.Past, err = parseUntil(value)
		return err
	})
	return action(cmd, func(ctx context.Context, args []string) (err error) {
		if err := trusted.read(&options); err != nil {
			return err
		}
		options.Whole = func(stream string) bool { return stream == only || only == "" && c.format != formatTable }
		options.Visit = func(*pb.Record, store.Entry, fsm.Stream) error { return ctx.Err() }
		report, err := verifyFile(args[0], options)
		if err != nil {
			return err
		}
		if options.Key == nil {
			progress("The signature was not checked. To check it, add --key.")
		}
		if only != "" {
			return c.printStream(only, report.Streams[only].Snapshot)
		}
		return c.printStreams(report.Streams)
	})
}

func parseUntil(value string) (past func(*pb.Record) bool, err error) {
	if seq, err := strconv.ParseUint(value, 10, 64); err == nil {
		return func(r *pb.Record) bool { return r.GetSeq() > seq }, nil
	}
	until, err := parseTime(value)
	if err != nil {
		return nil, errors.New("use a sequence number, or a time with its zone such as 2030-01-31T09:00:00Z")
	}
	return func(r *pb.Record) bool { return r.GetTime().AsTime().After(until) }, nil
}

func (c *cli) printStream(name string, state fsm.Snapshot) error {
	switch state := state.(type) {
	case nil:
		return fmt.Errorf("the file has no stream %.300q by then: replay without --stream to list them", name)
	case *pb.Revocation:
		return printOne(c.format, state, showRevocation)
	case *pb.Campaign:
		return printOne(c.format, state, showCampaign)
	case *pb.Account:
		return printOne(c.format, state, showAccount)
	case *pb.Claim:
		return printOne(c.format, state, showClaim)
	case *pb.Pool:
		return printOne(c.format, state, showPool)
	}
	if c.format == formatTable {
		return printOne(formatYAML, state, nil)
	}
	return printOne(c.format, state, nil)
}

func (c *cli) printStreams(streams map[string]fsm.Stream) error {
	var name string
	list := newList(c, []string{"STREAM", "STATE", "EVENTS", "LAST SEQ"}, func(fsm.Snapshot) []string {
		s := streams[name]
		return []string{name, string(s.State()), strconv.FormatUint(s.Version, 10), strconv.FormatUint(s.LastSeq, 10)}
	})
	for _, name = range slices.Sorted(maps.Keys(streams)) {
		if err := list.add(streams[name].Snapshot); err != nil {
			return err
		}
	}
	return list.end(nil)
}
