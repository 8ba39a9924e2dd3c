//go:build linux

package nodelab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/purser/purser/test/lab"
)

var debianPackages = lab.Debian{
	Name: "node-packages", Packages: []string{"containerd", "runc", "busybox-static", "containernetworking-plugins"},
}

// programs has the directories of what the nodes run.
type programs struct{ kubernetes, kubectl, debian string }

// checkHost returns lab.ErrMissing if nodes cannot run on this machine.
func checkHost(init Init) error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("%w: the node lab needs root", lab.ErrMissing)
	}
	for _, controller := range init.hierarchies() {
		if _, err := os.Stat(filepath.Join(cgroupRoot, controller, "tasks")); err != nil {
			return fmt.Errorf("%w: the node lab needs cgroup v1, with the controller %s", lab.ErrMissing, controller)
		}
	}
	for _, program := range []string{"ip", "ldd", "mount", "setpriv"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: the node lab needs %s on PATH", lab.ErrMissing, program)
		}
	}
	if init == Systemd && !exists(systemdProgram) {
		return fmt.Errorf("%w: these nodes need %s", lab.ErrMissing, systemdProgram)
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
	p.debian, err = debianPackages.Unpack(ctx)
	return p, err
}

// path is a node's PATH.
func (p programs) path() string {
	return strings.Join([]string{
		p.debian + "/usr/bin", p.debian + "/usr/sbin", p.kubernetes, p.kubectl, "/usr/sbin:/usr/bin:/sbin:/bin",
	}, ":")
}
