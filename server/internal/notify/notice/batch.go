package notice

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/headline"
	pb "github.com/purser/purser/proto/purser/v1"
)

// batchKey identifies the blocks of one request with a selector. They are named ID.CLUSTER, and share a commit.
type batchKey struct {
	id      string
	created int64
}

type batch struct {
	batchKey
	streams []string
	// The first done streams were seen to have a result by the record doneBy.
	done   int
	doneBy uint64
}

func batchKeyOf(b *pb.Block) (key batchKey, fits bool) {
	id, fits := strings.CutSuffix(b.GetId(), "."+b.GetCluster())
	return batchKey{id, b.GetCreateTime().AsTime().UnixNano()}, fits
}

// batchOf returns nil for a block that was requested alone.
func (m *moment) batchOf(b *pb.Block) *batch {
	key, fits := batchKeyOf(b)
	if !fits {
		return nil
	}
	found, cached := m.batches.Get(key)
	if !cached {
		found = &batch{batchKey: key}
		for _, stream := range m.log.WithPrefix(block.Machine.Stream(key.id + ".")) {
			// The moment may be in the middle of the commit, so this reads past it.
			if other, fits := batchKeyOf(stateAt[*pb.Block](m, stream, math.MaxUint64)); fits && other == key {
				found.streams = append(found.streams, stream)
			}
		}
	}
	if m.err != nil {
		return nil
	}
	if m.batches.Add(key, found); len(found.streams) < 2 {
		return nil
	}
	return found
}

// hasResult reports whether a block has ever been proven, or has ended. Once true, it stays true.
func hasResult(b *pb.Block) bool { return block.Settled(b) || block.Ended(b) || b.GetLapses() > 0 }

// finished reports whether each block has a result.
func (m *moment) finished(b *batch) bool {
	if m.seq < b.doneBy {
		b.done = 0
	}
	for b.doneBy = m.seq; b.done < len(b.streams); b.done++ {
		if !hasResult(stateAt[*pb.Block](m, b.streams[b.done], m.seq)) {
			return false
		}
	}
	return true
}

func (m *moment) summarize(b *batch) *pb.Notification {
	d, allProven := m.aboutBatch(b)
	if allProven {
		return d.as(blockProven, "is Blocked")
	}
	return d.urgent(blockEnded, "is not Blocked everywhere")
}

func (m *moment) aboutBatch(b *batch) (d *draft, allProven bool) {
	var proven, unproven []*pb.Block
	for _, stream := range b.streams {
		if member := stateAt[*pb.Block](m, stream, m.seq); fsm.In(member, block.Blocked) && block.Settled(member) {
			proven = append(proven, member)
		} else {
			unproven = append(unproven, member)
		}
	}
	all := slices.Concat(unproven, proven)
	d = aboutBlock(all[0])
	d.name, d.Clusters, d.Details = fmt.Sprintf("Block %s on %d clusters", b.id, len(all)), nil, nil
	d.Summary = fmt.Sprintf("Block %s of %s is proven on %d of %d clusters.", b.id, block.Name(all[0].GetTarget()),
		len(proven), len(all))
	if len(unproven) > 0 {
		d.Summary += " On the others, it may still work."
	}
	var lines []string
	for _, member := range all {
		d.Clusters = append(d.Clusters, member.GetCluster())
		if len(lines) < len(unproven) {
			lines = append(lines, strings.TrimSpace(headline.Block(member)+" "+member.GetWait().GetMessage()))
		} else if len(member.GetOpenNodes()) > 0 {
			lines = append(lines, member.GetCluster()+": "+openKubelets(member))
		}
	}
	slices.Sort(d.Clusters)
	d.NeedsAttention = len(lines) > 0
	return d.request(all[0].GetRequester(), all[0].GetReason(), all[0].GetConsent()).list(lines), len(unproven) == 0
}
