package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/purser/purser/server"
)

const dataDirUsage = "the directory of the log and the socket (default: $XDG_STATE_HOME/purser, else ~/.local/state/purser)"

func serveCommand() *cobra.Command {
	var options server.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Long:  "Run the service. It listens on DIR/purser.sock, keeps its log in DIR/log.db, and stops on SIGTERM.",
		Args:  needs(),
	}
	cmd.Flags().StringVar(&options.ConfigFile, "config", "", "the YAML file that lists the clusters")
	cmd.Flags().StringVar(&options.DataDir, "data-dir", "", dataDirUsage)
	logger := logFlag(cmd)
	cmd.RunE = action(func(ctx context.Context, _ []string) (err error) {
		if options.Log, err = logger(); err == nil && options.DataDir == "" {
			options.DataDir, err = defaultDataDir()
		}
		if err != nil {
			return err
		}
		if err = server.Run(ctx, options); errors.Is(err, server.ErrConfig) {
			return badInput(err)
		}
		return err
	})
	return cmd
}
