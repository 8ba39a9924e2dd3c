//go:build linux

package nodelab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/purser/purser/test/lab"
)

var debianPackages = []string{"containerd", "runc", "busybox-static", "containernetworking-plugins"}

// programs has the directories of what the nodes run.
type programs struct{ kubernetes, kubectl, debian string }

// checkHost returns lab.ErrMissing if nodes cannot run on this machine.
func checkHost() error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("%w: the node lab needs root", lab.ErrMissing)
	}
	for _, controller := range controllers {
		if _, err := os.Stat(filepath.Join(cgroupRoot, controller, "tasks")); err != nil {
			return fmt.Errorf("%w: the node lab needs cgroup v1, with the controller %s", lab.ErrMissing, controller)
		}
	}
	for _, program := range []string{"ip", "ldd", "mount", "setpriv"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: the node lab needs %s on PATH", lab.ErrMissing, program)
		}
	}
	return nil
}

func findPrograms(ctx context.Context) (p programs, err error) {
	if p.kubernetes, err = lab.FindKubeadm(ctx); err != nil {
		return p, err
	}
	kubectl, err := lab.Find(ctx, "kubectl", "kubernetes-client="+lab.KubernetesVersion)
	if err != nil {
		return p, err
	}
	p.kubectl = filepath.Dir(kubectl)
	p.debian, err = fromDebian(ctx)
	return p, err
}

// path is a node's PATH.
func (p programs) path() string {
	return strings.Join([]string{
		p.debian + "/usr/bin", p.debian + "/usr/sbin", p.kubernetes, p.kubectl, "/usr/sbin:/usr/bin:/sbin:/bin",
	}, ":")
}

// fromDebian unpacks the packages once into the user's cache, and installs nothing on the host.
func fromDebian(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "purser", "node-packages")
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "node-packages-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	run := func(program string, args ...string) error {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = work
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: the node lab needs Debian's %s, so run apt-get update: %s: %w\n%s",
				lab.ErrMissing, strings.Join(debianPackages, ", "), program, err, lab.Tail(string(out)))
		}
		return nil
	}
	if err := run("apt-get", append([]string{"download"}, debianPackages...)...); err != nil {
		return "", err
	}
	archives, err := filepath.Glob(filepath.Join(work, "*.deb"))
	for _, archive := range archives {
		err = errors.Join(err, run("dpkg", "-x", archive, "root"))
	}
	if err != nil {
		return "", err
	}
	// Another run may have been faster.
	if err := os.Rename(filepath.Join(work, "root"), dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, nil
}
