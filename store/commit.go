package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/internal/chain"
)

// request is one call of Append.
type request struct {
	records []*pb.Record
	epoch   uint64
	// err is set before done is closed.
	err  error
	done chan struct{}
}

// Append commits all of the records or none. Each must carry its expected stream
// version. If a stream has advanced (or, for a restore, the log has), Append
// returns ErrConflict, and the newer records have been applied.
//
// Append sets each record's format, log id, seq, prev_seq and time. After nil
// the records are durable and applied. After an error other than ErrConflict
// they are not applied, but the backend may hold them: if so, they appear later.
//
// Whichever caller gets the turn commits all that is queued, so appends share
// a sync without waiting for a timer.
func (j *Journal) Append(ctx context.Context, records ...*pb.Record) error {
	if err := ctx.Err(); err != nil || len(records) == 0 {
		return err
	}
	req := &request{records: records, epoch: Epoch(ctx), done: make(chan struct{})}
	j.mu.Lock()
	j.queue = append(j.queue, req)
	j.mu.Unlock()

	select {
	case <-req.done:
	case j.turn <- struct{}{}:
		runtime.Gosched() // callers that are ready to run join this commit, instead of waiting for two syncs of their own
		j.mu.Lock()
		group := j.queue
		j.queue = nil
		j.mu.Unlock()
		// The group is shared, so this caller must not cancel it.
		j.commit(context.WithoutCancel(ctx), group)
		<-j.turn
		<-req.done
	}
	return req.err
}

// commit needs the turn.
func (j *Journal) commit(ctx context.Context, group []*request) {
	err := context.Cause(j.life)
	for again := true; again && err == nil; {
		epoch := oldestEpoch(group)
		if again, err = j.write(WithEpoch(ctx, epoch), j.number(group)); epoch != 0 && errors.Is(err, ErrDeposed) {
			group, again, err = dismiss(group, epoch), true, nil
		}
	}
	for _, req := range group {
		// A conflict may have been with a request of this group that then failed.
		if err != nil {
			req.err = err
		}
		close(req.done)
	}
}

// oldestEpoch returns 0 if no request needs a lease.
func oldestEpoch(group []*request) (oldest uint64) {
	for _, req := range group {
		if req.epoch != 0 && (oldest == 0 || req.epoch < oldest) {
			oldest = req.epoch
		}
	}
	return oldest
}

// dismiss fails the requests of an expired epoch, and returns the others.
func dismiss(group []*request, epoch uint64) []*request {
	return slices.DeleteFunc(group, func(req *request) bool {
		if req.epoch == epoch {
			req.err = ErrDeposed
			close(req.done)
		}
		return req.epoch == epoch
	})
}

// write stores and applies the entries. It asks for another try if another
// process has appended first.
func (j *Journal) write(ctx context.Context, entries []Entry) (again bool, err error) {
	if len(entries) == 0 {
		return false, nil
	}
	size := j.chain.Size()
	err = j.log.Append(ctx, size, entries)
	switch {
	case errors.Is(err, ErrConflict):
		return true, j.catchUp(ctx)
	case errors.Is(err, ErrBroken):
		return false, j.halt(err)
	case errors.Is(err, ErrDeposed):
		return false, err
	case err != nil:
		// The append may have succeeded with its reply lost. It is atomic and Read is durable, so check its last entry.
		stored, readErr := j.log.Read(ctx, size+uint64(len(entries)), 1)
		if readErr != nil || len(stored) != 1 || !bytes.Equal(stored[0].Data, entries[len(entries)-1].Data) {
			return false, err
		}
	}
	return false, j.absorb((&page{entries: entries}).decode())
}

// number encodes the requests whose stream versions are current, and fails the others.
func (j *Journal) number(group []*request) []Entry {
	next := j.chain
	now := j.now()
	if now.Before(next.Time) {
		now = next.Time
	}
	at := timestamppb.New(now)

	var entries []Entry
	moved := map[string]position{}
	for _, req := range group {
		var encoded [][]byte
		own := map[string]position{}
		req.err = nil
		for i, r := range req.records {
			last, ok := own[r.GetStream()]
			if !ok {
				if last, ok = moved[r.GetStream()]; !ok {
					last = j.position(r.GetStream())
				}
			}
			r.Format, r.LogId, r.Seq, r.PrevSeq, r.Time = chain.Format, next.LogID, next.Size()+uint64(i)+1, last.seq, at
			var data []byte
			if data, req.err = encode(r, last); req.err != nil {
				break
			}
			own[r.GetStream()] = position{r.GetStreamVersion(), r.GetSeq()}
			encoded = append(encoded, data)
		}
		if req.err != nil {
			continue
		}
		maps.Copy(moved, own)
		for _, data := range encoded {
			entries = append(entries, Entry{Data: data, Hashes: next.Add(tlog.RecordHash(data))})
		}
	}
	return entries
}

func encode(r *pb.Record, last position) ([]byte, error) {
	if r.GetStreamVersion() != last.version+1 {
		return nil, fmt.Errorf("%w: stream %s is at version %d", ErrConflict, r.GetStream(), last.version)
	}
	// A restore record states the size of the log before it. An export with a wrong size would not verify.
	if backup := r.GetLogbook().GetBackup(); backup != nil && backup.GetSize() != r.GetSeq()-1 {
		return nil, fmt.Errorf("%w: it has size %d, and the restore is of size %d",
			ErrConflict, r.GetSeq()-1, backup.GetSize())
	}
	data, err := proto.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encoding %s of %s: %w", r.GetEvent(), r.GetStream(), err)
	}
	if len(data) > chain.MaxRecordSize {
		return nil, fmt.Errorf("%s of %s has %d bytes, and a record may have %d",
			r.GetEvent(), r.GetStream(), len(data), chain.MaxRecordSize)
	}
	return data, nil
}
