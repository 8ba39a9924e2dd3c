package store

import (
	"context"
	"fmt"
)

// CatchUp returns once everything that any process appended before the call is applied. Calls that
// arrive during a query to the backend share the next query.
func (j *Journal) CatchUp(ctx context.Context) error {
	answered := j.queries.DoChan("head", func() (any, error) {
		j.querying.Lock()
		defer j.querying.Unlock()
		j.queries.Forget("head") // this query may miss what a later caller must see
		// The query is shared, so this caller must not cancel it.
		return j.storedSize(context.WithoutCancel(ctx), j.Size())
	})
	select {
	case answer := <-answered:
		if size, _ := answer.Val.(uint64); answer.Err == nil {
			return j.reach(ctx, size)
		}
		return answer.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// storedSize queries the backend, and halts the journal if the log has fewer records than were seen before.
func (j *Journal) storedSize(ctx context.Context, seen uint64) (uint64, error) {
	if err := context.Cause(j.life); err != nil {
		return 0, err
	}
	head, err := j.log.Head(ctx)
	if err == nil && head.Size < seen {
		return 0, j.halt(fmt.Errorf("%w: it has %d records, and had %d", ErrSetBack, head.Size, seen))
	}
	return head.Size, j.haltIfBroken(err)
}

// reach returns once size records are applied, by this goroutine or the turn's holder. The log must have that many.
func (j *Journal) reach(ctx context.Context, size uint64) error {
	for {
		applied, grown := j.applied.Watch()
		if applied >= size {
			return nil
		}
		select {
		case <-grown:
		case j.turn <- struct{}{}:
			defer func() { <-j.turn }()
			if j.Size() >= size {
				return nil
			}
			return j.catchUp(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
