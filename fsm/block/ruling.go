package block

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file decides whether a block would work, and would leave the cluster working.

const (
	kubeadmAdmin      = "kubernetes-admin"
	kubeadmSuperAdmin = "kubernetes-super-admin"
	// ReplaceClusterCA is the remedy for a certificate of the cluster's own CA that no block can deny.
	ReplaceClusterCA = "only replacing the cluster's own CA ends it: an admin can run purser contain --rotate-ca"
)

var (
	// controlPlaneUsers are those that do not start with system:.
	controlPlaneUsers = []string{
		"kube-apiserver-kubelet-client", "kube-apiserver", "kubernetes", "front-proxy-client", "aggregator",
	}
	// These two have kube-controller-manager's service accounts in kube-system. Those of the first end in -controller.
	suffixedControllers = []string{
		"attachdetach", "certificate", "clusterrole-aggregation", "cronjob", "daemon-set", "deployment",
		"device-taint-eviction", "disruption", "endpoint", "endpointslice", "endpointslicemirroring", "ephemeral-volume",
		"expand", "job", "namespace", "node", "pv-protection", "pvc-protection", "replicaset", "replication",
		"resource-claim", "resourcequota", "route", "selinux-warning", "service", "service-account", "service-cidrs",
		"statefulset", "storage-version-migrator", "ttl", "ttl-after-finished", "validatingadmissionpolicy-status",
		"volumeattributesclass-protection",
	}
	controllers = []string{
		"bootstrap-signer", "generic-garbage-collector", "horizontal-pod-autoscaler", "kube-controller-manager",
		"kube-scheduler", "legacy-service-account-token-cleaner", "persistent-volume-binder", "pod-garbage-collector",
		"root-ca-cert-publisher", "token-cleaner",
	}
)

// MaxUserBytes is above the names that Purser issues, since others issue certificates too.
const MaxUserBytes = 1024

// Nameable reports whether a block can have the user's name.
func Nameable(user string) bool { return user != "" && len(user) <= MaxUserBytes }

// Ruling is the outcome of the checks before a block. Its zero value accepts the block.
type Ruling struct {
	// Rejection has the cause and the remedy that does work. Doubt says why Purser cannot tell yet.
	Rejection, Doubt string
	// ReplaceAdmin says that a node's admin.conf has the user.
	ReplaceAdmin bool
}

// Cluster is what a ruling rests on.
type Cluster struct {
	// Specs and Classes are in the same order.
	Specs   []trust.Spec
	Classes []*pb.Class
	// Seen is nil if the cluster could not be read.
	Seen *trust.Observation
	// Ask returns nil while an answer is yet to come.
	Ask func(fsm.Query) fsm.Result
}

// Rule checks a target.
func (c Cluster) Rule(t *pb.BlockTarget, now time.Time) Ruling {
	if t.GetKind() == Sessions {
		return Ruling{}
	}
	if why := cmp.Or(c.bypasses(t, now), c.protected(t), c.hasNoAgents(t)); why != "" {
		return Ruling{Rejection: why}
	}
	if c.Seen == nil {
		return Ruling{Doubt: "the cluster cannot be read"}
	}
	for _, rule := range []func(*pb.BlockTarget) Ruling{c.ruleOnReplicas, c.ruleOnOwnUsers, c.ruleOnSecret} {
		if ruling := rule(t); ruling != (Ruling{}) {
			return ruling
		}
	}
	return c.ruleOnAdmin(t)
}

func (c Cluster) bypasses(t *pb.BlockTarget, now time.Time) string {
	const why = "is in system:masters, which no authorizer can deny"
	if InMasters(t) && t.GetKind() == Credential {
		return "the credential " + why + ": revoke its class (see purser credential list)"
	}
	if InMasters(t) || t.GetUser() == kubeadmSuperAdmin {
		return fmt.Sprintf("the certificate %s: %s", why, ReplaceClusterCA)
	}
	for i, spec := range c.Specs {
		bypasses := func(user string, groups []string) bool {
			return t.GetKind() == User && user == t.GetUser() && slices.Contains(groups, trust.Masters)
		}
		issued := func(x *pb.Credential) bool { return bypasses(x.GetUser(), x.GetGroups()) }
		written := func(leaf trust.LeafSpec) bool { return bypasses(leaf.CommonName, leaf.Groups) }
		if slices.ContainsFunc(class.Credentials(c.Classes[i], now), issued) || slices.ContainsFunc(spec.Leaves, written) {
			return fmt.Sprintf("the user has a certificate of class %s that %s: first run purser revoke --cluster %s "+
				"--class %[1]s", spec.Name, why, spec.Cluster)
		}
	}
	return ""
}

