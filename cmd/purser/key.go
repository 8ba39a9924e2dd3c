package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) newKeyCommand() *cobra.Command {
	cmd := command("new-key FILE", "Create a signing key for a server that has not started yet, and print the public key")
	cmd.Long = `Create a key for store.signingKeyFile, for example to put into a Secret.
A server that finds no key creates its own.`
	return action(cmd, func(_ context.Context, args []string) error {
		signer, err := evidence.CreateSigner(args[0])
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%s exists: choose another name, or to replace a server's key, run purser replace-key", args[0])
		}
		if err != nil {
			return badInput(err)
		}
		return printOne(c.format, &pb.Key{VerifierKey: signer.Key().String()}, showKey)
	})
}

func (c *cli) replaceKeyCommand() *cobra.Command {
	cmd := command("replace-key --data-dir DIR", "Replace a lost or leaked signing key, and print the new public key")
	cmd.Long = `Give a stopped server a new key for signing its log, and record the change. The old key is not needed.
Earlier evidence still verifies with the old public key.`
	reason := cmd.Flags().String("reason", "", reasonUsage)
	return onDataDir(cmd, func(ctx context.Context, options server.Options, _ []string) error {
		key, path, err := server.ReplaceKey(ctx, options, strings.ToValidUTF8(*reason, "\uFFFD"))
		if err != nil {
			return err
		}
		progress("The new signing key is " + path +
			". Copy it, give this public key to your auditors and log witnesses, and take a new backup.")
		return printOne(c.format, &pb.Key{VerifierKey: key.String()}, showKey)
	})
}
