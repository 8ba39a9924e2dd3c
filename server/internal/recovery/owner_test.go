package recovery

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestWhatRootWritesGoesToTheDirectorysOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const server = 65534
	for _, c := range []struct {
		name               string
		elsewhere, replace bool
		keyOwner           uint32
	}{
		{"a key in the directory", false, false, server},
		{"a key elsewhere", true, false, 0},
		{"a new key elsewhere", true, true, server},
	} {
		data := t.TempDir()
		key := filepath.Join(data, "signing.key")
		if c.elsewhere {
			key = filepath.Join(t.TempDir(), "key")
		}
		must := func(errs ...error) {
			if err := errors.Join(errs...); err != nil {
				t.Fatal(c.name, err)
			}
		}
		must(os.Chown(data, server, server), os.WriteFile(key, nil, 0o600))
		d, err := Lock(data, key, "purser.yaml", nil)
		must(err)
		if c.replace {
			must(os.WriteFile(key+".new", nil, 0o600), os.Rename(key+".new", key))
		}
		must(d.writeFile(d.logPath(), ""), d.writeFile(d.checkpointPath(), ""), d.Unlock())
		for path, want := range map[string]uint32{d.logPath(): server, d.checkpointPath(): server, key: c.keyOwner} {
			info, err := os.Stat(path)
			if must(err); info.Sys().(*syscall.Stat_t).Uid != want {
				t.Errorf("with %s, %s does not belong to user %d", c.name, filepath.Base(path), want)
			}
		}
	}
}
