package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) accountImport() *cobra.Command {
	var file fileFlag
	cmd := &cobra.Command{
		Use:     "import -f FILE",
		Short:   "Take over aws-account-operator's Accounts",
		Long:    "Import the Accounts of a file, with their AccountClaims: all, or none. They start paused, and nothing is done to them in AWS until you resume them.",
		Example: "  kubectl get accounts,accountclaims -A -o yaml | purser account import -f -",
		Args:    needs(),
	}
	cmd.Flags().VarP(&file, "filename", "f", "YAML or JSON, or - for stdin")
	requireFlags(cmd, "filename")
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		var refusal error
		response, err := readFile(string(file), func(r io.Reader) (response *pb.ImportAccountsResponse, err error) {
			response, refusal = c.sendImport(ctx, string(file), r)
			return response, nil
		})
		if err = cmp.Or(err, refusal); err != nil { // the server's error names the file already
			return err
		}
		for _, note := range response.GetNotes() {
			progress("note: " + note)
		}
		return printOne(c.format, response, showImport)
	})
	return cmd
}

func (c *cli) sendImport(ctx context.Context, name string, file io.Reader) (*pb.ImportAccountsResponse, error) {
	if name == "-" {
		name = "stdin"
	}
	// If this ends early, the server must not take the part for the whole.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.accounts().ImportAccounts(ctx)
	if err != nil {
		return nil, err
	}
	for more := true; more; {
		var part bytes.Buffer
		_, err := io.CopyN(&part, file, 256<<10)
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return nil, badInput(err)
		}
		if stream.Send(&pb.ImportAccountsRequest{FileName: name, Data: part.Bytes()}) != nil {
			break // the answer says why
		}
	}
	return stream.CloseAndRecv()
}

func showImport(p *page, r *pb.ImportAccountsResponse) {
	p.row(fmt.Sprintf("Accounts: %d imported, %d unchanged, %d updated.", len(r.GetImported()), len(r.GetUnchanged()), len(r.GetUpdated())))
	if len(r.GetImported()) > 0 {
		p.row("They are paused. Once aws-account-operator is stopped, run purser account resume ID for each.")
	}
}

func (c *cli) accountExport() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print all accounts as one List in aws-account-operator's format: YAML, or JSON with -o json", Args: needs()}
	cmd.RunE = c.client(func(ctx context.Context, _ []string) error {
		var list strings.Builder
		stream, err := c.accounts().ExportAccounts(ctx, &pb.ExportAccountsRequest{})
		if err := receive(stream, err, func(chunk *pb.FileChunk) error { _, err := list.Write(chunk.GetData()); return err }); err != nil {
			return err
		}
		return c.format.printDocument(list.String())
	})
	return cmd
}
