package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
)

func (c *cli) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate --data-dir DIR --to POSTGRES_URL",
		Short: "Move the log of a stopped server into an empty PostgreSQL database",
		Long: "Copy the log, verify the copy, and mark the file so that no server goes on with it. After a crash, run it again.\n" +
			"Give --config if that names the signing key.",
		Args: needs(),
	}
	to := cmd.Flags().String("to", "", "the database's URL; other users of this machine can read it, so give its password in PGPASSWORD")
	cmd.RunE = onDataDir(cmd, func(ctx context.Context, options server.Options, _ []string) error {
		checkpoint, keyPath, err := server.Migrate(ctx, options, *to)
		if err != nil {
			return err
		}
		return printOne(c.format, checkpoint.Message(), func(p *page, moved *pb.Checkpoint) {
			p.row(fmt.Sprintf("Log %s is in the database, verified at size %d.", moved.GetLogId(), moved.GetSize()))
			p.row(fmt.Sprintf("In each replica's config, set store.postgres to its URL, and store.signingKeyFile to a copy of %s.", keyPath))
		})
	})
	requireFlags(cmd, "data-dir", "to")
	return cmd
}
