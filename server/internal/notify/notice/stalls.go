package notice

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/campaign"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// Stall is a wait that has lasted too long.
type Stall struct {
	// Key is the same for all that one request has started, and for the lapsed blocks of one cluster.
	Key string
	// Since is the oldest last progress among them.
	Since        time.Time
	Notification *pb.Notification
}

// Stalls returns what waits, and has made no progress for this long. A running campaign records its own stalls.
func (r *Reader) Stalls(ctx context.Context, now time.Time, after time.Duration) ([]Stall, error) {
	var stalls []Stall
	m, limit := &moment{Reader: r, ctx: ctx, seq: r.log.Journal().Size()}, now.Add(-after)
	for _, machine := range []*fsm.Machine{revocation.Machine, block.Machine, rotation.Machine, incident.Machine} {
		for _, stream := range r.log.Unfinished(machine.Name()) {
			s := r.log.Peek(stream)
			since := s.Wait().GetSince().AsTime()
			if s.Wait() == nil || s.LastSeq > m.seq || since.After(limit) {
				continue
			}
			key, kind, describe := m.stallOf(stream, s.Snapshot, limit)
			if key == "" {
				continue
			}
			if i := slices.IndexFunc(stalls, func(s Stall) bool { return s.Key == key }); i >= 0 {
				stalls[i].Since = slices.MinFunc([]time.Time{stalls[i].Since, since}, time.Time.Compare)
				continue
			}
			d := describe().with("Waiting since "+since.Format(time.RFC3339), s.Wait().GetMessage())
			stalls = append(stalls, Stall{Key: key, Since: since, Notification: d.urgent(kind, "has stalled")})
			stalls[len(stalls)-1].Notification.Timestamp = timestamppb.New(now)
		}
	}
	return stalls, m.err
}

// stallOf returns no key if another stream speaks for this one.
func (m *moment) stallOf(stream string, waiting fsm.Snapshot, limit time.Time) (key, kind string, _ func() *draft) {
	switch s := waiting.(type) {
	case *pb.Revocation:
		if id := s.GetCampaign(); id != "" {
			if owner := campaign.Machine.Stream(id); m.log.End(owner) > 0 { // its revocations outlive a cancellation
				return owner, revocationStalled, func() *draft {
					return aboutRevocation(s).with("Others may have stalled too", "purser campaign get "+id)
				}
			}
		} else if !m.ownsRevocation(s) {
			return stream, revocationStalled, func() *draft { return aboutRevocation(s) }
		}
	case *pb.Block:
		if block.Settled(s) || m.ownsBlock(s) {
			break
		}
		if s.GetLapses() > 0 {
			return "lapsed/" + s.GetCluster(), blockStalled, func() *draft {
				return aboutBlock(s).with("Others may have stalled too", "purser block list --cluster "+s.GetCluster())
			}
		}
		if b := m.batchOf(s); b != nil {
			return fmt.Sprintf("blocks/%s/%d", b.id, b.created), blockStalled, func() *draft {
				d, _ := m.aboutBatch(b)
				return d
			}
		}
		return stream, blockStalled, func() *draft { return aboutBlock(s) }
	case *pb.Rotation:
		if m.followingIncident(s.GetIncident()) == nil {
			return stream, rotationStalled, func() *draft { return aboutRotation(s) }
		}
	case *pb.Incident:
		if fsm.In(s, incident.Open) && s.GetWait().GetReason() != incident.NeedsPerson && m.hasIdleRemedy(s, limit) {
			return stream, incidentStalled, func() *draft { return aboutIncident(s) }
		}
	}
	return "", "", nil
}

// hasIdleRemedy tells a stalled incident from one that waits for a long remedy, such as a rotation, that is moving.
func (m *moment) hasIdleRemedy(i *pb.Incident, limit time.Time) bool {
	return slices.ContainsFunc(incident.In(i, incident.Running), func(r *pb.Remedy) bool {
		remedy := m.log.Peek(headline.RemedyMachines[r.GetKind()] + "/" + r.GetObject()).Snapshot
		updated, known := remedy.(interface{ GetUpdateTime() *timestamppb.Timestamp })
		return !known || !updated.GetUpdateTime().AsTime().After(limit)
	})
}
