// Purser ends leaked Kubernetes credentials, and proves it.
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

	"github.com/purser/purser/adapters/input"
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
		// Cobra rejected the command line, and no command ran.
		message := strings.Join(strings.Fields(err.Error()), " ")
		fmt.Fprintf(os.Stderr, "error: %s\nSee '%s --help'.\n", escape(hidePasswords(message)), cmd.CommandPath())
		return exitUsage
	}
	fmt.Fprintf(os.Stderr, "error: %s\n", escape(hidePasswords(failed.message)))
	return failed.exit
}

var databaseURL = regexp.MustCompile(
	`(?i)(postgres(?:ql)?://)[^"]*(?::[^"]*@|password=)[^"]*|(postgres(?:ql)?://)[^"@ ]*:[^"@/ ]*"`)

// hidePasswords redacts a database URL that was given in the wrong place, which an error would echo.
func hidePasswords(message string) string { return databaseURL.ReplaceAllString(message, "$1$2…") }

func newRoot() *cobra.Command {
	c := newCLI()
	version, commit := buildInfo()
	root := &cobra.Command{
		Use:   "purser",
		Short: "End leaked Kubernetes credentials, and prove it",
		Long: `Purser ends leaked Kubernetes credentials, and proves it on every API server replica: see purser contain.
It also keeps pools of AWS accounts, hands them to claims, and cleans them for reuse; and it
validates Hive ClusterDeployments.

Exit status: 0 done; 1 refused, failed, timed out or not proven; 2 wrong usage or unreadable input.`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&c.address, "server", "", "the server's address, host:port or "+
		"unix:///path/purser.sock (default: $PURSER_SERVER, else the socket in the default data directory)")
	c.remote.addFlags(root)
	root.PersistentFlags().VarP(&c.format, "output", "o", "table, json or yaml")
	root.AddCommand(
		serveCommand(), agentCommand(), graphCommand(), c.whoamiCommand(), c.versionCommand(version, commit),
		c.containCommand(), c.incidentCommand(), c.blockCommand(), c.rotationCommand(),
		c.revokeCommand(), c.revocationCommand(), c.campaignCommand(), c.classCommand(), c.historyCommand(),
		c.identifyCommand(), c.credentialCommand(), c.auditCommand(), c.doctorCommand(), c.orderCommand(),
		c.accountCommand(), c.claimCommand(), c.poolCommand(), c.validateCommand(),
		c.backupCommand(), c.restoreCommand(), c.migrateCommand(), c.newKeyCommand(), c.replaceKeyCommand(),
		c.initCommand(), c.nodeCommand(), c.uiCommand(),
	)
	root.AddCommand(c.approvalCommands()...)
	root.AddCommand(c.loginCommands()...)
	root.InitDefaultCompletionCmd()
	requireSubcommands(root)
	refuseRepeats(root)
	return root
}

// failure is an error of a command that ran.
type failure struct {
	message string
	exit    int
}

func (f failure) Error() string { return f.message }

// badInput marks wrong usage, or input that cannot be read.
func badInput(err error) error { return failure{err.Error(), exitUsage} }

func badInputf(format string, args ...any) error { return badInput(fmt.Errorf(format, args...)) }

// action makes run the body of cmd, and gives each error an exit status.
func action(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd.Context(), args)
		switch {
		case err == nil || errors.As(err, new(failure)):
			return err
		case input.PastLimit(err):
			return badInput(err)
		case status.Code(err) == codes.InvalidArgument:
			return failure{status.Convert(err).Message(), exitUsage}
		case errors.Is(err, syscall.ENOSPC):
			err = fmt.Errorf("%w: make room and try again", err)
		}
		return failure{status.Convert(err).Message(), exitFailed}
	}
	return cmd
}
