package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) restoreCommand() *cobra.Command {
	var oldKey fileFlag
	cmd := &cobra.Command{
		Use:   "restore FILE --data-dir DIR",
		Short: "Make the log from a backup, where there is none",
		Long:  "Verify a backup, and make the log of a stopped server from it. The signing key must be in place. The restore is recorded.\nFILE may be - for stdin.",
	}
	inPlace := cmd.Flags().Bool("in-place", false, "in place of a FILE: go on with the log as it is, though it has lost its end, as after a failover of its database")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *inPlace {
			return needs()(cmd, args)
		}
		return needs("a FILE")(cmd, args)
	}
	cmd.Flags().Var(&oldKey, "old-key", "the public key of a backup whose signing key is lost or was replaced")
	cmd.RunE = onDataDir(cmd, func(ctx context.Context, options server.Options, args []string) (err error) {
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
			progress("Unless the backup's own key was in place, the log now has another. Copy the signing key, give what purser audit key prints to your auditors, and take a new backup.")
		}
		return printOne(c.format, record, func(p *page, r *pb.Record) {
			p.row(fmt.Sprintf("Record %d: %s.", r.GetSeq(), catalog.Describe(r)))
			p.row("Start purser serve. Each class then adopts the signer and the bundle that it finds.")
			p.row("Campaigns, AWS accounts and pools stay paused until you resume them.")
		})
	})
	requireFlags(cmd, "data-dir")
	cmd.MarkFlagsMutuallyExclusive("in-place", "old-key")
	return cmd
}

func restoreBackup(ctx context.Context, options server.Options, name string, oldKey fileFlag) (*pb.Record, error) {
	key, err := readFile(string(oldKey), evidence.ReadKey)
	if err != nil {
		return nil, err
	}
	backup := os.Stdin
	if name != "-" {
		if backup, err = os.Open(name); err != nil { //nolint:gosec // the user names the file
			return nil, badInput(err)
		}
		defer func() { _ = backup.Close() }()
	}
	return server.Restore(ctx, options, backup, key)
}
