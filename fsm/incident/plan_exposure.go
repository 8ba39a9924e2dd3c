package incident

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file ends the keys that a holder could read from the classes' Secrets.

// holder is a user that the thief could act as, and the index of the leaked credential that made it so.
type holder struct {
	*pb.KubernetesUser
	credential uint32
}

var superuser = &pb.KubernetesUser{Groups: []string{trust.Masters}}

func certUser(cert *trust.Cert) *pb.KubernetesUser {
	if cert.IsCA {
		return superuser
	}
	return &pb.KubernetesUser{Name: cert.Subject.CommonName, Groups: cert.Groups()}
}

func (p *planner) hold(c *Cluster, user *pb.KubernetesUser) {
	known := func(h holder) bool { return proto.Equal(h.KubernetesUser, user) }
	if !slices.ContainsFunc(p.holders[c.name()], known) {
		p.holders[c.name()] = append(p.holders[c.name()], holder{user, p.current})
	}
}

// may reports whether the user may do one of the actions or, failing that, why Purser cannot tell.
func (c *Cluster) may(user *pb.KubernetesUser, actions ...trust.Action) (allowed bool, doubt string) {
	switch {
	case slices.Contains(user.GetGroups(), trust.Masters):
		return true, ""
	case c.Seen == nil:
		return false, "the cluster cannot be read"
	}
	if allowed, doubt = c.askFor(trust.MayDo{As: user}, actions); doubt == "" {
		return allowed, ""
	}
	// A block hides the rights of a user, but not those of its groups.
	isID := func(group string) bool { return strings.HasPrefix(group, trust.CredentialGroup) }
	groups := &pb.KubernetesUser{Groups: slices.DeleteFunc(slices.Clone(user.GetGroups()), isID)}
	if allowed, _ = c.askFor(trust.MayDo{As: groups, GroupsOnly: true}, actions); allowed {
		return true, ""
	}
	return false, doubt
}

func (c *Cluster) askFor(question trust.MayDo, actions []trust.Action) (allowed bool, doubt string) {
	for _, question.Action = range actions {
		switch result := c.Ask(question).(type) {
		case trust.Failure:
			return false, string(result)
		case trust.Allowed:
			if result {
				return true, ""
			}
		}
	}
	return false, ""
}

func (c *Cluster) mayUseKubelets(user *pb.KubernetesUser) bool {
	allowed, doubt := c.may(user, trust.Action{Verb: "get", Resource: "nodes", Subresource: "proxy"},
		trust.Action{Verb: "create", Resource: "nodes", Subresource: "proxy"})
	return allowed || doubt != ""
}

// waysToRead lists the rights that lead to a Secret.
func waysToRead(namespace, secret string) []trust.Action {
	const rbac = "rbac.authorization.k8s.io"
	ways := []trust.Action{
		{Verb: "get", Resource: "secrets", Namespace: namespace, Name: secret},
		{Verb: "list", Resource: "secrets", Namespace: namespace, Name: secret},
		{Verb: "watch", Resource: "secrets", Namespace: namespace, Name: secret},
		{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: namespace},
		{Verb: "patch", Resource: "pods", Subresource: "ephemeralcontainers", Namespace: namespace},
		{Verb: "get", Resource: "nodes", Subresource: "proxy"},
		{Verb: "create", Resource: "nodes", Subresource: "proxy"},
		{Verb: "create", Resource: "serviceaccounts", Subresource: "token", Namespace: namespace},
		{Verb: "impersonate", Resource: "users"},
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: namespace},
		{Verb: "bind", Group: rbac, Resource: "clusterroles", Namespace: namespace},
		{Verb: "escalate", Group: rbac, Resource: "clusterroles"},
		{Verb: "approve", Group: "certificates.k8s.io", Resource: "signers", Name: "kubernetes.io/kube-apiserver-client"},
	}
	for _, workload := range [][2]string{
		{"", "pods"}, {"", "replicationcontrollers"}, {"apps", "deployments"}, {"apps", "daemonsets"},
		{"apps", "statefulsets"}, {"apps", "replicasets"}, {"batch", "jobs"}, {"batch", "cronjobs"},
	} {
		for _, verb := range []string{"create", "update", "patch"} {
			ways = append(ways, trust.Action{Verb: verb, Group: workload[0], Resource: workload[1], Namespace: namespace})
		}
	}
	return ways
}

// reads reports whether a holder could read a Secret, or why that is not known. It makes that holder's credential
// the current one.
func (p *planner) reads(c *Cluster, secret string) (read bool, doubt string) {
	for _, h := range p.holders[c.name()] {
		allowed, unknown := c.may(h.KubernetesUser, waysToRead(c.Specs[0].Namespace, secret)...)
		if allowed || unknown != "" && doubt == "" {
			p.current, doubt = h.credential, unknown
		}
		if allowed {
			return true, ""
		}
	}
	return false, doubt
}

