package bolt

import (
	"sync/atomic"

	"go.etcd.io/bbolt"
)

const (
	// faultBytes is what Linux maps around each page that is first read.
	faultBytes = 64 << 10
	// maxResident is roughly how much of a file counts as the process's memory.
	maxResident = 4 << 20
)

// residence keeps a growing file from growing the process. bbolt reads through a memory map, and each page that was
// read once would stay resident. Pages that are released stay in the system's page cache.
type residence struct{ touched atomic.Int64 }

func (r *residence) touch(tx *bbolt.Tx, bytes int) {
	if r.touched.Add(int64(bytes)) >= maxResident {
		r.touched.Store(0)
		release(tx)
	}
}
