package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file decides whether a rotation could finish, before anything is changed.

const (
	// MaxNodes is bounded by the ConfigMap that holds all reports.
	MaxNodes = 300
	maxShown = 10
)

// Cluster is what a rotation rests on.
type Cluster struct {
	// Observation is that of the cluster's first class.
	trust.Observation
	// Specs and Classes are in the order of the config.
	Specs   []trust.Spec
	Classes []*pb.Class
	// Ask returns nil while an answer is yet to come.
	Ask func(fsm.Query) fsm.Result
}

// Preflight is the outcome of the checks. With no field set, an answer is yet to come.
type Preflight struct {
	Plan *pb.RotationPlan
	// Rejection is final. Doubt may pass, as when an agent has not answered yet.
	Rejection, Doubt string
}

// agent returns the authenticated agent of a node, or nil.
func (c Cluster) agent(node string) (found *trust.Agent) {
	for i, a := range c.Agents {
		if a.Authenticated && a.GetName() == node && (found == nil || a.GetTime().AsTime().After(found.GetTime().AsTime())) {
			found = &c.Agents[i]
		}
	}
	return found
}

func list(items []string) string { return words.List(items, maxShown, "; ", strings.TrimSpace) }

// Check makes the plan. fresh reports whether an agent's survey is one for this request. mustEnd may be empty.
func (c Cluster) Check(fresh func(*trust.Agent) bool, mustEnd string, now time.Time) Preflight {
	if c.Spec.Pods || slices.ContainsFunc(c.Specs, func(s trust.Spec) bool { return s.Delegated }) {
		return Preflight{Rejection: "the cluster is a platform's, and a rotation is for kubeadm's layout"}
	}
	nodes, doubt := c.nodes()
	if nodes == nil {
		return Preflight{Doubt: doubt}
	}
	// A control plane node needs no Node to be a danger.
	for _, replica := range trust.KubeAPIServers(c.APIServers.Replicas) {
		spec := c.Spec.AgentAt(replica)
		if spec == nil || spec.Key == "" {
			return Preflight{Rejection: fmt.Sprintf("replica %s has no agent with a key in the config: run purser init",
				trust.ReplicaName(replica))}
		}
		nodes = append(nodes, spec.Name)
	}
	if nodes = slices.Compact(slices.Sorted(slices.Values(nodes))); len(nodes) > MaxNodes {
		return Preflight{Rejection: fmt.Sprintf("the cluster has %d nodes, and the limit is %d", len(nodes), MaxNodes)}
	}
	p := &planner{Cluster: c, plan: &pb.RotationPlan{}}
	for _, name := range nodes {
		p.addNode(name, fresh)
	}
	switch {
	case len(p.problems) > 0:
		return Preflight{Rejection: list(p.problems)}
	case len(p.doubts) > 0:
		return Preflight{Doubt: list(p.doubts)}
	}
	if why := cmp.Or(p.checkCA(mustEnd), p.addClasses(now)); why != "" {
		return Preflight{Rejection: why}
	}
	if _, missing := c.census(now); missing != "" {
		return Preflight{Doubt: missing}
	}
	return Preflight{Plan: p.plan}
}

// nodes returns nil, and why, unless the Nodes are known.
func (c Cluster) nodes() (_ []string, doubt string) {
	result := c.Ask(trust.ListNodes{})
	if names, known := result.(trust.Names); known {
		return append([]string{}, names...), ""
	}
	failure, _ := result.(trust.Failure)
	return nil, "cannot list the nodes: " + string(failure)
}

// census counts the replicas, and says why those of the config may not be all, or do not all answer.
func (c Cluster) census(now time.Time) (_ *trust.Answers, missing string) {
	result := c.Ask(trust.Count{Patient: true})
	answers, _ := result.(*trust.Answers)
	if answers == nil || answers.Inspection == nil {
		failure, _ := result.(trust.Failure)
		return nil, "cannot count the replicas: " + cmp.Or(string(failure), "none answers")
	}
	census, counted := answers.Census(now), *answers
	counted.Round = census.Into(answers.Round)
	silent := trust.Gaps(counted.Round, func(r *pb.ReplicaAnswers) string {
		if len(r.GetAnswers()) == 0 {
			return trust.Unclear(r, nil)
		} else if r.GetAnswers()[0].GetHttpStatus() == 0 {
			return trust.Unclear(r, r.GetAnswers()[0])
		}
		return ""
	})
	shared := answers.Inspection.DelegatedAuth
	return &counted, cmp.Or(silent, census.Missing, string(shared.Denied))
}

