package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"github.com/purser/purser/store"
)

// The tree's hashes protect the records' bytes. This file checks the bbolt pages around
// them, where damage may otherwise show only after an append has overwritten a record.
// bbolt's Check is of no use here: it follows pointers on its own goroutine,
// where a bad pointer crashes the process.

// bbolt's page format, in the machine's byte order.
const (
	headerSize  = 16 // id (8 bytes), kind (2), elements (2), further pages (4)
	elementSize = 16 // branch: offset (4), key size (4), child (8); leaf: flags, offset, key size, value size (4 each)
	kindBranch  = 0x01
	kindLeaf    = 0x02
	kindFree    = 0x10
	metaPages   = 2
)

var order = binary.NativeEndian

// pageCheck accounts for each page of a file exactly once.
type pageCheck struct {
	file     *os.File
	pageSize uint64
	// taken marks the pages that are free or were reached.
	taken []bool
}

func checkPages(tx *bbolt.Tx) (err error) {
	pageSize := tx.DB().Info().PageSize
	c := &pageCheck{pageSize: uint64(pageSize), taken: make([]bool, int(tx.Size())/pageSize)} //nolint:gosec // a size
	if c.file, err = os.Open(tx.DB().Path()); err != nil {
		return err
	}
	defer func() { _ = c.file.Close() }()
	var readAhead sync.WaitGroup
	defer readAhead.Wait()
	readAhead.Go(func() { // a cold file is slow to read page by page
		whole := io.NewSectionReader(c.file, 0, math.MaxInt64)
		_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, whole, make([]byte, 256<<10))
	})
	if err := c.check(tx); err != nil {
		return fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	return nil
}

func (c *pageCheck) check(tx *bbolt.Tx) error {
	var mapped residence
	free := 0
	for id := range c.taken {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		mapped.touch(tx, tx.DB().Info().PageSize)
		if c.taken[id] = id < metaPages || page.Type == "free"; id >= metaPages && c.taken[id] {
			free++
		}
	}
	if _, err := c.walk(uint64(tx.Cursor().Bucket().Root()), nil); err != nil {
		return err
	}
	err := tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) (err error) {
		if bucket.Root() != 0 { // a small bucket has no page of its own
			_, err = c.walk(uint64(bucket.Root()), nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	// The only page left must be the freelist itself.
	list, err := c.take(uint64(slices.Index(c.taken, false)), nil) //nolint:gosec // take refuses -1
	allTaken := !slices.Contains(c.taken, false)
	if err != nil || order.Uint16(list[8:]) != kindFree || !allTaken || free != tx.DB().Stats().FreePageN {
		return errors.New("its list of free pages does not fit the pages in use")
	}
	return nil
}

// take reads a page and its overflow pages, and marks them as taken.
func (c *pageCheck) take(id uint64, buffer []byte) ([]byte, error) {
	page := buffer[:0]
	for next, last := id, id; next <= last; next++ {
		if last >= uint64(len(c.taken)) || c.taken[next] {
			return nil, fmt.Errorf("page %d is past the end, free, or used twice", id)
		}
		c.taken[next] = true
		page = append(page, make([]byte, c.pageSize)...)
		offset := int64(next * c.pageSize) //nolint:gosec // within the file
		if _, err := c.file.ReadAt(page[uint64(len(page))-c.pageSize:], offset); err != nil {
			return nil, err
		}
		last = id + uint64(order.Uint32(page[12:]))
	}
	if order.Uint64(page) != id {
		return nil, fmt.Errorf("page %d has the id of another page", id)
	}
	return page, nil
}

// walk checks a page and all below it, and returns its first key, which may lie in buffer.
func (c *pageCheck) walk(id uint64, buffer []byte) (first []byte, err error) {
	page, err := c.take(id, buffer)
	if err != nil {
		return nil, err
	}
	kind, count := order.Uint16(page[8:]), int(order.Uint16(page[10:]))
	malformed := func() error { return fmt.Errorf("page %d is malformed", id) }
	if kind != kindBranch && kind != kindLeaf || headerSize+count*elementSize > len(page) {
		return nil, malformed()
	}
	var childBuffer []byte
	if kind == kindBranch {
		childBuffer = make([]byte, 0, c.pageSize)
	}
	for i := range count {
		element := page[headerSize+i*elementSize:]
		field := func(n int) uint64 { return uint64(order.Uint32(element[4*n:])) }
		offset, keySize, valueSize := field(1), field(2), field(3)
		if kind == kindBranch {
			offset, keySize, valueSize = field(0), field(1), 0
		}
		if offset+keySize+valueSize > uint64(len(element)) {
			return nil, malformed()
		}
		key := element[offset : offset+keySize]
		if i == 0 {
			first = key
		}
		if kind == kindBranch {
			below, err := c.walk(order.Uint64(element[8:]), childBuffer)
			if err != nil {
				return nil, err
			}
			if !bytes.Equal(below, key) {
				return nil, malformed()
			}
		}
	}
	return first, nil
}
