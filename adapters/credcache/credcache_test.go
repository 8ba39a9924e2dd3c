package credcache

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyAPrivateIntactEntryIsUsed(t *testing.T) {
	now := time.Now()
	entry := &Entry{Key: []byte("key"), IssueTime: now, NotAfter: now.Add(time.Hour)}
	for name, spoil := range map[string]func(path string) error{
		"":               func(string) error { return nil },
		"open to others": func(path string) error { return os.Chmod(path, 0o644) }, //nolint:gosec // that is the case
		"cut":            func(path string) error { return os.Truncate(path, 20) },
		"a link": func(path string) error {
			return errors.Join(os.Rename(path, path+".real"), os.Symlink(path+".real", path))
		},
	} {
		dir := t.TempDir()
		chmodErr := os.Chmod(dir, 0o755) //nolint:gosec // Open must close it
		slot, err := Open(dir, "request")
		if err := errors.Join(chmodErr, err, slot.Save(entry, time.Hour), spoil(slot.path)); err != nil {
			t.Fatal(err)
		}
		if loaded := slot.Load(now) != nil; loaded != (name == "") {
			t.Errorf("an entry that is %q: loaded is %t", name, loaded)
		}
		info, err := os.Stat(dir)
		if err := errors.Join(err, slot.Save(entry, time.Hour)); err != nil || info.Mode().Perm() != 0o700 {
			t.Fatalf("the directory is %v: %v", info, err)
		}
		if slot.Load(now) == nil || slot.Load(entry.NotAfter) != nil {
			t.Errorf("after an entry that is %q, a new one is not used for just its lifetime", name)
		}
	}
	if entry.Stale(now.Add(47*time.Minute)) || !entry.Stale(now.Add(49*time.Minute)) {
		t.Error("an hour's credential is not renewed from its 48th minute")
	}
}

func TestSaveDeletesOldKeys(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	entry := &Entry{NotAfter: now.Add(time.Hour)}
	var slots []*Slot
	for _, age := range []time.Duration{2 * time.Hour, time.Minute, 0} {
		slot, err := Open(dir, age.String())
		if err := errors.Join(err, slot.Save(entry, time.Hour), os.Chtimes(slot.path, now, now.Add(-age))); err != nil {
			t.Fatal(err)
		}
		slots = append(slots, slot)
	}
	if left, _ := filepath.Glob(dir + "/*"); len(left) != 2 || slots[0].Load(now) != nil {
		t.Errorf("the cache has %q", left)
	}
}

func TestARenewedTokenHasTheSameHolder(t *testing.T) {
	holder := func(claims string) string {
		return TokenHolder("e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln")
	}
	ann := holder(`{"iss":"a","sub":"ann","exp":1}`)
	if ann != holder(`{"iss":"a","sub":"ann","exp":2}`) || ann == holder(`{"iss":"a","sub":"bob","exp":1}`) ||
		ann == holder(`{"iss":"b","sub":"ann","exp":1}`) || TokenHolder("one") == TokenHolder("two") {
		t.Error("holders are mixed up")
	}
}

func TestOnlyOneProcessRenews(t *testing.T) {
	slot, err := Open(t.TempDir(), "request")
	unlock, lockErr := slot.Lock(true)
	if _, busy := slot.Lock(false); errors.Join(err, lockErr, unlock()) != nil || busy == nil {
		t.Errorf("the second lock gives %v, after %v and %v", busy, err, lockErr)
	}
}
