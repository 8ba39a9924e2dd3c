package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
	"github.com/purser/purser/store/internal/parallel"
)

// This file is the only path from stored bytes to state, whichever process wrote them. Callers must hold the turn.

// page is a run of entries on its way to be applied.
type page struct {
	entries []Entry
	// records has the entries that decoded. bad says why the next entry did not.
	records []*pb.Record
	bad     error
	readErr error
}

func (j *Journal) catchUp(ctx context.Context) error {
	size, err := j.storedSize(ctx, j.chain.Size())
	if err != nil {
		return err
	}
	pages := j.pages(ctx, j.chain.Size(), size)
	if size-j.chain.Size() > pageSize {
		pages = parallel.Map(pages, (*page).decode)
	}
	held := &page{}
	for p := range pages {
		if p.readErr != nil {
			return p.readErr
		}
		p = held.join(p.decode())
		if held = (&page{}); p.bad == nil && j.chain.Size()+uint64(len(p.records)) < size {
			held = p.cutLastCommit()
		}
		if err := j.absorb(p); err != nil {
			return err
		}
	}
	return nil
}

func (p *page) join(next *page) *page {
	return &page{entries: append(p.entries, next.entries...), records: append(p.records, next.records...), bad: next.bad}
}

// cutLastCommit removes the trailing records whose commit may continue in the next page, so that no
// reader sees half a commit. The records of one commit share a timestamp.
func (p *page) cutLastCommit() *page {
	cut := len(p.records)
	for last := p.records[cut-1].GetTime().AsTime(); cut > 0 && p.records[cut-1].GetTime().AsTime().Equal(last); {
		cut--
	}
	rest := &page{entries: p.entries[cut:], records: p.records[cut:]}
	p.entries, p.records = p.entries[:cut], p.records[:cut]
	return rest
}

func (j *Journal) pages(ctx context.Context, after, last uint64) iter.Seq[*page] {
	return func(yield func(*page) bool) {
		for after < last {
			p := &page{}
			if p.entries, p.readErr = j.log.Read(ctx, after+1, int(min(pageSize, last-after))); len(p.entries) == 0 {
				p.bad = errors.New("the record is missing")
			}
			if p.readErr == nil {
				p.readErr = ctx.Err()
			}
			after += uint64(len(p.entries))
			if end := p.readErr != nil || p.bad != nil; !yield(p) || end {
				return
			}
		}
	}
}

// repetitive is how many records make a chain.Decoder pay.
const repetitive = 128

// decode parses the page's entries. It is idempotent.
func (p *page) decode() *page {
	parse := chain.Decode
	if len(p.entries)-len(p.records) >= repetitive {
		parse, p.records = new(chain.Decoder).Decode, slices.Grow(p.records, len(p.entries)-len(p.records))
	}
	for p.bad == nil && len(p.records) < len(p.entries) {
		var r *pb.Record
		if r, p.bad = decode(p.entries[len(p.records)], parse); p.bad == nil {
			p.records = append(p.records, r)
		}
	}
	return p
}

// absorb verifies and applies durable entries.
func (j *Journal) absorb(p *page) error {
	for i, r := range p.records {
		seq := j.chain.Size() + 1
		if err := j.link(r, p.entries[i].Hashes); err != nil {
			return j.halt(damaged(seq, err))
		}
	}
	if p.bad != nil {
		return j.halt(damaged(j.chain.Size()+1, p.bad))
	}
	if err := j.apply(p.records); err != nil {
		return j.halt(err)
	}
	j.head.Store(new(j.chain))
	j.applied.Set(j.chain.Size())
	return nil
}

// link checks that a record follows the log and its stream, and adds it to both.
func (j *Journal) link(r *pb.Record, hashes []tlog.Hash) error {
	if err := j.chain.Follows(r); err != nil {
		return err
	}
	if !slices.Equal(j.chain.Push(r, hashes[0]), hashes) {
		return errors.New("the record's stored tree hashes are wrong")
	}
	if j.elsewhere != nil {
		return nil
	}
	if at := j.streams[r.GetStream()]; r.GetStreamVersion() != at.version+1 || r.GetPrevSeq() != at.seq {
		return fmt.Errorf("the record does not follow version %d of stream %q", at.version, r.GetStream())
	}
	j.streams[r.GetStream()] = position{r.GetStreamVersion(), r.GetSeq()}
	return nil
}

// decode checks an entry against its own leaf hash, and parses it.
func decode(entry Entry, parse func([]byte) (*pb.Record, error)) (*pb.Record, error) {
	if len(entry.Hashes) == 0 || entry.Hashes[0] != tlog.RecordHash(entry.Data) {
		return nil, errors.New("the record's bytes do not match their hash")
	}
	return parse(entry.Data)
}

func damaged(seq uint64, cause error) error {
	if errors.Is(cause, chain.ErrNewerFormat) {
		return fmt.Errorf("record %d: %w", seq, cause)
	}
	return fmt.Errorf("%w at record %d: %w", ErrDamaged, seq, cause)
}
