package evidence

import (
	"fmt"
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

// hasParts is false for a stream that holds its proof itself.
func hasParts(stream string) bool {
	machine, _ := fsm.SplitStream(stream)
	return machine == campaign.Machine.Name() || machine == incident.Machine.Name()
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
		if s.GetBlock() != "" {
			streams = append(streams, block.Machine.Stream(s.GetBlock()))
		}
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
	if !hasParts(own) {
		return nil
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
	remedies := r.blockRemedies()
	// this read cannot fail
	_ = eachPart(r.Receipt, r.Streams[r.Receipt].Snapshot, func(stream string) (fsm.Snapshot, error) {
		state, part := r.Streams[stream].Snapshot, &pb.PartVerdict{Stream: stream}
		switch s := state.(type) {
		case *pb.Revocation:
			part.State, part.Proven = &pb.PartVerdict_Revocation{Revocation: s}, revocation.Proven(s) || s.GetSuccessor() != ""
		case *pb.Block:
			part.State, part.Proven = &pb.PartVerdict_Block{Block: s}, holds(s, remedies[s.GetId()])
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

// blockRemedies returns the remedies of the receipt's incidents, by the id of the block that each relies on.
func (r *Report) blockRemedies() map[string][]*pb.Remedy {
	byBlock := map[string][]*pb.Remedy{}
	for _, stream := range r.Streams {
		i, _ := stream.Snapshot.(*pb.Incident)
		for _, remedy := range i.GetRemedies() {
			if headline.RemedyMachines[remedy.GetKind()] == block.Machine.Name() {
				byBlock[remedy.GetObject()] = append(byBlock[remedy.GetObject()], remedy)
			}
		}
	}
	return byBlock
}

// holds reports whether a block does what the remedies rely on. A Contained incident does not show that: it
// reopens only in a commit after the block's.
func holds(b *pb.Block, remedies []*pb.Remedy) bool {
	for _, remedy := range remedies {
		if b.GetLapses() > remedy.GetLapses() || liftedEarly(b, remedy) {
			return false
		}
	}
	if !block.Settled(b) {
		// If the credential expires first, the incident ends the sessions with another block.
		return fsm.In(b, block.Expired)
	}
	return len(b.GetOpenNodes()) == 0
}

// liftedEarly reports whether a lift lets the remedy's credential work again. A login's credential has its own block.
func liftedEarly(b *pb.Block, remedy *pb.Remedy) bool {
	until := remedy.GetTarget().GetUntil()
	return fsm.In(b, block.Lifted) && !b.GetTarget().GetLogin() &&
		(until == nil || !b.GetEndTime().AsTime().After(until.AsTime()))
}

// checkStrays refuses a stream that the receipt does not rest on. A missing part hides what rests on it, and is the
// better finding.
func (r *Report) checkStrays() error {
	strays := maps.Clone(r.Streams)
	delete(strays, r.Receipt)
	for _, part := range r.Parts() {
		if delete(strays, part.GetStream()); part.GetState() == nil {
			return nil
		}
	}
	if names := slices.Sorted(maps.Keys(strays)); len(names) > 0 {
		return fmt.Errorf("%s is no part of %s, so it was added to the receipt", names[0], r.Receipt)
	}
	return nil
}
