//go:build linux

package nodelab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const cgroupRoot = "/sys/fs/cgroup"

// controllers lacks memory, so that the nodes stay within the caller's memory limit.
var controllers = []string{"cpu", "cpuacct", "cpuset", "devices", "freezer", "blkio", "pids"}

func (i Init) hierarchies() []string {
	if i == Systemd {
		return append(slices.Clone(controllers), systemdCgroup)
	}
	return controllers
}

// enterCgroups creates a cgroup in each hierarchy, and moves this process there.
func enterCgroups(name string, hierarchies []string) error {
	for _, controller := range hierarchies {
		dir := filepath.Join(cgroupRoot, controller, name)
		if err := os.MkdirAll(dir, 0o700); err != nil { // two controllers may share a hierarchy
			return err
		}
		set := func(file string, value []byte) error { return os.WriteFile(filepath.Join(dir, file), value, 0o600) }
		inherit := func(file string) error {
			value, err := os.ReadFile(filepath.Join(cgroupRoot, controller, file))
			return errors.Join(err, set(file, value))
		}
		var err error
		switch controller {
		case "cpuset":
			err = errors.Join(inherit("cpuset.cpus"), inherit("cpuset.mems"))
		case "cpu":
			err = set("cpu.shares", []byte("4096")) // the weight of a node's four busy processes
		}
		if err := errors.Join(err, set("cgroup.procs", []byte("0"))); err != nil {
			return err
		}
	}
	return nil
}

// removeCgroups removes the cgroups of a cluster's nodes, and those of their containers.
func removeCgroups(cluster string) error {
	tops, err := filepath.Glob(filepath.Join(cgroupRoot, "*", cluster+"-n*"))
	var dirs []string
	for _, top := range tops {
		err = errors.Join(err, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return err
		}))
	}
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
