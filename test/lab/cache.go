package lab

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// cacheDir returns a place in the user's cache. It may not exist yet.
func cacheDir(name string) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	return filepath.Join(cache, "purser", name)
}

// lock waits until no other test package, which may run at the same time, is making this path.
func lock(path string) (unlock func(), _ error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // it has only programs
		return nil, err
	}
	file, err := os.Create(path + ".lock")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}
