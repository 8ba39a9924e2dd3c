package trust

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file compares the processes that have answered with the replicas that the cluster lists.

const (
	// leaseGrace is how long a replica counts after it has last renewed its Lease, which it does every 10 seconds.
	leaseGrace = 5 * time.Minute
	// leaseLate tells a Lease that is no longer renewed from one that is.
	leaseLate        = 30 * time.Second
	maxNamedReplicas = 10
)

// Listing is one source's list of the cluster's replicas.
type Listing struct {
	Source   pb.ReplicaCount_Source
	Replicas []Listed
	Denied   Denied
}

// Listed is a replica as the cluster lists it.
type Listed struct {
	Name string
	// Hosts has the host names and IP addresses that it is known by.
	Hosts []string
	// Renewed is set for a Lease.
	Renewed time.Time
}

type source struct{ name, wayOut string }

var sources = map[pb.ReplicaCount_Source]source{
	pb.ReplicaCount_SOURCE_LEASES:         {name: "the identity Leases in kube-system show"},
	pb.ReplicaCount_SOURCE_ENDPOINT_SLICE: {name: "the EndpointSlice default/kubernetes lists"},
	pb.ReplicaCount_SOURCE_PODS:           {"the kube-apiserver pods show", ". If one is gone for good, delete its pod"},
}

// Census is the outcome of the count.
type Census struct {
	// Counts goes into a proof.
	Counts []*pb.ReplicaCount
	// Missing says which replica has not answered, and Stuck that it would take a person to change that.
	Missing string
	Stuck   bool
	// Lapsed names the replicas that no longer count, since their Leases have not been renewed.
	Lapsed []string
	// Unsure says why the count may be too low.
	Unsure string
}

// Census counts the replicas. The answers must have an inspection.
func (a *Answers) Census(now time.Time) (census Census) {
	for _, h := range a.Handshakes {
		if !h.Clock.IsZero() && h.Clock.Before(now) { // a Lease is as old as the slowest clock says
			now = h.Clock
		}
	}
	for _, listing := range a.Inspection.Listings {
		if listing.Denied != "" && census.Unsure == "" {
			census.Unsure = string(listing.Denied)
		}
		count, live := &pb.ReplicaCount{Source: listing.Source}, []Listed(nil)
		for _, r := range listing.Replicas {
			if !r.Renewed.IsZero() && now.Sub(r.Renewed) >= leaseGrace {
				census.Lapsed = append(census.Lapsed, fmt.Sprintf("%s, last renewed at %s", r.Name, stamp(r.Renewed)))
				continue
			}
			count.Names, live = append(count.Names, r.Name), append(live, r)
		}
		if len(live) > 0 {
			census.Counts = append(census.Counts, count)
		}
		if len(live) > countProcesses(a.Round) && !census.Stuck {
			census.Missing, census.Stuck = a.missing(sources[listing.Source], live, now)
		}
	}
	switch counted := CountedKubeAPIServers(a.Round); {
	case census.Unsure != "":
	case len(census.Counts) == 0:
		census.Unsure = "the cluster lists its API servers in no Lease, EndpointSlice or pod"
	case slices.ContainsFunc(counted, func(r *pb.ReplicaAnswers) bool { return r.GetProcess() == "" }):
		census.Unsure = "a replica gives no TLS session ticket, by which Purser tells one process from another"
	}
	return census
}

// Into returns a copy of the round that has the counts.
func (c Census) Into(round *pb.Round) *pb.Round {
	round = proto.CloneOf(round)
	round.Counts = c.Counts
	return round
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// countProcesses counts the distinct processes that answered. An unidentified address counts as one process.
func countProcesses(round *pb.Round) (n int) {
	var seen []string
	for _, r := range CountedKubeAPIServers(round) {
		if r.GetProcess() == "" || !slices.Contains(seen, r.GetProcess()) {
			seen, n = append(seen, r.GetProcess()), n+1
		}
	}
	return n
}

func shortfall(from source, listed, answered int) string {
	return fmt.Sprintf("%s %s, but only %d answered", from.name, words.Count(listed, "replica"), answered)
}

func (a *Answers) missing(from source, live []Listed, now time.Time) (why string, stuck bool) {
	answered := countProcesses(a.Round)
	short := len(live) - answered
	text := shortfall(from, len(live), answered)
	late := slices.DeleteFunc(slices.Clone(live), func(r Listed) bool {
		return r.Renewed.IsZero() || now.Sub(r.Renewed) < leaseLate
	})
	if len(late) >= short {
		return text + ". " + words.List(late, maxNamedReplicas, "; ", func(r Listed) string {
			return fmt.Sprintf("%s is silent, and stops counting at %s", r.Name, stamp(r.Renewed.Add(leaseGrace)))
		}), false
	}
	suspects, which := slices.DeleteFunc(slices.Clone(live), a.reached), "missing is "
	if len(suspects) < short {
		suspects = live
	}
	if len(suspects) > short {
		which = fmt.Sprintf("missing is %d of ", short)
	}
	names := words.List(suspects, maxNamedReplicas, ", ", func(r Listed) string { return r.Name })
	wayOut := "List each replica's own address in apiServers.endpoints, not a load balancer, and reload"
	if a.Round.GetWanted() > 0 {
		wayOut = "Only the pods of Deployment kube-apiserver were asked: stop any other API server of the cluster"
	}
	return fmt.Sprintf("%s: %s%s. %s%s", text, which, names, wayOut, from.wayOut), true
}

// reached only chooses whom to name. A name is no proof that a replica has answered.
func (a *Answers) reached(listed Listed) bool {
	return slices.ContainsFunc(listed.Hosts, func(host string) bool {
		return slices.ContainsFunc(a.Handshakes, func(h Handshake) bool {
			address := h.Replica.GetAddress()
			return host == h.Replica.GetPod() || strings.HasPrefix(address, host+":") ||
				strings.HasPrefix(address, "["+host+"]:") || len(h.Serving) > 0 && slices.Contains(h.Serving[0].DNSNames, host)
		})
	})
}

// CheckCounts says which of a round's own counts it falls short of, or returns "".
func CheckCounts(round *pb.Round) string {
	for _, count := range round.GetCounts() {
		if listed, answered := len(count.GetNames()), countProcesses(round); listed > answered {
			return shortfall(sources[count.GetSource()], listed, answered)
		}
	}
	return ""
}

// notItsOwn says why an address does not stand for a process of its own, or returns "".
func notItsOwn(replica *pb.ReplicaAnswers, earlier []*pb.ReplicaAnswers) string {
	name := ReplicaName(replica.GetReplica())
	if replica.GetBalanced() {
		return fmt.Sprintf("the process behind %s keeps changing, as behind a load balancer, so its answers prove nothing: "+
			"list each replica's own address in apiServers.endpoints, and reload", name)
	}
	i := slices.IndexFunc(earlier, func(r *pb.ReplicaAnswers) bool { return r.GetProcess() == replica.GetProcess() })
	if i < 0 || replica.GetProcess() == "" {
		return ""
	}
	wayOut := "list each replica once in apiServers.endpoints, by its own address, and reload"
	if replica.GetReplica().GetPod() != "" {
		wayOut = "delete the pod that no longer runs"
	}
	return fmt.Sprintf("%s and %s are the same process: %s", ReplicaName(earlier[i].GetReplica()), name, wayOut)
}

// SharedAddresses says which of a round's addresses do not stand for a process of their own, or returns "".
func SharedAddresses(round *pb.Round) string {
	return strings.Join(replicaGaps(Counted(round), func(*pb.ReplicaAnswers) string { return "" }), "; ")
}
