package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
)

func (c *cli) accountImport() *cobra.Command {
	var file fileFlag
	cmd := command("import -f FILE", "Import aws-account-operator's Accounts")
	cmd.Long = `Import the Accounts of a file, with their AccountClaims: all of them, or none.
They start paused, and Purser does nothing to them in AWS until you resume them.`
	cmd.Example = "  kubectl get accounts,accountclaims -A -o yaml | purser account import -f -"
	cmd.Flags().VarP(&file, "filename", "f", "YAML or JSON, or - for stdin")
	requireFlags(cmd, "filename")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		input, err := openInput(string(file))
		if err != nil {
			return badInput(err)
		}
		defer func() { _ = input.Close() }()
		response, err := c.sendImport(ctx, inputName(string(file)), input)
		if err != nil {
			return err
		}
		progressEach("note", response.GetNotes())
		return printOne(c.format, response, showImport)
	})
}

func (c *cli) sendImport(ctx context.Context, name string, file io.Reader) (*pb.ImportAccountsResponse, error) {
	// Cancel the stream on a read error, so that the server does not import a truncated file.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.accounts.ImportAccounts(ctx)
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
			break // CloseAndRecv returns the cause
		}
	}
	return stream.CloseAndRecv()
}

func showImport(p *page, r *pb.ImportAccountsResponse) {
	p.rowf("Accounts: %d imported, %d unchanged, %d updated.",
		len(r.GetImported()), len(r.GetUnchanged()), len(r.GetUpdated()))
	if len(r.GetImported()) > 0 {
		p.row("They are paused. Once aws-account-operator is stopped, run purser account resume ID for each.")
	}
}

func (c *cli) accountExport() *cobra.Command {
	cmd := command("export", "Print all accounts as one List in aws-account-operator's format: YAML, or JSON with -o json")
	return c.client(cmd, func(ctx context.Context, _ []string) error {
		var list strings.Builder
		stream, err := c.accounts.ExportAccounts(ctx, &pb.ExportAccountsRequest{})
		if err := download(&list, stream, err); err != nil {
			return err
		}
		return c.format.printDocument(list.String())
	})
}
