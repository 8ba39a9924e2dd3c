package chain

import "golang.org/x/mod/sumdb/tlog"

// Tree is the right edge of a Merkle tree: enough to add a leaf and to compute
// the root, in constant memory. Its zero value is empty, and it may be copied.
type Tree struct {
	size int64
	// edge holds the newest complete subtree of each height.
	edge [64]tlog.Hash
}

// Size returns the number of leaves.
func (t *Tree) Size() uint64 { return uint64(t.size) } //nolint:gosec // it only counts up from 0

// Add appends a leaf, and returns the hashes that it completes, from the leaf upward.
func (t *Tree) Add(leaf tlog.Hash) []tlog.Hash {
	hashes := append(make([]tlog.Hash, 0, 2), leaf)
	for level := 0; t.size>>level&1 == 1; level++ {
		hashes = append(hashes, tlog.NodeHash(t.edge[level], hashes[level]))
	}
	copy(t.edge[:], hashes)
	t.size++
	return hashes
}

// Root returns the tree's hash.
func (t *Tree) Root() tlog.Hash {
	root, err := tlog.TreeHash(t.size, t)
	if err != nil {
		panic(err) // only ReadHashes could fail, and it does not
	}
	return root
}

// ReadHashes serves tlog, which asks only for the edge when it computes the root.
func (t *Tree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, _ := tlog.SplitStoredHashIndex(index)
		hashes[i] = t.edge[level]
	}
	return hashes, nil
}
