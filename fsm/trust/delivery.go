package trust

import (
	"fmt"
	"slices"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file follows a bundle to the replicas. It finds the hop that is late, and prompts the kubelets.

const reasonPaused = "ControlPlanePaused"

// ReadPause is a query that reads the HostedControlPlane's pausedUntil. Its result is *Pause.
type ReadPause struct{}

func (ReadPause) String() string { return "read the HostedControlPlane" }

// Query implements fsm.Query.
func (ReadPause) Query() {}

// Pause is the result of ReadPause.
type Pause struct {
	// Name is the HostedControlPlane's. Until is its pausedUntil, if that is in force.
	Name, Until string
	// Problem says why neither is known.
	Problem string
}

// Result marks Pause as a query's result.
func (*Pause) Result() {}

// PromptKubelets annotates pods, since a kubelet then updates their ConfigMap volumes at once, and not at its next
// periodic sync. A pod's annotations are not its template's, so nothing rolls out. Its result is Prompts.
type PromptKubelets struct {
	Pods   []*pb.Replica
	DryRun bool
}

func (e PromptKubelets) String() string { return "annotate " + words.Count(len(e.Pods), "pod") }

// Prompts is the latest run of PromptKubelets.
type Prompts struct {
	// Version is that of the bundle to deliver. Next is the earliest time to prompt for it again.
	Version string
	Next    time.Time
	// Problem says why a pod could not be annotated.
	Problem string
}

// Result marks Prompts as an effect's result.
func (Prompts) Result() {}

// Delivered returns the bundle that the replicas load.
func (o Observation) Delivered() Bundle {
	if o.Mounted.Version != "" {
		return o.Mounted
	}
	return o.Total
}

// Prompt decides to prompt the kubelets of these replicas, or returns nil if that is not due.
func (o Observation) Prompt(replicas []*pb.Replica, now time.Time) *fsm.Decision {
	pods := slices.DeleteFunc(slices.Clone(replicas), func(r *pb.Replica) bool { return r.GetPod() == "" })
	if len(pods) == 0 || o.Prompts.Version == o.Delivered().Version && now.Before(o.Prompts.Next) {
		return nil
	}
	return fsm.Do(PromptKubelets{Pods: pods})
}

// AwaitMounted decides to wait until HyperShift's control plane operator has done something to the mounted bundle.
// gaps may be empty.
func (o Observation) AwaitMounted(gaps, task string) *fsm.Decision {
	pause, ask := fsm.Answer[*Pause](o.Feedback, ReadPause{})
	if ask != nil {
		return ask
	}
	if gaps != "" {
		gaps += "; "
	}
	if pause.Until != "" {
		return fsm.Await(reasonPaused, fmt.Sprintf("%sHostedControlPlane %s has pausedUntil: %.40q, so the control plane "+
			"operator does not %s: remove pausedUntil from the HostedCluster", gaps, pause.Name, pause.Until, task))
	}
	message := gaps + "waiting for HyperShift's control plane operator to " + task
	if pause.Problem != "" {
		message += ". It may be paused, but Purser cannot read pausedUntil: " + pause.Problem
	}
	return fsm.Await(reasonWaitingForOperator, message)
}

// AwaitReplicas decides what to do about the gaps of a round in which the replicas should have accepted one signer,
// and refused the others. If a replica has the wrong CAs, the wait says which hop is late.
func (o Observation) AwaitReplicas(gaps string, round *pb.Round, signer string, now time.Time) *fsm.Decision {
	var late []*pb.Replica
	var lacksNew, unmerged, unmounted bool
	for _, replica := range Counted(round) {
		lacks, old := AnswerTo(replica, signer).GetHttpStatus() == StatusUnauthorized, acceptedOthers(replica, signer)
		if !lacks && len(old) == 0 || replica.GetBalanced() {
			continue
		}
		late, lacksNew = append(late, replica.GetReplica()), lacksNew || lacks
		unmerged = unmerged || lacks && !o.Total.Certs.Has(signer) || slices.ContainsFunc(old, o.Total.Certs.Has)
		unmounted = unmounted || lacks && !o.Mounted.Certs.Has(signer) || slices.ContainsFunc(old, o.Mounted.Certs.Has)
	}
	switch problem := o.Total.Problem(); {
	case problem != "":
		return fsm.Await(ReasonWaitingForAvailable, gaps+"; "+problem)
	case len(late) == 0:
		return fsm.Await(ReasonWaitingForAvailable, gaps)
	case unmerged && o.Spec.Delegated:
		return fsm.Await(reasonWaitingForOperator, fmt.Sprintf("%s; waiting for the platform's operator to merge "+
			"ConfigMap %s into %s", gaps, o.Bundle.ConfigMap, o.Total.ConfigMap))
	case unmounted && o.Mounted.Version != "":
		return o.AwaitMounted(gaps, fmt.Sprintf("build ConfigMap %s from %s again", o.Mounted.ConfigMap, o.Total.ConfigMap))
	}
	if prompt := o.Prompt(late, now); prompt != nil {
		return prompt
	}
	return fsm.Await(ReasonWaitingForAvailable, gaps+". "+o.deliveryAdvice(late[0], lacksNew))
}

// acceptedOthers returns the fingerprints of the other CAs that a replica has accepted.
func acceptedOthers(replica *pb.ReplicaAnswers, signer string) (others []string) {
	for _, a := range replica.GetAnswers() {
		if a.GetSigner() != signer && a.GetVerdict() == pb.Answer_VERDICT_ACCEPTED {
			others = append(others, a.GetSigner())
		}
	}
	return others
}

func (o Observation) deliveryAdvice(replica *pb.Replica, lacksNew bool) string {
	bundle := o.Delivered().ConfigMap
	switch agent := o.AgentOf(replica); {
	case agent != nil && agent.GetCannotWrite():
		return fmt.Sprintf("Agent %s says: %s", agent.GetName(), agent.GetError())
	case replica.GetPod() != "" && o.Prompts.Problem != "":
		return fmt.Sprintf("ConfigMap %s is up to date, and the kubelet takes up to 2 minutes to deliver it, "+
			"since Purser cannot annotate the pod: %s", bundle, o.Prompts.Problem)
	case replica.GetPod() != "":
		return fmt.Sprintf("ConfigMap %s is up to date, and the kubelet has not delivered it, though Purser has "+
			"prompted it: check the kubelet, or delete the pod", bundle)
	case lacksNew:
		return fmt.Sprintf("Check what copies ConfigMap %s into its --client-ca-file", bundle)
	}
	return fmt.Sprintf("Check what copies ConfigMap %s into its --client-ca-file, and that nothing else adds "+
		"the signer there (where purser agent writes it, --base-ca)", bundle)
}
