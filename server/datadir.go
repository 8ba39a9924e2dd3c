package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/uuid"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
)

// SocketPath returns where the server of a data directory listens.
func SocketPath(dataDir string) string { return filepath.Join(dataDir, "purser.sock") }

// dataDir is the absolute path of a data directory.
type dataDir string

func newDataDir(path string) (dataDir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if socket, limit := SocketPath(path), len(syscall.RawSockaddrUnix{}.Path)-1; len(socket) > limit {
		return "", fmt.Errorf("the socket's path %s has %d bytes, and this system allows %d: choose a shorter --data-dir", socket, len(socket), limit)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", fmt.Errorf("cannot make the data directory: %w: choose another --data-dir", err)
	}
	return dataDir(path), nil
}

func (d dataDir) logPath() string { return filepath.Join(string(d), "log.db") }

// openLog opens the log, and makes one if there is none. Its lock is the lock on the directory.
func (d dataDir) openLog() (store.Log, error) {
	if _, err := os.Lstat(d.logPath()); errors.Is(err, fs.ErrNotExist) {
		if err := bolt.Create(d.logPath(), uuid.NewString()); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("cannot create the log: %w", err)
		}
	}
	log, err := bolt.Open(d.logPath())
	return log, d.logError(err)
}

// logError names the log's file, and the way out.
func (d dataDir) logError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolt.ErrLocked):
		return fmt.Errorf("another Purser is using the data directory %s: stop it, or choose another --data-dir", d)
	}
	return fmt.Errorf("%s: %w", d.logPath(), err)
}

// listen opens the socket for its owner alone. Until the mode is set, the
// handshake's own check of the caller keeps others out.
func (d dataDir) listen() (net.Listener, error) {
	path := SocketPath(string(d))
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot open the socket: %w", err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
