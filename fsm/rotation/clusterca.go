package rotation

import (
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file is the stream that lets a cluster have one rotation at a time, and keeps what its rotations have retired.

const (
	rotating fsm.State = "Rotating"
	settled  fsm.State = "Settled"

	eventBegin  = "begin"
	eventRetire = "retire"
	eventEnd    = "end"
)

// CAMachine is the table of that stream, whose id is the cluster's name.
var CAMachine = fsm.Define("clusterca", rotating,
	fsm.Join([]fsm.State{fsm.None, settled}, eventBegin, rotating),
	fsm.Stay(eventRetire, rotating),
	fsm.Edge(rotating, eventEnd, settled),
)

// CALifecycle is that table with its rules.
var CALifecycle = fsm.Bind(CAMachine, fsm.Rules[*pb.ClusterCA]{Apply: applyCA, Describe: describe})

func applyCA(ca *pb.ClusterCA, r *pb.Record) (*pb.ClusterCA, error) {
	if ca == nil {
		_, cluster := fsm.SplitStream(r.GetStream())
		ca = &pb.ClusterCA{Id: cluster}
	}
	switch e := r.GetRotation(); r.GetEvent() {
	case eventBegin:
		ca.Rotation = e.GetRotation()
	case eventRetire:
		ca.Retired = append(ca.Retired,
			&pb.RetiredCA{Certificate: e.GetOldCa(), Rotation: e.GetRotation(), Successor: e.GetNewCa()})
	}
	ca.State = r.GetToState()
	return ca, nil
}

func caEvent(r *pb.Rotation, name string) *pb.Record {
	payload := &pb.RotationEvent{Rotation: r.GetId()}
	if name == eventRetire {
		payload.OldCa, payload.NewCa = r.GetPlan().GetOldCa(), r.GetNewCa()
	}
	return record(CAMachine.Stream(r.GetCluster()), name, payload)
}

// Running returns the id of the cluster's rotation that has not ended, or "". ca may be nil.
func Running(ca *pb.ClusterCA) string {
	if fsm.In(ca, rotating) {
		return ca.GetRotation()
	}
	return ""
}

// RetiredIssuer returns the key id of a certificate's CA if a rotation has dropped that, or "". It goes by the nearest
// CA of the path, since a certificate of a new CA also leads to the old one.
func RetiredIssuer(ca *pb.ClusterCA, path trust.Certs) string {
	var known trust.Certs
	for _, retired := range slices.Backward(ca.GetRetired()) {
		known = append(known, trust.ParseLogged(retired.GetSuccessor().GetCertificate(), retired.GetCertificate())...)
	}
	issuer := known.IssuerOf(path)
	for _, retired := range ca.GetRetired() {
		if issuer != nil && issuer.KeyID == retired.GetCertificate().GetKeyId() {
			return issuer.KeyID
		}
	}
	return ""
}

func standing(ca *pb.ClusterCA) (s *pb.CAStanding) {
	for _, retired := range ca.GetRetired() {
		s = &pb.CAStanding{
			Current: retired.GetSuccessor().GetCertificate().GetDer(),
			Retired: append(s.GetRetired(), retired.GetCertificate().GetKeyId()),
			Chain:   append([][]byte{retired.GetSuccessor().GetCross().GetDer()}, s.GetChain()...),
		}
		s.Chain = s.Chain[:min(len(s.Chain), trust.MaxIntermediates)]
	}
	return s
}
