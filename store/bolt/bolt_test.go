package bolt_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/purser/purser/store"
	"github.com/purser/purser/store/bolt"
	"github.com/purser/purser/store/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "log.db")
	must(t, bolt.Create(path, "test"))
	return path
}

func open(t testing.TB, path string) store.Log {
	log, err := bolt.Open(path)
	must(t, err)
	return log
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Log {
		path := create(t)
		return func() store.Log { return open(t, path) }
	})
}

func TestOneLogOneProcess(t *testing.T) {
	path := create(t)
	log := open(t, path)
	defer func() { must(t, log.Close()) }()
	if _, err := bolt.Open(path); err == nil || !strings.Contains(err.Error(), "another process has the file open") {
		t.Errorf("a second Open gives %v", err)
	}
	if err := bolt.Create(path, "other"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create gives %v", err)
	}
	if _, err := bolt.Open(path + ".missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a missing file gives %v", err)
	}
	if files, err := os.ReadDir(filepath.Dir(path)); err != nil || len(files) != 1 {
		t.Errorf("the directory has %v: %v", files, err)
	}
}
