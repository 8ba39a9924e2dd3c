package agent

import "time"

// client-go treats a watch that ends in its first second as a failure, and pauses before it lists again. The pause
// doubles each time, up to a minute, until there has been no failure for two minutes. An API server watches itself that
// way, so a run of quick closings would leave it with stale roles and tokens, and the cluster's controllers blind.
const (
	// youngWatch is that second, and the time to reconnect.
	youngWatch = 1200 * time.Millisecond
	// firstPause is the longest that the first pause can be.
	firstPause  = 1600 * time.Millisecond
	pauseResets = 2 * time.Minute
	// maxHurried lets an incident, which closes for a block and then for a revocation, go at full speed.
	maxHurried = 2
)

// pace spaces the closings of an API server's connections.
type pace struct {
	Closed time.Time `json:"closed"`
	// Settles is how long after Closed a client may have a young watch.
	Settles time.Duration `json:"settles"`
	// Hurried counts the closings that came before that, since the clients' pauses were last reset.
	Hurried     int       `json:"hurried,omitempty"`
	LastHurried time.Time `json:"lastHurried,omitzero"`
}

// unsettled is 0 if the clock was set back, so that no closing waits longer than Settles.
func (p *pace) unsettled(now time.Time) time.Duration {
	if now.Before(p.Closed) {
		return 0
	}
	return max(0, p.Settles-now.Sub(p.Closed))
}

func (p *pace) hurried(now time.Time) int {
	if now.Sub(p.LastHurried) > pauseResets {
		return 0
	}
	return p.Hurried
}

// wait returns how long a closing must wait.
func (p *pace) wait(now time.Time) time.Duration {
	if p.hurried(now) < maxHurried {
		return 0
	}
	return p.unsettled(now)
}

func (p *pace) noteClosing(now time.Time) {
	settles := youngWatch
	if p.unsettled(now) > 0 {
		p.Hurried, p.LastHurried = p.hurried(now)+1, now
		settles += firstPause << (p.Hurried - 1)
	}
	p.Closed, p.Settles = now, settles
}
