package e2e

import (
	"testing"

	"golang.org/x/sys/unix"
)

// A limit on the size of its files fails the server's writes as a full disk does, and needs no root.
func TestNoRoomToWrite(t *testing.T) {
	t.Parallel()
	s := serving(t, hyperShift)
	var usual unix.Rlimit
	s.must(unix.Prlimit(s.Server.PID(), unix.RLIMIT_FSIZE, nil, &usual))
	s.must(unix.Prlimit(s.Server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: usual.Max}, nil))
	s.contains(s.revoke(1, "r1", customer).Stderr, "nothing was recorded", "log.db", "make room")
	s.out(1, "revocation get r1")
	s.save("key", "audit key")
	s.save("export.jsonl", "audit export")
	s.out(0, "audit verify export.jsonl --key key")

	s.must(unix.Prlimit(s.Server.PID(), unix.RLIMIT_FSIZE, &usual, nil))
	s.revoke(0, "r1", customer, "--wait")
	if s.Server.Terminate() != 0 {
		t.Error("it does not stop cleanly")
	}
	s.must(s.Serve(s.ctx))
}
