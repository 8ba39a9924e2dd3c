package revocation

import (
	"fmt"

	"github.com/purser/purser/fsm/trust"
)

// This file is the part of a dry run that is about a hosted control plane.

func (p *previewer) previewDelivery() {
	if p.Mounted.Version != "" {
		result, _ := p.read(trust.ReadPause{}) // its failures are in its result
		if pause, _ := result.(*trust.Pause); pause != nil && pause.Until != "" {
			p.stick(fmt.Sprintf("HostedControlPlane %s has pausedUntil: %.40q, so no change reaches ConfigMap %s: "+
				"remove pausedUntil from the HostedCluster", pause.Name, pause.Until, p.Mounted.ConfigMap))
		}
	}
	if !p.Spec.Pods || len(p.Replicas) == 0 {
		return
	}
	result, _ := p.read(trust.PromptKubelets{Pods: p.Replicas[:1], DryRun: true})
	if prompts, _ := result.(trust.Prompts); prompts.Problem != "" {
		p.warn("a revocation would be slower: each new bundle would take up to 2 minutes to reach the pods, and not "+
			"seconds, since Purser cannot annotate them: "+prompts.Problem, false)
	}
}

func (p *previewer) previewSigningRequests() {
	if !p.guardsRequests() {
		return
	}
	result, _ := p.read(trust.ListSigningRequests{})
	list, _ := result.(*trust.SigningRequests)
	if list == nil {
		return
	}
	if p.block(list.Problem); list.Denied != "" {
		p.warn(uncheckedRequests(list), true)
	}
	if waiting := p.waiting(list); len(waiting) > 0 {
		p.warn("a revocation would deny or delete the waiting CertificateSigningRequest "+nameRequests(waiting), false)
	}
	if len(list.Approvals) > 0 {
		p.warn(p.describeApprovals(list.Approvals), false)
	}
}
