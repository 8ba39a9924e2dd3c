package main

import (
	"context"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
)

func (c *cli) migrateCommand() *cobra.Command {
	cmd := command("migrate --data-dir DIR --to POSTGRES_URL",
		"Move the log of a stopped server into an empty PostgreSQL database")
	cmd.Long = `Copy the log, verify the copy, and mark the old file so that no server uses it again.
After a crash, run the command again. Give --config if the config names the signing key.`
	to := cmd.Flags().String("to", "", "the database's URL; put its password in PGPASSWORD, since ps shows flags")
	requireFlags(cmd, "to")
	return onDataDir(cmd, func(ctx context.Context, options server.Options, _ []string) error {
		checkpoint, keyPath, err := server.Migrate(ctx, options, *to)
		if err != nil {
			return err
		}
		return printOne(c.format, checkpoint.Message(), func(p *page, moved *pb.Checkpoint) {
			p.rowf("Log %s is in the database, verified at size %d.", moved.GetLogId(), moved.GetSize())
			p.rowf("In each replica's config, set store.postgres to its URL, and store.signingKeyFile to a copy of %s.",
				keyPath)
		})
	})
}
