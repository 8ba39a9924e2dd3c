package trust

import (
	"time"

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
