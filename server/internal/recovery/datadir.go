// Package recovery opens, verifies, restores and migrates a server's log. It owns the data directory:
// the log file, the last signed checkpoint, the signing key and the socket.
package recovery

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/purser/purser/store/postgres"
)

// Dir is a data directory that this process has locked.
type Dir struct {
	path, keyPath string
	// database is nil if the log is a file in the directory.
	database *postgres.Address
	// flags are the command-line flags for this directory and its key, for advice in errors.
	flags  string
	handle *os.File
	// keyAtLock is nil if there was no key.
	keyAtLock fs.FileInfo
}

// ErrUnusable is matched by the error for a path that cannot be a data directory.
var ErrUnusable = errors.New("choose another --data-dir")

// SocketPath returns where the server of a data directory listens.
func SocketPath(dir string) string { return filepath.Join(dir, "purser.sock") }

// Lock locks a directory, and creates it if it is missing. keyPath and database come from configFile.
// If they are unset, the key and the log are files in the directory.
func Lock(path, keyPath, configFile string, database *postgres.Address) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if socket, limit := SocketPath(path), len(syscall.RawSockaddrUnix{}.Path)-1; len(socket) > limit {
		return nil, fmt.Errorf("the socket's path %s has %d bytes, and this system allows %d: %w",
			socket, len(socket), limit, ErrUnusable)
	}
	d := &Dir{path: path, database: database, keyPath: filepath.Join(path, "signing.key"), flags: "--data-dir " + path}
	if keyPath != "" {
		d.keyPath, d.flags = keyPath, d.flags+" --config "+configFile
	}
	if err = os.MkdirAll(path, 0o700); err == nil {
		d.handle, err = os.Open(path) //nolint:gosec // the user names the directory
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the data directory: %w: %w", err, ErrUnusable)
	}
	if err = syscall.Flock(int(d.handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another Purser is using the data directory %s: stop it, or choose another --data-dir", path)
	}
	if err != nil {
		return nil, errors.Join(err, d.handle.Close())
	}
	d.keyAtLock, _ = os.Lstat(d.keyPath)
	return d, nil
}

// Unlock releases the directory.
func (d *Dir) Unlock() error { return errors.Join(d.handOver(), d.handle.Close()) }

func (d *Dir) logPath() string { return filepath.Join(d.path, "log.db") }

func (d *Dir) checkpointPath() string { return filepath.Join(d.path, "checkpoint") }

// lostPath keeps the checkpoint of a lost log while a restore is under way.
func (d *Dir) lostPath() string { return d.checkpointPath() + ".lost" }

// restoredPath has the time of the last restore that a replica has seen.
func (d *Dir) restoredPath() string { return d.checkpointPath() + ".restored" }

// KeyPath returns where the signing key is.
func (d *Dir) KeyPath() string { return d.keyPath }

// Listen opens the socket, for its owner only. Until the mode is set, the
// handshake's check of the peer keeps other users out.
func (d *Dir) Listen() (net.Listener, error) {
	path := SocketPath(d.path)
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket { // left by a dead server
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

// writeFile replaces a file of the directory atomically.
func (d *Dir) writeFile(path, text string) error {
	return renameio.WriteFile(path, []byte(text), 0o600, renameio.WithTempDir(d.path))
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// readOptional returns nil for a file that does not exist.
func readOptional[T any](path string, read func(io.Reader) (*T, error)) (*T, error) {
	if missing(path) {
		return nil, nil
	}
	f, err := os.Open(path) //nolint:gosec // one of the directory's own files
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	value, err := read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}
