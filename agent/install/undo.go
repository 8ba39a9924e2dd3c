package install

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purser/purser/adapters/orders"
	"github.com/purser/purser/fsm/trust"
)

const (
	backupDir = recordDir + "/backup"
	// manifestCopy is for people. A rollback edits the current manifest, which an upgrade may have changed since.
	manifestCopy = recordDir + "/kube-apiserver.yaml.before"
)

// undo is the node as it was before an install that has not finished.
type undo struct {
	// Record is nil if the node was not installed.
	Record *record
	Paths  []saved
	// Unit is nil if the install leaves systemd alone.
	Unit *unitState
}

// saved is one file or directory.
type saved struct {
	Path string
	// Access is nil if there was no such path.
	Access *access
	// Copied says that backupDir has the content.
	Copied bool
}

func (s saved) copyPath() string {
	return filepath.Join(backupDir, strings.ReplaceAll(s.Path, "/", "_"))
}

// backUp saves what the plan will change, and records the plan. It keeps what an interrupted install has saved.
func (j *job) backUp(ctx context.Context, p *plan) error {
	if j.record.Undo == nil {
		earlier := j.record
		if j.record.Undo = new(undo); earlier.BaseCA != "" || earlier.Worker {
			earlier.Restart = nil
			j.record.Undo.Record = &earlier
		}
	}
	if err := errors.Join(j.mkdir(recordDir, 0o700), j.mkdir(backupDir, 0o700)); err != nil {
		return err
	}
	if p.manifest != nil && !j.has(manifestCopy) {
		if err := j.write(file{manifestCopy, p.manifest.text, ownedByRoot(0o600)}); err != nil {
			return err
		}
	}
	for _, path := range p.paths() {
		if err := j.save(path); err != nil {
			return err
		}
	}
	if p.systemd && j.record.Undo.Unit == nil {
		j.record.Undo.Unit = new(j.unitState(ctx))
	}
	config := p.bundle.config
	j.record.Server, j.record.Authz, j.record.Worker = p.bundle.server.config.Host, p.authz, config.Worker
	j.record.Node, j.record.BaseCA, j.record.Unit = config.Name, config.BaseCA, j.record.Unit || p.systemd
	j.record.Namespace, j.record.Reports = config.Namespace, config.ConfigMap+trust.ReportsSuffix
	j.record.ReportKey = orders.AgentID(config.Name, uint32(config.APIServerPort))
	if err := ctx.Err(); err != nil {
		return err // systemctl was not asked, so the unit's state is unknown
	}
	return j.saveRecord()
}

func (j *job) save(path string) error {
	if slices.ContainsFunc(j.record.Undo.Paths, func(s saved) bool { return s.Path == path }) {
		return nil
	}
	s := saved{Path: path}
	switch current, err := j.accessOf(path); {
	case errors.Is(err, fs.ErrNotExist):
		if !slices.Contains(j.record.Created, path) {
			j.record.Created = append(slices.Clone(j.record.Created), path)
		}
	case err != nil:
		return err
	default:
		// The agent's own files keep their content: an older one could bring back a CA that was revoked meanwhile.
		s.Access, s.Copied = &current, path != outDir && filepath.Dir(path) != outDir
	}
	if s.Copied {
		data, err := j.read(path)
		if err := errors.Join(err, j.write(file{s.copyPath(), data, ownedByRoot(0o600)})); err != nil {
			return err
		}
	}
	j.record.Undo.Paths = append(j.record.Undo.Paths, s)
	return nil
}

// commit makes the install final.
func (j *job) commit() error {
	j.record.Undo, j.record.Restart = nil, nil
	if err := j.saveRecord(); err != nil {
		return err
	}
	return os.RemoveAll(j.path(backupDir))
}

// restore puts the files and the unit back. The manifest must be back already.
func (j *job) restore(ctx context.Context) error {
	u := j.record.Undo
	if u.Unit != nil {
		if err := j.stopUnit(ctx, u.Unit.Enabled); err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(u.Paths) {
		if err := j.restorePath(s); err != nil {
			return err
		}
	}
	if u.Unit != nil {
		if err := j.resumeUnit(ctx, *u.Unit); err != nil {
			return err
		}
	}
	if u.Record == nil {
		return j.deleteRecord()
	}
	j.record = *u.Record
	return j.commit()
}

func (j *job) restorePath(s saved) error {
	switch {
	case s.Copied:
		data, err := j.read(s.copyPath())
		if err != nil {
			return err
		}
		return j.write(file{s.Path, data, *s.Access})
	case s.Access != nil && j.has(s.Path):
		return j.setAccess(s.Path, *s.Access)
	}
	paths := []string{s.Path}
	if s.Path == Out || s.Path == AuthzOut {
		paths = j.filesBeside(s.Path)
	}
	for _, path := range paths {
		if _, err := j.remove(path); err != nil {
			return err
		}
	}
	return nil
}
