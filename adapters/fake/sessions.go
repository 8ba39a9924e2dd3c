package fake

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/purser/purser/adapters/probe"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Session is an open watch of all Secrets. It outlives the credential that opened it.
type Session struct {
	sentinel *probe.Sentinel
	seen     func(corev1.Secret)
}

// Open reports whether the watch still runs.
func (s *Session) Open() bool { return s.sentinel.State() == probe.Open }

// Watch opens a session with a client certificate, or returns nil if the replica refuses that. Where the
// cluster HoldsSecrets, seen gets each Secret now, and each change for as long as the session is open.
func (r *Replica) Watch(certPEM []byte, seen func(corev1.Secret)) *Session {
	if r.Down || !r.Accepts(certPEM) || r.Denies(certPEM) {
		return nil
	}
	s := r.open(seen)
	if r.cluster.HoldsSecrets {
		for _, secret := range r.cluster.Secrets() {
			seen(secret)
		}
	}
	return s
}

func (r *Replica) open(seen func(corev1.Secret)) *Session {
	s := &Session{sentinel: &probe.Sentinel{Ticket: r.ticket}, seen: seen}
	r.sessions = append(slices.DeleteFunc(r.sessions, func(s *Session) bool { return !s.Open() }), s)
	return s
}

func (r *Replica) endSessions() {
	for _, s := range r.sessions {
		s.sentinel.End(probe.Reset)
	}
	r.sessions = nil
	r.upsets++
}

// DropSentinels breaks Purser's own watches and no others, as a fault of the network would.
func (r *Replica) DropSentinels() {
	for _, s := range r.sessions {
		if s.seen == nil {
			s.sentinel.End(probe.Reset)
		}
	}
}

func (c *Cluster) showSessions(secret *corev1.Secret) {
	for _, r := range c.replicas {
		for _, s := range slices.Clone(r.sessions) {
			if c.HoldsSecrets && s.seen != nil && s.Open() {
				s.seen(*secret.DeepCopy())
			}
		}
	}
}

func (s apiServers) OpenSentinel(_ context.Context, replica *pb.Replica) (*probe.Sentinel, error) {
	return read(s.Cluster, "watch on "+replica.GetAddress(), func() (*probe.Sentinel, error) {
		r, err := s.dial(replica)
		if err != nil {
			return nil, err
		}
		return r.open(nil).sentinel, nil
	})
}

func (apiServers) Evict(context.Context, *pb.Replica, ...string) error {
	return errors.New("the fake has no pods")
}
