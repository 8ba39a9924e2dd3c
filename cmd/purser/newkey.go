package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) newKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "new-key FILE",
		Short: "Make a signing key for a server that has not started yet, and print the public key",
		Long:  "Make a key for store.signingKeyFile, such as one to put into a Secret. A server that finds no key makes its own.",
		Args:  needs("a FILE"),
		RunE: action(func(_ context.Context, args []string) error {
			signer, err := evidence.CreateSigner(args[0])
			if errors.Is(err, fs.ErrExist) {
				err = fmt.Errorf("%s exists: choose another name, or to replace a server's key, run purser replace-key", args[0])
			}
			if err != nil {
				return badInput(err)
			}
			return printOne(c.format, &pb.Key{VerifierKey: signer.Key().String()}, showKey)
		}),
	}
}
