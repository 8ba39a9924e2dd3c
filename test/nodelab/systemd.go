//go:build linux

package nodelab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	systemdProgram = "/lib/systemd/systemd"
	// systemdCgroup is the hierarchy in which systemd tracks its processes.
	systemdCgroup = "systemd"
	ownUnits      = "/run/systemd/system"

	// The supervisor is PID 1 of a node without systemd.
	supervisorUnit = "[Service]\nExecStart=@%s %s %s\nEnvironment=PATH=%s\nDelegate=yes\nTasksMax=infinity\n"
	// There is no journal, which would talk to the host's kernel.
	logToFile = "[Service]\nStandardOutput=append:%s/%%N.log\nStandardError=inherit\n"
)

// becomeSystemd replaces PID 1. systemd sees none of the host's units, so it starts only what the node installs.
func becomeSystemd(dir string) error {
	supervisor, err := os.Executable()
	m := mounter{err}
	m.bind(supervisor, m.write("/run/supervisor", ""))
	m.privateDevices()
	m.privateTmp(filepath.Dir(dir))

	// systemd would mount each hierarchy that the kernel lists, and put its cgroups among the host's.
	m.bind(m.write("/run/no-controllers", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"), "/proc/cgroups")
	m.mount("cgroup", m.mkdir(filepath.Join(cgroupRoot, systemdCgroup)), "cgroup", 0, "none,name="+systemdCgroup)
	m.readOnly(cgroupRoot)

	m.write("/etc/hostname", filepath.Base(dir)+"\n")
	m.bind(m.mkdir(dir+"/units"), m.mkdir("/etc/systemd/system"))
	for _, target := range []string{"sysinit", "basic", "network-online", "shutdown"} {
		m.write(ownUnits+"/"+target+".target", "[Unit]\nDefaultDependencies=no\n")
	}
	m.write(ownUnits+"/multi-user.target", "[Unit]\nWants=supervisor.service\nAllowIsolate=yes\n")
	m.write(ownUnits+"/supervisor.service",
		fmt.Sprintf(supervisorUnit, "/run/supervisor", roleSupervisor, dir, os.Getenv("PATH")))
	m.write(ownUnits+"/service.d/log.conf", fmt.Sprintf(logToFile, dir))
	none := m.mkdir("/run/no-generators")
	if m.err != nil {
		return m.err
	}
	fmt.Println(booted)
	return syscall.Exec(systemdProgram, []string{
		systemdProgram, "--unit=multi-user.target", "--log-target=null", "systemd.unified_cgroup_hierarchy=0",
		"systemd.legacy_systemd_cgroup_controller=1",
	}, []string{
		"container=nodelab", "SYSTEMD_UNIT_PATH=/etc/systemd/system:" + ownUnits,
		"SYSTEMD_GENERATOR_PATH=" + none, "SYSTEMD_ENVIRONMENT_GENERATOR_PATH=" + none,
	})
}

// privateDevices keeps systemd from the host's console, and from adding links to its /dev.
func (m *mounter) privateDevices() {
	dev := m.mkdir("/run/dev")
	m.mount("tmpfs", dev, "tmpfs", 0, "mode=755")
	for _, name := range []string{"/null", "/zero", "/full", "/random", "/urandom", "/tty"} {
		m.bind("/dev"+name, m.write(dev+name, ""))
	}
	m.bind("/dev/null", m.write(dev+"/kmsg", "")) // the kubelet must be able to open it
	m.mount("devpts", m.mkdir(dev+"/pts"), "devpts", 0, "newinstance,ptmxmode=666")
	m.do("link /dev/ptmx", func() error { return os.Symlink("pts/ptmx", dev+"/ptmx") })
	m.cover("/dev", dev)
}

// privateTmp takes what units with PrivateTmp leave behind. The nodes still share the cluster's directory.
func (m *mounter) privateTmp(shared string) {
	aside := m.mkdir("/run/shared")
	m.bind(shared, aside)
	for _, tmp := range []string{"/tmp", "/var/tmp"} {
		m.cover(tmp, m.mkdir("/run/private"+tmp))
	}
	m.bind(aside, m.mkdir(shared))
}

func (m *mounter) cover(target, with string) {
	m.mount(with, target, "", unix.MS_BIND|unix.MS_REC, "")
}

func runSupervisor(args []string) error { return supervise(args[0]) }

// startWatchdog ends a node whose PID 1 is systemd, which does not end with its stdin. Only a signal from outside does.
func startWatchdog(pid int) (*helper, error) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, err
	}
	cmd := roleWatchdog.command()
	cmd.ExtraFiles = []*os.File{os.NewFile(uintptr(pidfd), "node")}
	watchdog, err := startHelper(cmd)
	return watchdog, errors.Join(err, cmd.ExtraFiles[0].Close())
}

func runWatchdog([]string) error {
	const firstExtraFile = 3
	awaitStop()
	return unix.PidfdSendSignal(firstExtraFile, unix.SIGKILL, nil, 0)
}
