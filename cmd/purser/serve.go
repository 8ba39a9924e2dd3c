package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/purser/purser/server"
	"github.com/purser/purser/store/evidence"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Long: "Run the service. It listens on DIR/purser.sock, keeps its log in DIR/log.db, and stops on SIGTERM.\n" +
			"SIGHUP makes it read the config's clusters and access again.\n" +
			"The default DIR is $XDG_STATE_HOME/purser, else ~/.local/state/purser.",
		Args: needs(),
	}
	logger := logFlag(cmd)
	cmd.RunE = onDataDir(cmd, func(ctx context.Context, options server.Options, _ []string) (err error) {
		if options.Log, err = logger(); err != nil {
			return err
		}
		keepHeapFloor()
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		options.Reload = reload
		return server.Run(ctx, options)
	})
	return cmd
}

// onDataDir is action for a command that opens the data directory itself. It adds the flags for that.
func onDataDir(cmd *cobra.Command, run func(context.Context, server.Options, []string) error) func(*cobra.Command, []string) error {
	var options server.Options
	cmd.Flags().StringVar(&options.ConfigFile, "config", "", "the server's YAML file")
	cmd.Flags().StringVar(&options.DataDir, "data-dir", "", "the directory of the log and the socket")
	return action(func(ctx context.Context, args []string) (err error) {
		switch {
		case options.DataDir != "":
		case cmd.Flags().Changed("data-dir"):
			err = badInput(errors.New("--data-dir is empty: name a directory"))
		default:
			options.DataDir, err = defaultDataDir()
		}
		if err != nil {
			return err
		}
		if err = run(ctx, options, args); errors.Is(err, server.ErrConfig) || errors.Is(err, evidence.ErrUnreadable) {
			return badInput(err)
		}
		return err
	})
}
