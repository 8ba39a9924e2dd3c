package clusters

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/engine"
	"github.com/purser/purser/server/internal/projection"
)

// source makes observations from the snapshots of a class, for one step of the class or of one of its revocations.
type source struct {
	log     *projection.Reader
	cluster *Cluster
	adapter *signing.Class
	stream  string
	needs   trust.Needs
	decide  func(trust.Observation, time.Time) *fsm.Decision
	// timeout, if set, bounds the reads of a snapshot. cache offers the snapshot to the lane's next step.
	timeout time.Duration
	cache   bool
}

// read takes a fresh snapshot.
func (s source) read(ctx context.Context) (engine.Observation, error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	snapshot, err := s.adapter.Observe(ctx, s.stream, s.needs)
	if err != nil {
		return engine.Observation{}, err
	}
	return s.observation(snapshot, nil), nil
}

func (s source) observation(
	snapshot *signing.Snapshot, refresh func(context.Context) (engine.Observation, error),
) engine.Observation {
	s.cluster.complete(snapshot, s.log.Projection)
	if s.cache {
		snapshot.Cache()
	}
	decide := func(f fsm.Feedback, now time.Time) *fsm.Decision {
		o := snapshot.Observation
		o.Feedback = f
		d := s.decide(o, now)
		if refresh != nil && !d.CacheOK {
			return d // Forewarn pins the other classes' states, and must do so after the fresh snapshot
		}
		return revocation.Forewarn(d, o, (*Log)(s.log))
	}
	return engine.Observation{Decide: decide, Run: snapshot.Run, Refresh: refresh}
}

// complete adds what the server knows to a snapshot. It reads the other classes' states
// after the cluster was read, so that they cover every key that was seen there.
func (c *Cluster) complete(s *signing.Snapshot, l *projection.Projection) {
	s.RestoreSeq = l.Logbook().GetRestoreSeq()
	if c.RequestsProblem != nil {
		s.RequestsProblem = c.RequestsProblem()
	}
	if c.AccessFindings != nil {
		s.AccessFindings = c.AccessFindings()
	}
	s.Siblings = slices.DeleteFunc(c.states(l), func(state *pb.Class) bool { return state.GetId() == s.Spec.ID() })
	s.Blocks = block.Summarize(Blocks(l, c.Name), strays(l, s.Observation))
	s.OwnCA = OwnCA(l, c.Name).Or(s.Orders.Current)
	s.Former, s.SiblingSpecs = c.Former(l), nil
	for _, adapter := range c.Classes {
		if spec := adapter.Spec(); spec.Name != s.Spec.Name {
			s.SiblingSpecs = append(s.SiblingSpecs, spec)
		}
	}
}

// Former returns the logged states of the cluster's classes that have left the config.
func (c *Cluster) Former(l *projection.Projection) (states []*pb.Class) {
	prefix := class.Machine.Stream(trust.ClassID(c.Name, ""))
	for _, stream := range l.WithPrefix(prefix) {
		if c.Class(strings.TrimPrefix(stream, prefix)) == nil {
			state, _ := l.Peek(stream).Snapshot.(*pb.Class)
			states = append(states, state)
		}
	}
	return states
}

// Line returns the revocations that are at work or queued in a class, which may be nil.
func Line(l *projection.Projection, c *pb.Class) (line revocation.Line) {
	for _, id := range append([]string{c.GetHolder()}, c.GetQueue()...) {
		stream := l.Peek(revocation.Machine.Stream(id))
		if r, ok := stream.Snapshot.(*pb.Revocation); ok && !stream.Final {
			line = append(line, r)
		}
	}
	return line
}

func peers(l *projection.Projection, classes []*pb.Class) (open []*pb.Revocation) {
	for _, c := range classes {
		open = append(open, Line(l, c)...)
	}
	return open
}

// states returns the logged states of the cluster's classes.
func (c *Cluster) states(l *projection.Projection) (states []*pb.Class) {
	for _, adapter := range c.Classes {
		if state, ok := l.Peek(class.Machine.Stream(adapter.Spec().ID())).Snapshot.(*pb.Class); ok {
			states = append(states, state)
		}
	}
	return states
}
