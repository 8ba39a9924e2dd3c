package servertest

import (
	"context"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/fence"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
)

// faultyLog passes each append and read to the test's Intercept.
type faultyLog struct {
	store.Log
	env fake.Env
	// epoch is the lease's epoch.
	epoch uint64
}

// term returns the context of the engine that leads now.
func (l *faultyLog) term() context.Context {
	epoch := l.epoch
	return fence.With(store.WithEpoch(context.Background(), epoch), func() error { return l.check(epoch) })
}

func (l *faultyLog) check(epoch uint64) error {
	if epoch != 0 && epoch != l.epoch {
		return store.ErrDeposed
	}
	return nil
}

func (l *faultyLog) Append(ctx context.Context, size uint64, entries []store.Entry) error {
	return l.env.Do(fake.Call{Name: "append to the log", Write: true}, func() error {
		if err := l.check(store.Epoch(ctx)); err != nil {
			return err
		}
		return l.Log.Append(ctx, size, entries)
	})
}

func (l *faultyLog) Read(ctx context.Context, seq uint64, limit int) (entries []store.Entry, err error) {
	err = l.env.Do(fake.Call{Name: "read the log"}, func() (err error) {
		entries, err = l.Log.Read(ctx, seq, limit)
		return err
	})
	return entries, err
}

func (l *faultyLog) records(after uint64) []*pb.Record {
	entries, err := l.Log.Read(context.Background(), after+1, math.MaxInt)
	records := make([]*pb.Record, len(entries))
	for i := 0; err == nil && i < len(entries); i++ {
		records[i] = &pb.Record{}
		err = proto.Unmarshal(entries[i].Data, records[i])
	}
	if err != nil {
		panic(fmt.Sprintf("servertest: the log in memory cannot be read: %v", err))
	}
	return records
}
