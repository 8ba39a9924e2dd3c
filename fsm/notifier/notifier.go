// Package notifier is the machine that keeps a receiver's position in the log.
package notifier

import (
	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

const open fsm.State = "Open"

// Machine is the transition table.
var Machine = fsm.Define("notifier", open, fsm.Join([]fsm.State{fsm.None, open}, "deliver", open))

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Notifier]{Apply: apply})

func apply(_ *pb.Notifier, r *pb.Record) (*pb.Notifier, error) {
	_, id := fsm.SplitStream(r.GetStream())
	return &pb.Notifier{Id: id, State: r.GetToState()}, nil
}