const ownIdentity = "it is the identity of Purser or of its agents, which deliver and prove each block: " +
	"give them a new credential, and end the old one by hand. For a service account, delete it, and run purser init " +
	"and purser node install again"

func (c Cluster) protected(t *pb.BlockTarget) string {
	user := t.GetUser()
	account, isAccount := strings.CutPrefix(user, trust.ServiceAccountPrefix)
	namespace, name, _ := strings.Cut(account, ":")
	stem, suffixed := strings.CutSuffix(name, "-controller")
	switch {
	case t.GetKind() == User && !Nameable(user):
		return fmt.Sprintf("a block needs a user name of 1 to %d bytes: remove the role bindings of its groups", MaxUserBytes)
	case strings.HasPrefix(user, "purser:"):
		return "users that start with purser: are Purser's own, for its probes and for deleting tokens. " +
			"If a certificate of one has leaked, revoke its class"
	case isAccount && namespace == c.Specs[0].Namespace && slices.Contains([]string{"purser", "purser-agent"}, name):
		return ownIdentity
	case isAccount && namespace == "kube-system" &&
		(suffixed && slices.Contains(suffixedControllers, stem) || slices.Contains(controllers, name)):
		return "it is the identity of a controller of the control plane: delete the service account, which ends its " +
			"tokens, and restart kube-controller-manager, which creates it again"
	case t.GetKind() == User && !isAccount &&
		(strings.HasPrefix(user, "system:") || slices.Contains(controlPlaneUsers, user)):
		return "it is an identity of the control plane or of a node, and the cluster would stop working without it: " +
			ReplaceClusterCA
	}
	return ""
}

func (c Cluster) hasNoAgents(t *pb.BlockTarget) string {
	if !c.Specs[0].Pods || !ordered(t) {
		return ""
	}
	return "the cluster cannot block, since its API servers are pods with no agent. " + otherRemedy(t)
}

func otherRemedy(t *pb.BlockTarget) string {
	if strings.HasPrefix(t.GetUser(), trust.ServiceAccountPrefix) {
		return "Instead, delete the service account, which ends all its tokens"
	}
	return "For a certificate of a class, run purser revoke instead; for any other, remove its role bindings"
}

func (c Cluster) ruleOnReplicas(t *pb.BlockTarget) Ruling {
	if !ordered(t) {
		return Ruling{}
	}
	verdicts, asked := c.Ask(trust.Review{Target: trust.Canary}).(trust.Verdicts)
	if !asked {
		return Ruling{Doubt: cmp.Or(c.Seen.APIServers.Refusal+c.Seen.APIServers.Problem, "the replicas were not asked")}
	}
	if why := CannotBlock(*c.Seen, verdicts); why != "" {
		return Ruling{Rejection: why + ". " + otherRemedy(t)}
	}
	return Ruling{}
}

// CannotBlock says why the cluster cannot block, given the verdicts on the canary, or returns "". An agent or a replica
// that is merely down is no such cause. The replicas' answers count before the reports, which a holder can delete.
func CannotBlock(o trust.Observation, canary trust.Verdicts) string {
	someDeny := canary.With(pb.ReplicaVerdict_VERDICT_DENIED) != nil ||
		canary.With(pb.ReplicaVerdict_VERDICT_DENIED_ON_ERROR) != nil
	for _, v := range canary {
		name, why := trust.ReplicaName(v.GetReplica()), o.CannotBlock(v.GetReplica())
		switch {
		case v.GetVerdict() == pb.ReplicaVerdict_VERDICT_NOT_DENIED && why == "":
			agent := o.AgentOf(v.GetReplica())
			return fmt.Sprintf("replica %s cannot block, since it does not use the file %s of agent %s: "+
				"make that its --authorization-config, as purser node install does", name, agent.GetAuthzOut(), agent.GetName())
		case v.GetVerdict() == pb.ReplicaVerdict_VERDICT_NOT_DENIED, !someDeny && why != "":
			return fmt.Sprintf("replica %s cannot block, since %s", name, why)
		}
	}
	return ""
}

