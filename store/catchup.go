package store

import "context"

// headQuery is one request for the log's head. size and err are set before done is closed.
type headQuery struct {
	size uint64
	err  error
	done chan struct{}
}

// CatchUp returns once everything that any process appended before the call is applied. Calls that
// arrive during a query to the backend share the next query.
func (j *Journal) CatchUp(ctx context.Context) error {
	j.mu.Lock()
	if j.nextQuery == nil {
		j.nextQuery = &headQuery{done: make(chan struct{})}
	}
	q := j.nextQuery
	j.mu.Unlock()
	select {
	case <-q.done:
	case j.querying <- struct{}{}:
		j.runQuery(context.WithoutCancel(ctx), q) // the query is shared, so this caller must not cancel it
		<-j.querying
	case <-ctx.Done():
		return ctx.Err()
	}
	if q.err != nil {
		return q.err
	}
	return j.reach(ctx, q.size)
}

// runQuery runs q, unless another caller already has.
func (j *Journal) runQuery(ctx context.Context, q *headQuery) {
	j.mu.Lock()
	due := j.nextQuery == q
	if due {
		j.nextQuery, q.err = nil, j.broken
	}
	j.mu.Unlock()
	if !due {
		return
	}
	defer close(q.done)
	if q.err != nil {
		return
	}
	applied := j.Size()
	head, err := j.log.Head(ctx)
	if q.size, q.err = head.Size, j.haltIfBroken(err); err == nil && head.Size < applied {
		q.err = j.halt(shrunk(head.Size, applied))
	}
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
