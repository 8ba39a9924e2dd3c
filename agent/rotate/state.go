package rotate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/purser/purser/adapters/input"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// StateDir is mounted into no pod of the control plane.
	StateDir  = "/var/lib/purser-agent"
	statePath = StateDir + "/rotation.json"
)

// state is what a node keeps of a rotation. It has private keys.
type state struct {
	Run    string       `json:"run,omitempty"`
	Stage  pb.NodeStage `json:"stage,omitempty"`
	Backup []file       `json:"backup,omitempty"`
	// Touched says that a file may differ from the backup.
	Touched bool `json:"touched,omitempty"`

	// The keys are in PEM, but for SealKey. The certificates are in DER.
	KubeletKey  []byte `json:"kubeletKey,omitempty"`
	SealKey     []byte `json:"sealKey,omitempty"`
	CAKey       []byte `json:"caKey,omitempty"`
	KubeletCert []byte `json:"kubeletCert,omitempty"`
	OldProbe    []byte `json:"oldProbe,omitempty"`

	Before   []*pb.ServerAnswer `json:"before,omitempty"`
	After    []*pb.ServerAnswer `json:"after,omitempty"`
	Relapses uint32             `json:"relapses,omitempty"`
	// Created and Purge are the helper's. Purged is the last round of the latter that is complete.
	Created *pb.NewCA `json:"created,omitempty"`
	Purge   *pb.Purge `json:"purge,omitempty"`
	Purged  uint32    `json:"purged,omitempty"`

	// Pending has the files that are being written. A certificate and its key must not stay apart.
	Pending []file `json:"pending,omitempty"`
	// Restarts has the components whose files have changed, with the processes that must go, once those are known.
	Restarts map[Component][]int `json:"restarts,omitempty"`
}

// file is the content of a path. With neither Data nor Link, there is no such path.
type file struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode,omitempty"`
	Data []byte      `json:"data,omitempty"`
	Link string      `json:"link,omitempty"`
}

func (n *Node) load() error {
	data, err := os.ReadFile(n.path(statePath))
	if errors.Is(err, fs.ErrNotExist) {
		data, err = []byte("{}"), nil
	}
	if n.state, n.saved = (state{}), data; err != nil || json.Unmarshal(data, &n.state) != nil {
		return errors.New(statePath + " cannot be read") // a decoder's error could quote a key
	}
	return nil
}

// save leaves no file once there is nothing to keep.
func (n *Node) save() error {
	data, err := json.Marshal(n.state)
	if err != nil || bytes.Equal(data, n.saved) {
		return err
	}
	f := file{Path: statePath}
	if string(data) != "{}" {
		f.Data, f.Mode, err = data, 0o600, os.MkdirAll(n.path(StateDir), 0o700)
	}
	if err = cmp.Or(err, n.write(f)); err == nil {
		n.saved = data
	}
	return err
}

// Unfinished reports whether a rotation has changed the node under root, and has not ended.
func Unfinished(root string) bool {
	n := &Node{Root: root}
	return n.load() != nil || n.state.Touched
}

func (n *Node) snapshot(path string) (f file, err error) {
	f.Path = path
	switch info, statErr := os.Lstat(n.path(path)); {
	case errors.Is(statErr, fs.ErrNotExist):
	case statErr != nil:
		err = statErr
	case info.Mode()&fs.ModeSymlink != 0:
		f.Link, err = os.Readlink(n.path(path))
	default:
		f.Mode = info.Mode().Perm()
		f.Data, err = input.NodeFile.ReadFile(n.path(path))
	}
	return f, err
}

// write is atomic and durable.
func (n *Node) write(f file) (err error) {
	path := n.path(f.Path)
	dir := filepath.Dir(path)
	switch {
	case f.Link != "":
		err = renameio.Symlink(f.Link, path)
	case f.Data != nil:
		err = renameio.WriteFile(path, f.Data, f.Mode, renameio.WithTempDir(dir), renameio.WithStaticPermissions(f.Mode))
	default:
		if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	if err = cmp.Or(err, syncDir(dir)); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, cmp.Or(errors.Unwrap(err), err))
	}
	return n.Machine.Wrote(f.Path)
}

func syncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // a fixed path
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// differing gives a file with no mode the one that it has.
func (n *Node) differing(files []file) (changed []file, _ error) {
	for _, f := range files {
		current, err := n.snapshot(f.Path)
		if err != nil {
			return nil, err
		}
		if f.Mode = cmp.Or(f.Mode, current.Mode, 0o600); !bytes.Equal(current.Data, f.Data) || current.Link != f.Link {
			changed = append(changed, f)
		}
	}
	return changed, nil
}

// change writes the files that differ, in their order. It first notes them, and that their readers must restart, so
// that no crash loses either.
func (n *Node) change(readers []Component, files ...file) (err error) {
	if n.state.Pending, err = n.differing(files); err != nil || n.state.Pending == nil {
		return err
	}
	if n.state.Touched = n.state.Run != ""; n.state.Restarts == nil {
		n.state.Restarts = map[Component][]int{}
	}
	for _, reader := range readers {
		if reader != "" {
			n.state.Restarts[reader] = nil
		}
	}
	if err := n.save(); err != nil {
		return err
	}
	return n.flush()
}

func (n *Node) flush() error {
	files, err := n.differing(n.state.Pending)
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := n.write(f); err != nil {
			return err
		}
	}
	n.state.Pending = nil
	return n.save()
}
