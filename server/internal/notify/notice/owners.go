package notice

import (
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// An incident or a rotation speaks for the blocks, revocations and rotations that it has started, until it ends.

func (m *moment) ownsBlock(b *pb.Block) bool {
	return m.followingIncident(b.GetIncident()) != nil || m.startedByRotation(b.GetId(), b.GetReason(), b.GetRequester())
}

func (m *moment) ownsRevocation(r *pb.Revocation) bool {
	isRemedy := func(remedy *pb.Remedy) bool {
		return remedy.GetKind() == pb.Remedy_KIND_REVOKE && remedy.GetObject() == r.GetId()
	}
	// A revocation does not name its incident, but its id is INCIDENT.STEP.
	incidentID := r.GetId()[:max(0, strings.LastIndexByte(r.GetId(), '.'))]
	return slices.ContainsFunc(m.followingIncident(incidentID).GetRemedies(), isRemedy) ||
		m.startedByRotation(r.GetId(), r.GetReason(), r.GetRequester())
}

// followingIncident returns the incident with this id, or nil if there is none or a person has closed it.
func (m *moment) followingIncident(id string) *pb.Incident {
	if i := state[*pb.Incident](m, incident.Machine, id); !fsm.In(i, incident.Closed) {
		return i
	}
	return nil
}

func (m *moment) startedByRotation(id, reason string, requester *pb.Actor) bool {
	owner, named := strings.CutPrefix(reason, "rotation ")
	if !named || requester.GetKind() != pb.Actor_KIND_SYSTEM || !strings.HasPrefix(id, owner+".") {
		return false
	}
	r := state[*pb.Rotation](m, rotation.Machine, owner)
	return r != nil && !rotation.Ended(r)
}
