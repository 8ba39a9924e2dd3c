package agent

import (
	"math/rand/v2"
	"testing"
	"time"
)

// reflector follows client-go's, with its own figures.
type reflector struct {
	watchingSince, failed time.Time
	backoff               time.Duration
}

// cut returns the pause that a closing costs it.
func (r *reflector) cut(now time.Time, jitter float64) (pause time.Duration) {
	switch age := now.Sub(r.watchingSince); {
	case age < 0:
		return 0
	case age < time.Second:
		if r.backoff = min(2*r.backoff, 30*time.Second); now.Sub(r.failed) > 2*time.Minute {
			r.backoff = 800 * time.Millisecond
		}
		r.failed, pause = now, r.backoff+time.Duration(jitter*float64(r.backoff))
	}
	r.watchingSince = now.Add(pause + 50*time.Millisecond)
	return pause
}

func TestNoRunOfClosingsMakesAClientPauseForLong(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var p pace
		var client reflector
		now := time.Unix(1e9, 0)
		for i := range 300 {
			now = now.Add(time.Duration(random.Int64N(int64(100 * time.Millisecond << random.IntN(11)))))
			wait := p.wait(now)
			now = now.Add(wait)
			if again := p.wait(now); wait > 4400*time.Millisecond || again > 0 || i < 3 && wait > 0 {
				t.Fatalf("seed %d: closing %d waits %s, and then %s", seed, i, wait, again)
			}
			p.noteClosing(now)
			if pause := client.cut(now, random.Float64()); pause > 3200*time.Millisecond {
				t.Fatalf("seed %d: after closing %d, the client pauses for %s", seed, i, pause)
			}
		}
	}
}

func TestAClockThatIsSetBackHoldsUpNoClosing(t *testing.T) {
	var p pace
	now := time.Unix(1e9, 0)
	for range 3 {
		p.noteClosing(now)
	}
	if here, earlier := p.wait(now), p.wait(now.Add(-time.Hour)); here == 0 || earlier != 0 {
		t.Errorf("a closing waits %s, and %s an hour earlier", here, earlier)
	}
}
