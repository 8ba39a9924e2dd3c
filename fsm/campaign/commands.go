package campaign

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/revocation"
	pb "github.com/purser/purser/proto/purser/v1"
)

// LeastConcurrency and mostConcurrency bound the default. A revocation takes some forty round trips, so a distant fleet
// needs many at once. But a campaign that goes wrong should reach few clusters, so it widens only as they are proven.
const LeastConcurrency, mostConcurrency = 20, 100

// Concurrency says how many revocations a request, with its defaults, runs at once.
func Concurrency(r *pb.CampaignRequest) string {
	if initial := r.GetInitialConcurrency(); initial > 0 {
		return fmt.Sprintf("%d at a time, rising to %d", initial, r.GetConcurrency())
	}
	return fmt.Sprintf("%d at a time", r.GetConcurrency())
}

// WithDefaults fills in what a request for so many clusters leaves out.
func WithDefaults(r *pb.CampaignRequest, clusters int) *pb.CampaignRequest {
	const stallAfter, leastFailures = 5 * time.Minute, 3
	tenth := uint32(clusters / 10) //nolint:gosec // memory ends long before
	filled := &pb.CampaignRequest{
		Selector: r.GetSelector(), SignerClass: r.GetSignerClass(), Reason: r.GetReason(),
		Emergency: r.GetEmergency(), Routine: r.GetRoutine(), Canary: r.GetCanary(), LimitedTo: r.GetLimitedTo(),
		Concurrency: cmp.Or(r.GetConcurrency(), min(max(LeastConcurrency, 2*tenth), mostConcurrency)),
		MaxFailures: cmp.Or(r.MaxFailures, new(max(leastFailures, tenth))),
		StallAfter:  durationpb.New(cmp.Or(r.GetStallAfter().AsDuration(), stallAfter)),
	}
	if r.GetConcurrency() == 0 && filled.GetConcurrency() > LeastConcurrency {
		filled.InitialConcurrency = LeastConcurrency
	}
	return filled
}

// Request returns the record that starts a campaign on these clusters.
func Request(id string, request *pb.CampaignRequest, clusters []string) *pb.Record {
	e := &pb.CampaignEvent{Request: WithDefaults(request, len(clusters))}
	for _, name := range slices.Sorted(slices.Values(clusters)) {
		e.Clusters = append(e.Clusters, &pb.CampaignCluster{Cluster: name, State: ClusterPending})
	}
	return event(id, eventRequest, e)
}

// steer returns no record where there is nothing to change.
func steer(c *pb.Campaign, changes bool, name, message string) ([]*pb.Record, error) {
	switch {
	case Ended(c):
		return nil, fmt.Errorf("it has ended as %s", c.GetState())
	case !changes:
		return nil, nil
	}
	return []*pb.Record{event(c.GetId(), name, &pb.CampaignEvent{Message: message})}, nil
}

// Pause starts no more revocations.
func Pause(c *pb.Campaign, reason string) ([]*pb.Record, error) {
	return steer(c, c.GetState() == string(Running), eventPause, reason)
}

// Resume continues in spite of the failures that paused the campaign. A new failure may pause it again.
func Resume(c *pb.Campaign, reason string) ([]*pb.Record, error) {
	return steer(c, c.GetState() == string(Paused), eventResume, reason)
}

// Force moves the campaign to the emergency order. Decide then forces its revocations.
func Force(c *pb.Campaign, reason string) ([]*pb.Record, error) {
	return steer(c, !c.GetForced(), eventForce, reason)
}

// Forces reports whether a record moves a campaign to the emergency order.
func Forces(r *pb.Record) bool { return fsm.Is(r, Machine, eventForce) }

// Cancel ends a campaign, with those of its own revocations that have changed nothing yet.
func Cancel(c *pb.Campaign, log Log, reason string) ([]*pb.Record, error) {
	if c.GetState() == string(Cancelled) {
		return nil, nil
	}
	records, err := steer(c, true, eventCancel, reason)
	if err != nil {
		return nil, err
	}
	e := records[0].GetCampaign()
	for _, m := range In(c, ClusterRunning, ClusterStalled) {
		next, r := follow(m, log)
		if r != nil && r.GetCampaign() == c.GetId() && !r.GetCommitted() {
			r = log.Pin(r.GetId())
			cancel, _ := revocation.Cancel(r, log.Class(revocation.ClassID(r)), "its campaign was cancelled")
			if len(cancel) > 0 && !r.GetCommitted() {
				records, next.State, next.Message = append(records, cancel...), ClusterFailed, "it was cancelled with the campaign"
			}
		}
		if !proto.Equal(next, m) {
			e.Clusters = append(e.Clusters, next)
		}
	}
	return records, nil
}

func afterRestore(c *pb.Campaign) []*pb.Record {
	// Pause fails only for a campaign that has ended, which needs no record.
	records, _ := Pause(c, "the log was restored, and more clusters may have been revoked since the backup")
	return records
}