func (p *planner) exposure(c *Cluster) {
	if len(p.holders[c.name()]) == 0 {
		return
	}
	first, queued := len(p.steps), p.hasQueue(c)
	// A leaf that was read may lead to others.
	for known := 0; known < len(p.holders[c.name()]) && (c.Seen == nil || c.Seen.APIServers.HoldsSigner); {
		known = len(p.holders[c.name()])
		for index := range c.Classes {
			if !p.isEnding(c, index, queued) {
				p.exposedClass(c, index)
			}
		}
	}
	p.exposedPurser(c)
	for _, step := range p.steps[first:] {
		step.Exposure = true
	}
	ofClass := func(s Step) bool { return s.GetCluster() == c.name() && s.GetSignerClass() != "" }
	for _, step := range p.steps {
		if step.GetCluster() == c.name() && step.GetKind() == pb.Remedy_KIND_BLOCK && len(p.steps) == first {
			step.Target.ReadsNoLeaves = !slices.ContainsFunc(p.steps, ofClass)
		}
	}
}

// hasQueue reports whether a class's new revocation must wait its turn, while its leak goes on working.
func (p *planner) hasQueue(c *Cluster) bool {
	for index, spec := range c.Specs {
		if c.Classes[index].GetHolder() != "" && slices.ContainsFunc(p.steps, func(s Step) bool {
			return s.GetCluster() == c.name() && s.GetSignerClass() == spec.Name && s.GetKind() == pb.Remedy_KIND_REVOKE &&
				s.GetObject() == ""
		}) {
			return true
		}
	}
	return false
}

// isEnding reports whether a step ends all that the class's Secrets have held while the holder could read them.
func (p *planner) isEnding(c *Cluster, index int, queued bool) bool {
	// With a second class or a second credential, the holder may have read what an earlier revocation has written.
	alone := len(c.Classes) == 1 && len(p.Leaks) == 1 && class.Drift(c.Classes[index]) == ""
	return slices.ContainsFunc(p.steps, func(s Step) bool {
		if s.GetCluster() != c.name() || s.GetSignerClass() != c.Specs[index].Name || s.GetLeafSecret() != "" {
			return false
		}
		if s.GetObject() == "" {
			return true
		}
		earlier := p.Log.Pin(s.GetObject())
		// An earlier revocation need not hold its leaves back for one that is queued.
		unwritten := earlier.GetLeavesSeq() == 0 && !revocation.Ended(earlier) && !queued
		neverBack := class.Returns(c.Classes[index], s.GetObject()) == 0
		return (unwritten || alone && neverBack) && !revocation.SessionsRemain(earlier)
	})
}

func (p *planner) exposedClass(c *Cluster, index int) {
	spec, state, seen := c.Specs[index], c.Classes[index], c.Observations[index]
	if len(state.GetSigners()) == 0 {
		p.exposedUnadopted(c, spec, seen)
		return
	}
	// Only certainty is worth the outage of a revocation.
	revoke := func(what, doubt string) {
		if doubt == "" {
			p.revoke(c, index, "the holder could read "+what).Target = &pb.BlockTarget{}
			return
		}
		p.manual(c.name(), fmt.Sprintf("The holder may have read %s. Purser cannot tell, since %s", what, doubt),
			fmt.Sprintf("If so, run purser revoke --cluster %s --class %s", c.name(), spec.Name)).SignerClass = spec.Name
	}
	readable := spec.Delegated || spec.ClearKey || len(state.GetExposedKeys()) > 0 && seen == nil ||
		seen != nil && (seen.Signer.Usable() && seen.Signer.Seal != trust.Sealed || class.HasExposedSigner(state, seen.Total))
	if readable {
		if read, doubt := p.reads(c, spec.SignerSecret); read || doubt != "" {
			revoke("its signer's key, which has been in the clear in Secret "+spec.SignerSecret, doubt)
			p.hold(c, superuser)
			return
		}
	}
	lost := class.HasLostLeaves(state, p.Now)
	var unblockable bool
	for _, leaf := range spec.Leaves {
		id := class.LeafID(state, leaf.Secret)
		planned := func(s Step) bool { return s.GetCluster() == c.name() && s.GetTarget().GetId() == id }
		earlier, isPlanned := p.earlierLeaves(c, index, leaf), slices.ContainsFunc(p.steps, planned)
		if isPlanned && len(earlier) == 0 && !lost {
			continue
		}
		read, doubt := p.reads(c, leaf.Secret)
		if !read && doubt == "" {
			continue
		}
		if read { // it may lead to another class, whatever becomes of this one
			p.hold(c, &pb.KubernetesUser{Name: leaf.CommonName, Groups: leaf.Groups})
		}
		if unblockable {
			continue
		}
		r, why := leafRemedy(state, spec, leaf, id), whyNoLeafBlock(leaf, seen, lost)
		if r.Description += ", since the holder could read it"; why == "" && !isPlanned {
			why = p.block(c, r)
		}
		for i := 0; i < len(earlier) && why == ""; i++ {
			why = p.block(c, &pb.Remedy{Target: earlier[i], Description: fmt.Sprintf("Block the earlier leaf %s of "+
				"Secret %s until it expires, since the holder may have read it", earlier[i].GetId(), leaf.Secret)})
		}
		if unblockable = why != ""; unblockable {
			revoke(fmt.Sprintf("the leaf in Secret %s, which cannot be blocked (%s)", leaf.Secret, why), doubt)
		}
	}
}

