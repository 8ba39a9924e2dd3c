package block

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

const active fsm.State = "Active"

const (
	eventAdd    = "add"
	eventRemove = "remove"
	// eventAdvance goes with the blocks' own events, so that a decision conflicts with a request that overtook it.
	eventAdvance = "advance"
)

// ListMachine is the table of a cluster's list, whose id is the cluster's name.
var ListMachine = fsm.Define("blocklist", active,
	fsm.Join([]fsm.State{fsm.None, active}, eventAdd, active),
	fsm.Stay(eventRemove, active),
	fsm.Stay(eventAdvance, active),
)

// ListLifecycle is that table with its rules.
var ListLifecycle = fsm.Bind(ListMachine, fsm.Rules[*pb.BlockList]{Apply: applyList, Describe: describe})

func applyList(list *pb.BlockList, r *pb.Record) (*pb.BlockList, error) {
	if list == nil {
		_, cluster := fsm.SplitStream(r.GetStream())
		list = &pb.BlockList{Id: cluster, State: r.GetToState()}
	}
	if list.Wait = fsm.WaitAfter(r, list.GetUpdateTime()); list.GetWait() == nil {
		list.UpdateTime = r.GetTime()
	}
	for _, id := range r.GetBlock().GetNames() {
		switch i := slices.Index(list.GetBlocks(), id); {
		case (i < 0) != (r.GetEvent() == eventAdd):
			return nil, errors.New("the block is added twice, or is not in the list")
		case i < 0:
			list.Blocks = append(list.Blocks, id)
		default:
			list.Blocks = slices.Delete(list.Blocks, i, i+1)
		}
	}
	return list, nil
}

func listEvent(cluster, name, block string) *pb.Record {
	return record(ListMachine.Stream(cluster), name, &pb.BlockEvent{Names: []string{block}})
}

// Denials returns what an order must have for these blocks.
func Denials(open []*pb.Block) (denials []*pb.Denial) {
	for _, b := range open {
		if t := b.GetTarget(); b.GetAccepted() && ordered(t) {
			denials = append(denials, &pb.Denial{Block: b.GetId(), Target: bare(t), Announced: b.GetReplacingAdmin()})
		}
	}
	return denials
}

func bare(t *pb.BlockTarget) *pb.BlockTarget {
	t = proto.CloneOf(t)
	t.Groups = nil
	return t
}

// Unproven returns the id of the first block that is not Settled, or "".
func Unproven(open []*pb.Block) string {
	if i := slices.IndexFunc(open, func(b *pb.Block) bool { return !Settled(b) }); i >= 0 {
		return open[i].GetId()
	}
	return ""
}

// Summarize returns what the open blocks of a cluster mean for its classes. strays are as from Strays.
func Summarize(open []*pb.Block, strays []*pb.Denial) trust.Blocks {
	summary := trust.Blocks{Denials: append(Denials(open), strays...)}
	for _, b := range open {
		switch {
		case !Settled(b) && summary.Unproven == "" && !b.GetTarget().GetReadsNoLeaves():
			summary.Unproven = b.GetId()
		case Settled(b) && b.GetTarget().GetKind() == Credential:
			summary.Proven = append(summary.Proven, b.GetTarget().GetId())
		}
	}
	return summary
}

// Strays returns the denials of Purser's own order that the log has lost, as in a restore. They stay in force.
func Strays(order *pb.Order, logged func(id string) bool) []*pb.Denial {
	return slices.DeleteFunc(slices.Clone(order.GetDenials()), func(d *pb.Denial) bool { return logged(d.GetBlock()) })
}

// Adopt decides to record the strays as blocks, so that they are proven again and can be lifted, or returns nil.
func Adopt(cluster string, strays []*pb.Denial) *fsm.Decision {
	const reason = "found in the cluster's order, and not in the log"
	var events []*pb.Record
	for _, stray := range strays {
		b := &pb.Block{Id: stray.GetBlock(), Cluster: cluster, Target: stray.GetTarget(), Reason: reason}
		events = append(events, Request(b, Ruling{ReplaceAdmin: stray.GetAnnounced()})...)
	}
	if len(events) == 0 {
		return nil
	}
	return fsm.Emit(events...)
}
