package signing

import (
	"time"

	pb "github.com/purser/purser/proto/purser/v1"
)

// Sighting is a cluster's replicas as one read has found them. Nobody may change it.
type Sighting struct {
	Time     time.Time
	Replicas []*pb.ReplicaStatus
}

// LastSeen returns what the last read of any of the cluster's classes has found, or the zero value.
func (c *Class) LastSeen() Sighting {
	if seen := c.lastSeen.Load(); seen != nil {
		return *seen
	}
	return Sighting{}
}

func (s *Snapshot) noteSighting() {
	seen := &Sighting{Time: s.taken}
	for _, replica := range s.APIServers.Replicas.GetReplicas() {
		status := &pb.ReplicaStatus{Replica: replica}
		if a := s.AgentOf(replica); a != nil {
			status.Agent, status.ReportTime, status.Authenticated = a.GetName(), a.GetTime(), a.Authenticated
			status.CanEndSessions, status.CanBlock = a.GetCannotEndSessions() == "", a.GetAuthzOut() != ""
		}
		seen.Replicas = append(seen.Replicas, status)
	}
	s.class.lastSeen.Store(seen)
}
