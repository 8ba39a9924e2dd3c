package bolt

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// release needs a transaction, since that keeps the map in its place. It is only advice, so it may fail.
func release(tx *bbolt.Tx) {
	size := uintptr(tx.Size()) //nolint:gosec // a size is not negative
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, size, unix.MADV_DONTNEED)
}
