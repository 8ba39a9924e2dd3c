package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/purser/purser/deploy"
)

// plan is what an install will change on the node.
type plan struct {
	bundle *bundle
	// These two are nil on a worker.
	manifest *manifest
	cluster  *cluster
	systemd  bool
	// want is the API server's flags afterwards. authz is as in the record, and whyNoBlocks says why it is empty.
	want               flags
	authz, whyNoBlocks string
	// dirs are missing, and each comes after its parent.
	dirs []string
	// files differ from what the node has.
	files []file
	// adopt has the agent's directory and files, where they belong to another user.
	adopt []string
}

func (p *plan) paths() []string {
	paths := slices.Concat(p.dirs, p.adopt)
	for _, f := range p.files {
		paths = append(paths, f.path)
	}
	return paths
}

// preflight checks all that it can, and changes nothing.
func (j *job) preflight(ctx context.Context, b *bundle, o Options) (p *plan, err error) {
	p = &plan{bundle: b, systemd: !o.NoSystemd}
	if p.manifest, err = j.readManifest(); err != nil {
		return nil, err
	}
	p.want = flags{Out, p.manifest.Authz}
	_, editErr := p.manifest.with(p.want)
	if err := cmp.Or(p.bundle.checkIsFor(p.manifest), editErr, p.manifest.checkMounted(outDir)); err != nil {
		return nil, err
	}
	if p.systemd {
		if err := j.checkSystemd(); err != nil {
			return nil, err
		}
	}
	if p.cluster, err = j.connect(p.bundle.server.config.Host, p.bundle.config.Name); err != nil {
		return nil, err
	}
	if err := j.checkCluster(ctx, p); err != nil {
		return nil, err
	}
	return p, j.planFiles(p, o)
}

// checkCluster also settles the base CA.
func (j *job) checkCluster(ctx context.Context, p *plan) error {
	server, config := p.bundle.server, &p.bundle.config
	if j.record.Restart != nil {
		j.Progress("An earlier command was interrupted while the API server restarted")
		if p.manifest.ClientCA == Out { // it may never return, and must then be rolled back
			config.BaseCA = j.record.BaseCA
			p.useAuthz(j.record.Authz)
			return nil
		}
		if err := j.awaitSettled(ctx, server); err != nil {
			return err
		}
		j.record.Restart = nil
	}
	switch err := server.poll(ctx, nil).notReady; {
	case errors.Is(err, errRefused):
		return fmt.Errorf("the API server refuses the token in %s: run purser init again, which renews it", config.Kubeconfig)
	case err != nil:
		return fmt.Errorf("the API server at %s must be ready before the install, and is not: %w", server.address(), err)
	}
	earlier, err := p.cluster.check(ctx)
	if config.BaseCA = p.manifest.ClientCA; config.BaseCA == Out {
		config.BaseCA = cmp.Or(j.record.BaseCA, earlier.ClientCA, ClusterCA)
	}
	if err := cmp.Or(err, p.manifest.checkMounted(config.BaseCA)); err != nil {
		return err
	}
	return j.planAuthz(ctx, p, earlier.Authz)
}

func (j *job) planFiles(p *plan, o Options) error {
	base, err := j.readBaseCA(p.bundle.config.BaseCA)
	if err != nil {
		return err
	}
	seed, seedErr := j.seed(base)
	authzSeed, authzErr := j.seedAuthz(p.bundle.config.Authorizers, nil)
	files, err := j.agentBundle(p, o)
	if err := errors.Join(seedErr, authzErr, err); err != nil {
		return err
	}
	if p.systemd {
		// The unit's root lacks the capability to use another user's files.
		for _, path := range append([]string{outDir}, j.agentFiles()...) {
			if current, err := j.accessOf(path); err == nil && current.UID != os.Geteuid() {
				p.adopt = append(p.adopt, path)
			}
		}
	}
	return j.settle(p, slices.Concat(seed, authzSeed, files))
}

// agentBundle returns the agent's own files, and the program and the unit that run it.
func (j *job) agentBundle(p *plan, o Options) ([]file, error) {
	files, err := p.bundle.files()
	if err != nil || !p.systemd {
		return files, err
	}
	binary, err := os.ReadFile(o.Binary)
	if err != nil {
		return nil, fmt.Errorf("cannot read this program, to install it: %w", err)
	}
	return append(files,
		file{binaryPath, binary, ownedByRoot(0o755)}, file{unitPath, []byte(deploy.NodeAgentUnit), ownedByRoot(0o644)}), nil
}

// settle plans the files that differ, and their missing directories.
func (j *job) settle(p *plan, files []file) error {
	p.files = slices.DeleteFunc(files, j.holds)
	for _, f := range p.files {
		if _, err := j.accessOf(f.path); err != nil && j.has(f.path) {
			return err
		}
		for dir := filepath.Dir(f.path); !j.has(dir); dir = filepath.Dir(dir) {
			p.dirs = append(p.dirs, dir)
		}
	}
	slices.Sort(p.dirs)
	p.dirs = slices.Compact(p.dirs)
	return nil
}
