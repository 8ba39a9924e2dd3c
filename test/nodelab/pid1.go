//go:build linux

package nodelab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file runs inside a node's namespaces.

const (
	memoryCgroup  = cgroupRoot + "/memory"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
	kubeletFlags  = "/var/lib/kubelet/kubeadm-flags.env"

	cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}
`
	containerdConfig = `version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true # root may lack CAP_SYS_RESOURCE
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = %q
`
)

// runBoot makes the node's cgroups the root of a cgroup namespace. Only an exec takes all threads there.
func runBoot(args []string) error {
	dir, init := args[0], Init(args[3])
	if err := enterCgroups(filepath.Base(filepath.Dir(dir))+"-"+filepath.Base(dir), init.hierarchies()); err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return err
	}
	return syscall.Exec(self, append([]string{string(rolePID1)}, args...), os.Environ())
}

// runPID1 takes the node's directory, its number, the directory of Debian's packages, and its Init.
// When it exits, the kernel ends the node's processes, and its mounts and links go with them.
func runPID1(args []string) error {
	dir, debian := args[0], args[2]
	number, err := strconv.Atoi(args[1])
	if err != nil || os.Getpid() != 1 {
		return errors.New("only the node lab may start this, in new namespaces")
	}
	n := &Node{number: number}
	var m mounter
	m.isolate(dir)
	m.do("set the host name", func() error { return unix.Sethostname([]byte(n.Name())) })
	m.write("/etc/hosts", fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", n.IP(), n.Name()))
	m.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
	m.write("/etc/machine-id", fmt.Sprintf("%032d\n", number))
	m.write("/etc/cni/net.d/10.conflist", fmt.Sprintf(cniConfig, n.podSubnet()))
	m.write("/etc/containerd/config.toml", fmt.Sprintf(containerdConfig, pauseImage, debian+"/usr/lib/cni"))
	m.mkdir("/etc/kubernetes/manifests")
	if m.err != nil {
		return m.err
	}
	if Init(args[3]) == Systemd {
		return becomeSystemd(dir)
	}
	failed := make(chan error)
	go func() { failed <- supervise(dir) }()
	go func() { awaitStop(); failed <- nil }()
	fmt.Println(booted)
	return <-failed
}

// supervise starts containerd, restarts the kubelet whenever it exits, and reaps orphans.
func supervise(dir string) error {
	if _, err := startDaemon(exec.Command("containerd"), dir+"/containerd.log"); err != nil {
		return err
	}
	for {
		cmd := roleKubelet.command()
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNS
		kubelet, err := startDaemon(cmd, dir+"/kubelet.log")
		if err != nil {
			return err
		}
		for exited := 0; exited != kubelet; {
			if exited, err = unix.Wait4(-1, nil, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
		}
		time.Sleep(time.Second) // as RestartSec
	}
}

func startDaemon(cmd *exec.Cmd, logPath string) (pid int, _ error) {
	log, err := openLog(logPath)
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	pid = cmd.Process.Pid
	return pid, cmd.Process.Release()
}

// runKubelet waits for kubeadm's files. The kubelet needs to see a memory cgroup, and runc must not.
func runKubelet([]string) error {
	flags, err := os.ReadFile(kubeletFlags)
	for ; err != nil || !exists(kubeletConfig); flags, err = os.ReadFile(kubeletFlags) {
		time.Sleep(200 * time.Millisecond)
	}
	var m mounter
	m.mount("cgroup", memoryCgroup, "cgroup", 0, "memory")
	m.readOnly(memoryCgroup)
	kubelet, err := exec.LookPath("kubelet")
	if err := errors.Join(m.err, err); err != nil {
		return err
	}
	_, quoted, _ := strings.Cut(string(flags), "=")
	args := append([]string{
		"kubelet", "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
		"--kubeconfig=/etc/kubernetes/kubelet.conf", "--config=" + kubeletConfig, "-v=2",
	}, strings.Fields(strings.Trim(quoted, "\"\n"))...)
	return syscall.Exec(kubelet, args, os.Environ())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
