// Purser revokes leaked Kubernetes client certificates, and proves it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	var failed failure
	if !errors.As(err, &failed) {
		// Cobra found it, before any command ran.
		message := strings.Join(strings.Fields(err.Error()), " ")
		fmt.Fprintf(os.Stderr, "error: %s\nSee '%s --help'.\n", escape(hidePasswords(message)), cmd.CommandPath())
		return exitUsage
	}
	fmt.Fprintf(os.Stderr, "error: %s\n", escape(hidePasswords(failed.message)))
	return failed.exit
}

var databaseURL = regexp.MustCompile(`(?i)(postgres(?:ql)?://)[^"]*(?::[^"]*@|password=)[^"]*|(postgres(?:ql)?://)[^"@ ]*:[^"@/ ]*"`)

// hidePasswords is for a database's URL that was given in the wrong place, and is quoted back.
func hidePasswords(message string) string { return databaseURL.ReplaceAllString(message, "$1$2…") }

func newRoot() *cobra.Command {
	c := &cli{format: formatTable}
	root := &cobra.Command{
		Use:           "purser",
		Short:         "Revoke leaked Kubernetes client certificates, and prove it",
		Long:          "Purser revokes leaked Kubernetes client certificates, and proves it on every API server replica.\nIt also keeps pools of AWS accounts, hands them to claims, and cleans them for reuse; and it guards Hive ClusterDeployments.\n\nExit status: 0 done; 1 refused, failed, timed out or not proven; 2 wrong usage or unreadable input.",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&c.address, "server", "", "the server's address, host:port or unix:///path/purser.sock (default: $PURSER_SERVER, else the socket in the default data directory)")
	c.remote.addFlags(root)
	root.PersistentFlags().VarP(&c.format, "output", "o", "table, json or yaml")
	root.AddCommand(
		serveCommand(), agentCommand(),
		c.revokeCommand(), c.revocationCommand(), c.campaignCommand(), c.identifyCommand(), c.credentialCommand(), c.classCommand(), c.historyCommand(),
		c.accountCommand(), c.claimCommand(), c.poolCommand(), c.validateCommand(),
		c.auditCommand(), c.backupCommand(), c.restoreCommand(), c.migrateCommand(), c.newKeyCommand(), c.replaceKeyCommand(),
		graphCommand(), c.whoamiCommand(), c.versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	requireSubcommands(root)
	refuseRepeats(root)
	return root
}

// requireSubcommands makes a misspelt subcommand an error. Cobra would print the help and exit 0.
func requireSubcommands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.HasSubCommands() || cmd.Runnable() {
			continue
		}
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			if len(args) == 0 {
				return fmt.Errorf("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
			}
			return fmt.Errorf("unknown command %q: %s has %s", args[0], cmd.Name(), strings.Join(names, ", "))
		}
		requireSubcommands(cmd)
	}
}

// failure is an error of a command that ran.
type failure struct {
	message string
	exit    int
}

func (f failure) Error() string { return f.message }

// badInput marks wrong usage, or input that cannot be read.
func badInput(err error) error { return failure{err.Error(), exitUsage} }

// action gives each error of a command its exit status.
func action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd.Context(), args)
		if err == nil || errors.As(err, new(failure)) {
			return err
		}
		if s := status.Convert(err); s.Code() == codes.InvalidArgument {
			return failure{s.Message(), exitUsage}
		}
		if errors.Is(err, syscall.ENOSPC) {
			err = fmt.Errorf("%w: make room and try again", err)
		}
		return failure{status.Convert(err).Message(), exitFailed}
	}
}

// needs accepts exactly the named arguments.
func needs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %.100q", args[len(names)])
		}
		return nil
	}
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}
