package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) restoreCommand() *cobra.Command {
	var oldKey fileFlag
	cmd := command("restore FILE --data-dir DIR", "Rebuild a lost log from a backup")
	cmd.Long = `Verify a backup, and create the log of a stopped server from it. The server must have no log, and
its signing key must be in place. The log records the restore. FILE may be - for stdin.`
	inPlace := cmd.Flags().Bool("in-place", false,
		"instead of FILE: accept a log that has lost its newest records, as after a database failover")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *inPlace {
			return needs()(cmd, args)
		}
		return needs("a FILE")(cmd, args)
	}
	cmd.Flags().Var(&oldKey, "old-key", "the public key of a backup whose signing key is lost or was replaced")
	cmd.MarkFlagsMutuallyExclusive("in-place", "old-key")
	return onDataDir(cmd, func(ctx context.Context, options server.Options, args []string) (err error) {
		var record *pb.Record
		if *inPlace {
			record, err = server.RestoreInPlace(ctx, options)
		} else {
			record, err = restoreBackup(ctx, options, args[0], oldKey)
		}
		if err != nil {
			return err
		}
		if oldKey != "" {
			progress("Unless the backup's own key was in place, the log now has a new key. " +
				"Copy the signing key, give the output of purser audit key to your auditors, and take a new backup.")
		}
		return printOne(c.format, record, func(p *page, r *pb.Record) {
			p.rowf("Record %d: %s.", r.GetSeq(), catalog.Describe(r))
			p.row("Start purser serve. Each class then adopts the signer and the bundle that it finds.")
			p.row("Campaigns, AWS accounts and pools stay paused until you resume them.")
			p.row("Log witnesses and their auditors need the log's new origin, which purser audit witnesses prints.")
		})
	})
}

func restoreBackup(ctx context.Context, options server.Options, name string, oldKey fileFlag) (*pb.Record, error) {
	key, err := readFile(oldKey, evidence.ReadKey)
	if err != nil {
		return nil, err
	}
	backup, err := openInput(name)
	if err != nil {
		return nil, badInput(err)
	}
	defer func() { _ = backup.Close() }()
	return server.Restore(ctx, options, backup, key)
}
