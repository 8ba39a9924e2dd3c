package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Debian is packages that are unpacked once into the user's cache. That needs no root, and leaves the host alone.
type Debian struct {
	// Name is the directory in the cache.
	Name     string
	Packages []string
	// WithDependencies adds those that the host lacks.
	WithDependencies bool
}

// Unpack returns the directory that stands for /.
func (d Debian) Unpack(ctx context.Context) (string, error) {
	dir := cacheDir(d.Name)
	unlock, err := lock(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "Unpacking Debian's %s into %s\n", strings.Join(d.Packages, ", "), dir)
	work := dir + ".new"
	defer func() { _ = os.RemoveAll(work) }()
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(filepath.Join(work, "partial"), 0o700),
		os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o700)); err != nil {
		return "", err
	}
	// apt keeps its lists and downloads in work, and runs none of the host's hooks.
	settings := fmt.Sprintf(`Dir::State::Lists "%s/lists"; Dir::Cache "%[1]s"; Dir::Cache::Archives "%[1]s";
Debug::NoLocking "true";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
`, work)
	if err := os.WriteFile(filepath.Join(work, "apt.conf"), []byte(settings), 0o600); err != nil {
		return "", err
	}
	run := func(command ...string) error {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Dir = work
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: cannot fetch Debian's %s: %s: %w\n%s",
				ErrMissing, strings.Join(d.Packages, ", "), command[0], err, tail(string(out)))
		}
		return nil
	}
	apt, fetch := []string{"apt-get", "--config-file", "apt.conf"}, []string{"download"}
	if d.WithDependencies {
		fetch = []string{"install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"}
	}
	for _, args := range [][]string{{"update"}, slices.Concat(fetch, d.Packages)} {
		if err := run(slices.Concat(apt, args)...); err != nil {
			return "", err
		}
	}
	archives, _ := filepath.Glob(filepath.Join(work, "*.deb")) // the pattern is good
	for _, archive := range archives {
		if err := run("dpkg", "-x", archive, "root"); err != nil {
			return "", err
		}
	}
	return dir, os.Rename(filepath.Join(work, "root"), dir)
}

// FindPromtool returns the one on PATH, or else Debian's, since conda-forge has none.
func FindPromtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	dir, err := Debian{Name: "promtool", Packages: []string{"prometheus"}}.Unpack(ctx)
	if err != nil {
		return "", fmt.Errorf("put promtool on PATH: %w", err)
	}
	return filepath.Join(dir, "usr/bin/promtool"), nil
}
