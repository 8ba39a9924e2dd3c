package campaign

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// pollEvery is how soon a campaign notices that a revocation waits or was superseded: neither wakes the campaign.
	pollEvery = time.Second
	// maxAtOnce bounds the clusters in one record.
	maxAtOnce = 200
)

// Log is the rest of the log. Each method returns nil for a stream with no records.
type Log interface {
	revocation.Log
	// Revocation is only for reading: the decision must not append to the stream.
	Revocation(id string) *pb.Revocation
}

// Observation is what a campaign decides on.
type Observation struct {
	Log
	// Classes returns the names of a cluster's classes, or none if it is not known now.
	Classes func(cluster string) []string
	// Outside reports whether a cluster is known now, and matches none of the selectors.
	Outside func(cluster string, selectors []string) bool
	// Started is when this process began to work. Time before that stalls nothing.
	Started time.Time
}

type decider struct {
	Observation
	c   *pb.Campaign
	now time.Time
	// open is the campaign without its proven clusters, and with only the pending ones that one record can launch.
	open   *pb.Campaign
	proven int
}

// Decide returns a campaign's next step.
func Decide(c *pb.Campaign, o Observation, now time.Time) *fsm.Decision {
	if Ended(c) {
		return &fsm.Decision{}
	}
	d := decider{Observation: o, c: c, now: now, open: &pb.Campaign{}}
	pending := 0
	for _, m := range c.GetClusters() { // the only pass over the fleet, which decides again after each cluster
		switch state := m.GetState(); {
		case state == ClusterRevoked:
			d.proven++
		case state != ClusterPending:
			d.open.Clusters = append(d.open.Clusters, m)
		case pending < maxAtOnce:
			d.open.Clusters, pending = append(d.open.Clusters, m), pending+1
		}
	}
	return fsm.First(d.update, d.end, d.force, d.pause, d.launch, d.rest)
}

func (d decider) emit(name string, payload *pb.CampaignEvent, more ...*pb.Record) *fsm.Decision {
	return fsm.Emit(append([]*pb.Record{event(d.c.GetId(), name, payload)}, more...)...)
}

// follow returns a cluster's entry, updated from its revocations, and the revocation that still runs, or nil.
func follow(m *pb.CampaignCluster, log Log) (*pb.CampaignCluster, *pb.Revocation) {
	next, r := proto.CloneOf(m), log.Revocation(Current(m))
	for r.GetSuccessor() != "" {
		next.Revocations, r = append(next.Revocations, r.GetSuccessor()), log.Revocation(r.GetSuccessor())
	}
	switch state := fsm.State(r.GetState()); {
	case state == revocation.Revoked:
		next.State, next.Message = ClusterRevoked, ""
		for _, risk := range revocation.Caveats(r) {
			next.Caveats = append(next.Caveats, risk.GetReason())
		}
	case revocation.Machine.Final(state):
		why := cmp.Or(r.GetEndMessage(), "no reason was given")
		next.State, next.Message = ClusterFailed, fmt.Sprintf("its revocation is %s: %s", state, why)
	default:
		return next, r
	}
	return next, nil
}

