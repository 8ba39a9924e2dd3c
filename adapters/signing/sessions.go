package signing

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
)

// This file keeps the sentinels: Purser's own watches, which stand for a holder's sessions.

// maxResets bounds the ids that are kept of a sentinel which is reset again and again.
const maxResets = 8

// sentinels belong to one revocation and one refusal, and are lost with the process.
type sentinels struct {
	stream string
	after  time.Time
	at     map[string]*sentinel
}

// sentinel is a series of watches on one process. When a watch closes and the process stays, the next is opened.
type sentinel struct {
	// watch is the latest, with the id of that watch. It is nil until one could be opened.
	watch     *probe.Sentinel
	id        string
	reset     []string
	restarted bool
}

func (all *sentinels) closeUnlessOf(stream string) {
	if all.stream == stream {
		return
	}
	for _, s := range all.at {
		if s.watch != nil {
			s.watch.Close()
		}
	}
	*all = sentinels{}
}

func (c *Class) checkSentinel(ctx context.Context, stream string, e trust.Sentinel) *trust.Watched {
	ctx, cancel := context.WithTimeout(ctx, patientProbeTimeout)
	defer cancel()
	all, key := &c.sentinels, e.Replica.GetAddress()+" "+e.Replica.GetPodUid()
	if all.at == nil || !all.after.Equal(e.After) {
		all.closeUnlessOf("none")
		*all = sentinels{stream: stream, after: e.After, at: map[string]*sentinel{}}
	}
	if all.at[key] == nil {
		all.at[key] = &sentinel{}
	}
	s, watched := all.at[key], &trust.Watched{}
	if err := c.renew(ctx, s, e); err != nil {
		watched.Problem = redact.Message(err.Error())
	}
	if watched.Reset, watched.Restarted = slices.Clone(s.reset), s.restarted; s.state() == probe.Open {
		watched.Open = s.id
	}
	if e.Trial {
		all.closeUnlessOf("none")
	}
	return watched
}

func (s *sentinel) state() probe.SentinelState {
	if s.watch == nil {
		return probe.Abandoned
	}
	return s.watch.State()
}

// renew finds out why a watch has closed, and opens the next unless the process is gone.
func (c *Class) renew(ctx context.Context, s *sentinel, e trust.Sentinel) error {
	state := s.state()
	if state == probe.Reset && !slices.Contains(s.reset, s.id) {
		s.reset = append(s.reset[max(0, len(s.reset)-maxResets):], s.id)
	}
	if state == probe.Open || s.restarted || e.Gone {
		return nil
	}
	next, err := c.servers.OpenSentinel(ctx, e.Replica)
	if err != nil {
		return err
	}
	// This is asked after the new watch is open, so that a restart in between is not missed.
	same := true
	if state != probe.Abandoned && s.watch.Ticket != nil {
		same, err = c.servers.Resumes(ctx, e.Replica, s.watch.Ticket)
	}
	id, idErr := c.randomID()
	if err = cmp.Or(err, idErr); err != nil || !same {
		next.Close()
		s.restarted = err == nil
		return err
	}
	s.watch, s.id = next, id
	return nil
}

func (c *Class) evict(ctx context.Context, e trust.Evict) (fsm.Result, error) {
	var dryRun []string
	if e.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	err := c.servers.Evict(ctx, e.Replica, dryRun...)
	if apierrors.IsTooManyRequests(err) {
		return &trust.Eviction{OverBudget: true}, nil
	}
	denied, err := denial(err)
	if err != nil {
		return nil, err
	}
	return &trust.Eviction{Denied: denied}, nil
}
