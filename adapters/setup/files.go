package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/purser/purser/adapters/input"
)

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// writeFile replaces a file atomically, unless it has the content already. Only its owner can read the new file.
func writeFile(path string, data []byte) (Change, error) {
	change := Created
	if current, err := input.NodeFile.ReadFile(path); err == nil {
		if change = Updated; bytes.Equal(current, data) {
			return Unchanged, nil
		}
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // the user may keep the config in a repository
	}
	options := []renameio.Option{renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600)}
	file, err := renameio.NewPendingFile(path, options...)
	if err == nil {
		defer func() { _ = file.Cleanup() }()
		if _, err = file.Write(data); err == nil {
			err = file.CloseAtomicallyReplace()
		}
	}
	if err != nil {
		return change, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return change, nil
}
