package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) audit() pb.AuditServiceClient { return pb.NewAuditServiceClient(c.conn) }

func (c *cli) auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Hand out evidence, and verify it offline"}
	cmd.AddCommand(c.auditKey(), c.auditCheckpoint(), c.auditExport(), c.auditReceipt(), c.auditVerify(), c.auditReplay())
	return cmd
}

func (c *cli) auditKey() *cobra.Command {
	return &cobra.Command{Use: "key", Short: "Print the public key that verifies evidence", Args: needs(), RunE: c.client(func(ctx context.Context, _ []string) error {
		key, err := c.audit().GetKey(ctx, &pb.GetKeyRequest{})
		if err != nil {
			return err
		}
		return printOne(c.format, key, showKey)
	})}
}

func showKey(p *page, key *pb.Key) { p.row(key.GetVerifierKey()) }

func (c *cli) auditCheckpoint() *cobra.Command {
	return &cobra.Command{Use: "checkpoint", Short: "Print a signed checkpoint of the log's head", Args: needs(), RunE: c.client(func(ctx context.Context, _ []string) error {
		checkpoint, err := c.audit().GetCheckpoint(ctx, &pb.GetCheckpointRequest{})
		if err != nil {
			return err
		}
		if c.format != formatTable {
			return printOne(c.format, checkpoint, nil)
		}
		_, err = fmt.Print(checkpoint.GetNote())
		return err
	})}
}

func (c *cli) auditExport() *cobra.Command {
	return &cobra.Command{Use: "export", Short: "Print the whole log, signed, as JSON Lines", Args: needs(), RunE: c.client(func(ctx context.Context, _ []string) error {
		stream, err := c.audit().ExportLog(ctx, &pb.ExportLogRequest{})
		return download(os.Stdout, stream, err)
	})}
}

func (c *cli) auditReceipt() *cobra.Command {
	return &cobra.Command{Use: "receipt REVOCATION", Short: "Print one revocation's evidence, signed, as JSON", Args: needs("a revocation's ID"), RunE: c.client(func(ctx context.Context, args []string) error {
		stream, err := c.audit().ExportReceipt(ctx, &pb.ExportReceiptRequest{Revocation: args[0]})
		return download(os.Stdout, stream, err)
	})}
}

func download(w io.Writer, stream grpc.ServerStreamingClient[pb.FileChunk], err error) error {
	return receive(stream, err, func(chunk *pb.FileChunk) error {
		_, err := w.Write(chunk.GetData())
		return err
	})
}