type planner struct {
	Cluster
	plan             *pb.RotationPlan
	problems, doubts []string
	surveys          []*pb.NodeSurvey
}

func (p *planner) addNode(name string, fresh func(*trust.Agent) bool) {
	const install = "run purser init, and purser node install on it; or delete the Node, if it is gone"
	a := p.agent(name)
	problemf := func(format string, args ...any) {
		p.problems = append(p.problems, "node "+name+": "+fmt.Sprintf(format, args...))
	}
	switch {
	case a != nil && p.Ignores(a) != "":
		problemf("%s", p.Ignores(a))
		return
	case a == nil || !fresh(a):
		p.doubts = append(p.doubts, fmt.Sprintf("node %s has no live agent with a key in the config: %s", name, install))
		return
	case a.GetSurvey() == nil:
		problemf("its agent is not this version's, or not from purser node install: %s", install)
		return
	}
	survey, controlPlane := a.GetSurvey(), a.GetApiServerPort() != 0
	for _, problem := range survey.GetProblems() {
		problemf("%s", problem)
	}
	if doubt := survey.GetDoubt(); doubt != "" {
		p.doubts = append(p.doubts, "node "+name+": "+doubt)
	}
	serves := func(replica *pb.Replica) bool { return p.AgentOf(replica) == a }
	switch {
	case !strings.HasPrefix(a.GetUser(), trust.ServiceAccountPrefix):
		problemf("its agent has no service account's token, and may stop working with the old CA: %s", install)
	case controlPlane && !slices.ContainsFunc(p.APIServers.Replicas.GetReplicas(), serves):
		problemf("its API server is not in apiServers.endpoints: run purser init, and reload")
	case controlPlane && a.GetCannotEndSessions() != "":
		problemf("its agent cannot end sessions (%s)", a.GetCannotEndSessions())
	}
	for _, each := range survey.GetBreaks() {
		p.plan.Breaks = append(p.plan.Breaks, "on "+name+", "+each)
	}
	node := &pb.RotationNode{
		Name: name, ControlPlane: controlPlane, Kubelet: survey.GetKubelet(), Files: survey.GetFiles(),
		Restarts: survey.GetRestarts(),
	}
	at := slices.IndexFunc(p.plan.Nodes, func(n *pb.RotationNode) bool { return controlPlane && !n.GetControlPlane() })
	if at < 0 {
		at = len(p.plan.Nodes)
	}
	p.plan.Nodes, p.surveys = slices.Insert(p.plan.Nodes, at, node), slices.Insert(p.surveys, at, survey)
}

func (p *planner) checkCA(mustEnd string) string {
	if len(p.surveys) == 0 || len(trust.ParseLogged(p.surveys[0].GetCa())) == 0 {
		return "the cluster has no control plane node with an agent"
	}
	old := trust.ParseLogged(p.surveys[0].GetCa())[0]
	for i, survey := range p.surveys {
		if survey.GetCaFingerprint() != old.Fingerprint {
			return fmt.Sprintf("nodes %s and %s have different files ca.crt", p.plan.Nodes[0].GetName(),
				p.plan.Nodes[i].GetName())
		}
	}
	p.plan.OldCa = old.Proto()
	switch {
	case mustEnd != "" && mustEnd != old.KeyID:
		return "the leaked certificate is not of the nodes' ca.crt, so a rotation would not end it: take its CA out of " +
			"each API server's --client-ca-file"
	case slices.ContainsFunc(p.APIServers.ClientCerts, func(own *trust.Cert) bool { return own.SignedBy(old) }):
		return "Purser's own kubeconfig has a certificate of that CA: give it a token, as purser init does"
	}
	return ""
}

func (p *planner) addClasses(now time.Time) string {
	general := []string{
		"each copy of admin.conf and super-admin.conf, such as ~/.kube/config",
		"each other client certificate of the old CA, from kubeadm kubeconfig user or from a CSR",
		"each bootstrap token, and each CSR that is not signed yet",
	}
	for i, spec := range p.Specs {
		if !p.APIServers.HoldsSigner {
			break
		}
		if p.Classes[i].GetSigner() == nil {
			return fmt.Sprintf("class %s has no signer yet: see purser class list", spec.Name)
		}
		p.plan.SignerClasses = append(p.plan.SignerClasses, spec.Name)
		general = append(general, fmt.Sprintf("the leaves of class %s, which are reissued, and its %s", spec.Name,
			words.Count(len(class.Credentials(p.Classes[i], now)), "issued credential")))
	}
	p.plan.Breaks = append(general, p.plan.Breaks...)
	return ""
}
