package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// BuildHyperShift builds test/hypershift into dir, unless it is there already, and returns its path.
func BuildHyperShift(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "hypershift")
	root, err := root()
	if _, missing := os.Stat(binary); err != nil || missing == nil {
		return binary, err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", "-o", binary, ".")
	cmd.Dir = filepath.Join(root, "test", "hypershift")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building test/hypershift: %w\n%s", err, out)
	}
	return binary, nil
}
