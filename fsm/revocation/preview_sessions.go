package revocation

import (
	"cmp"
	"fmt"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// previewSessions says how each replica's sessions would end, and what a holder would keep.
func (p *previewer) previewSessions() {
	if p.SessionPolicy == policyLeave {
		p.warn("a routine rotation leaves open sessions alone, so it does not stop a holder", false)
		return
	}
	for _, replica := range trust.KubeAPIServers(p.APIServers.Replicas) {
		end, lacksRight := p.planEnd(replica)
		name := trust.ReplicaName(replica)
		switch p.Sessions = append(p.Sessions, end); {
		case end.GetMeans() != pb.SessionEnd_MEANS_NONE:
		case p.SessionPolicy == policyEndBeforeLeaves:
			p.block(fmt.Sprintf("the new leaves would be withheld until you restart replica %s, since %s",
				name, end.GetDetail()))
		default:
			p.warn(fmt.Sprintf("open sessions would remain on replica %s, since %s", name, end.GetDetail()), lacksRight)
		}
	}
	if p.APIServers.Doubt != "" {
		p.warn("Purser assumes that the class's Secrets are in the guarded cluster, since "+p.APIServers.Doubt, false)
	}
	if p.APIServers.HostsPurser {
		p.warnPurserExposed(purserExposed("Purser's own pod runs"))
	}
	if exposed := p.exposedClasses(); exposed != "" && p.APIServers.HoldsSigner {
		p.OtherClassesExposed = exposed
		p.warn(exposed, false)
	}
}

func (p *previewer) warnPurserExposed(what string) {
	p.PurserExposed = append(p.PurserExposed, what)
	p.warn(what, false)
}

func (p *previewer) planEnd(replica *pb.Replica) (end *pb.SessionEnd, lacksRight bool) {
	end = &pb.SessionEnd{Replica: replica, Means: pb.SessionEnd_MEANS_NONE, Detail: p.noMeans(replica)}
	if end.GetDetail() != "" {
		return end, false
	}
	result, err := p.read(trust.Sentinel{Replica: replica, Trial: true})
	if watched, _ := result.(*trust.Watched); watched == nil || watched.Problem != "" {
		end.Detail = cmp.Or(watched, &trust.Watched{Problem: fmt.Sprint(err)}).Lost()
		return end, true
	}
	if agent := p.AgentOf(replica); replica.GetPod() == "" {
		end.Means, end.Agent, end.Authenticated = pb.SessionEnd_MEANS_AGENT, agent.GetName(), agent.Authenticated
		return end, false
	}
	result, err = p.read(trust.Evict{Replica: replica, DryRun: true})
	switch eviction, _ := result.(*trust.Eviction); {
	case eviction == nil:
		end.Detail = fmt.Sprintf("Purser cannot evict it: %v", err)
	case eviction.Denied != "":
		end.Detail, lacksRight = "Purser may not evict it: "+string(eviction.Denied), true
	case eviction.OverBudget:
		p.block("a disruption budget does not let Purser evict " + trust.ReplicaName(replica) + " now")
		fallthrough
	default:
		end.Means = pb.SessionEnd_MEANS_EVICTION
	}
	return end, lacksRight
}
