// Package campaign is the machine that revokes one class on many clusters. Each cluster gets an ordinary revocation.
package campaign

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The states. Only Complete means that every cluster is proven.
const (
	Running    fsm.State = "Running"
	Paused     fsm.State = "Paused"
	Complete   fsm.State = "Complete"
	Incomplete fsm.State = "Incomplete"
	Cancelled  fsm.State = "Cancelled"
)

// The states of a cluster in a campaign.
const (
	ClusterPending = "Pending"
	ClusterRunning = "Running"
	ClusterStalled = "Stalled"
	ClusterRevoked = "Revoked"
	ClusterFailed  = "Failed"
)

const (
	eventRequest  = "request"
	eventLaunch   = "launch"
	eventUpdate   = "update"
	eventPause    = "pause"
	eventResume   = "resume"
	eventForce    = "force"
	eventComplete = "complete"
	eventGiveUp   = "give-up"
	eventCancel   = "cancel"
)

var open = []fsm.State{Running, Paused}

// Machine is the transition table.
var Machine = fsm.Define("campaign", Running,
	fsm.Edge(fsm.None, eventRequest, Running),
	fsm.Stay(eventLaunch, Running),
	fsm.Stay(eventUpdate, open...),
	fsm.Stay(eventForce, open...),
	fsm.Edge(Running, eventPause, Paused),
	fsm.Edge(Paused, eventResume, Running),
	fsm.Join(open, eventComplete, Complete),
	fsm.Join(open, eventGiveUp, Incomplete),
	fsm.Join(open, eventCancel, Cancelled),
)

// Lifecycle is the table with its rules.
var Lifecycle = fsm.Bind(Machine, fsm.Rules[*pb.Campaign]{
	Apply: apply, Describe: describe, Summarize: summarize, AfterRestore: afterRestore, Copy: shareClusters,
})

// shareClusters keeps the cost of a record from growing with the fleet. apply replaces entries, and changes none.
func shareClusters(c *pb.Campaign) *pb.Campaign {
	shallow := &pb.Campaign{}
	for field, value := range c.ProtoReflect().Range {
		shallow.ProtoReflect().Set(field, value)
	}
	shallow.Clusters = slices.Clone(c.GetClusters())
	return shallow
}

// summarize keeps what lists filter by, and the clusters, which say who may see the campaign.
func summarize(c *pb.Campaign) *pb.Campaign {
	summary := &pb.Campaign{Id: c.GetId(), State: c.GetState()}
	for _, m := range c.GetClusters() {
		summary.Clusters = append(summary.Clusters, &pb.CampaignCluster{Cluster: m.GetCluster()})
	}
	return summary
}

func apply(c *pb.Campaign, r *pb.Record) (*pb.Campaign, error) {
	e := proto.CloneOf(r.GetCampaign())
	if c == nil {
		_, id := fsm.SplitStream(r.GetStream())
		c = &pb.Campaign{Id: id, Requester: r.GetActor(), CreateTime: r.GetTime(), Consent: r.GetConsent()}
		c.Request, c.Clusters = e.GetRequest(), e.GetClusters()
		if len(c.GetClusters()) == 0 || len(In(c, ClusterPending)) != len(c.GetClusters()) {
			return nil, errors.New("a campaign must start with clusters, all pending")
		}
	} else if err := update(c, e.GetClusters()); err != nil {
		return nil, err
	}
	c.State = r.GetToState()
	if c.Wait = fsm.WaitAfter(r, c.GetUpdateTime()); c.Wait == nil {
		c.UpdateTime = r.GetTime()
	}
	switch r.GetEvent() {
	case eventForce:
		c.Forced, c.ForceConsent = true, r.GetConsent()
	case eventResume:
		for i, m := range c.GetClusters() {
			if failed := m.GetState() == ClusterStalled || m.GetState() == ClusterFailed; failed &&
				slices.Contains(c.GetPausedFor(), m.GetCluster()) {
				c.Clusters[i] = proto.CloneOf(m)
				c.Clusters[i].Excused = true
			}
		}
	case eventComplete:
		if unproven := Unproven(c); len(unproven) > 0 {
			return nil, fmt.Errorf("cluster %s is not revoked", unproven[0].GetCluster())
		}
	}
	if r.GetFromState() != r.GetToState() {
		if c.Message, c.PausedFor = e.GetMessage(), e.GetPausedFor(); r.GetEvent() == eventResume {
			c.Message = "" // its reason is no cause of the state
		}
	}
	if Ended(c) {
		c.EndTime = r.GetTime()
	}
	return c, nil
}

// update relies on the clusters being sorted by name.
func update(c *pb.Campaign, changed []*pb.CampaignCluster) error {
	byName := func(a, b *pb.CampaignCluster) int { return strings.Compare(a.GetCluster(), b.GetCluster()) }
	for _, m := range changed {
		i, found := slices.BinarySearchFunc(c.GetClusters(), m, byName)
		if !found || len(m.GetRevocations()) == 0 && m.GetState() != ClusterFailed ||
			c.GetClusters()[i].GetState() == ClusterRevoked || c.GetClusters()[i].GetState() == ClusterFailed {
			return fmt.Errorf("cluster %q is not in the campaign, has ended, or has no revocation", m.GetCluster())
		}
		c.Clusters[i] = m
	}
	return nil
}

// Ended reports whether nothing can follow.
func Ended(c *pb.Campaign) bool { return Machine.Final(fsm.State(c.GetState())) }

// In returns the clusters that are in one of the states.
func In(c *pb.Campaign, states ...string) (found []*pb.CampaignCluster) {
	for _, m := range c.GetClusters() {
		if slices.Contains(states, m.GetState()) {
			found = append(found, m)
		}
	}
	return found
}

// Unproven returns the clusters that are not Revoked, those that need a person first.
func Unproven(c *pb.Campaign) []*pb.CampaignCluster {
	return slices.Concat(In(c, ClusterFailed), In(c, ClusterStalled), In(c, ClusterRunning), In(c, ClusterPending))
}

// Current returns the id of the revocation that a cluster follows, or "".
func Current(m *pb.CampaignCluster) string {
	if ids := m.GetRevocations(); len(ids) > 0 {
		return ids[len(ids)-1]
	}
	return ""
}

// Names lists clusters, or the first of many.
func Names(clusters []*pb.CampaignCluster) string {
	const shown = 20
	return words.List(clusters, shown, ", ", (*pb.CampaignCluster).GetCluster)
}

func event(id, name string, payload *pb.CampaignEvent) *pb.Record {
	return &pb.Record{Stream: Machine.Stream(id), Event: name, Payload: &pb.Record_Campaign{Campaign: payload}}
}

// describe says in one line what a record of this machine means.
func describe(r *pb.Record) string {
	switch e := r.GetCampaign(); r.GetEvent() {
	case eventRequest:
		request := e.GetRequest()
		return strings.TrimSuffix(fmt.Sprintf("class %s on %s (%s): %s",
			request.GetSignerClass(), Names(e.GetClusters()), request.GetSelector(), request.GetReason()), ": ")
	case eventLaunch:
		return Names(e.GetClusters())
	case eventUpdate:
		return words.Join(e.GetClusters(), "; ", func(m *pb.CampaignCluster) string {
			return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", m.GetCluster(), m.GetState(), m.GetMessage()), ": ")
		})
	default:
		return e.GetMessage()
	}
}
