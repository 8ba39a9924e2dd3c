package incident

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Log reads the states that an incident rests on. Each method returns nil for a stream with no records.
type Log interface {
	Block(id string) *pb.Block
	// Blocks returns those of a cluster that have not ended.
	Blocks(cluster string) []*pb.Block
	// Lifted returns, by cluster, the targets of the blocks that were lifted.
	Lifted() map[string][]*pb.BlockTarget
	Pin(revocationID string) *pb.Revocation
	Class(id string) *pb.Class
	Incident(id string) *pb.Incident
	Rotation(id string) *pb.Rotation
	ClusterCA(cluster string) *pb.ClusterCA
}

// starter collects the events that start an incident's remedies.
type starter struct {
	log      Log
	incident *pb.Incident
	events   []*pb.Record
	// added has the new blocks of each cluster.
	added map[string][]*pb.Block
}

func newStarter(log Log, i *pb.Incident) *starter {
	return &starter{log: log, incident: i, added: map[string][]*pb.Block{}}
}

// start gives a remedy its block, revocation or rotation, or leaves it to a person if that is not possible.
func (s *starter) start(r *pb.Remedy, index int, ruling block.Ruling) {
	if r.State = Running; r.GetKind() == pb.Remedy_KIND_MANUAL {
		r.State = NeedsPerson
	}
	if r.GetKind() == pb.Remedy_KIND_REVOKE && r.GetObject() != "" { // the plan covers the returns so far
		r.Lapses = class.Returns(s.log.Class(revocation.ClassID(s.log.Pin(r.GetObject()))), r.GetObject())
	}
	if r.GetKind() == pb.Remedy_KIND_MANUAL || r.GetObject() != "" {
		return
	}
	id := fmt.Sprintf("%s.%d", s.incident.GetId(), index+1)
	for s.log.Block(id) != nil || s.log.Pin(id) != nil || s.log.Rotation(id) != nil {
		id += "-"
	}
	switch r.GetKind() {
	case pb.Remedy_KIND_REVOKE:
		s.revoke(r, id)
	case pb.Remedy_KIND_ROTATE:
		s.rotate(r, id)
	default:
		s.block(r, id, ruling)
	}
}

func (s *starter) rotate(r *pb.Remedy, id string) {
	r.Object = rotation.Running(s.log.ClusterCA(r.GetCluster()))
	for _, earlier := range s.events {
		if earlier.GetRotation().GetCluster() == r.GetCluster() {
			_, r.Object = fsm.SplitStream(earlier.GetStream())
		}
	}
	if r.GetObject() == "" {
		r.Object, s.events = id, append(s.events, rotation.Request(&pb.Rotation{
			Id: id, Cluster: r.GetCluster(), Reason: s.incident.GetReason(), Incident: s.incident.GetId(),
			MustEnd: r.GetCaKeyId(),
		})...)
	}
}

func (s *starter) block(r *pb.Remedy, id string, ruling block.Ruling) {
	open := append(s.log.Blocks(r.GetCluster()), s.added[r.GetCluster()]...)
	b := &pb.Block{
		Id: id, Cluster: r.GetCluster(), Target: r.GetTarget(), Reason: s.incident.GetReason(), Incident: s.incident.GetId(),
	}
	if ruling.Rejection != "" {
		r.Object, s.events = id, append(s.events, block.Request(b, ruling)...)
		rejected(r, ruling.Rejection)
	} else if covering := block.Covering(open, r.GetTarget()); covering != nil {
		r.Object, r.Lapses = covering.GetId(), covering.GetLapses()
	} else if err := block.Room(open, b); err != nil {
		r.Kind, r.State, r.Message = pb.Remedy_KIND_MANUAL, NeedsPerson, err.Error()+". Then run purser contain again"
	} else {
		r.Object, s.added[r.GetCluster()] = id, append(s.added[r.GetCluster()], b)
		s.events = append(s.events, block.Request(b, ruling)...)
	}
}

func (s *starter) revoke(r *pb.Remedy, id string) {
	classID := trust.ClassID(r.GetCluster(), r.GetSignerClass())
	for _, earlier := range s.events {
		if request := earlier.GetRevocation().GetRequest(); request != nil &&
			trust.ClassID(request.GetCluster(), request.GetSignerClass()) == classID {
			_, r.Object = fsm.SplitStream(earlier.GetStream())
			return
		}
	}
	request := &pb.RevocationRequest{Cluster: r.GetCluster(), SignerClass: r.GetSignerClass(),
		Reason: s.incident.GetReason()}
	r.Object, s.events = id, append(s.events, revocation.Request(id, request, s.log.Class(classID))...)
}

// Start returns the events that open an incident and start its remedies. It fills in the remedies of i, which has its
// id, reason, credentials and notes.
func Start(i *pb.Incident, steps []Step, log Log) []*pb.Record {
	s := newStarter(log, i)
	opening := &pb.IncidentEvent{Message: i.GetReason(), Credentials: i.GetCredentials(), Notes: i.GetNotes()}
	for index, step := range steps {
		s.start(step.Remedy, index, step.Ruling)
		i.Remedies, opening.Changes = append(i.Remedies, step.Remedy), append(opening.Changes, change(index, step.Remedy))
	}
	return append([]*pb.Record{event(i.GetId(), eventOpen, opening)}, s.events...)
}

func change(index int, r *pb.Remedy) *pb.RemedyChange {
	return &pb.RemedyChange{Index: uint32(index), Remedy: r} //nolint:gosec // an index
}

func update(i *pb.Incident, changes []*pb.RemedyChange) *pb.Record {
	name := eventUpdate
	if fsm.In(i, Contained) {
		name = eventReopen
	}
	return event(i.GetId(), name, &pb.IncidentEvent{Changes: changes})
}

// Try returns the events that record the client's trials. A credential that was accepted needs a person from then on.
func Try(i *pb.Incident, trials []*pb.Trial) (events []*pb.Record) {
	var changes []*pb.RemedyChange
	for _, t := range trials {
		r := &pb.Remedy{
			Kind: pb.Remedy_KIND_MANUAL, State: NeedsPerson, Credential: t.GetCredential(), Cluster: t.GetCluster(),
			Description: fmt.Sprintf("%s has accepted the leaked credential, in spite of the proof", t.GetAddress()),
			Message:     "Find out how that server authenticates and authorizes, and end the credential there",
		}
		known := func(old *pb.Remedy) bool { return old.GetDescription() == r.GetDescription() }
		if t.GetOutcome() == pb.Trial_OUTCOME_ACCEPTED && !slices.ContainsFunc(For(i, int(t.GetCredential())), known) {
			changes = append(changes, change(len(i.GetRemedies())+len(changes), r))
		}
	}
	if len(changes) > 0 {
		events = append(events, update(i, changes))
	}
	return append(events, event(i.GetId(), eventTry, &pb.IncidentEvent{Trials: trials}))
}

// Close returns the events that end an incident: none if it was closed before.
func Close(i *pb.Incident, reason string) []*pb.Record {
	if fsm.In(i, Closed) {
		return nil
	}
	return []*pb.Record{event(i.GetId(), eventClose, &pb.IncidentEvent{Message: reason})}
}
