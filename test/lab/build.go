package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
)

// root returns the repository's directory.
func root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(err, errors.New("run this inside the repository"))
}

// Build builds purser, and returns its path. Under the race detector, it is built with it too.
func Build(ctx context.Context) (string, error) { return buildPurser(ctx, underRace()) }

// BuildAt is Build, with a copy at this path.
func BuildAt(ctx context.Context, path string) error {
	binary, err := Build(ctx)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(binary)
	return errors.Join(err, os.WriteFile(path, program, 0o755)) //nolint:gosec // it is a program
}

func buildPurser(ctx context.Context, race bool) (string, error) {
	tags := buildSetting("-tags") // with the running program's tags, the two share compiled packages
	variant := fmt.Sprintf("race-%t-tags-%s", race, tags)
	return build(ctx, variant, "cmd/purser", fmt.Sprintf("-race=%t", race), "-tags="+tags)
}

// BuildHyperShift builds test/hypershift, and returns its path.
func BuildHyperShift(ctx context.Context) (string, error) {
	return build(ctx, "platform", "test/hypershift")
}

// built has the paths of the programs that this process has brought up to date.
var built sync.Map

// build leaves the program under bin/test, where go build links it again only after a change.
func build(ctx context.Context, variant, source string, flags ...string) (string, error) {
	root, err := root()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, "bin", "test", variant, filepath.Base(source))
	unlock, err := lock(binary)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, current := built.Load(binary); current {
		return binary, nil
	}
	// Leaving out the debugger's tables shortens the link. Stack traces do not need them.
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-ldflags=-w", "-o", binary}, flags)...)
	cmd.Dir = filepath.Join(root, source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", source, err, out)
	}
	built.Store(binary, true)
	return binary, nil
}

func underRace() bool { return buildSetting("-race") == "true" }

func buildSetting(key string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == key {
				return setting.Value
			}
		}
	}
	return ""
}
