package notice

import (
	"fmt"
	"iter"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

func blockRule(m *moment, r *pb.Record) (found notifications) {
	if r.GetPrevSeq() == 0 || r.GetToState() != string(block.Blocked) &&
		!enters(r, block.Requested, block.Lifted, block.Expired, block.Rejected) {
		return nil
	}
	before, b := change[*pb.Block](m, r)
	if m.ownsBlock(b) {
		return nil
	}
	batch := m.batchOf(b)
	// The first result of a selector's block goes into the summary. What happens to the block later is news of its own.
	summarized := batch != nil && !hasResult(before)
	switch d := aboutBlock(b); {
	case lapseNews(before, b) != "":
		found = m.aboutLapse(r, lapseNews(before, b), b)
	case fsm.In(b, block.Lifted):
		found = append(found, d.with("Lifted by", byWhom(r.GetActor(), b.GetMessage())).ended(blockEnded))
	case summarized:
	case settles(before, b):
		found = append(found, d.ended(blockProven))
	case block.Ended(b) && !block.Settled(b):
		found = append(found, d.ended(blockEnded))
	}
	if summarized && hasResult(b) && m.finished(batch) {
		summary := m.summarize(batch)
		found = slices.DeleteFunc(found, func(n *pb.Notification) bool { return n.GetType() == summary.GetType() })
		found = append(found, summary)
	}
	return found
}

func settles(before, after *pb.Block) bool { return block.Settled(after) && !block.Settled(before) }

// lapseNews returns the type of the notification for a block that lapses or is proven again, or "".
func lapseNews(before, after *pb.Block) string {
	switch {
	case after.GetLapses() > before.GetLapses():
		return blockLapsed
	case after.GetLapses() > 0 && settles(before, after):
		return blockProven
	}
	return ""
}

// aboutLapse gives one notification to a commit, since one replica's fault lapses all the blocks of its cluster.
func (m *moment) aboutLapse(r *pb.Record, kind string, b *pb.Block) notifications {
	for range m.beside(r, -1, kind) {
		return nil
	}
	d, others := aboutBlock(b), slices.Collect(m.beside(r, +1, kind))
	if len(others) > 0 {
		d.Command = "purser block list --cluster " + words.Quote(b.GetCluster())
		d.with(fmt.Sprintf("The same goes for %s of the cluster", words.Count(len(others), "other block")),
			words.List(others, maxListed, ", ", (*pb.Block).GetId))
	}
	if kind == blockLapsed {
		return notifications{d.with("Cause", b.GetMessage()).urgent(kind, "has lapsed")}
	}
	return notifications{d.ended(kind)}
}

// beside yields the blocks with the same lapseNews that precede (step -1) or follow (step +1) r in its commit.
func (m *moment) beside(r *pb.Record, step int, kind string) iter.Seq[*pb.Block] {
	return func(yield func(*pb.Block) bool) {
		for next := m.neighbour(r, step); next.GetMachine() == r.GetMachine(); next = m.neighbour(next, step) {
			before, after := change[*pb.Block](m, next)
			if lapseNews(before, after) == kind && !m.ownsBlock(after) && !yield(after) {
				return
			}
		}
	}
}
