// Package credcache keeps a user's credentials and logins from one command to the next, in files that only that user
// can read.
package credcache

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/purser/purser/adapters/input"
)

// Entry is a client certificate with its key, and the way to the API server that takes it.
type Entry struct {
	// Cert, Key and ServerCAs are in PEM.
	Cert, Key, ServerCAs         []byte
	Server, ServerName, ProxyURL string
	IssueTime, NotAfter          time.Time
}

// Stale reports whether less than a fifth of the lifetime is left.
func (e *Entry) Stale(now time.Time) bool { return e.NotAfter.Sub(now) < e.NotAfter.Sub(e.IssueTime)/5 }

// Slot is the place of one entry.
type Slot struct{ path string }

// Open returns the slot of a request, which any text stands for. It makes the directory private, or fails.
func Open(dir, request string) (*Slot, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return nil, err
	case !owned(info):
		return nil, fmt.Errorf("%s belongs to another user", dir)
	}
	name := fmt.Sprintf("%x.json", sha256.Sum256([]byte(request)))
	return &Slot{filepath.Join(dir, name)}, os.Chmod(dir, 0o700) //nolint:gosec // it is a directory
}

func owned(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

func (s *Slot) private() bool {
	info, err := os.Lstat(s.path)
	return err == nil && info.Mode()&^0o700 == 0 && owned(info)
}

// Load returns nil unless the slot has an entry that is intact, unexpired and private.
func (s *Slot) Load(now time.Time) *Entry {
	entry := read[Entry](s)
	if entry == nil || !now.Before(entry.NotAfter) {
		return nil
	}
	return entry
}

// read returns nil unless the slot's file is intact and private.
func read[T Entry | Login](s *Slot) *T {
	if !s.private() {
		return nil
	}
	value := new(T)
	if data, err := input.Credential.ReadFile(s.path); err != nil || json.Unmarshal(data, value) != nil {
		return nil
	}
	return value
}

// Lock makes parallel commands ask for one credential. Without wait, it fails while another process holds the slot.
func (s *Slot) Lock(wait bool) (unlock func() error, err error) {
	file, err := os.OpenFile(s.path+".lock", os.O_CREATE|os.O_TRUNC|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	how := syscall.LOCK_EX
	if !wait {
		how |= syscall.LOCK_NB
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file.Close, nil
}

// Save replaces the entry, and deletes each file of the cache that is older than maxAge.
func (s *Slot) Save(entry *Entry, maxAge time.Duration) error {
	dir := filepath.Dir(s.path)
	files, _ := os.ReadDir(dir) // the write reports a directory that is gone
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			_ = os.Remove(filepath.Join(dir, file.Name())) // another process may have done it
		}
	}
	return write(s, entry)
}

func write[T Entry | Login](s *Slot, value *T) error {
	dir := filepath.Dir(s.path)
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(s.path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil || s.private() {
		return err
	}
	return errors.Join(fmt.Errorf("no file in %s can be private: set XDG_CACHE_HOME", dir), os.Remove(s.path))
}
