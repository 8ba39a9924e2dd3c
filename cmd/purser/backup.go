package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the log of a running server",
		Long: "Save the log's records and a checkpoint. FILE appears only once it is whole and verified, and replaces nothing but\n" +
			"a backup that it extends. It does not hold the signing key, which a restore needs: keep a copy of that apart.",
		Args: needs("a FILE"),
		RunE: c.client(func(ctx context.Context, args []string) error {
			earlier, err := earlierBackup(args[0])
			if err != nil {
				return badInput(err)
			}
			file, err := renameio.NewPendingFile(args[0], renameio.WithTempDir(filepath.Dir(args[0])), renameio.WithPermissions(0o600))
			if err != nil {
				return badInput(fmt.Errorf("cannot write %s: %w", args[0], errors.Unwrap(err)))
			}
			defer func() { _ = file.Cleanup() }()
			checkpoint, err := c.saveVerified(ctx, file, earlier)
			if err == nil {
				err = file.CloseAtomicallyReplace()
			}
			if err != nil {
				return err
			}
			return printOne(c.format, checkpoint, func(p *page, saved *pb.Checkpoint) {
				p.row(fmt.Sprintf("Saved log %s at size %d to %s. A restore also needs the signing key.", saved.GetLogId(), saved.GetSize(), args[0]))
			})
		}),
	}
}

// earlierBackup returns the checkpoint of the backup that has this name, or nil if the name is free.
func earlierBackup(name string) (*evidence.Checkpoint, error) {
	info, err := os.Stat(name)
	switch {
	case name == "" || name == "-":
		return nil, errors.New("name a file: to print the log, use purser audit export")
	case err != nil || info.Mode().IsRegular() && info.Size() == 0:
		return nil, nil
	case info.Mode().IsRegular():
		file, err := os.Open(name) //nolint:gosec // the user names the file
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		if checkpoint, err := evidence.LastCheckpoint(file, info.Size()); err == nil {
			return checkpoint, nil
		}
	}
	return nil, fmt.Errorf("%s exists and is not a backup: choose another name", name)
}

// saveVerified reads the file back, since a backup is found to be bad when it is too late.
func (c *cli) saveVerified(ctx context.Context, file io.ReadWriteSeeker, earlier *evidence.Checkpoint) (*pb.Checkpoint, error) {
	// This goes first, since it needs the higher role.
	stream, err := c.audit().CreateBackup(ctx, &pb.CreateBackupRequest{})
	if err := download(file, stream, err); err != nil {
		return nil, err
	}
	public, err := c.audit().GetKey(ctx, &pb.GetKeyRequest{})
	if err != nil {
		return nil, err
	}
	key, err := evidence.ReadKey(strings.NewReader(public.GetVerifierKey()))
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	report, err := evidence.Verify(file, evidence.Options{Key: key, Since: earlier})
	switch {
	case err != nil && earlier != nil:
		return nil, fmt.Errorf("the backup that is there was left, since the server's log does not go on from it: %w; if you expect that, choose another name", err)
	case err != nil:
		return nil, fmt.Errorf("the backup does not verify, and was not kept: %w", err)
	}
	return report.Checkpoint.Message(), nil
}
