//go:build linux

package nodelab

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// tunables are values that the kubelet insists on. It reads them from plain files, and the kernel's stay unchanged.
var tunables = map[string]string{"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1"}

// mounter does nothing after its first error, since a later step could then reach the host.
type mounter struct{ err error }

func (m *mounter) do(what string, step func() error) {
	if m.err == nil {
		if err := step(); err != nil {
			m.err = fmt.Errorf("cannot %s: %w", what, err)
		}
	}
}

func (m *mounter) mount(source, target, kind string, flags uintptr, options string) {
	m.do("mount "+target, func() error { return unix.Mount(source, target, kind, flags, options) })
}

func (m *mounter) bind(source, target string) { m.mount(source, target, "", unix.MS_BIND, "") }

func (m *mounter) readOnly(target string) {
	m.mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
}

func (m *mounter) mkdir(dir string) string {
	m.do("create "+dir, func() error { return os.MkdirAll(dir, 0o755) }) //nolint:gosec // as on a real node
	return dir
}

func (m *mounter) write(path, text string) string {
	m.mkdir(filepath.Dir(path))
	m.do("write "+path, func() error {
		_ = os.Remove(path)                            // it may be a link to a file of the host
		return os.WriteFile(path, []byte(text), 0o644) //nolint:gosec // as on a real node
	})
	return path
}

// isolate gives a new mount namespace a node's view. What the node writes to the system's directories goes into dir.
func (m *mounter) isolate(dir string) {
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	m.mount("proc", "/proc", "proc", 0, "")
	for _, target := range []string{"/etc", "/usr"} {
		upper, work := m.mkdir(dir+target), m.mkdir(dir+target+".work")
		m.mount("overlay", target, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", target, upper, work))
	}
	for _, target := range []string{"/var/lib", "/var/log", "/opt"} {
		m.bind(m.mkdir(dir+target), target)
	}
	m.mount("tmpfs", "/run", "tmpfs", 0, "")

	m.do("unmount /sys", func() error { return unix.Unmount("/sys", unix.MNT_DETACH) })
	m.mount("sysfs", "/sys", "sysfs", 0, "")
	m.readOnly("/sys")
	m.mount("tmpfs", cgroupRoot, "tmpfs", 0, "")
	for _, controller := range controllers {
		m.mount("cgroup", m.mkdir(filepath.Join(cgroupRoot, controller)), "cgroup", 0, controller)
	}
	m.mkdir(memoryCgroup)

	m.bind("/proc/sys", "/proc/sys")
	m.bind("/proc/sys/net", "/proc/sys/net") // it is this network namespace's own, and stays writable
	m.readOnly("/proc/sys")
	for name, value := range tunables {
		m.bind(m.write("/run/tunables/"+name, value+"\n"), "/proc/sys/"+name)
	}
	// These are new peer groups, so nothing propagates to the host.
	m.mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
	m.mount("", "/sys", "", unix.MS_REC|unix.MS_PRIVATE, "")
}
