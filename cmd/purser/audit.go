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

func (c *cli) auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Export signed evidence, and verify it offline"}
	cmd.AddCommand(c.auditKey(), c.auditCheckpoint(), c.auditExport(), c.auditReceipt(), c.auditVerify(), c.auditReplay())
	return cmd
}

func (c *cli) auditKey() *cobra.Command {
	cmd := command("key", "Print the public key that verifies evidence")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		return printReply(ctx, c.format, c.audit.GetKey, &pb.GetKeyRequest{}, showKey)
	})
}

func showKey(p *page, key *pb.Key) { p.row(key.GetVerifierKey()) }

func (c *cli) auditCheckpoint() *cobra.Command {
	cmd := command("checkpoint", "Print a signed checkpoint of the log's head")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		checkpoint, err := c.audit.GetCheckpoint(ctx, &pb.GetCheckpointRequest{})
		if err != nil {
			return err
		}
		if c.format != formatTable {
			return printOne(c.format, checkpoint, nil)
		}
		_, err = fmt.Print(checkpoint.GetNote())
		return err
	})
}

func (c *cli) auditExport() *cobra.Command {
	cmd := command("export", "Print the whole log, signed, as JSON Lines")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		stream, err := c.audit.ExportLog(ctx, &pb.ExportLogRequest{})
		return download(os.Stdout, stream, err)
	})
}

func (c *cli) auditReceipt() *cobra.Command {
	cmd := command("receipt ID", "Print the evidence of one revocation, block, rotation, incident or campaign")
	cmd.Long = `Print a receipt: signed JSON, which purser audit verify checks offline. A bare ID is a revocation's. The
receipt of an incident or a campaign also has each of its revocations, blocks and rotations.`
	cmd.Example = `  purser audit receipt inc-42 > revocation.json
  purser audit receipt incident/inc-42 > incident.json`
	return c.client(cmd, func(ctx context.Context, args []string) error {
		stream, err := c.audit.ExportReceipt(ctx, &pb.ExportReceiptRequest{Revocation: args[0]})
		return download(os.Stdout, stream, err)
	})
}

func download(w io.Writer, stream grpc.ServerStreamingClient[pb.FileChunk], err error) error {
	return receive(stream, err, func(chunk *pb.FileChunk) error {
		_, err := w.Write(chunk.GetData())
		return err
	})
}
