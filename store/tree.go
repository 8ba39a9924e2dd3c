package store

import (
	"context"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
)

// Tree is a log at one size.
type Tree struct {
	LogID string
	Size  uint64
	Root  tlog.Hash
}

// EmptyTree returns the tree of a log with no record.
func EmptyTree(logID string) Tree { return Tree{LogID: logID, Root: new(chain.Tree).Root()} }

// Proto returns the size and the root as records hold them.
func (t Tree) Proto() *pb.TreeHead { return &pb.TreeHead{Size: t.Size, Root: t.Root[:]} }

// Tree returns the tree of the records that have been applied. It comes from
// memory, so later damage to the backend cannot change it.
func (j *Journal) Tree() Tree {
	head := j.head.Load()
	return Tree{LogID: head.LogID, Size: head.Size(), Root: head.Root()}
}

// RootAt returns the root that the log had at a size that it has reached.
func (j *Journal) RootAt(ctx context.Context, size uint64) (tlog.Hash, error) {
	return tlog.TreeHash(int64(size), j.hashes(ctx)) //nolint:gosec // the log has that many records
}

// hashes reads each hash from the entry that completed it.
func (j *Journal) hashes(ctx context.Context) tlog.HashReader {
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			level, n := tlog.SplitStoredHashIndex(index)
			seq := uint64(n+1) << level //nolint:gosec // an index
			entries, err := j.log.Read(ctx, seq, 1)
			if err != nil {
				return nil, err
			}
			if len(entries) == 0 || len(entries[0].Hashes) <= level {
				return nil, damaged(seq, errors.New("a tree hash is missing"))
			}
			hashes[i] = entries[0].Hashes[level]
		}
		return hashes, nil
	})
}
