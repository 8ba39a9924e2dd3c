package e2e

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/purser/purser/test/lab"
)

const serveAgain = "serve --config purser.yaml --data-dir data"

func TestDamagedLogPointsToRestore(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	s.revoke(0, "r1", customer, "--reason", "laptop stolen", "--wait")
	s.Server.Terminate()
	good, checkpoint := s.read("data/log.db"), s.read("data/checkpoint")

	// Of bbolt's two meta pages, the one with the higher transaction id is the last commit.
	const txID = 64
	withoutLastCommit, newest := []byte(good), 0
	if page := os.Getpagesize(); binary.NativeEndian.Uint64(withoutLastCommit[page+txID:]) > binary.NativeEndian.Uint64(
		withoutLastCommit[txID:]) {
		newest = page
	}
	withoutLastCommit[newest+txID] ^= 1

	for says, damaged := range map[string]string{
		"do not match their hash":   strings.ReplaceAll(good, "laptop stolen", "laptop broken"),
		"its signed checkpoint has": string(withoutLastCommit),
		"bytes of":                  good[:5*os.Getpagesize()],
		"the file is empty":         "",
		"the log is damaged":        strings.Repeat("junk", 9999),
	} {
		s.write("data/log.db", damaged)
		out := s.out(1, serveAgain)
		s.contains(out, says, "purser restore BACKUP --data-dir")
		if strings.Contains(out, "panic") || s.read("data/log.db") != damaged || s.read("data/checkpoint") != checkpoint {
			t.Errorf("it panicked, or changed a file: %s", out)
		}
	}
	s.must(os.Remove(s.Path("data/log.db")))
	s.contains(s.out(1, serveAgain), "log.db is missing", "purser restore")
	s.write("data/log.db", good)
	s.write("data/checkpoint", strings.Replace(checkpoint, "\n", "\n9", 1))
	s.contains(s.out(1, serveAgain), "checkpoint is damaged")

	// Without its checkpoint a log opens, and says so for ever.
	s.must(errors.Join(os.Remove(s.Path("data/checkpoint")), os.Remove(s.Path("data/signing.key")), s.Serve(s.ctx)))
	s.contains(s.out(0, "history --machine log"), "miss-checkpoint", "replace-key")
	s.write("earlier", checkpoint)
	s.save("key", "audit key")
	s.out(0, "backup backup.jsonl")
	s.out(0, "audit verify backup.jsonl --key key --since earlier")

	// A new, empty log does not take the place of the old one's backup.
	backup := s.read("backup.jsonl")
	s.Server.Terminate()
	s.must(errors.Join(os.RemoveAll(s.Path("data")), s.Serve(s.ctx)))
	if s.contains(s.out(1, "backup backup.jsonl"), "does not extend it"); s.read("backup.jsonl") != backup {
		t.Error("the backup was replaced")
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	leaked := s.pair(customerLeaf)
	s.save("key", "audit key")
	s.out(0, "backup backup.jsonl")
	s.out(0, "backup backup.jsonl")
	s.contains(s.out(2, "backup data/log.db"), "is not a backup")
	s.contains(s.out(1, "restore backup.jsonl --data-dir data"), "another Purser is using")

	// The world moves on, and then the log is lost.
	s.revoke(0, "forgotten", customer, "--wait")
	signer, leaf := s.pair(customerSigner), s.pair(customerLeaf)
	s.save("lost", "audit checkpoint")
	follower, err := lab.Spawn(s.Path("follower.log"), s.Lab.Purser, "history", "--follow", "--server", s.Address())
	s.must(err)
	defer follower.Kill()
	s.eventually(func() error {
		if !strings.Contains(follower.Output(), "prove") {
			return errors.New("the follower is behind")
		}
		return nil
	})
	s.Server.Terminate()
	s.contains(s.out(1, "restore backup.jsonl --data-dir data"), "never replaces a log")
	s.contains(s.out(1, "restore backup.jsonl --data-dir elsewhere"), "needs the signing key")
	s.must(os.Remove(s.Path("data/log.db")))
	s.write("cut.jsonl", s.read("backup.jsonl")[:3000])
	s.contains(s.out(1, "restore cut.jsonl --data-dir data"), "cannot be restored")
	s.contains(s.out(0, "restore backup.jsonl --data-dir data"), "the lost log had reached")

	s.must(s.Serve(s.ctx))
	s.eventually(func() error {
		if strings.Count(s.out(0, "history class/prod/"+customer), "trust-signer") != 2 {
			return errors.New("the class has not adopted its signer")
		}
		return nil
	})
	if notes := s.out(0, "class list -o json"); string(s.pair(customerSigner).Cert) != string(signer.Cert) ||
		strings.Contains(notes, "findings") {
		t.Errorf("the signer was replaced, or is not taken for the class's own: %s", notes)
	}
	s.must(errors.Join(s.answers(refused, leaked), s.answers(accepted, leaf)))
	if follower.Wait() != 1 {
		t.Errorf("a follower went on across the fork: %s", follower.Output())
	}
	s.revoke(0, "r1", customer, "--wait")
	s.must(errors.Join(s.answers(refused, leaked), s.answers(refused, leaf)))
	s.save("export.jsonl", "audit export")
	s.contains(s.out(0, "audit verify export.jsonl --key key"), "the log was restored")
	s.contains(s.out(1, "audit verify export.jsonl --key key --since lost"), "has forked; see record",
		"the log was restored")
}

func TestSigningKey(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	if info, err := os.Stat(s.Path("data/signing.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the key is %v: %v", info, err)
	}
	s.save("old.pub", "audit key")
	s.save("earlier", "audit checkpoint")
	s.out(0, "backup old.jsonl")
	oldKey := s.read("data/signing.key")
	s.contains(s.out(1, "replace-key --data-dir data"), "another Purser is using")
	s.Server.Terminate()

	s.must(os.Remove(s.Path("data/signing.key")))
	s.contains(s.out(1, serveAgain), "signing.key is missing", "purser replace-key")
	if _, err := os.Stat(s.Path("data/signing.key")); err == nil {
		t.Fatal("serve made a new key")
	}
	s.save("new.pub", "replace-key --data-dir data --reason lost")
	newKey := s.read("data/signing.key")
	s.write("data/signing.key", oldKey)
	s.contains(s.out(1, serveAgain), "not the signing key that the log names")

	// The config may keep the key elsewhere.
	s.write("elsewhere.key", newKey)
	s.serve(hyperShift + "store: {signingKeyFile: elsewhere.key}\n")
	s.save("new.jsonl", "audit export")
	s.contains(s.out(0, "audit verify new.jsonl --key new.pub --since earlier"),
		"was replaced by "+strings.TrimSpace(s.read("new.pub"))+": lost")
	s.out(0, "audit verify old.jsonl --key old.pub")
	s.out(1, "audit verify new.jsonl --key old.pub")
	s.contains(s.out(1, "restore old.jsonl --data-dir second --config purser.yaml"), "signed by another key", "--old-key")
	s.contains(s.purser(0, "restore", "old.jsonl", "--data-dir", "second", "--old-key", "old.pub").Stderr,
		"Copy the signing key")

	// A restore does not bring the replaced key back.
	s.Server.Terminate()
	s.must(os.Remove(s.Path("data/log.db")))
	s.contains(s.out(1, serveAgain), "--config purser.yaml")
	s.contains(s.out(1, "restore old.jsonl --data-dir data"), "was replaced after the backup")
	s.out(0, "restore old.jsonl --data-dir data --config purser.yaml --old-key old.pub")
	s.must(s.Serve(s.ctx))

	for _, key := range []string{oldKey, newKey} {
		if secret := strings.SplitN(key, "+",
			5)[4][:20]; strings.Contains(s.read("data/log.db")+s.read("serve.log")+s.read("new.jsonl"), secret) {
			t.Error("the signing key has leaked")
		}
	}
}