func (d decider) update() *fsm.Decision {
	var changed []*pb.CampaignCluster
	for _, m := range In(d.open, ClusterRunning, ClusterStalled) {
		next, r := follow(m, d.Log)
		switch {
		case r == nil:
		case d.stalled(m, r.GetWait()):
			next.State, next.Message = ClusterStalled, r.GetWait().GetMessage()
		default:
			next.State, next.Message = ClusterRunning, ""
		}
		if !proto.Equal(next, m) && len(changed) < maxAtOnce {
			changed = append(changed, next)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return d.emit(eventUpdate, &pb.CampaignEvent{Clusters: changed})
}

// stalled goes by the time since the last progress. A restart neither stalls a cluster nor clears one.
func (d decider) stalled(m *pb.CampaignCluster, wait *pb.Wait) bool {
	limit := d.c.GetRequest().GetStallAfter().AsDuration()
	return wait != nil && d.now.Sub(wait.GetSince().AsTime()) > limit &&
		(m.GetState() == ClusterStalled || d.now.Sub(d.Started) > limit)
}

func (d decider) end() *fsm.Decision {
	switch unproven := Unproven(d.open); {
	case len(unproven) == 0:
		return d.emit(eventComplete, &pb.CampaignEvent{})
	case len(unproven) == len(In(d.open, ClusterFailed)):
		return d.emit(eventGiveUp, &pb.CampaignEvent{Message: "not proven: " + Names(unproven)})
	}
	return nil
}

func (d decider) force() *fsm.Decision {
	for _, m := range In(d.open, ClusterRunning, ClusterStalled) {
		if r := d.Revocation(Current(m)); !d.c.GetForced() || revocation.InEmergency(r) || r.GetPruned() {
			continue
		}
		records, _ := revocation.Force(d.Pin(Current(m)), "campaign "+d.c.GetId()+" was forced")
		if len(records) > 0 { // the revocation may have pruned or ended by now
			return fsm.Emit(fsm.Under(d.c.GetForceConsent(), records)...)
		}
	}
	return nil
}

// canaries returns the campaign cut down to its canaries.
func (d decider) canaries() *pb.Campaign {
	return &pb.Campaign{Clusters: d.c.GetClusters()[:min(int(d.c.GetRequest().GetCanary()), len(d.c.GetClusters()))]}
}

func unexcused(clusters []*pb.CampaignCluster) []*pb.CampaignCluster {
	return slices.DeleteFunc(clusters, (*pb.CampaignCluster).GetExcused)
}

func (d decider) pause() *fsm.Decision {
	limit := d.c.GetRequest().GetMaxFailures()
	canaries := unexcused(In(d.canaries(), ClusterStalled, ClusterFailed))
	switch all := unexcused(In(d.open, ClusterStalled, ClusterFailed)); {
	case d.c.GetState() != string(Running):
	case len(canaries) > 0:
		return d.pauseFor("a canary has failed or stalled", canaries)
	case len(all) > int(limit):
		return d.pauseFor(fmt.Sprintf("more than %s failed or stalled", words.Count(int(limit), "cluster")), all)
	}
	return nil
}

func (d decider) pauseFor(why string, clusters []*pb.CampaignCluster) *fsm.Decision {
	e := &pb.CampaignEvent{Message: why + ": " + Names(clusters)}
	for _, m := range clusters {
		e.PausedFor = append(e.PausedFor, m.GetCluster())
	}
	return d.emit(eventPause, e)
}

// window returns how many revocations may run at once now.
func (d decider) window() int {
	asked := d.c.GetRequest()
	initial := cmp.Or(asked.GetInitialConcurrency(), asked.GetConcurrency())
	return min(int(initial)+d.proven, int(asked.GetConcurrency()))
}

// launch asks for revocations in the commit that notes them, so that no crash gives a cluster two.
func (d decider) launch() *fsm.Decision {
	next := In(d.open, ClusterPending)
	if len(unexcused(Unproven(d.canaries()))) > 0 {
		next = In(d.canaries(), ClusterPending)
	}
	slots := min(d.window()-len(In(d.open, ClusterRunning)), len(next), maxAtOnce)
	if slots <= 0 || d.c.GetState() != string(Running) {
		return nil
	}
	launched, asked := &pb.CampaignEvent{}, d.c.GetRequest()
	var requests []*pb.Record
	for _, m := range next[:slots] {
		if limit := asked.GetLimitedTo(); len(limit) > 0 && d.Outside(m.GetCluster(), limit) {
			return d.emit(eventUpdate, &pb.CampaignEvent{Clusters: []*pb.CampaignCluster{{
				Cluster: m.GetCluster(), State: ClusterFailed,
				Message: "its labels have changed, and the grant that the campaign was started under no longer covers it",
			}}})
		}
		id := d.freeID(m.GetCluster())
		running := &pb.CampaignCluster{Cluster: m.GetCluster(), State: ClusterRunning, Revocations: []string{id}}
		launched.Clusters = append(launched.Clusters, running)
		request := &pb.RevocationRequest{
			Cluster: m.GetCluster(), SignerClass: asked.GetSignerClass(), Reason: asked.GetReason(),
			Emergency: asked.GetEmergency() || d.c.GetForced(), Campaign: d.c.GetId(), CampaignRequester: d.c.GetRequester(),
			Routine: asked.GetRoutine(),
		}
		if known := d.Classes(m.GetCluster()); len(known) > 0 && !slices.Contains(known, asked.GetSignerClass()) {
			requests = append(requests, revocation.RequestUnknown(id, request, known)...)
		} else {
			class := d.Class(trust.ClassID(m.GetCluster(), asked.GetSignerClass()))
			requests = append(requests, revocation.Request(id, request, class)...)
		}
	}
	return d.emit(eventLaunch, launched, fsm.Under(cmp.Or(d.c.GetConsent(), d.c.GetForceConsent()), requests)...)
}

// freeID never reuses an existing revocation, which may be from before the leak.
func (d decider) freeID(cluster string) string {
	id := d.c.GetId() + "." + cluster
	for n := 2; d.Pin(id) != nil; n++ {
		id = fmt.Sprintf("%s.%s.%d", d.c.GetId(), cluster, n)
	}
	return id
}

func (d decider) rest() *fsm.Decision {
	if len(In(d.open, ClusterRunning, ClusterStalled)) == 0 {
		return &fsm.Decision{}
	}
	return &fsm.Decision{RestUntil: d.now.Add(pollEvery)}
}