// exposedUnadopted is for a class whose Secrets may be ahead of the log, as just after the restore of an early backup.
// With managed signing, empty Secrets count too: Purser may fill them before the holder's sessions have ended.
func (p *planner) exposedUnadopted(c *Cluster, spec trust.Spec, seen *trust.Observation) {
	planned := func(s Step) bool { return s.GetCluster() == c.name() && s.GetSignerClass() == spec.Name }
	hasKey := func(pair trust.KeyPair) bool { return !pair.Empty() }
	if slices.ContainsFunc(p.steps, planned) ||
		spec.Delegated && seen != nil && !hasKey(seen.Signer) && !slices.ContainsFunc(seen.Leaves, hasKey) {
		return
	}
	secrets := []string{spec.SignerSecret}
	for _, leaf := range spec.Leaves {
		secrets = append(secrets, leaf.Secret)
	}
	for _, secret := range secrets {
		if read, doubt := p.reads(c, secret); read || doubt != "" {
			what := fmt.Sprintf("The holder may have read Secret %s, and class %s has no signer in the log yet",
				secret, spec.Name)
			wayOut := "Once purser class list shows it as Trusted, run purser contain again"
			p.manual(c.name(), what, wayOut).SignerClass = spec.Name
			return
		}
	}
}

// earlierLeaves returns the leaves that a Secret has held, which only their blocks keep from working, and which no step
// has yet. Such a block may have been lifted, and may be lifted yet.
func (p *planner) earlierLeaves(c *Cluster, index int, leaf trust.LeafSpec) (earlier []*pb.BlockTarget) {
	state, targets := c.Classes[index], slices.Clone(p.lifted()[c.name()])
	for _, b := range p.Log.Blocks(c.name()) {
		targets = append(targets, b.GetTarget())
	}
	for _, t := range slices.Backward(targets) { // an open block first, so that the step follows it
		of := class.LeafWithID(state, c.Specs[index], t.GetId())
		same := func(other *pb.BlockTarget) bool { return other.GetId() == t.GetId() }
		planned := func(s Step) bool { return s.GetCluster() == c.name() && same(s.GetTarget()) }
		if of != nil && of.Secret == leaf.Secret && t.GetId() != class.LeafID(state, leaf.Secret) &&
			p.Now.Before(t.GetUntil().AsTime()) && !slices.ContainsFunc(earlier, same) &&
			!slices.ContainsFunc(p.steps, planned) {
			earlier = append(earlier, proto.CloneOf(t))
		}
	}
	return earlier
}

func whyNoLeafBlock(leaf trust.LeafSpec, seen *trust.Observation, lost bool) string {
	if slices.Contains(leaf.Groups, trust.Masters) {
		return "it is in system:masters"
	}
	if seen != nil && slices.ContainsFunc(seen.Leaves, func(written trust.KeyPair) bool {
		return written.Secret == leaf.Secret && written.Usable() && written.Cert.CredentialID() == ""
	}) {
		return "it has no id"
	}
	if lost {
		return "a restore may have lost the ids of its earlier leaves"
	}
	return ""
}

func (p *planner) exposedPurser(c *Cluster) {
	if c.Seen == nil || !c.Seen.APIServers.HostsPurser && !c.Seen.APIServers.HoldsSigner {
		return
	}
	what := "Purser's own pod runs in the cluster"
	if read, doubt := p.reads(c, ""); !read && doubt == "" {
		return
	}
	if !c.Seen.APIServers.HostsPurser {
		switch secret, err := c.FindPurserKey(); {
		case err != nil:
			p.manual(c.name(), "Purser cannot check that its signing key is not among the Secrets: "+err.Error(),
				"Run purser contain again")
			return
		case secret == "":
			return
		default:
			what = "Purser's signing key is in Secret " + secret
		}
	}
	p.manual(c.name(), what+", where the holder could reach it",
		"Move Purser out of the cluster, run purser replace-key, and revoke each class")
}
