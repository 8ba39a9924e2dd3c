package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
)

func (c *cli) replaceKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace-key --data-dir DIR",
		Short: "Replace a lost or leaked signing key, and print the new public key",
		Long: "Give a stopped server a new key for signing its log, and record that. The old key is not needed.\n" +
			"Evidence from before still verifies with the old public key.",
		Args: needs(),
	}
	reason := cmd.Flags().String("reason", "", "why, for the log")
	cmd.RunE = onDataDir(cmd, func(ctx context.Context, options server.Options, _ []string) error {
		key, path, err := server.ReplaceKey(ctx, options, strings.ToValidUTF8(*reason, "\uFFFD"))
		if err != nil {
			return err
		}
		progress("The new signing key is " + path + ". Copy it, give this public key to your auditors, and take a new backup.")
		return printOne(c.format, &pb.Key{VerifierKey: key.String()}, showKey)
	})
	requireFlags(cmd, "data-dir")
	return cmd
}
