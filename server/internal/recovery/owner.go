package recovery

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// handOver gives what root has written to the directory's owner, whose server could not read it otherwise.
// A key that the config names elsewhere keeps its owner, unless it has been replaced.
func (d *Dir) handOver() error {
	info, err := d.handle.Stat()
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	if !ok || owner.Uid == 0 {
		return nil
	}
	paths := []string{d.logPath(), d.checkpointPath(), d.lostPath(), d.restoredPath()}
	if key, _ := os.Lstat(d.keyPath); filepath.Dir(d.keyPath) == d.path || !os.SameFile(key, d.keyAtLock) {
		paths = append(paths, d.keyPath)
	}
	for _, path := range paths {
		switch failed := os.Lchown(path, int(owner.Uid), int(owner.Gid)); {
		case errors.Is(failed, fs.ErrNotExist):
		case errors.Is(failed, fs.ErrPermission), errors.Is(failed, syscall.EINVAL):
			// Root in a container may have no such right, and is then the server's user too.
		default:
			err = errors.Join(err, failed)
		}
	}
	return err
}
