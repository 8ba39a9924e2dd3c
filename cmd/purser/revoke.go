package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) revokeCommand() *cobra.Command {
	request := &pb.CreateRevocationRequest{}
	var wait bool
	cmd := &cobra.Command{
		Use:   "revoke --cluster C --class K",
		Short: "Revoke every certificate of a signer class",
		Long: "Replace a class's signer, reissue its leaves, prune the old signers, and prove on every API server replica\n" +
			"that they are refused. With --wait, the exit status is 0 only once that is proven.",
		Example: `  purser revoke --cluster prod-1 --class customer-break-glass --reason "laptop stolen" --wait`,
		Args:    needs(),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Cluster, "cluster", "", "the cluster (see purser class list)")
	flags.StringVar(&request.SignerClass, "class", "", "the signer class")
	flags.StringVar(&request.Id, "id", "", "the revocation's id; the same id and request give the same revocation (default: a new one)")
	flags.StringVar(&request.Reason, "reason", "", "why, for the log")
	flags.BoolVar(&request.Emergency, "emergency", false, "prune first, at the price of a short outage for the class")
	flags.BoolVar(&wait, "wait", false, "show each step, until the end")
	timeout := timeoutFlag(cmd)
	requireFlags(cmd, "cluster", "class")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		if request.GetId() == "" {
			// Chosen here, so that a lost reply can be asked for again.
			request.Id = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
		}
		r, err := c.revocations().CreateRevocation(ctx, request)
		switch code := status.Code(err); {
		case code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled:
			return fmt.Errorf("%s; to try again without starting a second revocation, add --id %s", status.Convert(err).Message(), request.GetId())
		case err != nil:
			return err
		case wait:
			return c.await(ctx, r.GetId(), time.Duration(*timeout))
		}
		return printOne(c.format, r, showBrief)
	})
	return cmd
}
