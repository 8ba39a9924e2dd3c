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
	cmd.AddCommand(c.auditKey(), c.auditWitnesses(), c.auditCheckpoint(), c.auditExport(), c.auditReceipt(),
		c.auditVerify(), c.auditReplay())
	return cmd
}

func (c *cli) auditKey() *cobra.Command {
	cmd := command("key", "Print the public key that verifies evidence")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		return printReply(ctx, c.format, c.audit.GetKey, &pb.GetKeyRequest{}, showKey)
	})
}

func showKey(p *page, key *pb.Key) { p.row(key.GetVerifierKey()) }

func (c *cli) auditWitnesses() *cobra.Command {
	cmd := command("witnesses", "Print what a log witness must register, and ask each log witness to cosign")
	cmd.Long = `Print the log's origin and its public key, which the operator of a log witness must register. Then ask
each witness in audit.witnesses to cosign the log's head, and print how it answers.`
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		return printReply(ctx, c.format, c.audit.GetLogWitnesses, &pb.GetLogWitnessesRequest{}, showLogWitnesses)
	})
}

func showLogWitnesses(p *page, all *pb.LogWitnesses) {
	p.field("Origin", all.GetOrigin())
	p.field("Key", all.GetVerifierKey())
	if len(all.GetWitnesses()) == 0 {
		p.section("The config has no audit.witnesses.")
	}
	table(p, all.GetWitnesses(), []string{"WITNESS", "URL", "STATE", "SIZE", "COSIGNED"}, func(w *pb.LogWitness) []string {
		if w.GetCosignTime() == nil {
			return []string{w.GetId(), w.GetUrl(), w.GetState(), "-", "-"}
		}
		return []string{w.GetId(), w.GetUrl(), w.GetState(), fmt.Sprint(w.GetSize()), stamp(w.GetCosignTime())}
	})
	for _, w := range all.GetWitnesses() {
		if w.GetProblem() != "" {
			p.sectionf("%s: %s.", w.GetId(), w.GetProblem())
		}
	}
}

func (c *cli) auditCheckpoint() *cobra.Command {
	cmd := command("checkpoint", "Print a signed checkpoint of the log's head")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		checkpoint, err := c.audit.GetCheckpoint(ctx, &pb.GetCheckpointRequest{})
		if err != nil {
			return err
		}
		if progressEach("warning", checkpoint.GetWarnings()); c.format != formatTable {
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
		progressEach("warning", chunk.GetWarnings())
		_, err := w.Write(chunk.GetData())
		return err
	})
}
