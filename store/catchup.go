package store

import "context"

// look is one question for the log's head. size and err are set before done is closed.
type look struct {
	size uint64
	err  error
	done chan struct{}
}

// CatchUp returns once all that anyone had appended before the call is applied. Calls that
// arrive while the backend is being asked share the next question.
func (j *Journal) CatchUp(ctx context.Context) error {
	j.mu.Lock()
	if j.nextLook == nil {
		j.nextLook = &look{done: make(chan struct{})}
	}
	l := j.nextLook
	j.mu.Unlock()
	select {
	case <-l.done:
	case j.looking <- struct{}{}:
		j.take(context.WithoutCancel(ctx), l) // the look is not this caller's to cancel
		<-j.looking
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.err != nil {
		return l.err
	}
	return j.reach(ctx, l.size)
}

// take does nothing for a look that has been taken.
func (j *Journal) take(ctx context.Context, l *look) {
	j.mu.Lock()
	due := j.nextLook == l
	if due {
		j.nextLook, l.err = nil, j.broken
	}
	j.mu.Unlock()
	if !due {
		return
	}
	defer close(l.done)
	if l.err != nil {
		return
	}
	applied := j.Size()
	head, err := j.log.Head(ctx)
	if l.size, l.err = head.Size, j.haltIfBroken(err); err == nil && head.Size < applied {
		l.err = j.halt(shrunk(head.Size, applied))
	}
}

// reach returns once a size that the log has is applied, by whoever has the turn.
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
