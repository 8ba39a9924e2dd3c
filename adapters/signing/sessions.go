package signing

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/adapters/redact"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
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

func (s *Snapshot) checkSentinel(ctx context.Context, e trust.Sentinel) *trust.Watched {
	c, stream := s.class, s.stream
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
	one, watched := all.at[key], &trust.Watched{}
	if err := c.renew(ctx, one, e, s.APIServers.Replicas); err != nil {
		watched.Problem = redact.Message(err.Error())
	}
	if watched.Reset, watched.Restarted = slices.Clone(one.reset), one.restarted; one.state() == probe.Open {
		watched.Open = one.id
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
func (c *Class) renew(ctx context.Context, s *sentinel, e trust.Sentinel, all *pb.ReplicaSet) error {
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
		same, err = c.stillAnswers(ctx, e.Replica, s.watch)
	}
	id, idErr := c.randomID()
	if err = cmp.Or(err, idErr, c.checkOwnProcess(ctx, next, e.Replica, all)); err != nil || !same {
		next.Close()
		s.restarted = err == nil
		return err
	}
	s.watch, s.id = next, id
	return nil
}

// stillAnswers reports whether the process of a watch is at its address. One connection would not show that it is
// gone, since the address may have become a load balancer's.
func (c *Class) stillAnswers(ctx context.Context, at *pb.Replica, watch *probe.Sentinel) (bool, error) {
	for range confirmations {
		if same, err := c.servers.Resumes(ctx, at, watch.Ticket); same || err != nil {
			return same, err
		}
	}
	return false, nil
}

// checkOwnProcess fails if a watch has reached the process of another replica, as behind a load balancer.
func (c *Class) checkOwnProcess(ctx context.Context, watch *probe.Sentinel, at *pb.Replica, all *pb.ReplicaSet) error {
	return c.env.each(len(all.GetReplicas()), func(i int) error {
		other := all.GetReplicas()[i]
		if watch.Ticket == nil || other.GetAddress() == "" || other.GetAddress() == at.GetAddress() {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, hastyProbeTimeout)
		defer cancel()
		if same, _ := c.servers.Resumes(ctx, other, watch.Ticket); same { // a replica that is down is not this one
			return fmt.Errorf("the process of %s answers there: list each replica's own address", trust.ReplicaName(other))
		}
		return nil
	})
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
