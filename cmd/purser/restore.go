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
		Args:  needs("a FILE"),
	}
	cmd.Flags().Var(&oldKey, "old-key", "the public key of a backup whose signing key is lost or was replaced")
	cmd.RunE = onDataDir(cmd, func(ctx context.Context, options server.Options, args []string) error {
		key, err := readFile(string(oldKey), evidence.ReadKey)
		if err != nil {
			return err
		}
		backup := os.Stdin
		if args[0] != "-" {
			if backup, err = os.Open(args[0]); err != nil {
				return badInput(err)
			}
		}
		defer func() { _ = backup.Close() }()
		record, err := server.Restore(ctx, options, backup, key)
		if err != nil {
			return err
		}
		return printOne(c.format, record, func(p *page, r *pb.Record) {
			p.row(fmt.Sprintf("Record %d: %s.", r.GetSeq(), catalog.Describe(r)))
			p.row("Start purser serve. Each class then adopts the signer and the bundle that it finds.")
			p.row("Campaigns, AWS accounts and pools stay paused until you resume them.")
		})
	})
	requireFlags(cmd, "data-dir")
	return cmd
}
