package trust

import (
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Sentinel is a query that keeps a watch open on one replica, and says what has become of it. Its result is *Watched.
type Sentinel struct {
	Replica *pb.Replica
	// After is the time of the refusal. A watch that was opened for another time is forgotten.
	After time.Time
	// Gone says that the pod no longer exists, so that no watch is opened.
	Gone bool
	// Trial closes the watch at once. It only shows that Purser may open one.
	Trial bool
}

func (e Sentinel) String() string { return "open a sentinel watch on " + ReplicaName(e.Replica) }

// Query implements fsm.Query.
func (Sentinel) Query() {}

// Watched is the result of Sentinel.
type Watched struct {
	// Open is the random id of the watch that is open now, or empty.
	Open string
	// Reset has the ids of the earlier watches whose connections were broken.
	Reset []string
	// Restarted says that the watch has closed, and that another process answers at the address.
	Restarted bool
	// Problem says why no watch can be opened.
	Problem string
}

// Result marks Watched as a query's result.
func (*Watched) Result() {}

// Lost says why there is no sentinel.
func (w *Watched) Lost() string { return "Purser cannot open a sentinel watch on it: " + w.Problem }

// AgentPatience is how long an agent has to end sessions, before the next is asked, or a person.
const AgentPatience = 10 * time.Second

// The reasons of the waits for sessions.
const (
	ReasonEndingSessions    = "EndingSessions"
	ReasonWaitingForRestart = "WaitingForRestart"
)

// Ended returns nil unless a restart or an agent is proven to have ended the replica's sessions.
func (o Observation) Ended(replica *pb.Replica, w *Watched) *pb.SessionEnd {
	agent := o.AgentOf(replica)
	confirmed := func(id string) bool { return slices.Contains(agent.GetEndedSessions(), id) }
	switch {
	case w.Restarted:
		return &pb.SessionEnd{Replica: replica, Means: pb.SessionEnd_MEANS_RESTART}
	case agent != nil && slices.ContainsFunc(w.Reset, confirmed):
		return &pb.SessionEnd{
			Replica: replica, Means: pb.SessionEnd_MEANS_AGENT, Agent: agent.GetName(), Authenticated: agent.Authenticated,
		}
	}
	return nil
}

// AwaitAgent waits for the request that the replica's agent has about this sentinel, or says why it has failed. Both
// are empty if the agent is yet to be asked.
func (o Observation) AwaitAgent(replica *pb.Replica, w *Watched, now time.Time) (_ *fsm.Decision, cannot string) {
	agent := o.AgentOf(replica)
	for _, request := range o.Orders.Current.GetEndSessions() {
		switch id := request.GetId(); {
		case request.GetAgent() != agent.ID || id != w.Open && !slices.Contains(w.Reset, id):
		case now.Sub(request.GetTime().AsTime()).Abs() < AgentPatience:
			return fsm.Await(ReasonEndingSessions, fmt.Sprintf("waiting for agent %s to close the connections of replica %s",
				agent.GetName(), ReplicaName(replica))), ""
		case slices.Contains(agent.GetEndedSessions(), id):
			return nil, fmt.Sprintf("a report says that agent %s has closed its connections, but the sentinel watch is "+
				"still open: the report is forged, or the agent has another replica's port", agent.GetName())
		default:
			return nil, fmt.Sprintf("agent %s has not confirmed that it closed the connections: see purser doctor",
				agent.GetName())
		}
	}
	if w.Open == "" {
		return nil, w.Lost()
	}
	return nil, ""
}

// DescribeSessionEnd says what has become of one replica's sessions.
func DescribeSessionEnd(end *pb.SessionEnd) string {
	switch end.GetMeans() {
	case pb.SessionEnd_MEANS_AGENT:
		text := "agent " + end.GetAgent() + " has closed every connection, and the sentinel watch was reset"
		if !end.GetAuthenticated() {
			text += " (the agent's report is not authenticated)"
		}
		return text
	case pb.SessionEnd_MEANS_EVICTION:
		return "the pod was evicted, and is gone"
	case pb.SessionEnd_MEANS_RESTART:
		return "the process that had the old sessions is gone"
	}
	return "open sessions remain, since " + end.GetDetail()
}

// AskForRestart words the way out for a replica whose sessions Purser cannot end.
func AskForRestart(replica *pb.Replica, w *Watched, cannot string) string {
	if w.Open == "" { // a restart would go unnoticed, or is under way
		return fmt.Sprintf("replica %s must answer first, since %s", ReplicaName(replica), cannot)
	}
	return fmt.Sprintf("restart replica %s, since %s", ReplicaName(replica), cannot)
}

// Evict asks for the eviction of a replica's pod. Its result is *Eviction.
type Evict struct {
	Replica *pb.Replica
	DryRun  bool
}

func (e Evict) String() string { return "evict pod " + e.Replica.GetPod() }

// Eviction is the result of Evict. Its zero value says that the pod is going.
type Eviction struct {
	Denied Denied
	// OverBudget says that a PodDisruptionBudget allows no eviction now.
	OverBudget bool
}

// Result marks Eviction as an effect's result.
func (*Eviction) Result() {}