func (c Cluster) agents() (agents []*trust.Agent) {
	for _, replica := range trust.KubeAPIServers(c.Seen.APIServers.Replicas) {
		if agent := c.Seen.AgentOf(replica); agent != nil {
			agents = append(agents, agent)
		}
	}
	return agents
}

// doubt is the ruling after a query that has no answer yet, or has failed.
func doubt(query fsm.Query, result fsm.Result) Ruling {
	failure, _ := result.(trust.Failure)
	return Ruling{Doubt: fmt.Sprintf("cannot %s: %s", query, failure)}
}

func (c Cluster) ruleOnOwnUsers(t *pb.BlockTarget) Ruling {
	result := c.Ask(trust.ListOwnUsers{})
	switch own, known := result.(trust.Names); {
	case !known:
		return doubt(trust.ListOwnUsers{}, result)
	case slices.Contains(own, t.GetUser()),
		slices.ContainsFunc(c.agents(), func(a *trust.Agent) bool { return a.GetUser() == t.GetUser() }):
		return Ruling{Rejection: ownIdentity}
	}
	return Ruling{}
}

func (c Cluster) ruleOnSecret(t *pb.BlockTarget) Ruling {
	if t.GetKind() != TokenSecret {
		return Ruling{}
	}
	query := trust.ReadTokenSecret{Target: t}
	result := c.Ask(query)
	switch secret, known := result.(*trust.TokenSecret); {
	case !known:
		return doubt(query, result)
	case secret.Foreign:
		return Ruling{Rejection: fmt.Sprintf("Secret %s is not marked as a token of that service account, so Purser does "+
			"not delete it: if its key token holds the leaked token, delete it yourself", t.GetId())}
	}
	return Ruling{}
}

var everything = trust.Action{Verb: "*", Group: "*", Resource: "*"}

// ruleOnAdmin keeps a block from locking the owner out.
func (c Cluster) ruleOnAdmin(t *pb.BlockTarget) (ruling Ruling) {
	const locksOut = "the block would lock you out, since %s. Give each control plane node an admin.conf with another " +
		"user (kubeadm kubeconfig user), and try again; otherwise " + ReplaceClusterCA
	reject := func(format string, args ...any) Ruling {
		return Ruling{Rejection: fmt.Sprintf(locksOut, fmt.Sprintf(format, args...))}
	}
	for _, replica := range trust.KubeAPIServers(c.Seen.APIServers.Replicas) {
		switch a := c.Seen.AgentOf(replica); {
		case t.GetKind() != User:
		case a == nil && strings.HasPrefix(t.GetUser(), kubeadmAdmin):
			return Ruling{Doubt: fmt.Sprintf("no agent reports for replica %s, whose admin.conf may have this user",
				trust.ReplicaName(replica))}
		case a == nil:
		case a.GetAdmin() == nil && t.GetUser() == kubeadmAdmin:
			return Ruling{Rejection: fmt.Sprintf("the block might lock you out, since agent %s cannot replace its node's "+
				"admin.conf: run purser node install there, and try again; otherwise %s", a.GetName(), ReplaceClusterCA)}
		case a.GetAdmin().GetName() != t.GetUser():
		case slices.Contains(a.GetAdmin().GetGroups(), trust.Masters):
			return Ruling{Rejection: fmt.Sprintf("the admin.conf of %s has this user in system:masters, which no authorizer "+
				"can deny: %s", a.GetName(), ReplaceClusterCA)}
		case a.GetCannotReplaceAdmin() != "":
			return reject("agent %s cannot replace its node's admin.conf (%s)", a.GetName(), a.GetCannotReplaceAdmin())
		default:
			query := trust.MayDo{As: a.GetAdmin(), GroupsOnly: true, Action: everything}
			result := c.Ask(query)
			if allowed, known := result.(trust.Allowed); !known {
				return doubt(query, result)
			} else if !allowed {
				return reject("no ClusterRoleBinding makes the groups of the admin.conf of %s cluster-admin", a.GetName())
			}
			ruling.ReplaceAdmin = true
		}
	}
	return ruling
}
