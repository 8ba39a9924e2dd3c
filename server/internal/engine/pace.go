package engine

import (
	"cmp"
	"maps"
	"time"

	"github.com/purser/purser/fsm"
)

const (
	minBackoff = 10 * time.Millisecond
	maxBackoff = 5 * time.Second
	// recordAfter keeps the short waits of a healthy cluster out of the log.
	recordAfter = 500 * time.Millisecond
	// Changes to a recorded wait come at least this far apart, doubling each time.
	minRecordGap = time.Second
	maxRecordGap = time.Minute
	// freeRepeats is how often an effect may run in quick succession before it is slowed.
	freeRepeats = 5
)

// pace is what one step of a stream leaves for the next. It only affects timing, so a crash may lose it.
type pace struct {
	// version is the stream's version as the last step left it.
	version uint64
	outcome fsm.Outcome

	// busySince is the last progress, or the end of the last rest.
	busySince time.Time
	// reason is the reason of the wait since busySince, if there was a wait.
	reason      string
	reasonSince time.Time
	recordGap   time.Duration
	nextRecord  time.Time

	streaks map[string]streak
}

// streak is a run of one effect.
type streak struct {
	count int
	// until is when the run counts as over.
	until time.Time
}

// restart forgets the wait. since is zero for a rest.
func (p *pace) restart(since time.Time) {
	p.busySince, p.reason, p.recordGap, p.nextRecord = since, "", 0, time.Time{}
}

// backoff is a quarter of the time waited, so a wait ends at most that much late.
func (p *pace) backoff(reason string, poll Poll, now time.Time) time.Duration {
	if p.reason != reason {
		p.reason, p.reasonSince = reason, now
	}
	return min(max(cmp.Or(poll.Min, minBackoff), now.Sub(p.reasonSince)/4), cmp.Or(poll.Max, maxBackoff))
}

// recordAt is when the current wait may be recorded, as the first or as a change.
func (p *pace) recordAt(change bool) time.Time {
	if change {
		return later(p.reasonSince.Add(recordAfter), p.nextRecord)
	}
	return p.busySince.Add(recordAfter)
}

func (p *pace) recorded(now time.Time) {
	p.recordGap = min(max(minRecordGap, 2*p.recordGap), maxRecordGap)
	p.nextRecord = now.Add(p.recordGap)
}

// repeat counts an effect that succeeded, and returns the pause after it. The
// pause keeps a fight with another writer from flooding the cluster and the log.
func (p *pace) repeat(effect fsm.Effect, now time.Time) time.Duration {
	maps.DeleteFunc(p.streaks, func(_ string, s streak) bool { return now.After(s.until) })
	count := p.streaks[effect.String()].count + 1
	var pause time.Duration
	if count > freeRepeats {
		pause = min(minBackoff<<min(count-freeRepeats-1, 16), maxBackoff)
	}
	if p.streaks == nil {
		p.streaks = map[string]streak{}
	}
	p.streaks[effect.String()] = streak{count: count, until: now.Add(time.Second + 2*pause)}
	return pause
}
