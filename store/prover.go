package store

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"
)

// maxKeptHashes bounds a Prover's memory at about 12 MiB.
const maxKeptHashes = 1 << 17

// Prover makes proofs within one tree. Proofs share most of their hashes, so it keeps those that it has read.
// It is for one goroutine.
type Prover struct {
	tree   Tree
	stored tlog.HashReader
	kept   map[int64]tlog.Hash
}

// Prover takes a tree that Tree returned. ctx bounds each of the prover's reads.
func (j *Journal) Prover(ctx context.Context, tree Tree) *Prover {
	return &Prover{tree: tree, stored: j.hashes(ctx), kept: map[int64]tlog.Hash{}}
}

// ReadHashes implements tlog.HashReader.
func (p *Prover) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	if len(p.kept) > maxKeptHashes {
		clear(p.kept)
	}
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		if _, ok := p.kept[index]; !ok {
			read, err := p.stored.ReadHashes(indexes[i : i+1])
			if err != nil {
				return nil, err
			}
			p.kept[index] = read[0]
		}
		hashes[i] = p.kept[index]
	}
	return hashes, nil
}

// Includes returns the audit path from a record to the tree's root.
func (p *Prover) Includes(r Stored) (tlog.RecordProof, error) {
	size, index := int64(p.tree.Size), int64(r.GetSeq())-1 //nolint:gosec // the log has that many records
	proof, err := tlog.ProveRecord(size, index, p)
	if err == nil && tlog.CheckRecord(proof, size, p.tree.Root, index, tlog.RecordHash(r.Data)) != nil {
		err = damaged(r.GetSeq(), errors.New("the record, or a hash above it, has changed since it was verified"))
	}
	return proof, err
}

// Extends returns the consistency proof from the tree's first records to the whole tree.
func (p *Prover) Extends(records uint64) (tlog.TreeProof, error) {
	if records == 0 || records == p.tree.Size {
		return nil, nil
	}
	size, old := int64(p.tree.Size), int64(records) //nolint:gosec // ProveTree refuses what is out of range
	proof, err := tlog.ProveTree(size, old, p)
	if err != nil {
		return nil, err
	}
	root, err := tlog.TreeHash(old, p)
	if err == nil && tlog.CheckTree(proof, size, p.tree.Root, old, root) != nil {
		err = fmt.Errorf("%w: a tree hash has changed since it was verified", ErrDamaged)
	}
	return proof, err
}
