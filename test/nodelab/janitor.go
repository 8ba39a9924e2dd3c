//go:build linux

package nodelab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/purser/purser/test/lab"
)

// janitorCommand cleans up after a cluster. As a process of its own, it also does so after a panic or a kill.
func janitorCommand(dir string) *exec.Cmd {
	cmd := roleJanitor.command(dir)
	cmd.Stderr = os.Stderr
	return cmd
}

func runJanitor(args []string) error {
	dir := args[0]
	awaitStop()
	return lab.Eventually(context.Background(), func() error {
		// A cgroup can be removed only once its processes have ended.
		if err := removeCgroups(filepath.Base(dir)); err != nil {
			return err
		}
		return os.RemoveAll(dir)
	})
}
