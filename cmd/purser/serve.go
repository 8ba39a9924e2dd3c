package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/purser/purser/server"
	"github.com/purser/purser/store/evidence"
)

func serveCommand() *cobra.Command {
	cmd := command("serve", "Run the service")
	cmd.Long = `Run the service. It listens on DIR/purser.sock, keeps its log in DIR/log.db, and stops on SIGTERM.
On SIGHUP it reloads the clusters, discover, access, approvals, notifications and audit sections of the config.
The default DIR is $XDG_STATE_HOME/purser, else ~/.local/state/purser.`
	logger := logFlag(cmd)
	return onDataDir(cmd, func(ctx context.Context, options server.Options, _ []string) (err error) {
		if options.Log, err = logger(); err != nil {
			return err
		}
		paceCollections()
		reload := make(chan os.Signal, 1)
		signal.Notify(reload, syscall.SIGHUP)
		options.Reload = reload
		options.Ready = func() {
			if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
				options.Log.Warn().Err(err).Msg("cannot tell systemd that the server is ready")
			}
		}
		return server.Run(ctx, options)
	})
}

// onDataDir is action for a command that opens the data directory itself. It adds --config and --data-dir,
// which is required if the usage line has it.
func onDataDir(cmd *cobra.Command, run func(context.Context, server.Options, []string) error) *cobra.Command {
	var options server.Options
	cmd.Flags().StringVar(&options.ConfigFile, "config", "", "the server's YAML file")
	cmd.Flags().StringVar(&options.DataDir, "data-dir", "", "the directory of the log and the socket")
	if strings.Contains(cmd.Use, "--data-dir") {
		requireFlags(cmd, "data-dir")
	}
	return action(cmd, func(ctx context.Context, args []string) (err error) {
		if options.DataDir == "" {
			if cmd.Flags().Changed("data-dir") {
				return badInputf("--data-dir is empty: name a directory")
			}
			if options.DataDir, err = defaultDataDir(); err != nil {
				return err
			}
		}
		if err = run(ctx, options, args); errors.Is(err, server.ErrConfig) || errors.Is(err, evidence.ErrUnreadable) {
			return badInput(err)
		}
		return err
	})
}
