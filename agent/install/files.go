package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// access is a file's mode and owner.
type access struct {
	Mode     fs.FileMode
	UID, GID int
}

func ownedByRoot(mode fs.FileMode) access { return access{mode, os.Geteuid(), os.Getegid()} }

func (h Host) accessOf(path string) (access, error) {
	info, err := os.Lstat(h.path(path))
	if err != nil {
		return access{}, err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.Mode().IsRegular() && !info.IsDir() {
		return access{}, fmt.Errorf("%s is a link or a special file, which Purser does not replace: put a copy there", path)
	}
	return access{info.Mode().Perm(), int(stat.Uid), int(stat.Gid)}, nil
}

func (h Host) setAccess(path string, a access) error {
	return errors.Join(os.Lchown(h.path(path), a.UID, a.GID), os.Chmod(h.path(path), a.Mode))
}

// file is what a path of the node should hold.
type file struct {
	path string
	data []byte
	access
}

func (h Host) holds(f file) bool {
	data, readErr := h.read(f.path)
	current, err := h.accessOf(f.path)
	return readErr == nil && err == nil && current == f.access && bytes.Equal(data, f.data)
}

// write is atomic and durable. The temporary file's name starts with a dot, so the kubelet never takes it for a pod.
func (h Host) write(f file) error {
	dir := filepath.Dir(h.path(f.path))
	pending, err := renameio.NewPendingFile(h.path(f.path), renameio.WithTempDir(dir))
	if err == nil {
		defer func() { _ = pending.Cleanup() }()
		_, err = pending.Write(f.data)
		err = errors.Join(err, pending.Chown(f.UID, f.GID), pending.Chmod(f.Mode))
	}
	if err == nil {
		err = errors.Join(pending.CloseAtomicallyReplace(), syncDir(dir))
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", f.path, err)
	}
	return nil
}

// mkdir also creates the parents, durably.
func (h Host) mkdir(dir string, mode fs.FileMode) error {
	if h.has(dir) {
		return nil
	}
	if err := h.mkdir(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(h.path(dir), mode); err != nil {
		return err
	}
	return errors.Join(os.Chmod(h.path(dir), mode), syncDir(h.path(filepath.Dir(dir)))) // whatever the umask
}

func syncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // a fixed path
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// remove deletes a file or an empty directory. A directory that holds someone else's files stays.
func (h Host) remove(path string) (removed bool, _ error) {
	err := os.Remove(h.path(path))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTEMPTY) {
		return false, nil
	}
	return err == nil, err
}

// agentFiles returns the agent's two files, and the state, orders and temporary files that it keeps beside them.
func (h Host) agentFiles() []string { return append(h.filesBeside(Out), h.filesBeside(AuthzOut)...) }

func (h Host) filesBeside(out string) (paths []string) {
	names, _ := fs.Glob(os.DirFS(h.path(outDir)), "*"+filepath.Base(out)+"*") // the pattern is valid
	for _, name := range names {
		paths = append(paths, filepath.Join(outDir, name))
	}
	return paths
}
