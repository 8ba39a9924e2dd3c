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
	cmd := command("backup FILE", "Save the log of a running server")
	cmd.Long = `Save the log's records and a checkpoint. FILE appears only once it is complete and verified. An
existing FILE is replaced only if it is an earlier backup of the same log.
A backup does not hold the signing key, which a restore needs: keep a copy of the key elsewhere.`
	return c.client(cmd, func(ctx context.Context, args []string) error {
		earlier, err := earlierBackup(args[0])
		if err != nil {
			return badInput(err)
		}
		tempDir := renameio.WithTempDir(filepath.Dir(args[0]))
		file, err := renameio.NewPendingFile(args[0], tempDir, renameio.WithPermissions(0o600))
		if err != nil {
			return badInputf("cannot write %s: %v", args[0], errors.Unwrap(err))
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
			p.rowf("Saved log %s at size %d to %s. A restore also needs the signing key.",
				saved.GetLogId(), saved.GetSize(), args[0])
		})
	})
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

// saveVerified downloads a backup and reads it back, since a restore is too late to find that it is bad.
func (c *cli) saveVerified(
	ctx context.Context, file io.ReadWriteSeeker, earlier *evidence.Checkpoint,
) (*pb.Checkpoint, error) {
	// CreateBackup comes first, since it needs a higher role than GetKey.
	stream, err := c.audit.CreateBackup(ctx, &pb.CreateBackupRequest{})
	if err := download(file, stream, err); err != nil {
		return nil, err
	}
	public, err := c.audit.GetKey(ctx, &pb.GetKeyRequest{})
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
		return nil, fmt.Errorf("the existing backup was kept, since the server's log does not extend it: %w; "+
			"if you expect that, choose another name", err)
	case err != nil:
		return nil, fmt.Errorf("the backup does not verify, and was not kept: %w", err)
	}
	return report.Checkpoint.Message(), nil
}
