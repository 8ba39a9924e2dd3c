package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
)

// keptHistoryBytes spares most streams a second read of each record.
const keptHistoryBytes = 64 << 10

// Stored is a record with its exact stored bytes.
type Stored struct {
	*pb.Record
	Data []byte
}

// Range yields the records after seq after, up to and including seq last. It
// holds no lock or transaction of the backend while it yields.
func (j *Journal) Range(ctx context.Context, after, last uint64) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		seq := after + 1
		for p := range j.pages(ctx, after, last) {
			if p.readErr != nil || p.bad != nil {
				yield(Stored{}, cmp.Or(p.readErr, damaged(seq, p.bad)))
				return
			}
			for _, entry := range p.entries {
				r, err := decode(entry, chain.Decode)
				if err == nil && r.GetSeq() != seq {
					err = errors.New("another record is in its place")
				}
				if err != nil {
					yield(Stored{}, damaged(seq, err))
					return
				}
				if !yield(Stored{r, entry.Data}, nil) {
					return
				}
				seq++
			}
		}
	}
}

func (j *Journal) record(ctx context.Context, seq uint64) (stored Stored, err error) {
	for stored, err = range j.Range(ctx, seq-1, seq) {
		break
	}
	return stored, err
}

// History yields, oldest first, the records after seq after of the stream whose
// last record is at seq last. It follows prev_seq, so its cost depends on the
// stream alone. It holds the newest few records, and eight bytes of each other.
func (j *Journal) History(ctx context.Context, after, last uint64) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		var seqs []uint64
		var newest []Stored
		var bytes int
		for seq := last; seq > after; {
			r, err := j.record(ctx, seq)
			if err != nil {
				yield(Stored{}, err)
				return
			}
			if bytes += len(r.Data); bytes <= keptHistoryBytes {
				newest = append(newest, r)
			} else {
				seqs = append(seqs, seq)
			}
			seq = r.GetPrevSeq()
		}
		for _, seq := range slices.Backward(seqs) {
			if r, err := j.record(ctx, seq); !yield(r, err) || err != nil {
				return
			}
		}
		for _, r := range slices.Backward(newest) {
			if !yield(r, nil) {
				return
			}
		}
	}
}

// CountBefore returns how many of the first size records are from before t. Time
// never runs backwards in the log, so it reads only a few.
func (j *Journal) CountBefore(ctx context.Context, t time.Time, size uint64) (uint64, error) {
	var low uint64
	for high := size; low < high; {
		middle := low + (high-low)/2
		r, err := j.record(ctx, middle+1)
		switch {
		case err != nil:
			return 0, err
		case r.GetTime().AsTime().Before(t):
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, nil
}
