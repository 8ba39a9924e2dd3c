package migrations

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
)

func TestStepsRunOnceAndInOrder(t *testing.T) {
	db, err := bbolt.Open(filepath.Join(t.TempDir(), "log.db"), 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	var ran []string
	crash := true
	// Each makes a bucket, which fails if any of its work is left from before.
	step := func(name string) boltStep {
		return boltStep{name, func(tx *bbolt.Tx) error {
			ran = append(ran, name)
			if _, err := tx.CreateBucket([]byte(name)); err != nil || name != "b" || !crash {
				return err
			}
			panic("crash in the middle of a step")
		}}
	}
	defer func(released []boltStep) { boltSteps = released }(boltSteps)
	boltSteps = []boltStep{step("a"), step("b"), step("c")}

	func() {
		defer func() { crash = recover() == nil }()
		_ = Bolt(db)
	}()
	if err := errors.Join(Bolt(db), Bolt(db)); err != nil ||
		!slices.Equal(ran, []string{"a", "b", "b", "c"}) {
		t.Errorf("the steps %v ran: %v", ran, err)
	}
	boltSteps = boltSteps[:2]
	if err := Bolt(db); !errors.Is(err, ErrNewer) {
		t.Errorf("an older program gets %v", err)
	}
}
