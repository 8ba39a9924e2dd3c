package evidence

import (
	"maps"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file says which streams a receipt must have.

// HasReceipt reports whether a machine's streams have receipts.
func HasReceipt(machine string) bool {
	with := []*fsm.Machine{revocation.Machine, block.Machine, rotation.Machine, incident.Machine, campaign.Machine}
	return slices.ContainsFunc(with, func(m *fsm.Machine) bool { return m.Name() == machine })
}

// restsOn returns the streams that a state's result takes on trust.
func restsOn(state fsm.Snapshot) (streams []string) {
	switch s := state.(type) {
	case *pb.Campaign:
		for _, m := range s.GetClusters() {
			for _, id := range m.GetRevocations() {
				streams = append(streams, revocation.Machine.Stream(id))
			}
		}
	case *pb.Incident:
		for _, r := range s.GetRemedies() {
			if machine := headline.RemedyMachines[r.GetKind()]; machine != "" && r.GetObject() != "" {
				streams = append(streams, machine+"/"+r.GetObject())
			}
		}
	case *pb.Rotation:
		for _, id := range slices.Sorted(maps.Values(s.GetRevocations())) {
			streams = append(streams, revocation.Machine.Stream(id))
		}
	case *pb.Revocation:
		if s.GetSuccessor() != "" {
			streams = append(streams, revocation.Machine.Stream(s.GetSuccessor()))
		}
	}
	return streams
}

// eachPart calls read once for each stream that a receipt's own state rests on, directly or through another part.
func eachPart(own string, state fsm.Snapshot, read func(stream string) (fsm.Snapshot, error)) error {
	switch state.(type) {
	case *pb.Campaign, *pb.Incident:
	default:
		return nil // the others hold their proof themselves
	}
	seen := map[string]bool{own: true}
	for todo := restsOn(state); len(todo) > 0; todo = todo[1:] {
		if stream := todo[0]; !seen[stream] {
			part, err := read(stream)
			if err != nil {
				return err
			}
			seen[stream], todo = true, append(todo, restsOn(part)...)
		}
	}
	return nil
}

// Parts judges each stream that a receipt must have, whether or not it has it.
func (r *Report) Parts() (parts []*pb.PartVerdict) {
	// this read cannot fail
	_ = eachPart(r.Receipt, r.Streams[r.Receipt].Snapshot, func(stream string) (fsm.Snapshot, error) {
		state, part := r.Streams[stream].Snapshot, &pb.PartVerdict{Stream: stream}
		switch s := state.(type) {
		case *pb.Revocation:
			part.State, part.Proven = &pb.PartVerdict_Revocation{Revocation: s}, revocation.Proven(s) || s.GetSuccessor() != ""
		case *pb.Block:
			// If the credential expires first, the incident ends the sessions with another block.
			part.State, part.Proven = &pb.PartVerdict_Block{Block: s}, s.GetProven() || fsm.In(s, block.Expired)
		case *pb.Rotation:
			part.State, part.Proven = &pb.PartVerdict_Rotation{Rotation: s}, fsm.In(s, rotation.Rotated)
		case *pb.Incident:
			part.State, part.Proven = &pb.PartVerdict_Incident{Incident: s}, fsm.In(s, incident.Contained)
		}
		parts = append(parts, part)
		return state, nil
	})
	return parts
}
